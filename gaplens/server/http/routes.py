"""The route that serves a generated file to its owner."""

from http import HTTPStatus

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from gaplens.server.http.middleware import get_base_path, get_owner_id
from gaplens.server.lifecycle import registry


def build_download_url(token: str) -> str:
    return f"{get_base_path()}/download/{token}"


def create_routes() -> list[Route]:
    return [Route(build_download_url("{token}"), _serve_download)]


def _serve_download(request: Request) -> Response:
    owner = get_owner_id(request.cookies)
    download = registry.pop_download(owner, request.path_params["token"]) if owner else None
    if download is None:
        return PlainTextResponse("Download not found. Request it again on its page.", HTTPStatus.NOT_FOUND)
    return FileResponse(
        download.path,
        filename=download.name,
        media_type="application/octet-stream",
        headers={"Cache-Control": "no-store"},
        background=BackgroundTask(download.delete_file),
    )
