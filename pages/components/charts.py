"""Rendering of figures."""

import base64
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from viz.theme import CONFIG


def render_chart(figure: go.Figure, key: str | None = None, **options: Any) -> None:
    """Render a Plotly figure. `options`, such as `alt`, are passed to `st.plotly_chart`."""
    st.plotly_chart(figure, key=key, config=CONFIG, **options)


def preload_plotly() -> None:
    """Render a hidden figure, so that the browser loads Plotly while the user selects a file."""
    with st.container(key="preload"):
        render_chart(go.Figure(layout={"template": {}}), key="preload.figure")


def render_png(png: bytes, **options: Any) -> None:
    """Embed an image as a data URL, because anyone can fetch a Streamlit media URL."""
    st.image(f"data:image/png;base64,{base64.b64encode(png).decode()}", **options)
