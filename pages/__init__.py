"""The dashboard: one script per page, with shared `components` and per-page `sections`."""
