"""The imputation engine: runs a Recipe on a Table. No other package writes imputed values."""
