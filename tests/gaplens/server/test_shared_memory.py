import gc
import io
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import imputers
from gaplens.server.jobs import shared_memory
from gaplens.server.jobs.serialization import Channel, estimate_size_bytes
from gaplens.server.jobs.worker_handle import Worker
from imputers.events import ignore_progress
from imputers.io.writing import write_to_bytes
from imputers.workflows.loading import apply_edits, read_and_profile
from tests.e2e.driver import wait_until

pytestmark = pytest.mark.skipif(not shared_memory.is_supported(), reason="needs /dev/shm")


def get_segment_inodes(pid="self"):
    inodes = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if link.readlink().is_relative_to(shared_memory.SHARED_MEMORY_DIRECTORY):
                inodes.add(link.stat().st_ino)
    return inodes


def send_through_channel(value):
    sender_socket, receiver_socket = socket.socketpair()
    with sender_socket, receiver_socket:
        stream = io.BytesIO()
        Channel(io.BytesIO(), stream, sender_socket).send_message(value)
        return Channel(io.BytesIO(stream.getvalue()), io.BytesIO(), receiver_socket).receive_message()


@pytest.fixture
def worker():
    worker = Worker()
    worker.wait_until_ready()
    yield worker
    worker.close()


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr(shared_memory, "MIN_SHARED_BYTES", 8)


def run_job(worker, function, *args):
    return worker.run(partial(function, *args), ignore_progress, lambda size: None)


def test_large_table_is_stored_once_and_freed_with_its_last_reference(worker):
    gc.collect()
    initial_inodes = get_segment_inodes()
    row_count = shared_memory.MIN_SHARED_BYTES // 64 + 1
    row = b"1.00001,,3.00003,4.00004,5.00005,6.00006,7.00007,8.0000000000008\n"
    content = b"a,b,c,d,e,f,g,h\n" + row * row_count + b"1,2,3,4,5,6,7,8\n"
    table, _ = run_job(worker, read_and_profile, content, "long.csv", imputers.Recipe().read)
    table_inodes = get_segment_inodes() - initial_inodes

    assert len(table_inodes) == 2, "expected one segment for the file and one for its values"
    assert estimate_size_bytes(table) > len(content) + table.values.nbytes
    assert table.source.data == content
    with pytest.raises(ValueError, match="WRITEABLE"):
        table.values.flags.writeable = True

    bounded_table = run_job(worker, apply_edits, table, {"b": {"bounds": (0, 9)}}, ())
    result = run_job(worker, imputers.impute, bounded_table, "mean")
    assert get_segment_inodes() - initial_inodes == table_inodes
    np.testing.assert_array_equal(result.get_completed_values()[[0, -1], :2], [[1.00001, 2], [1, 2]])
    assert run_job(worker, write_to_bytes, result, ".csv") == content.replace(b",,", b",2,")
    wait_until(lambda: not get_segment_inodes(worker.pid), 10)

    del table, bounded_table, result
    gc.collect()
    assert get_segment_inodes() <= initial_inodes


def test_segment_has_no_name_and_survives_sigkill_of_its_creator(worker):
    array = run_job(worker, np.ones, shared_memory.MIN_SHARED_BYTES // 8)

    worker.kill()

    assert isinstance(array.base, shared_memory.Segment)
    assert Path(f"/proc/self/fd/{array.base.descriptor}").stat().st_nlink == 0
    assert array.sum() == array.size


@pytest.mark.usefixtures("low_threshold")
@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:], np.s_[:, ::2]], ids=["whole", "slice", "strided"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_views_of_a_shared_array_round_trip(index, is_transposed):
    view = send_through_channel(np.arange(24.0).reshape(4, 6))[index]
    view = view.T if is_transposed else view
    np.testing.assert_array_equal(send_through_channel(view), view)


@pytest.mark.usefixtures("low_threshold")
def test_several_arrays_keep_their_order_and_identity():
    zeros, ones = np.zeros(4), np.ones(4)

    first, second, third = send_through_channel([zeros, ones, zeros])

    np.testing.assert_array_equal([first, second], [zeros, ones])
    assert third is first


@pytest.mark.usefixtures("low_threshold")
def test_array_is_copied_with_a_warning_if_shared_memory_is_unavailable(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(shared_memory, "SHARED_MEMORY_DIRECTORY", tmp_path / "absent")

    array = send_through_channel(np.arange(4.0))

    np.testing.assert_array_equal(array, np.arange(4.0))
    assert array.flags.writeable
    assert [record.levelname for record in caplog.records] == ["WARNING"]
