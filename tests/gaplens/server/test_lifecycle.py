import asyncio
from unittest.mock import Mock

import pytest

from gaplens.server import allocator, lifecycle, streamlit_internals


def test_maintenance_logs_an_exception_and_still_releases_memory(monkeypatch, caplog, run_coroutine):
    close_sessions = Mock(side_effect=[KeyError("a session expired while it was being listed"), False])
    monkeypatch.setattr(lifecycle.registry, "removed_count", 1)
    monkeypatch.setattr(streamlit_internals, "close_abandoned_sessions", close_sessions)
    monkeypatch.setattr(allocator, "release_free_memory", Mock(side_effect=asyncio.CancelledError))

    with pytest.raises(asyncio.CancelledError):
        run_coroutine(asyncio.wait_for(lifecycle.run_maintenance(), 30))

    assert lifecycle.MAINTENANCE_ERROR_MESSAGE in caplog.text
