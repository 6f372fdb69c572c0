"""The dashboard behind nginx under a path prefix, with the configuration in docs/hosting.md."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from imputers.samples import SAMPLES
from tests.e2e.driver import REPOSITORY_ROOT, TIMEOUT_SECONDS, Server, find_free_port, wait_until

pytestmark = pytest.mark.xdist_group("hosting")

NGINX_CONFIG_TEMPLATE = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; {location_block} }}
}}
"""
SERVER_ENVIRONMENT = {
    "GAPLENS_MAX_UPLOAD_MB": "1",
    "GAPLENS_WORKERS": "1",
    "STREAMLIT_CLIENT_SHOW_ERROR_DETAILS": "none",
    "STREAMLIT_SERVER_BASE_URL_PATH": "gaplens",
}
PRIVATE_TEXT = "Zebedee"


@pytest.fixture(scope="module")
def proxied_server(browser, tmp_path_factory):
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if nginx is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nginx")
    directory, port = tmp_path_factory.mktemp("hosted"), find_free_port()
    hosting_docs = (REPOSITORY_ROOT / "docs/hosting.md").read_text(encoding="utf-8")
    [location_block] = re.findall(r"```nginx\n(.*?)```", hosting_docs, re.S)
    with Server(directory, **SERVER_ENVIRONMENT) as server:
        location_block = location_block.replace(":8501", f":{server.port}")
        (directory / "nginx.conf").write_text(
            NGINX_CONFIG_TEMPLATE.format(port=port, location_block=location_block)
        )
        with subprocess.Popen([nginx, "-p", directory, "-c", "nginx.conf", "-e", "nginx.log"]) as proxy:
            try:
                wait_until((directory / "nginx.pid").exists)
                server.url = f"http://127.0.0.1:{port}/gaplens"
                yield server
            finally:
                proxy.terminate()


def test_pages_uploads_and_downloads_work_under_the_prefix(proxied_server, open_browser_tab):
    app = open_browser_tab(proxied_server.url, "export")  # a direct link to a page, on a new server
    assert "There is no table yet" in app.text

    app.open_page("Upload").upload_file(SAMPLES["airquality"].path)
    assert app.download_file("Save project").read_bytes().startswith(b"PK")
    assert app.last_download.url.startswith(f"{proxied_server.url}/download/")
    assert "153 rows" in app.reload_page().text
    assert "default-src 'self'" in app.context.request.get(app.page.url).headers["content-security-policy"]


def test_queued_visitor_sees_the_queue_position(proxied_server, open_browser_tab):
    first_tab, second_tab = open_browser_tab(proxied_server.url), open_browser_tab(proxied_server.url)

    with proxied_server.suspend_workers():
        first_tab.click_button("airquality", wait_for_jobs=False)
        first_tab.page.get_by_text("Reading airquality").wait_for()
        second_tab.click_button("penguins", wait_for_jobs=False)
        second_tab.page.get_by_text("in the queue").wait_for()

    assert "153 rows" in first_tab.wait_until_idle().text
    assert "344 rows" in second_tab.wait_until_idle().text


def test_log_contains_no_file_name_or_cell(proxied_server, open_browser_tab):
    app = open_browser_tab(proxied_server.url)

    app.upload_file(f"{PRIVATE_TEXT}.csv", f"{PRIVATE_TEXT},b\n{PRIVATE_TEXT},1\n,2\nother,\n".encode())
    assert "3 rows" in app.text
    app.upload_file(f"{PRIVATE_TEXT}.xlsx", f"PK\x03\x04{PRIVATE_TEXT}".encode())
    assert app.page.get_by_test_id("stAlertContentError").count() == 1

    assert PRIVATE_TEXT not in proxied_server.log_path.read_text()


def test_oversized_upload_is_rejected_with_the_limit_and_an_alternative(proxied_server, open_browser_tab):
    app = open_browser_tab(proxied_server.url)
    assert "GAPLENS_MAX_UPLOAD_MB" not in app.text

    large_file = {"name": "large.csv", "mimeType": "text/csv", "buffer": b"1,2\n" * 500_000}
    app.page.locator("input[type=file]").set_input_files(large_file)

    app.page.get_by_text("GAPLENS_MAX_UPLOAD_MB").wait_for()
    assert "command line" in app.text


def test_server_listens_on_loopback_expires_idle_workspaces_and_cleans_up(tmp_path, open_browser_tab):
    with Server(tmp_path, GAPLENS_IDLE_SECONDS="8") as server:
        process = psutil.Process(server.process.pid)
        [private_directory] = server.temp_directory.iterdir()
        assert private_directory.stat().st_mode & 0o077 == 0
        assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}

        app = open_browser_tab(server.url)
        app.page.get_by_role("button", name="airquality").click()
        app.page.get_by_text("153 rows").first.wait_for()
        workers = process.children()
        with app.page.expect_download():
            app.page.get_by_role("button", name="Save it as a project").click()
        app.page.get_by_text("went unused for too long").wait_for()
        assert "153 rows" not in app.wait_until_idle().text
        # The worker that read the table is replaced.
        wait_until(lambda: not all(worker.is_running() for worker in workers))
        workers = wait_until(process.children)

    assert server.process.returncode == 0
    assert not any(worker.is_running() for worker in workers)
    assert not private_directory.exists()


def test_open_tab_keeps_no_table_in_memory_after_forget_my_data(tmp_path, open_browser_tab):
    with Server(tmp_path) as server:
        app = open_browser_tab(server.url).open_sample("airquality")
        for title in ("Patterns", "Mechanism", "Compare", "Export"):
            app.open_page(title)
        app.click_button("Impute missing values").open_page("Analyse")
        assert server.count_tables_in_memory() > 0

        app.click_button("Forget my data").click_button("Forget it now")

        wait_until(lambda: server.count_tables_in_memory() == 0, 10)


def test_audit_hook_blocks_and_records_external_hosts(proxied_server, tmp_path):
    """The script only raises the audit event; it opens no connection."""
    script = "import sys; sys.audit('socket.connect', None, ('elsewhere.test', 80))"
    environment = proxied_server.environment | {"OUTSIDE_NOTES": str(tmp_path / "hosts")}

    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)

    assert process.returncode != 0
    assert (tmp_path / "hosts").read_text() == "elsewhere.test\n"


def test_hangup_removes_the_private_directory(tmp_path):
    with Server(tmp_path) as server:
        [private_directory] = server.temp_directory.iterdir()

        server.process.send_signal(signal.SIGHUP)

        assert server.process.wait(TIMEOUT_SECONDS) == 0
        assert not private_directory.exists()
