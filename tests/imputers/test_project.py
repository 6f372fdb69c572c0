"""Saving and opening project files."""

import io
import json
import random
import zipfile

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import GaplensError, ReadError
from imputers.events.engine import PackageVersionsChanged, SavedRecipeFailed, SavedResultDiffers
from imputers.project import ProjectState, StoredAnalysis
from imputers.samples import SAMPLES
from tests.paths import RELEASED_FORMATS

VERSION_1_PROJECT = RELEASED_FORMATS / "version-1-pmm.gaplens"


@pytest.fixture(scope="module")
def result():
    table = imputers.read(SAMPLES["penguins"].path).declare("year", kind="category")
    return imputers.impute(table, "pmm", m=2, seed=4)


@pytest.fixture
def project_bytes(result, tmp_path):
    imputers.save_project(result, tmp_path / "work.gaplens", goal="closest")
    return (tmp_path / "work.gaplens").read_bytes()


def edit_member(project_bytes, member_name, **changes):
    """Return a copy of a project with `changes` applied to one JSON member."""
    with zipfile.ZipFile(io.BytesIO(project_bytes)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member_name] = json.dumps(json.loads(members[member_name]) | changes)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_open_reproduces_the_saved_cells(result, project_bytes):
    project = imputers.open_project(project_bytes)

    pd.testing.assert_frame_equal(project.result.long(), result.long())
    assert project.table.source.data == SAMPLES["penguins"].path.read_bytes()
    assert (project.goal, project.events) == ("closest", ())


@pytest.mark.parametrize(
    ("sample_name", "method"),
    [
        ("chickweight", "pmm"),
        ("penguins", "binned"),
        ("penguins", "expand"),
        ("penguins", "listwise"),
        ("penguins", "mean"),
    ],
)
def test_stored_result_opens_without_running_the_recipe(sample_name, method, tmp_path):
    result = imputers.impute(imputers.read(SAMPLES[sample_name].path), method, m=2)
    state = ProjectState(
        dismissed_questions=("date_order",), analyses=(StoredAnalysis("Regression", {"formula": "y ~ x"}),)
    )
    imputers.save_project(result, path := tmp_path / "work.gaplens", state=state)

    project = imputers.open_project(edit_member(path.read_bytes(), "recipe.json", method="retired"))

    pd.testing.assert_frame_equal(project.result.long(flags=True), result.long(flags=True))
    pd.testing.assert_frame_equal(project.result.origins(), result.origins())
    assert (project.result.events, project.state, project.events) == (result.events, state, ())


def test_stored_values_that_do_not_match_the_table_are_rejected(project_bytes):
    with pytest.raises(ReadError, match="damaged"):
        imputers.open_project(edit_member(project_bytes, "recipe.json", m=3))


def test_project_without_a_result_keeps_the_declarations(result, tmp_path):
    imputers.save_project(result.table, tmp_path / "early.gaplens", imputers.Recipe(m=7))

    project = imputers.open_project(tmp_path / "early.gaplens")

    assert (project.result, project.recipe.m) == (None, 7)
    assert project.table.schema.declared == result.table.schema.declared


def test_different_cells_are_reported_with_the_changed_versions():
    reseeded = edit_member(VERSION_1_PROJECT.read_bytes(), "recipe.json", seed=5)

    [event] = imputers.open_project(edit_member(reseeded, "project.json", versions={"numpy": "1.0"})).events

    assert isinstance(event, SavedResultDiffers)
    assert [(change.package, change.saved_version) for change in event.changes] == [("numpy", "1.0")]


def test_changed_versions_are_reported_without_a_result():
    project = imputers.open_project(
        edit_member(VERSION_1_PROJECT.read_bytes(), "project.json", fills=None, versions={"numpy": "1.0"})
    )
    assert [type(event) for event in project.events] == [PackageVersionsChanged]


def test_table_opens_when_the_recipe_fails():
    project = imputers.open_project(
        edit_member(VERSION_1_PROJECT.read_bytes(), "recipe.json", method="retired")
    )

    [event] = project.events
    assert (project.table.shape[0], project.result) == (116, None)
    assert isinstance(event, SavedRecipeFailed)
    assert "'retired'" in event.error_message


@pytest.mark.parametrize("member_name", ["project.json", "recipe.json"])
def test_newer_format_version_is_rejected(project_bytes, member_name):
    with pytest.raises(ReadError, match="version 99"):
        imputers.open_project(edit_member(project_bytes, member_name, version=99, unknown_field=True))


def test_file_name_in_the_manifest_is_not_opened(project_bytes):
    edited = edit_member(project_bytes, "project.json", file_name=str(SAMPLES["pima"].path))
    assert imputers.open_project(edited).table.shape[0] == 344


def test_truncated_project_is_rejected(project_bytes):
    for length in range(0, len(project_bytes), 97):
        with pytest.raises(ReadError, match="damaged"):
            imputers.open_project(project_bytes[:length])


def test_bit_flip_is_rejected_or_leaves_the_data_intact(tmp_path):
    data = b"a,b\n1,2\n,3\n"
    imputers.save_project(imputers.read(data), tmp_path / "small.gaplens")
    original, rng, rejected_count = (tmp_path / "small.gaplens").read_bytes(), random.Random(0), 0
    for position in range(0, len(original), 2):
        corrupted = bytearray(original)
        corrupted[position] ^= 1 << rng.randrange(8)
        try:
            assert imputers.open_project(bytes(corrupted)).table.source.data == data
        except GaplensError:
            rejected_count += 1
    assert rejected_count > len(original) / 4


def test_version_1_project_opens():
    project = imputers.open_project(RELEASED_FORMATS / "version-1.gaplens")
    assert project.result.completed()["age"].tolist() == [30, 40, 40, 50, 40]
    assert (project.goal, project.target, project.events) == ("prediction", "outcome", ())


@pytest.mark.parametrize(
    "path", sorted(RELEASED_FORMATS.glob("version-1-*.gaplens")), ids=lambda path: path.stem
)
def test_version_1_project_gives_its_cells(path):
    # Version 1 did not detect this table's clusters, absent rows, missing-value code or outlier.
    project = imputers.open_project(path)

    # Single-precision products differ between processors by about 1e-5, so the fingerprint may not match.
    released_values = json.loads((RELEASED_FORMATS / "imputed_values.json").read_text())[path.stem]
    assert project.result.imputed_values == pytest.approx(np.array(released_values), abs=1e-3)
    assert project.result.completed().shape[0] == 116
    assert project.result.imputed_count == project.table.missing.sum()


def test_version_1_recipe_is_read_in_full():
    text = (RELEASED_FORMATS / "recipe-version-1.json").read_text()

    recipe = imputers.Recipe.from_json(text)

    assert (json.loads(text) | {"version": 2}).items() <= json.loads(recipe.to_json()).items()
    assert (recipe.method, recipe.m, recipe.seed, recipe.by) == ("pmm", 2, 7, ("Month",))
    assert imputers.run(imputers.read(SAMPLES["airquality"].path), recipe).completed().notna().all(axis=None)
