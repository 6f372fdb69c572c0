"""Figures, drawn from the summaries that `imputers` computes."""
