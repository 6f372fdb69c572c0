"""The dashboard without a browser or workers. Each job runs at once, in the thread that submits it."""

import pytest
from streamlit.testing.v1 import AppTest

from gaplens.server import lifecycle
from gaplens.server.failures import Failure
from imputers.errors import GaplensError


def render_current_page():
    """AppTest cannot follow `st.navigation` beside a directory named pages, so this replaces app.py."""
    import runpy
    from types import SimpleNamespace

    import streamlit as st

    from pages.components.layout import render_page
    from tests.paths import ROOT

    name = st.session_state.get("page_name", "upload")
    render_page(
        SimpleNamespace(title=name, url_path=name, run=lambda: runpy.run_path(str(ROOT / f"pages/{name}.py")))
    )


class Dashboard:
    def __init__(self, uploads):
        self.app = AppTest.from_function(render_current_page, default_timeout=60)
        self._uploads = uploads
        self.run_script()

    @property
    def workspace(self):
        return self.app.session_state["_workspace"]

    @property
    def text(self):
        elements = (
            self.app.get(name) for name in ("markdown", "caption", "info", "warning", "error", "success")
        )
        return "\n".join(element.value for group in elements for element in group).replace("\\", "")

    def run_script(self):
        self.app.run()
        assert not self.app.exception, self.app.exception[0].message
        return self

    def open_page(self, name):
        self.app.session_state["page_name"] = name
        return self.run_script()

    def upload_file(self, name, content):
        self._uploads.append((name, content))
        return self.run_script()

    def find_widgets(self, widget_type, label):
        return [
            widget for widget in self.app.get(widget_type) if widget.label.replace("\\", "").startswith(label)
        ]

    def click_button(self, label):
        self.find_widgets("button", label)[0].click()
        return self.run_script()

    def set_value(self, widget_type, label, value):
        self.find_widgets(widget_type, label)[0].set_value(value)
        return self.run_script()

    def download_file(self, label):
        self.click_button(label)
        download = self.workspace.pop_download(list(self.workspace.downloads)[-1])
        return download.path.read_bytes()


def run_job(job):
    try:
        job.set_outcome(job.spec.call())
    except GaplensError as error:
        job.set_outcome(Failure.from_exception(error))


@pytest.fixture
def dashboard(monkeypatch):
    uploads = []
    monkeypatch.setattr(lifecycle.pool, "submit", run_job)
    monkeypatch.setattr("streamlit.page_link", lambda *_, **__: None)
    for module in ("upload.file_input", "export.later_file"):
        monkeypatch.setattr(
            f"pages.sections.{module}.render_file_uploader", lambda *_: uploads and uploads.pop()
        )
    dashboard = Dashboard(uploads)
    yield dashboard
    lifecycle.registry.remove_owner(dashboard.workspace.owner)
