"""Multivariate normal models of incomplete data."""
