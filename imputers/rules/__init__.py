"""Deductive imputation: applying, previewing and discovering rules."""
