"""The only module that imports Streamlit's private API. Review it on each Streamlit upgrade."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

from streamlit import config, file_util, runtime
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.state import SessionState

# The launcher imports this module before Streamlit has parsed its command-line options.
lazy from streamlit.auth_util import get_secrets_auth_section, validate_auth_credentials
lazy from streamlit.user_info import generate_login_redirect_url
lazy from streamlit.web import cli
lazy from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME
lazy from streamlit.web.server.starlette.starlette_websocket import _get_signed_cookie_with_chunks

type Container = DeltaGenerator
"""What `st.container` and `st.columns` return; `streamlit.typing` does not export this type."""

AUTH_PROVIDER = "default"

_tracked_sessions: WeakSet[AppSession] = WeakSet()
"""Streamlit stops listing a session before it releases its last reference to it."""


def run_streamlit(script_path: Path, config_options: Mapping[str, object]) -> None:
    """Do what `streamlit run` does, in this process."""
    flags = [f"--{name}={value}" for name, value in config_options.items()]
    cli.main(["run", str(script_path), *flags], prog_name="streamlit")


def get_config_option(name: str) -> Any:
    return config.get_option(name)


def read_index_html() -> bytes:
    return Path(file_util.get_static_dir(), "index.html").read_bytes()


def has_auth_secrets() -> bool:
    return bool(get_secrets_auth_section())


def validate_auth_secrets() -> None:
    validate_auth_credentials(AUTH_PROVIDER)


def build_login_url() -> str:
    return generate_login_redirect_url(AUTH_PROVIDER)


def read_user_cookie(cookies: Mapping[str, str]) -> bytes | None:
    """Return the payload of Streamlit's signed user cookie, or None if it is absent or invalid."""
    return _get_signed_cookie_with_chunks(dict(cookies), USER_COOKIE_NAME)


def get_session_id() -> str:
    """Return the ID of the session whose script is running, or "" outside a script run."""
    context = get_script_run_ctx(suppress_warning=True)
    return context.session_id if context else ""


def is_session_connected(session_id: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(session_id)


def rerun_session(session_id: str) -> None:
    """Run the script of a connected session again, unless that session is the caller."""
    if not runtime.exists() or session_id == get_session_id():
        return
    instance = runtime.get_instance()
    if info := instance._session_mgr.get_active_session_info(session_id):
        session = info.session
        instance._get_async_objs().eventloop.call_soon_threadsafe(
            session.request_rerun, session._client_state
        )


def remove_uploaded_file(file_id: str) -> None:
    """Release Streamlit's copy of an upload, which it otherwise keeps until the session ends."""
    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_file(context.session_id, file_id)  # type: ignore[attr-defined]


def remove_stale_widgets() -> None:
    """Forget the widgets that this run did not render. Call it at the end of a full script run.

    A session keeps the callback arguments of every widget that it ever rendered, and those can be tables.
    """
    if context := get_script_run_ctx():
        widget_metadata = context.session_state._state._new_widget_state.widget_metadata
        for widget_id in widget_metadata.keys() - context.shared.widget_ids_this_run.snapshot():
            del widget_metadata[widget_id]


def close_abandoned_sessions(has_workspace: Callable[[str], bool]) -> bool:
    """Close the sessions that have neither a connection nor a workspace. Return whether there were any.

    Streamlit may keep a session, and the tables that its callbacks refer to, long after its tab has closed.
    """
    if runtime.exists():
        _tracked_sessions.update(info.session for info in runtime.get_instance()._session_mgr.list_sessions())
    abandoned_sessions = [
        session
        for session in _tracked_sessions
        if not (is_session_connected(session.id) or has_workspace(session.id))
    ]
    for session in abandoned_sessions:
        runtime.get_instance().close_session(session.id)
        session._session_state = SessionState()  # clear() would keep the callbacks
        session._fragment_storage.clear()
        _tracked_sessions.discard(session)
    return bool(abandoned_sessions)
