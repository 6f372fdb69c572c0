"""Missingness patterns and tests of the missingness mechanism."""
