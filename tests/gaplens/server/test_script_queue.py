import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gaplens.server.script_queue import ScriptQueue

TIMEOUT_SECONDS = 60


def run_script(queue, admitted):
    with queue.acquire_lease():
        admitted.set()


@pytest.fixture
def executor():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def test_run_waits_until_the_previous_lease_is_released(executor):
    queue, admitted = ScriptQueue(lease_seconds=2 * TIMEOUT_SECONDS), threading.Event()

    with queue.acquire_lease():
        executor.submit(run_script, queue, admitted)
        assert not admitted.wait(0.1)
        queue.release_lease()
        assert admitted.wait(TIMEOUT_SECONDS)


def test_expired_lease_admits_the_next_run(executor):
    queue, admitted = ScriptQueue(lease_seconds=0.01), threading.Event()

    with queue.acquire_lease():
        executor.submit(run_script, queue, admitted)
        assert admitted.wait(TIMEOUT_SECONDS)


def test_run_that_raises_releases_its_lease(executor):
    queue, admitted = ScriptQueue(lease_seconds=2 * TIMEOUT_SECONDS), threading.Event()
    with pytest.raises(RuntimeError), queue.acquire_lease():
        raise RuntimeError

    executor.submit(run_script, queue, admitted)

    assert admitted.wait(TIMEOUT_SECONDS)
