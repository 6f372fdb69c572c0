"""Model formulas, and the analyses that are fitted to imputed datasets and pooled."""
