import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import imputers
from gaplens.server.jobs.job import CANCELLED, Job, JobSpec
from gaplens.server.workspaces.registry import WorkspaceRegistry
from imputers.samples import SAMPLES


@pytest.fixture
def run_coroutine():
    """Uses a new thread, because after a browser test Playwright's event loop occupies the main one."""
    with ThreadPoolExecutor(1) as executor:
        yield lambda coroutine: executor.submit(asyncio.run, coroutine).result()


@pytest.fixture
def connected_sessions():
    return {"first", "second"}


@pytest.fixture
def rerun_sessions():
    return []


@pytest.fixture
def registry(connected_sessions, rerun_sessions):
    return WorkspaceRegistry(
        lambda job: job.set_outcome(CANCELLED), connected_sessions.__contains__, rerun_sessions.append
    )


@pytest.fixture
def empty_workspace(registry):
    """The airquality table with m = 2, and no result."""
    workspace = registry.open_workspace("owner", None, "first")
    workspace.load_table(imputers.read(SAMPLES["airquality"].path))
    workspace.update_recipe(m=2)
    return workspace


@pytest.fixture
def workspace(empty_workspace):
    """The airquality table with a selected result of `mean`."""
    recipe = empty_workspace.build_recipe("mean")
    empty_workspace.select_recipe(recipe)
    empty_workspace.add_result(recipe, imputers.run(empty_workspace.table, recipe))
    return empty_workspace


@pytest.fixture
def add_active_job():
    def add_job(workspace, name="slow"):
        job = Job(workspace.owner, "", JobSpec(print, print))
        workspace.add_job(name, job)
        return job

    return add_job
