"""Locations of the repository and its test data."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
EDGE_CASES = ROOT / "tests/data/edge_cases"
FAULTS = ROOT / "tests/data/faults"
REFERENCE_VALUES = ROOT / "tests/data/reference"
RELEASED_FORMATS = ROOT / "tests/data/released_formats"
SHARED = ROOT.parent / "shared"
