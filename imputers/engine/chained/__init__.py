"""Chained equations: their specification, predictors, iterations and stopping rule."""
