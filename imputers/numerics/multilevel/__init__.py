"""Mixed models and statistics of clustered rows."""
