"""Per-tab state and its registry."""
