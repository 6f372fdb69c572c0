import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.server.http.downloads import Download
from gaplens.server.jobs.job import CANCELLED
from imputers import limits
from imputers.errors import LimitExceededError
from imputers.samples import SAMPLES


def test_tab_id_does_not_open_another_owners_workspace(registry, workspace):
    assert registry.open_workspace("other owner", workspace.tab_id, "second").table is None


def test_reloaded_or_reopened_tab_gets_its_workspace_and_a_second_tab_does_not(
    registry, workspace, connected_sessions
):
    assert registry.open_workspace("owner", None, "second").table is None
    connected_sessions.remove("first")
    assert registry.open_workspace("owner", workspace.tab_id, "reloaded") is workspace
    assert registry.open_workspace("owner", None, "reopened") is workspace


def test_reloaded_tab_keeps_its_work_after_its_url_was_opened_in_a_second_tab(
    registry, workspace, connected_sessions
):
    tab_id = workspace.tab_id
    duplicate = registry.open_workspace("owner", tab_id, "second")
    assert list(duplicate.labelled_results) == ["mean"]
    duplicate.load_table(imputers.read(SAMPLES["pima"].path))
    connected_sessions.remove("first")

    original = registry.open_workspace("owner", tab_id, "reloaded")

    assert (original.table.source.name, list(original.labelled_results)) == ("airquality.csv", ["mean"])


def test_displayed_failure_does_not_outlive_a_reload(registry, workspace, connected_sessions, add_active_job):
    for name in ("displayed", "not displayed"):
        add_active_job(workspace, name).set_outcome(CANCELLED)
    workspace.jobs["displayed"].is_failure_displayed = True
    connected_sessions.remove("first")

    assert list(registry.open_workspace("owner", workspace.tab_id, "reloaded").jobs) == ["not displayed"]


@pytest.mark.parametrize(("is_local", "expected_count"), [(True, 0), (False, 1)])
def test_work_on_the_users_own_machine_does_not_expire(registry, workspace, is_local, expected_count):
    workspace.is_local = is_local
    workspace.last_used_at -= 10**6

    assert registry.remove_idle_workspaces() == expected_count


def test_download_is_returned_once_and_only_to_its_owner(registry, workspace):
    download = Download("../../a\r\nb.csv")
    workspace.add_download(download)

    responses = [registry.pop_download(owner, download.token) for owner in ("other owner", "owner", "owner")]

    assert responses == [None, download, None]
    assert download.path.name == download.name == "_.._a__b.csv"


def test_removing_an_owner_frees_memory_and_disk(registry, workspace, add_active_job, rerun_sessions):
    workspace.add_download(Download("out.csv"))
    [download_directory] = (download.path.parent for download in workspace.downloads.values())
    table_reference, job = weakref.ref(workspace.table), add_active_job(workspace)
    workspace.save_checkpoint()

    registry.remove_owner("owner")
    gc.collect()

    assert table_reference() is None
    assert not download_directory.exists()
    assert not job.is_active
    assert registry.removed_count == 1
    assert rerun_sessions == ["first"]


def test_idle_workspace_expires_only_after_its_last_job(registry, workspace, add_active_job, monkeypatch):
    monkeypatch.setenv("GAPLENS_IDLE_SECONDS", "60")
    job = add_active_job(workspace)
    workspace.last_used_at -= 100
    assert registry.remove_idle_workspaces() == 0
    job.set_outcome(CANCELLED)
    assert registry.remove_idle_workspaces() == 0
    job.ended_at -= 100
    assert registry.remove_idle_workspaces() == 1
    assert workspace.table is None


def test_memory_is_limited_per_visitor_and_in_total(registry, workspace, monkeypatch):
    monkeypatch.setattr(limits, "enforced", True)
    monkeypatch.setenv(limits.VISITOR_MEMORY.variable, "10")
    monkeypatch.setenv(limits.MEMORY.variable, "15")
    frame = pd.DataFrame({"x": np.zeros(limits.MB // 2)})
    workspace.load_table(imputers.as_table(frame))  # 8 MB with its source

    registry.check_memory_limits("other owner", 6 * limits.MB)
    with pytest.raises(LimitExceededError, match=limits.VISITOR_MEMORY.variable):
        registry.check_memory_limits("owner", 3 * limits.MB)
    with pytest.raises(LimitExceededError, match=limits.MEMORY.variable):
        registry.check_memory_limits("other owner", 8 * limits.MB)
