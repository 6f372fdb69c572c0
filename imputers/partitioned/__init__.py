"""Profiling and imputation, through Dask, of a table stored as a directory of partition files."""
