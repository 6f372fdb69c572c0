"""Report data, methods text and disclosure control."""
