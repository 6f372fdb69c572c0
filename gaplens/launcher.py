"""Starts the dashboard."""

import signal
import sys

from gaplens.paths import get_dashboard_directory
from gaplens.server.streamlit_internals import run_streamlit
from imputers import limits


def launch_dashboard(host: str, port: int) -> None:
    """Serve until stopped. The theme and all other settings are in .streamlit/, beside app.py."""
    # Validate the environment now, so that an invalid limit fails at start-up and not during a request.
    for limit in limits.LIMITS:
        limits.read_positive_integer(limit.variable, limit.default)
    config_options = {
        "server.address": host,
        "server.port": port,
        "server.maxUploadSize": limits.UPLOAD.maximum // limits.MB,
        "browser.gatherUsageStats": False,
    }
    # Uvicorn re-raises SIGTERM after a graceful shutdown, which would give a nonzero exit status.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Closing the terminal sends SIGHUP, whose default action skips the removal of temporary files.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    run_streamlit(get_dashboard_directory() / "app.py", config_options)
