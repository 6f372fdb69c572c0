"""Start the dashboard and drive it through a browser. The benchmarks use this module too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import psutil
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

REPOSITORY_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 90
# The headless shell comes first: the full browser spends most of a core on its own interface.
CHROMIUM_EXECUTABLES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu-compositing",  # without a GPU, emulating one takes most of a core
    "--disable-gpu-rasterization",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
IS_IDLE_SCRIPT = """waitForJobs => {
    const app = document.querySelector('[data-testid="stApp"]');
    const isBusy = !app || app.dataset.testScriptState !== 'notRunning' || !document.querySelector('h1')
        || document.querySelector('[data-stale="true"], [data-testid="stSkeleton"]')
        || (waitForJobs && document.querySelector('[class*="st-key-cancel-"]'));
    if (isBusy || !window.idleSince) window.idleSince = isBusy ? 0 : performance.now();
    return !isBusy && performance.now() - window.idleSince > 250;  // sliders debounce for 200 ms
}"""
INTERNAL_ERROR_TEXT = "an internal error in Gaplens"
MAINTENANCE_ERROR_TEXT = "A maintenance pass failed"


def launch_chromium(playwright):
    """Launch Chromium from the PATH or from Playwright's installation. Return None if there is neither."""
    system_executable = next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    executable = system_executable or playwright.chromium.executable_path
    if not Path(executable).exists():
        return None
    return playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch_url(request):
    return build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT_SECONDS)


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    """Poll `condition` and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"`condition` is still false after timeout={timeout} seconds"
        time.sleep(0.05)
    return value


def get_visible_text(locator):
    """Return an element's text without the word joiners that `escape_markdown` inserts."""
    return locator.inner_text().replace("\u2060", "")


