"""Conversion of raw cells to typed columns."""
