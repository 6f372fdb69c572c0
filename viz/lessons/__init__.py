"""Figures for a projector: large fonts, few marks and direct labels."""
