"""Server settings from environment variables. Resource limits are in `imputers.limits`."""

import os

from imputers.limits import read_positive_integer


def get_worker_count() -> int:
    """Default to at least four even on a small machine, so that short jobs do not queue behind long ones."""
    return read_positive_integer("GAPLENS_WORKERS", min(max(os.cpu_count() or 1, 4), 8))


def get_idle_timeout_seconds(is_local: bool = False) -> int | None:
    """Return None if work is kept until the server stops, as by default on the user's own machine."""
    if is_local and not os.environ.get("GAPLENS_IDLE_SECONDS"):
        return None
    return read_positive_integer("GAPLENS_IDLE_SECONDS", 2 * 60 * 60)


def is_precompile_enabled() -> bool:
    return os.environ.get("GAPLENS_PRECOMPILE") != "0"


def get_allowed_users() -> list[str]:
    """Return email addresses and domains, or "*" for every authenticated user."""
    return os.environ.get("GAPLENS_ALLOWED_USERS", "").lower().replace(",", " ").split()
