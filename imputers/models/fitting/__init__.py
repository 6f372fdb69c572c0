"""The fit of each model to one dataset, on plain arrays."""
