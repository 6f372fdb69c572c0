"""The sections of the Patterns page."""
