"""Optional sign-in. Streamlit runs the OpenID Connect flow; this module authorizes the user."""

import html
import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.responses import HTMLResponse

from gaplens.server import settings, streamlit_internals
from imputers.errors import InvalidParameterError

PUBLIC_PATHS = ("/_stcore/health", "/auth/login", "/auth/logout", "/oauth2callback")
_SIGN_IN_TEMPLATE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · Gaplens</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 26rem; margin: 25vh auto; padding: 0 1rem">
<h1>Gaplens</h1><p>{message}</p>
<a href="{login_url}" style="display: inline-block; padding: .5rem 1.25rem; border-radius: .5rem;
background: #1F6BBE; color: #fff; text-decoration: none">{link_text}</a></body></html>"""

type Claims = Mapping[str, Any]


def is_authentication_required() -> bool:
    return streamlit_internals.has_auth_secrets() or bool(settings.get_allowed_users())


def validate_settings() -> None:
    """Reject a partial configuration: with a public provider and no allowlist, anyone could sign in."""
    if not is_authentication_required():
        return
    streamlit_internals.validate_auth_secrets()
    if not settings.get_allowed_users():
        raise InvalidParameterError(
            "Sign-in is configured, but GAPLENS_ALLOWED_USERS is empty. Set it to email addresses and "
            "domains, or to * for every user whom the provider authenticates."
        )


def get_user_claims(cookies: Mapping[str, str]) -> Claims:
    """Return the signed-in user's claims; empty if the cookie is absent or its signature is invalid."""
    payload = streamlit_internals.read_user_cookie(cookies)
    claims = json.loads(payload) if payload else {}
    return claims if claims.get("is_logged_in") else {}


def is_user_allowed(claims: Claims) -> bool:
    allowed_users = settings.get_allowed_users()
    if "*" in allowed_users:
        return bool(claims)
    local_part, _, domain = str(claims.get("email", "")).lower().rpartition("@")
    is_verified = str(claims.get("email_verified", True)).lower() == "true"
    matching_entries = {f"{local_part}@{domain}", f"@{domain}", domain}
    return bool(local_part) and is_verified and not matching_entries.isdisjoint(allowed_users)


def render_sign_in_page(claims: Claims) -> HTMLResponse:
    """Build the response to every non-public path until an allowed user has signed in."""
    message, link_text = "Sign in to use this server.", "Sign in"
    if claims:
        account = html.escape(str(claims.get("email", "This account")))
        message = f"{account} is not allowed on this server, or is not verified. Ask its administrator."
        link_text = "Sign in with another account"
    content = _SIGN_IN_TEMPLATE.format(
        message=message, link_text=link_text, login_url=streamlit_internals.build_login_url()
    )
    return HTMLResponse(content, HTTPStatus.FORBIDDEN, {"Cache-Control": "no-store"})