class Server:
    """The dashboard on a free loopback port, with its log and temporary files in `directory`.

    Exiting the context fails if the server contacted an external host or its maintenance loop raised.
    """

    def __init__(self, directory, port=None, **environment):
        self.port = port or find_free_port()
        self.log_path = Path(directory) / "server.log"
        self.temp_directory = Path(directory) / "tmp"
        self.temp_directory.mkdir(parents=True, exist_ok=True)
        self._external_hosts_path = Path(directory) / "external_hosts.txt"
        self._external_hosts_path.write_text("")
        base_path = environment.get("STREAMLIT_SERVER_BASE_URL_PATH", "")
        self.url = f"http://127.0.0.1:{self.port}/{base_path}".rstrip("/")
        default_environment = {
            "GAPLENS_PRECOMPILE": "0",
            "OUTSIDE_NOTES": str(self._external_hosts_path),
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY_ROOT), str(Path(__file__).with_name("watch"))]),
            "STREAMLIT_CLIENT_SHOW_ERROR_DETAILS": "full",
            "STREAMLIT_SERVER_HEADLESS": "true",
            "TMPDIR": str(self.temp_directory),
        }
        self.environment = os.environ | default_environment | environment
        with self.log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "gaplens", f"--port={self.port}"],
                env=self.environment,
                cwd=directory,
                stdout=log_file,
                stderr=log_file,
            )

    @property
    def external_hosts(self):
        """The external hosts that the server or a worker tried to contact."""
        return self._external_hosts_path.read_text().split()

    def count_tables_in_memory(self):
        count_path = Path(f"{self._external_hosts_path}.tables")
        count_path.write_text("")
        self.process.send_signal(signal.SIGUSR1)
        return int(wait_until(count_path.read_text))

    @contextmanager
    def suspend_workers(self):
        """Suspend the worker processes, so that a job stays active for as long as a test needs."""
        workers = psutil.Process(self.process.pid).children()
        for worker in workers:
            worker.suspend()
        try:
            yield workers
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.resume()

    def _is_healthy(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            with fetch_url(f"{self.url}/_stcore/health"):
                return True
        except URLError, ConnectionError:
            return False

    def __enter__(self):
        try:
            wait_until(self._is_healthy)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
        assert self.external_hosts == []
        log_text = self.log_path.read_text()
        assert MAINTENANCE_ERROR_TEXT not in log_text, log_text[-2000:]


class BrowserTab:
    """One browser tab. `page` is the Playwright page; every action waits until the dashboard is idle."""

    def __init__(self, browser, url, context=None, **context_options):
        self.url = url
        self.context = context or browser.new_context(
            **{"viewport": {"width": 1366, "height": 800}, "reduced_motion": "reduce"} | context_options
        )
        self.page = self.context.new_page()
        self.page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        self.external_requests = []
        """Requested external URLs, and Content-Security-Policy violations."""
        self.last_download = None
        self._pending_runs = set()
        """Script runs that were requested and have not finished: a fragment ID, or '' for a full run."""
        self.page.on("request", self._record_external_request)
        self.page.on("console", self._record_policy_violation)
        self.page.on("websocket", self._track_script_runs)

    def _track_script_runs(self, websocket):
        """A busy server can take seconds to start a run, and the DOM looks idle until it does."""

        def handle_sent_frame(frame):
            message = BackMsg.FromString(frame)
            if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
                self._pending_runs.add(message.rerun_script.fragment_id)

        def handle_received_frame(frame):
            message = ForwardMsg.FromString(frame)
            if message.HasField("script_finished"):
                self._pending_runs -= set(message.metadata.run.fragment_ids or self._pending_runs)

        websocket.on("framesent", handle_sent_frame)
        websocket.on("framereceived", handle_received_frame)

    def _record_external_request(self, request):
        url_parts = urlsplit(request.url)
        if url_parts.scheme not in ("data", "blob") and url_parts.hostname != urlsplit(self.url).hostname:
            self.external_requests.append(request.url)

    def _record_policy_violation(self, message):
        if "Content Security Policy" in message.text:
            self.external_requests.append(message.text)

    def wait_until_idle(self, wait_for_jobs=True):
        """Wait for script runs and, if `wait_for_jobs`, for the displayed jobs. Fail on any exception."""

        def is_idle():
            had_pending_runs = bool(self._pending_runs)
            self.page.evaluate("window.idleSince = 0")
            self.page.wait_for_function(IS_IDLE_SCRIPT, arg=wait_for_jobs, polling=50)
            return not had_pending_runs and not self._pending_runs

        wait_until(is_idle)
        exceptions = self.page.get_by_test_id("stException").all_inner_texts()
        assert not exceptions, exceptions[0]
        assert INTERNAL_ERROR_TEXT not in self.text, self.text
        return self

    def open_path(self, path=""):
        self.page.goto(f"{self.url}/{path}")
        return self.wait_until_idle()

    def reload_page(self, wait_for_jobs=True):
        self.page.reload()
        return self.wait_until_idle(wait_for_jobs)

    def open_page(self, title, wait_for_jobs=True):
        """Click the sidebar link named `title`, such as 'Patterns'."""
        self.page.locator(".st-key-steps").get_by_role("link", name=title).click()
        self.page.wait_for_function("title => document.title.startsWith(title)", arg=title)
        return self.wait_until_idle(wait_for_jobs)

    def click_button(self, name, wait_for_jobs=True):
        self.page.get_by_role("button", name=name).filter(visible=True).first.click()
        return self.wait_until_idle(wait_for_jobs)

    def click_text(self, text, exact=True):
        """Click a tab, toggle or expander in the main area by its label."""
        self.page.get_by_test_id("stMain").get_by_text(text, exact=exact).first.click()
        return self.wait_until_idle()

    def select_option(self, label, option):
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        return self.wait_until_idle()

    def enter_text(self, label, text):
        textbox = self.page.get_by_role("textbox", name=label, exact=True)
        textbox.fill(text)
        textbox.press("Enter")
        return self.wait_until_idle()

    def open_sample(self, name):
        """Open a sample table from the Upload page."""
        if self.page.locator(".st-key-current").count():
            self.click_button("Try a sample")
        self.click_button(name)
        self.page.locator(".st-key-current").get_by_text(name).wait_for()
        return self.wait_until_idle()

    def upload_file(self, file, content=None):
        """Upload a path, or a file name with its `content`, through the page's first uploader."""
        file_name, content = (file.name, file.read_bytes()) if content is None else (file, content)
        file_input = self.page.get_by_test_id("stMain").locator("input[type=file]").first
        element = file_input.element_handle()
        file_input.set_input_files(
            {"name": file_name, "mimeType": "application/octet-stream", "buffer": content}
        )
        # The page replaces the uploader once it has received the file.
        self.page.wait_for_function("element => !element.isConnected", arg=element)
        return self.wait_until_idle()

    def download_file(self, button_name):
        """Click a download button and return the path of the downloaded file."""
        with self.page.expect_download() as download_info:
            self.click_button(button_name)
        self.last_download = download_info.value
        return Path(download_info.value.path())

    def open_new_tab(self):
        """Open a tab that shares this tab's cookies."""
        return BrowserTab(None, self.url, self.context)

    @property
    def text(self):
        return get_visible_text(self.page.locator("body"))

    def close(self):
        self.context.close()
