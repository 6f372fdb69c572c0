"""The dashboard's response times in Chromium, on a small, a very long and a very wide table."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
from playwright.sync_api import Browser, sync_playwright
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

import imputers
from benchmarks.measure import time_call
from benchmarks.options import create_parser
from benchmarks.tables import create_factor_table
from tests.e2e.driver import BrowserTab, Server, launch_chromium, wait_until

SHAPES = {"small": (1_000, 30), "long": (1_000_000, 30), "wide": (20, 100_000)}
WARM_UP_SHAPE = (100, 5)
FAST_METHODS = ("random", "mean", "median", "mode")
COMPARE_VIEWS = ("Cumulative", "Variance", "Correlations", "Scatter", "Events", "Privacy")
"""Each is opened for the first time, so none of its summaries is cached."""


class TimedTab(BrowserTab):
    """Records when the server last finished a script run, and the size of the largest figure."""

    def __init__(self, browser: Browser, url: str) -> None:
        super().__init__(browser, url)
        self.last_run_end_time = 0.0
        self.max_figure_bytes = 0
        self.page.on("websocket", lambda websocket: websocket.on("framereceived", self._record_timing))

    def _record_timing(self, frame: bytes) -> None:
        message = ForwardMsg.FromString(frame)
        if message.HasField("script_finished"):
            self.last_run_end_time = time.perf_counter()
        self.max_figure_bytes = max(self.max_figure_bytes, len(message.delta.new_element.plotly_chart.spec))

    def time_action(self, action: Callable[[], object]) -> float:
        """Return the seconds from `action` until the page and all the jobs that it starts have finished."""
        start_time = time.perf_counter()
        action()
        self.wait_until_idle()
        return self.last_run_end_time - start_time

    def time_first_heatmap(self, path: Path) -> float:
        """Return the seconds from the end of the upload, for a user who opens Patterns at once."""
        page = self.page
        with page.expect_response(lambda response: "upload_file" in response.url):
            page.get_by_test_id("stMain").locator("input[type=file]").first.set_input_files(path)
        start_time = time.perf_counter()
        page.locator(".st-key-current").get_by_text(path.name).wait_for()
        page.locator(".st-key-steps").get_by_role("link", name="Patterns").click()
        page.locator(".heatmaplayer image").first.wait_for(state="attached")
        return time.perf_counter() - start_time

    def time_number_input(self, label: str, value: int) -> float:
        number_input = self.page.get_by_role("spinbutton", name=label)
        number_input.fill(str(value))
        return self.time_action(partial(number_input.press, "Enter"))

    def time_view_switch(self, view_name: str) -> float:
        control = self.page.get_by_test_id("stMain").get_by_text(view_name, exact=True).first
        control.scroll_into_view_if_needed()
        return self.time_action(control.click)

    def compare_fast_methods(self) -> None:
        """The time to render a view does not depend on which methods imputed the values."""
        self.page.get_by_text("Choose among all").click()
        for name in ("auto", "pmm", "cart", "knn", *FAST_METHODS):
            pill = self.page.get_by_test_id("stButtonGroup").locator(f"button:has(:text-is('{name}'))")
            if (pill.get_attribute("aria-pressed") == "true") != (name in FAST_METHODS):
                pill.click()
                self.wait_until_idle()
        self.page.get_by_text("Choose among all").click()
        self.click_button("Run and compare")


def measure_session(browser: Browser, url: str, path: Path, is_warm_up: bool) -> dict[str, float]:
    metrics = {"pandas.read_csv, s": time_call(partial(pd.read_csv, path))[0].wall_seconds}
    tab = TimedTab(browser, url)
    tab.open_path()
    tab.page.wait_for_function("document.querySelector('.js-plotly-plot')")
    metrics["End of upload to first heatmap, s"] = tab.time_first_heatmap(path)
    tab.wait_until_idle().page.get_by_text("Zoom to a range").click()
    metrics["Zoom the heatmap, s"] = statistics.median(
        tab.time_number_input("First row", row) for row in range(2, 3 if is_warm_up else 7)
    )
    for title in ("Mechanism", "Compare"):
        metrics[f"Open {title}, s"] = tab.time_action(partial(tab.open_page, title))
    if not is_warm_up:
        tab.compare_fast_methods()
        metrics |= {f"Show {view_name}, s": tab.time_view_switch(view_name) for view_name in COMPARE_VIEWS}
        metrics["Open Export, s"] = tab.time_action(partial(tab.open_page, "Export"))
    metrics["Largest figure, MB"] = tab.max_figure_bytes / 1e6
    tab.close()
    return metrics


def wait_for_precompilation(server: Server) -> None:
    def is_precompiling(process: psutil.Process) -> bool:
        try:
            return "gaplens.server.precompile" in process.cmdline()
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(is_precompiling, psutil.Process(server.process.pid).children())), 600)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)} (default: all)")
    args = parser.parse_args()
    # The first session only makes the server import its libraries, and is not reported unless it is alone.
    shapes = [WARM_UP_SHAPE, *(() if args.quick else (SHAPES[name] for name in args.shapes or SHAPES))]
    metrics_by_shape = {}
    with (
        tempfile.TemporaryDirectory() as directory,
        sync_playwright() as playwright,
        Server(directory, GAPLENS_PRECOMPILE="0" if args.quick else "1") as server,
    ):
        wait_for_precompilation(server)
        browser = launch_chromium(playwright)
        for shape in shapes:
            path = Path(directory, "table.csv")
            imputers.write(create_factor_table(*shape)[1].round(4), path)
            metrics = measure_session(browser, server.url, path, is_warm_up=shape == WARM_UP_SHAPE)
            metrics_by_shape["{:,} x {:,}".format(*shape)] = metrics
    print(pd.DataFrame(dict([*metrics_by_shape.items()][0 if args.quick else 1 :])).round(2).to_string())


if __name__ == "__main__":
    main()
