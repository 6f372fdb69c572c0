"""Standard error: messages, and a progress line under them on a terminal."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

PROGRESS_DELAY_SECONDS = 1.0
MAX_LINE_LENGTH = 1000
_REFRESH_SECONDS = 0.25


class Terminal:
    def __init__(self) -> None:
        self.is_verbose = False
        self._lock = threading.Lock()
        self._progress = (0.0, "Working")
        self._drawn_width = 0

    def print_message(self, message: str) -> None:
        with self._lock:
            self._draw_line("")
            write_text(sys.stderr, f"{shorten_text(message)}\n")

    def report_progress(self, fraction: float, description: str) -> None:
        """The `Progress` callback of every command."""
        self._progress = (fraction, description)

    @contextmanager
    def show_progress(self) -> Iterator[None]:
        """Redraw the progress line from a thread, so that it advances during a step with no callback."""
        if not sys.stderr.isatty():
            yield
            return
        finished = threading.Event()
        thread = threading.Thread(target=self._refresh_until, args=(finished,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
            self._draw_line("")

    def _refresh_until(self, finished: threading.Event) -> None:
        start_time, timeout = time.monotonic(), PROGRESS_DELAY_SECONDS
        while not finished.wait(timeout):
            fraction, description = self._progress
            percentage = f", {fraction:.0%}" if fraction else ""
            line = f"[{time.monotonic() - start_time:.0f} s{percentage}] {description}"
            with self._lock:
                self._draw_line(
                    "".join(filter(str.isprintable, line))[: shutil.get_terminal_size().columns - 1]
                )
            timeout = _REFRESH_SECONDS

    def _draw_line(self, line: str) -> None:
        if line or self._drawn_width:
            write_text(sys.stderr, f"\r{' ' * self._drawn_width}\r{line}")
        self._drawn_width = len(line)


terminal = Terminal()


def write_text(stream: TextIO, text: str) -> None:
    """Write and flush. If the reader has closed the pipe, as `head` does, discard this and later output."""
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def shorten_text(text: str) -> str:
    """Omit the middle of each line that exceeds `MAX_LINE_LENGTH`, as one that quotes a huge cell does."""
    half = MAX_LINE_LENGTH // 2
    return "\n".join(
        line if len(line) <= MAX_LINE_LENGTH else f"{line[:half]} [...] {line[-half:]}"
        for line in text.split("\n")
    )
