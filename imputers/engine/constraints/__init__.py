"""Bounds, constraints and censoring limits on imputed values."""
