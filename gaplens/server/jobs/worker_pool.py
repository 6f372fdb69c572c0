"""A bounded pool of preloaded worker processes with a fair queue."""

import threading
import time
from collections import Counter

from gaplens.server.failures import Failure, logger
from gaplens.server.jobs.job import CANCELLED, Job
from gaplens.server.jobs.worker_handle import Worker, WorkerDiedError
from imputers import limits
from imputers.errors import LimitExceededError

WORKER_DIED = Failure(
    "The job stopped without finishing: it crashed, or the system ran out of memory. Your table and results "
    "are unchanged. Try again with fewer imputed datasets or a simpler method, or use the command line."
)
WORKER_START_FAILED = Failure("The server could not start a worker process. See its log.")
MAX_IDLE_WORKER_BYTES = 768 * limits.MB
"""A worker with more resident memory between jobs is replaced, which releases that memory."""
RESTART_DELAY_SECONDS = 2
MAX_SPARE_DELAY_SECONDS = 5
"""Starting a worker takes seconds of CPU time, so a spare one waits this long for the running jobs to end."""


class WorkerPool:
    """Schedules jobs round-robin among owners, none of whom may occupy every worker.

    Each worker has a dispatcher thread. Workers start on demand, with one spare. Cancelling a job kills only
    its own worker.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._state_changed = threading.Condition()
        self._queued_jobs: list[Job] = []
        self._running_jobs: dict[Job, Worker] = {}
        self._workers: set[Worker] = set()
        self._idle_workers: list[Worker] = []
        """The most recently used comes last, and takes the next job: it has loaded the most code."""
        self._thread_count = 0
        self._last_start_by_owner: dict[str, float] = {}
        self._is_closed = False

    def ensure_spare_worker(self) -> None:
        with self._state_changed:
            if self._thread_count < min(len(self._running_jobs) + 1, self.size) and not self._is_closed:
                self._thread_count += 1
                threading.Thread(target=self._dispatch_jobs, name="gaplens-worker", daemon=True).start()

    def submit(self, job: Job) -> None:
        with self._state_changed:
            self._queued_jobs.append(job)
            self.ensure_spare_worker()
            self._state_changed.notify_all()

    def cancel(self, job: Job, reason: Failure = CANCELLED) -> None:
        job.set_outcome(reason)
        with self._state_changed:
            if job in self._queued_jobs:
                self._queued_jobs.remove(job)
            elif job in self._running_jobs and job.failure is reason:
                self._running_jobs[job].kill()

    @property
    def has_backlog(self) -> bool:
        """Whether a job that is submitted now would wait for others to end."""
        return len(self._running_jobs) >= self.size and bool(self._queued_jobs)

    def get_queue_position(self, job: Job) -> int | None:
        """Return the 1-based position of `job`, or None if it is not queued."""
        with self._state_changed:
            return self._sort_queue().index(job) + 1 if job in self._queued_jobs else None

    def enforce_job_limits(self) -> None:
        """Cancel the jobs that exceed the memory or time limit."""
        with self._state_changed:
            running_jobs = list(self._running_jobs.items())
        for job, worker in running_jobs:
            try:
                limits.enforce_limit(limits.JOB_MEMORY, worker.get_resident_bytes())
                limits.enforce_limit(limits.JOB_TIME, int(time.monotonic() - (job.started_at or 0)))
            except LimitExceededError as error:
                self.cancel(job, Failure.from_exception(error))

    def recycle_idle_workers(self) -> None:
        """Replace the idle workers that have processed user data with one new worker."""
        with self._state_changed:
            for worker in self._workers - set(self._running_jobs.values()):
                if worker.has_run_job:
                    worker.kill()
            self._state_changed.notify_all()

    def close(self) -> None:
        with self._state_changed:
            self._is_closed = True
            jobs = [*self._queued_jobs, *self._running_jobs]
        for job in jobs:
            self.cancel(job)
        with self._state_changed:
            for worker in self._workers:
                worker.kill()
            self._state_changed.notify_all()

    def _sort_queue(self) -> list[Job]:
        """Put each owner's first job before any owner's second; ties go to the least recently served."""
        job_counts = Counter(job.owner for job in self._running_jobs)
        priorities = {}
        for job in sorted(self._queued_jobs, key=lambda job: not job.is_urgent):
            last_start = self._last_start_by_owner.get(job.owner, 0.0)
            priorities[job] = (job_counts[job.owner], last_start, job.submitted_at)
            job_counts[job.owner] += 1
        return sorted(priorities, key=priorities.__getitem__)

    def _is_within_quota(self, job: Job) -> bool:
        running_count = sum(running_job.owner == job.owner for running_job in self._running_jobs)
        quota = self.size - 1 if job.is_urgent else self.size // 2
        return running_count < max(quota, 1)

    def _acquire_job(self, worker: Worker) -> Job | None:
        """Block until a job can start on `worker`. Return None if it has died or the pool is closed."""
        with self._state_changed:
            self._idle_workers.insert(len(self._idle_workers) if worker.has_run_job else 0, worker)
            try:
                while worker.is_alive and not self._is_closed:
                    is_next = worker is self._idle_workers[-1]
                    if is_next and (job := next(filter(self._is_within_quota, self._sort_queue()), None)):
                        self._mark_running(job, worker)
                        return job
                    self._state_changed.wait()
            finally:
                self._idle_workers.remove(worker)
                self._state_changed.notify_all()
        return None

    def _mark_running(self, job: Job, worker: Worker) -> None:
        self._queued_jobs.remove(job)
        self._running_jobs[job] = worker
        job.started_at = time.monotonic()
        queued_owners = {queued_job.owner for queued_job in self._queued_jobs}
        self._last_start_by_owner = {
            owner: start for owner, start in self._last_start_by_owner.items() if owner in queued_owners
        }
        self._last_start_by_owner[job.owner] = job.started_at
        self.ensure_spare_worker()

    def _dispatch_jobs(self) -> None:
        """Start a worker, and run jobs on it until it must be replaced."""
        with self._state_changed:
            self._state_changed.wait_for(
                lambda: self._queued_jobs or not self._running_jobs, MAX_SPARE_DELAY_SECONDS
            )
            if self._is_closed:
                return
        worker = None
        try:
            worker = Worker()
            with self._state_changed:
                self._workers.add(worker)
            worker.wait_until_ready()
            while worker.get_resident_bytes() < MAX_IDLE_WORKER_BYTES and (job := self._acquire_job(worker)):
                self._run_job(job, worker)
        except WorkerDiedError, OSError:
            self._handle_start_failure()
        if worker:
            worker.close()
        with self._state_changed:
            self._workers -= {worker}
            self._thread_count -= 1
            self.ensure_spare_worker()

    def _handle_start_failure(self) -> None:
        """Fail the queued jobs if no other worker is running, and delay the next attempt."""
        with self._state_changed:
            unservable_jobs = [] if self._running_jobs or self._is_closed else list(self._queued_jobs)
        for job in unservable_jobs:
            logger.error("A worker process could not be started.")
            self.cancel(job, WORKER_START_FAILED)
        time.sleep(RESTART_DELAY_SECONDS)

    def _run_job(self, job: Job, worker: Worker) -> None:
        spec = job.spec  # None if the job has just been cancelled
        value_size = 0

        def check_size(size: int) -> None:
            nonlocal value_size
            value_size = size
            if spec:
                spec.check_size(size)

        try:
            outcome = worker.run(spec.call, job.update_progress, check_size) if spec else CANCELLED
        except Exception as error:
            worker.kill()  # its pipes may hold part of a message
            outcome = WORKER_DIED if isinstance(error, WorkerDiedError) else Failure.from_exception(error)
        with self._state_changed:
            del self._running_jobs[job]
            self._state_changed.notify_all()
        job.set_outcome(outcome, value_size)
        if job.failure and job.failure.traceback:
            logger.error("A job failed:\n%s", job.failure.traceback)
