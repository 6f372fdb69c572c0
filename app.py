"""The dashboard's entry point: `gaplens`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from gaplens.server import lifecycle
from gaplens.server.http.middleware import SecurityMiddleware
from gaplens.server.http.routes import create_routes
from pages.components.layout import render_page
from pages.components.navigation import create_pages
from pages.sections.learn.shortcuts import create_shortcut_route


def main() -> None:
    render_page(st.navigation(create_pages(), position="hidden"))


# Passing a callable stops a direct link to a page from running that page's script without this one.
app = st.App(
    main,
    lifespan=lifecycle.lifespan,
    routes=[*create_routes(), create_shortcut_route()],
    middleware=[Middleware(SecurityMiddleware)],
)

if __name__ == "__main__":
    main()
