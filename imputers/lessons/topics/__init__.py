"""One module per lesson."""
