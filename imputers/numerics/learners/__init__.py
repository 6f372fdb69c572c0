"""Nonlinear learners."""
