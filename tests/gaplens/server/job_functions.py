"""Functions that the tests run as jobs. They are in their own module so that a worker can import them."""

import os
import time
from pathlib import Path


def wait_for_file(path, progress):
    while not Path(path).exists():
        progress(0.5, "waiting")
        time.sleep(0.02)
    return os.getpid()


def hold_memory(megabytes, progress):
    buffer = b"x" * (megabytes << 20)
    while buffer:
        progress(0.5, "holding memory")
        time.sleep(0.02)


def print_and_parse_float(text):
    print(text)
    return float(text)
