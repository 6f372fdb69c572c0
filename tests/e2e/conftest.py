"""Fixtures for a real server and Chromium. `app` is one browser tab; `open_browser_tab()` opens more."""

import os

import pytest

from tests.e2e.driver import BrowserTab, Server, launch_chromium


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        chromium = launch_chromium(playwright)
        if chromium is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running_server:
        yield running_server


@pytest.fixture
def open_browser_tab(browser, request):
    """Open tabs with separate cookies. The test fails if any of them requests an external URL."""
    tabs = []

    def open_tab(url=None, path="", **context_options):
        tab = BrowserTab(browser, url or request.getfixturevalue("server").url, **context_options)
        tabs.append(tab)
        return tab.open_path(path)

    yield open_tab
    for tab in tabs:
        tab.close()
    assert [url for tab in tabs for url in tab.external_requests] == []


@pytest.fixture
def app(open_browser_tab):
    return open_browser_tab()
