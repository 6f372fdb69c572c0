"""Stacked ensembles and sampling from them."""
