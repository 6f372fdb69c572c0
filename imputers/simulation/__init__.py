"""Amputation and simulation studies with known truth."""
