import threading

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.numerics.threads import thread_map


@pytest.fixture(autouse=True)
def use_three_threads(monkeypatch):
    monkeypatch.setenv("GAPLENS_THREADS", "3")


def test_items_run_concurrently_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=30)

    assert thread_map(lambda item: (barrier.wait(), 2 * item)[1], range(9)) == list(range(0, 18, 2))


def test_nested_call_stays_on_its_thread():
    def count_nested_threads(item):
        return len({threading.get_ident(), *thread_map(lambda _: threading.get_ident(), range(50))})

    assert thread_map(count_nested_threads, range(6)) == [1] * 6


def test_earliest_exception_is_raised_and_later_items_are_skipped():
    barrier, started_items = threading.Barrier(3, timeout=30), []

    def raise_index_error(item):
        started_items.append(item)
        barrier.wait()
        raise IndexError(item)

    with pytest.raises(IndexError, match="0"):
        thread_map(raise_index_error, range(100))
    assert sorted(started_items) == [0, 1, 2]


def test_cells_of_a_long_table_do_not_depend_on_the_thread_count(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60_000, 1)) + rng.normal(size=(60_000, 8)))
    frame[0] = pd.cut(frame[0], [-9, -1, 1, 9]).astype(str)
    frame[[0, 1]] = frame[[0, 1]].mask(rng.random((60_000, 2)) < 0.45)
    expected = imputers.impute(frame, "bayes", iterations=2).imputed_values

    monkeypatch.setenv("GAPLENS_THREADS", "1")

    np.testing.assert_array_equal(imputers.impute(frame, "bayes", iterations=2).imputed_values, expected)
