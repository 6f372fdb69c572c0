"""Locations of the code, in a checkout and in an installed wheel."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent


def get_dashboard_directory() -> Path:
    """Return the directory of app.py and pages/: inside this package in a wheel, its parent in a checkout."""
    installed_directory = PACKAGE_DIRECTORY / "dashboard"
    return installed_directory if installed_directory.is_dir() else PACKAGE_DIRECTORY.parent
