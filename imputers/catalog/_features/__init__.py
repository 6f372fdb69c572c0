"""Derived features: predictors that are computed from the columns of a table."""
