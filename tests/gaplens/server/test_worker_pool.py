import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import imputers
from gaplens.server import failures
from gaplens.server.http.downloads import write_file
from gaplens.server.jobs.job import CANCELLED, Job, JobSpec
from gaplens.server.jobs.worker_pool import WORKER_DIED, WorkerPool
from imputers import limits
from imputers.samples import SAMPLES
from tests.e2e.driver import wait_until
from tests.gaplens.server.job_functions import hold_memory, print_and_parse_float, wait_for_file

TIMEOUT_SECONDS = 90


@pytest.fixture(scope="module")
def pool():
    pool = WorkerPool(2)
    yield pool
    pool.close()


def submit_job(pool, function, *args, owner="a", is_urgent=False, **spec_options):
    """The job's `return_values` attribute collects what `on_success` receives."""
    return_values = []
    spec = JobSpec(partial(function, *args), lambda value, _: return_values.append(value), **spec_options)
    job = Job(owner, "", spec, is_urgent)
    job.return_values = return_values
    pool.submit(job)
    return job


def wait_for_job(job):
    assert job.wait(TIMEOUT_SECONDS)
    return job


def test_derived_table_refers_to_the_servers_source_and_values(pool):
    table = imputers.read(SAMPLES["airquality"].path)

    [result] = wait_for_job(submit_job(pool, imputers.impute, table, "mean")).return_values

    assert result.table.source is table.source
    assert result.table.values is table.values


def test_consecutive_jobs_run_in_one_worker(pool):
    pids = [wait_for_job(submit_job(pool, os.getpid)).return_values[0] for _ in range(6)]

    assert len(set(pids)) == 1


def test_result_refers_to_the_servers_table(pool):
    table = imputers.read(SAMPLES["airquality"].path).complete_detection()
    recipe = imputers.Recipe(method="pmm", m=2, seed=3)

    [result] = wait_for_job(submit_job(pool, imputers.run, table, recipe)).return_values

    assert result.table is table
    np.testing.assert_array_equal(result.imputed_values, imputers.run(table, recipe).imputed_values)


def test_queue_is_round_robin_and_no_owner_occupies_every_worker(pool, tmp_path):
    jobs_of_a = [submit_job(pool, wait_for_file, tmp_path / "a") for _ in range(3)]
    wait_until(lambda: jobs_of_a[0].progress_message)
    job_of_b = submit_job(pool, wait_for_file, tmp_path / "b", owner="b")
    wait_until(lambda: job_of_b.progress_message)
    job_of_c = submit_job(pool, wait_for_file, tmp_path / "b", owner="c")
    urgent_job = submit_job(pool, wait_for_file, tmp_path / "a", is_urgent=True)

    positions = [pool.get_queue_position(job) for job in (job_of_c, urgent_job, *jobs_of_a)]
    assert positions == [1, 2, None, 3, 4]

    (tmp_path / "b").touch()
    assert wait_for_job(job_of_c).return_values
    assert all(job.is_active for job in jobs_of_a)
    (tmp_path / "a").touch()
    assert all(wait_for_job(job).return_values for job in (urgent_job, *jobs_of_a))


@pytest.mark.parametrize("is_killed", [False, True], ids=["cancelled", "killed"])
def test_stopping_a_job_ends_only_its_own_process(pool, tmp_path, is_killed):
    stopped_job, other_job = (submit_job(pool, wait_for_file, tmp_path / "go", owner=owner) for owner in "ab")
    wait_until(lambda: stopped_job.progress_message and other_job.progress_message)
    process = psutil.Process(pool._running_jobs[stopped_job].pid)

    if is_killed:
        process.kill()
    else:
        pool.cancel(stopped_job)

    assert wait_for_job(stopped_job).failure is (WORKER_DIED if is_killed else CANCELLED)
    assert (stopped_job.return_values, stopped_job.spec) == ([], None)
    wait_until(lambda: not process.is_running())
    (tmp_path / "go").touch()
    assert wait_for_job(other_job).return_values


def test_job_cancelled_in_the_queue_never_runs(pool, tmp_path):
    running_job = submit_job(pool, wait_for_file, tmp_path / "go")
    pool.cancel(submit_job(pool, Path.touch, tmp_path / "ran"))
    (tmp_path / "go").touch()

    wait_for_job(running_job)
    wait_for_job(submit_job(pool, os.getpid))

    assert not (tmp_path / "ran").exists()


def test_job_over_the_memory_limit_is_cancelled(pool, monkeypatch):
    monkeypatch.setattr(limits, "enforced", True)
    monkeypatch.setenv(limits.JOB_MEMORY.variable, "300")
    job = submit_job(pool, hold_memory, 320)

    wait_until(lambda: pool.enforce_job_limits() or not job.is_active)

    assert limits.JOB_MEMORY.variable in job.failure.message


def test_job_over_the_time_limit_is_cancelled(pool, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "enforced", True)
    job = submit_job(pool, wait_for_file, tmp_path / "never")
    wait_until(lambda: job.progress_message)
    pool.enforce_job_limits()
    assert job.is_active

    job.started_at = time.monotonic() - limits.JOB_TIME.maximum - 1
    pool.enforce_job_limits()

    assert limits.JOB_TIME.variable in wait_for_job(job).failure.message


def test_rejected_return_value_is_not_received(pool):
    def reject_size(size):
        raise limits.MEMORY.create_error(size)

    job = wait_for_job(submit_job(pool, np.zeros, limits.MB, check_size=reject_size))

    assert "9 MB" in job.failure.message
    assert job.return_values == []
    assert wait_for_job(submit_job(pool, abs, -2)).return_values == [2]


def test_memory_error_is_reported(pool):
    assert wait_for_job(submit_job(pool, np.ones, 2**58)).failure.message == failures.OUT_OF_MEMORY_MESSAGE


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_is_reported(pool):
    job = submit_job(pool, write_file, Path("/dev/full"), bytes, (100,), {})
    assert wait_for_job(job).failure.message == failures.DISK_FULL_MESSAGE


def test_workers_enforce_limits(pool):
    table = imputers.read(SAMPLES["airquality"].path)
    job = wait_for_job(submit_job(pool, imputers.run, table, imputers.Recipe(m=10**9)))
    assert limits.IMPUTATIONS.variable in job.failure.message
    assert "command line" in job.failure.message


def test_unexpected_exception_is_logged_without_user_data(pool, caplog):
    job = wait_for_job(submit_job(pool, print_and_parse_float, "Ada Patient"))
    wait_until(lambda: caplog.text)

    assert "print_and_parse_float" in caplog.text
    assert "ValueError" in job.failure.message
    assert "Ada" not in caplog.text + job.failure.message
