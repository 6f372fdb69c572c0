"""The sections of each page, one subpackage per page."""
