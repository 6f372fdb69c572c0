"""ASGI middleware for every request: authentication, the visitor cookie and security headers."""

import base64
import hashlib
import re
import secrets
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from gaplens.server.http import authentication
from gaplens.server.lifecycle import registry
from gaplens.server.streamlit_internals import get_config_option, read_index_html
from imputers import limits
from imputers.errors import LimitExceededError

VISITOR_COOKIE_NAME = "gaplens_visitor"
LOCAL_COOKIE_MAX_AGE_SECONDS = 400 * 24 * 60 * 60
"""The longest lifetime that browsers allow. A hosted server's cookie ends with the browser session."""
LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})
BLOCKED_PATH_PREFIXES = ("/media/", "/_stcore/metrics")
"""Streamlit serves a media file to anyone with its URL, and can confuse two large, similar files."""


@cache
def get_security_headers() -> dict[str, str]:
    """Forbid cross-origin resources, and all inline scripts except Streamlit's."""
    inline_scripts = re.findall(rb"<script>(.*?)</script>", read_index_html(), re.S)
    script_hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'" for script in inline_scripts
    )
    directives = [
        "default-src 'self'",
        f"script-src 'self' 'wasm-unsafe-eval' {script_hashes}",
        "style-src 'self' 'unsafe-inline'",
        *(f"{resource}-src 'self' data: blob:" for resource in ("img", "font", "connect", "worker")),
        "object-src 'none'",
        *(f"{directive} 'self'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    ]
    return {
        "Content-Security-Policy": "; ".join(directives),
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }


def get_base_path() -> str:
    """Return the URL prefix of the dashboard: "" or "/name"."""
    return f"/{get_config_option('server.baseUrlPath').strip('/')}".rstrip("/")


def get_owner_id(cookies: Mapping[str, str]) -> str | None:
    """Identify the browser and, with sign-in, its user. Return None without a valid visitor cookie."""
    visitor_token = cookies.get(VISITOR_COOKIE_NAME, "")
    if not re.fullmatch(r"[\w-]{43}", visitor_token):
        return None
    subject = authentication.get_user_claims(cookies).get("sub")
    return hashlib.sha256(f"{visitor_token} {subject}".encode()).hexdigest()


def is_local_request(headers: Mapping[str, str]) -> bool:
    """Return whether the browser addresses this machine directly, with no proxy and no sign-in."""
    headers = {name.lower(): value for name, value in headers.items()}
    if authentication.is_authentication_required() or any("forwarded" in name for name in headers):
        return False
    host_url = f"//{headers.get('host', '')}"
    try:
        return {
            urlsplit(url).hostname for url in (host_url, headers.get("origin", host_url))
        } <= LOOPBACK_HOSTS
    except ValueError:
        return False


class SecurityMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request = HTTPConnection(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(get_security_headers())
                if _is_page_load(request, headers) and not get_owner_id(request.cookies):
                    headers.append("Set-Cookie", _create_visitor_cookie(request))
                    headers["Cache-Control"] = "no-store"
            await send(message)

        handler = _get_rejection(request)
        if handler is None:
            handler = self._handle_upload if scope.get("method") == "PUT" else self.app
        await handler(scope, receive, send_with_headers)

    async def _handle_upload(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count an upload against the memory limits before reading its body."""
        request = HTTPConnection(scope)
        upload_size = int(request.headers.get("content-length", limits.UPLOAD.maximum))
        try:
            with registry.reserve_memory(get_owner_id(request.cookies) or "", upload_size):
                await self.app(scope, receive, send)
        except LimitExceededError as error:
            await PlainTextResponse(str(error), HTTPStatus.CONTENT_TOO_LARGE)(scope, receive, send)


def _get_rejection(request: HTTPConnection) -> ASGIApp | None:
    """Return the response that rejects `request`, or None if it is allowed."""
    path = request.scope["path"].removeprefix(get_base_path())
    is_websocket = request.scope["type"] == "websocket"
    if authentication.is_authentication_required() and path not in authentication.PUBLIC_PATHS:
        claims = authentication.get_user_claims(request.cookies)
        if not authentication.is_user_allowed(claims):
            if is_websocket:
                return WebSocketClose(WS_1008_POLICY_VIOLATION)
            return authentication.render_sign_in_page(claims)
    if is_websocket:
        return None if _is_origin_allowed(request) else WebSocketClose(WS_1008_POLICY_VIOLATION)
    if path.startswith(BLOCKED_PATH_PREFIXES):
        return PlainTextResponse("Not found.", HTTPStatus.NOT_FOUND)
    return None


def _is_origin_allowed(request: HTTPConnection) -> bool:
    """Streamlit rejects other origins too, but first asks an external service for the server's IP address."""
    origin = request.headers.get("origin")
    if origin is None or urlsplit(origin).netloc == request.headers.get("host"):
        return True
    allowed_hosts = [urlsplit(url).hostname for url in get_config_option("server.corsAllowedOrigins")]
    return urlsplit(origin).hostname in [*allowed_hosts, get_config_option("browser.serverAddress")]


def _is_page_load(request: HTTPConnection, response_headers: MutableHeaders) -> bool:
    """The response for a cached page has no Content-Type, so the Accept header is checked too."""
    return "text/html" in response_headers.get("content-type", "") + request.headers.get("accept", "")


def _create_visitor_cookie(request: HTTPConnection) -> str:
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    token = secrets.token_urlsafe(32)
    cookie = f"{VISITOR_COOKIE_NAME}={token}; Path={get_base_path() or '/'}; HttpOnly; SameSite=Lax"
    if is_local_request(request.headers):
        cookie += f"; Max-Age={LOCAL_COOKIE_MAX_AGE_SECONDS}"
    return f"{cookie}; Secure" if is_https else cookie
