import ast
import gc
import weakref
from pathlib import Path
from unittest.mock import Mock

import numpy as np
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.script_data import ScriptData

from gaplens.server import streamlit_internals

REPOSITORY_ROOT = Path(__file__).parents[3]
PUBLIC_STREAMLIT_MODULES = {"streamlit", "streamlit.errors", "streamlit.typing"}


def find_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module == "streamlit":
            yield from (f"streamlit.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def test_no_other_module_imports_streamlit_internals():
    """import-linter cannot check this, because it treats an external package as a single module."""
    paths = [REPOSITORY_ROOT / "app.py"]
    for package in ("gaplens", "pages"):
        paths += (REPOSITORY_ROOT / package).rglob("*.py")

    importers = {
        path.relative_to(REPOSITORY_ROOT).as_posix()
        for path in paths
        for module in find_imported_modules(path)
        if module.startswith("streamlit.") and module not in PUBLIC_STREAMLIT_MODULES
    }

    assert importers == {"gaplens/server/streamlit_internals.py"}


def test_closing_an_abandoned_session_releases_its_callback_arguments(monkeypatch, tmp_path, run_coroutine):
    async def create_session():
        return AppSession(ScriptData(str(tmp_path / "app.py")), Mock(), Mock(), None, {})

    session, array = run_coroutine(create_session()), np.zeros(3)
    session.session_state._new_widget_state.set_widget_metadata(Mock(id="button", callback_args=(array,)))
    array_reference = weakref.ref(array)
    del array
    gc.collect()
    assert array_reference() is not None

    monkeypatch.setattr(streamlit_internals, "_tracked_sessions", {session})
    monkeypatch.setattr(streamlit_internals.runtime, "get_instance", Mock())
    # A session with a workspace stays open, because its tab may reconnect.
    assert not streamlit_internals.close_abandoned_sessions(has_workspace=lambda _: True)
    assert streamlit_internals.close_abandoned_sessions(has_workspace=lambda _: False)
    gc.collect()
    assert array_reference() is None
