"""Holdout validation: which observed cells are masked, and how imputations of them are scored."""
