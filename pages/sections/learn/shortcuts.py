"""The route of the script that turns the screens on PageUp and PageDown."""

from pathlib import Path

from starlette.responses import FileResponse
from starlette.routing import Route

from gaplens.server.http.middleware import get_base_path

SHORTCUT_SCRIPT_URL = "/scripts/shortcuts.js"


def create_shortcut_route() -> Route:
    script_path = Path(__file__).with_suffix(".js")
    return Route(
        get_base_path() + SHORTCUT_SCRIPT_URL,
        lambda _: FileResponse(script_path, media_type="text/javascript"),
    )
