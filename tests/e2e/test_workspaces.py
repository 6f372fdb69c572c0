"""Workspaces persist and stay isolated across reloads, tabs, browsers and failed jobs."""

import sys
import zipfile

import psutil
import pytest

from gaplens.server.failures import DISK_FULL_MESSAGE
from gaplens.server.http.middleware import VISITOR_COOKIE_NAME
from gaplens.server.jobs.worker_pool import WORKER_DIED
from pages.components.notices import FORGOTTEN_MESSAGE
from tests.e2e.driver import wait_until

IMPUTE_BUTTON = "Impute missing values"
SELECTED_RESULT_TEXT = "Selected: auto, 20 imputed datasets"
EXPOSE_WEBSOCKET_SCRIPT = """window.WebSocket = class extends WebSocket {
    constructor(...args) { super(...args); window.socket = this }
}"""


def download_project_data(app):
    with zipfile.ZipFile(app.download_file("Save project")) as project:
        return project.read("data")


def test_job_survives_a_reload_and_a_killed_job_keeps_the_table(app, server):
    app.open_sample("airquality").open_page("Export")

    with server.suspend_workers() as workers:
        app.click_button(IMPUTE_BUTTON, wait_for_jobs=False).page.get_by_text("working").wait_for()
        for worker in workers:
            worker.kill()
    assert WORKER_DIED.message in app.wait_until_idle().text
    assert "153 rows" in app.text

    app.download_file("Save project")  # waits until a new worker has started
    with server.suspend_workers():
        app.click_button(IMPUTE_BUTTON, wait_for_jobs=False).click_button("Cancel")
        assert "cancelled" in app.text

    app.download_file("Save project")
    with server.suspend_workers():
        app.click_button(IMPUTE_BUTTON, wait_for_jobs=False).reload_page(wait_for_jobs=False)
        assert "Imputing missing values" in app.text
    assert SELECTED_RESULT_TEXT in app.wait_until_idle().text
    assert SELECTED_RESULT_TEXT in app.reload_page().text


def test_reconnected_websocket_gets_the_same_workspace(app):
    app.page.add_init_script(EXPOSE_WEBSOCKET_SCRIPT)
    app.reload_page().open_sample("airquality")

    with app.page.expect_websocket():
        app.page.evaluate("window.socket.close()")

    assert "153 rows" in app.wait_until_idle().open_page("Export").text


def test_widget_values_survive_a_page_switch_and_a_reload(app):
    rules_option = app.open_sample("airquality").page.get_by_role("radio", name="Rules")
    rules_option.click()

    app.wait_until_idle().open_page("Export").reload_page().open_page("Upload")

    assert rules_option.is_checked()


def test_tabs_have_separate_tables_and_forget_my_data_removes_both(app):
    app.open_sample("airquality")
    second_tab = (
        app.open_new_tab().open_path(app.page.url.removeprefix(f"{app.url}/")).open_sample("penguins")
    )
    assert "153 rows" in app.reload_page().text
    assert "344 rows" in second_tab.reload_page().text

    second_tab.click_button("Forget my data").click_button("Forget it now")

    for tab in (second_tab, app):
        tab.page.get_by_text(FORGOTTEN_MESSAGE).wait_for(timeout=10_000)
        assert " rows" not in tab.wait_until_idle().page.get_by_test_id("stSidebar").inner_text()


def test_visitors_with_nearly_identical_files_download_their_own(open_browser_tab):
    """Streamlit's own downloads confuse files over 1 MiB that have the same name and length."""
    rows = b"".join(
        b"%d,%d.12345678901,%d\n" % (index, index * 7 % 1000, index % 9) for index in range(30_000)
    )
    contents = [b"id,a,b\n" + rows + b"1,,%d\n" % value + rows * 2 for value in (1, 2)]

    tabs = [open_browser_tab().upload_file("ward.csv", content) for content in contents]

    assert [download_project_data(tab) for tab in tabs] == contents


def test_copied_url_gives_another_browser_no_access(app, open_browser_tab):
    app.open_sample("airquality")
    assert VISITOR_COOKIE_NAME not in app.page.evaluate("document.cookie")
    other_browser = open_browser_tab(path=app.page.url.removeprefix(f"{app.url}/"))
    assert "153 rows" not in other_browser.text
    assert "belongs to another browser" in other_browser.text

    intercepted_routes = []
    app.page.route("**/download/*", lambda route: intercepted_routes.append(route))
    app.click_button("Save project")
    wait_until(lambda: app.wait_until_idle() and intercepted_routes)
    download_url = intercepted_routes[0].request.url
    assert other_browser.context.request.get(download_url).status == 404
    assert app.context.request.get(download_url).body().startswith(b"PK")
    intercepted_routes[0].abort()


def test_project_restores_the_result_and_a_damaged_one_keeps_the_workspace(app, open_browser_tab):
    app.open_sample("airquality").open_page("Export").click_button(IMPUTE_BUTTON)
    project_bytes = app.download_file("Save project").read_bytes()
    assert app.last_download.suggested_filename == "airquality.gaplens"

    other_browser = open_browser_tab().upload_file("work.gaplens", project_bytes)
    assert SELECTED_RESULT_TEXT in other_browser.text
    assert other_browser.page.get_by_role("button", name="Dismiss").count() == 0  # no reproducibility warning

    other_browser.upload_file("work.gaplens", project_bytes[:-100])
    assert "damaged" in other_browser.text
    assert SELECTED_RESULT_TEXT in other_browser.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit to set another process's file size limit")
def test_full_temporary_directory_is_reported_and_keeps_the_workspace(app, server):
    resource = pytest.importorskip("resource")
    app.open_sample("pima")
    workers = psutil.Process(server.process.pid).children()
    initial_paths = set(server.temp_directory.glob("*/*"))
    for worker in workers:
        worker.rlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    try:
        app.click_button("Save project")
    finally:
        for worker in workers:
            worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    assert DISK_FULL_MESSAGE in app.text
    wait_until(lambda: set(server.temp_directory.glob("*/*")) <= initial_paths)
    assert len(download_project_data(app).splitlines()) == 769
