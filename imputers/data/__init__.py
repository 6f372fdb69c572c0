"""The in-memory table, its source and its missing-value index."""
