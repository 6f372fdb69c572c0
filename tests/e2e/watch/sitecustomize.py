"""On the path of the test server and its workers: blocks and records any connection to another host.

On SIGUSR1 it also records the number of tables in the process's memory.
"""

import gc
import os
import signal
import sys
from pathlib import Path

ALLOWED_HOSTS = (None, "127.0.0.1", "localhost")


def get_audited_host(event, arguments):
    match event, arguments:
        case "socket.connect" | "socket.sendto", (_, tuple(address)):
            return address[0]
        case "socket.getaddrinfo" | "socket.gethostbyname", (host, *_):
            return host
    return None


def block_external_hosts(event, arguments):
    if event.startswith("socket.") and (host := get_audited_host(event, arguments)) not in ALLOWED_HOSTS:
        with Path(os.environ["OUTSIDE_NOTES"]).open("a") as host_log:
            print(host, file=host_log)
        raise OSError(f"The tests allow no connection to an external host; got {host!r}.")


def write_table_count(*_):
    """Unreachable tables count too, because an idle server may never collect them."""
    table_class = sys.modules["imputers.data.table"].Table
    table_count = sum(type(value) is table_class for value in gc.get_objects())
    Path(os.environ["OUTSIDE_NOTES"] + ".tables").write_text(str(table_count))


sys.addaudithook(block_external_hosts)
signal.signal(signal.SIGUSR1, write_table_count)
