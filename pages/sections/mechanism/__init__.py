"""The sections of the Mechanism page."""
