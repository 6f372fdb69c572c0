"""Lessons on missing data, with the truth known. Each is one file, and all are listed in `course`."""
