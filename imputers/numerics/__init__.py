"""Numerical routines on NumPy arrays, independent of tables and imputation methods."""
