"""Commands on a directory of partitions, through Dask."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import imputers
from gaplens.cli import main
from imputers import GaplensError, Recipe
from imputers.events.structure import AbsentRowsAdded, AbsentRowsIgnored
from imputers.io.temporary_files import STAGING_PREFIX
from imputers.partitioned import imputation
from imputers.partitioned.dask_client import open_dask_client
from imputers.partitioned.dataset import open_dataset
from imputers.partitioned.reader import PartitionReader
from imputers.recipe import ReadOptions

pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("dask")

DEFAULT_READER = PartitionReader(ReadOptions(), {})
PARTITION_COUNT = 4
PARTITION_ROWS = 300
ROW_COUNT = PARTITION_COUNT * PARTITION_ROWS


@pytest.fixture(scope="module")
def client():
    with open_dask_client(worker_count=2) as client:
        yield client


@pytest.fixture
def frame():
    """The level 'late' and a drift in y appear only in the last partitions; the first has no observed z."""
    rng = np.random.default_rng(0)
    row_numbers = np.arange(ROW_COUNT)
    x = rng.normal(size=ROW_COUNT).round(3)
    frame = pd.DataFrame(
        {
            "x": x,
            "y": (x + row_numbers / PARTITION_ROWS).round(3),
            "z": rng.normal(20, 2, ROW_COUNT).round(1),
            "g": np.where(row_numbers < 900, "early", "late"),
        }
    )
    frame.loc[row_numbers % 97 == 96, "z"] = -999
    frame = frame.mask(rng.random(frame.shape) < 0.15).assign(row=row_numbers)
    frame.loc[: PARTITION_ROWS - 1, "z"] = np.nan
    return frame


def write_partitions(frame, directory, file_format):
    directory.mkdir()
    (directory / "_SUCCESS").touch()
    for index in range(PARTITION_COUNT):
        partition = frame[PARTITION_ROWS * index : PARTITION_ROWS * (index + 1)]
        getattr(partition, f"to_{file_format}")(directory / f"{index}.{file_format}", index=False)
    return directory


def read_partitions(directory, file_format):
    read_file = getattr(pd, f"read_{file_format}")
    return pd.concat(map(read_file, sorted(directory.iterdir())), ignore_index=True)


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_profile_counts_exactly_and_impute_keeps_every_row(file_format, frame, client, tmp_path, capsys):
    input_directory = str(write_partitions(frame, tmp_path / "in", file_format))
    dask_options = ["--scheduler", client.scheduler.address, "--sample", "700"]

    incomplete = frame.replace(-999, np.nan)

    assert main(["profile", input_directory, "--json", *dask_options]) == 0
    profile = json.loads(capsys.readouterr().out)
    assert profile["rows"] == ROW_COUNT
    assert [column["missing"] for column in profile["columns"]] == incomplete.isna().sum().tolist()
    assert [suspect["count"] for suspect in profile["columns"][2]["suspects"]] == [(frame["z"] == -999).sum()]

    impute_options = ["-o", str(tmp_path / "out"), "--missing", "z=-999"]
    assert main(["impute", input_directory, *impute_options, *dask_options]) == 0
    assert " 1,200 " in capsys.readouterr().err
    imputed = read_partitions(tmp_path / "out", file_format)
    assert imputed.notna().all(axis=None)
    pd.testing.assert_frame_equal(imputed.mask(incomplete.isna()), incomplete)
    assert (imputed["g"][950:] == "late").mean() > 0.98


def impute_directory(client, input_directory, *options):
    output_directory = input_directory.with_name("out")
    arguments = [str(input_directory), "-o", str(output_directory), "--scheduler", client.scheduler.address]
    assert main(["impute", *arguments, *options]) == 0
    return output_directory


def test_parquet_partitions_share_one_schema_and_may_be_empty(client, tmp_path):
    (tmp_path / "in").mkdir()
    for index, counts in enumerate([[], [1, 2, 4], [1, None, 3]]):
        pd.DataFrame({"count": pd.array(counts, "Int64")}).to_parquet(tmp_path / "in" / f"{index}.parquet")

    output_directory = impute_directory(client, tmp_path / "in", "--method", "mean")

    assert pd.read_parquet(output_directory)["count"].tolist() == [1, 2, 4, 1, 2.2, 3]
    assert [str(pq.read_schema(path).types[0]) for path in output_directory.iterdir()] == ["double"] * 3


def test_hive_partition_column_predicts(client, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat(["north east", "south"], 60), "x": rng.normal(size=120)})
    frame["y"] = pd.Series(np.repeat([10, 100], 60) + rng.normal(size=120)).mask(frame.index % 5 == 0)
    frame.to_parquet(tmp_path / "in", partition_cols=["site"], index=False)

    imputed = pd.read_parquet(impute_directory(client, tmp_path / "in", "--method", "regression"))

    assert imputed["site"].tolist() == frame["site"].tolist()
    np.testing.assert_allclose(imputed["y"][::5], np.repeat([10, 100], 12), atol=2)


def test_every_partition_inherits_the_date_order_that_one_proves(client, tmp_path):
    (tmp_path / "in").mkdir()
    for index, days in enumerate([range(1, 13), range(13, 29)]):
        rows = "".join(f"{day:02}/01/2024,{'' if day == 6 else day * 10}\n" for day in days)
        (tmp_path / "in" / f"{index}.csv").write_text(f"day,y\n{rows}")

    imputed = read_partitions(impute_directory(client, tmp_path / "in", "--method", "regression"), "csv")

    assert imputed["y"][5] == pytest.approx(60, abs=1)


@pytest.fixture
def series_frame():
    """A slow random walk, with a run of missing values across each partition boundary."""
    level = np.random.default_rng(1).normal(size=ROW_COUNT).cumsum().round(3)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h"), "level": level})
    frame.loc[((frame.index + 40) % PARTITION_ROWS < 80) & (frame.index % (ROW_COUNT - 50) > 50), "level"] = (
        np.nan
    )
    return frame


@pytest.mark.parametrize("columns", [["time", "level"], ["level"]], ids=["time column", "row order"])
def test_interpolation_crosses_partition_boundaries(columns, series_frame, client, tmp_path):
    input_directory = write_partitions(series_frame[columns], tmp_path / "in", "parquet")
    expected = imputers.impute(series_frame[columns], "interpolate").completed()

    output_directory = impute_directory(client, input_directory, "--method", "interpolate")

    pd.testing.assert_frame_equal(read_partitions(output_directory, "parquet"), expected)


def test_drawn_series_has_no_jump_at_partition_boundaries(series_frame, client, tmp_path):
    input_directory = write_partitions(series_frame, tmp_path / "in", "parquet")

    imputed = read_partitions(impute_directory(client, input_directory), "parquet")

    assert imputed["level"].diff()[PARTITION_ROWS::PARTITION_ROWS].abs().max() < 3.5


def write_incomplete_partitions(frame, absent_mask, directory, file_format):
    """Write the partitions of `frame` without the rows of `absent_mask`."""
    directory.mkdir()
    for index, partition in frame[~absent_mask].groupby(frame.index[~absent_mask] // PARTITION_ROWS):
        getattr(partition, f"to_{file_format}")(directory / f"{index}.{file_format}", index=False)
    return directory


@pytest.mark.parametrize(("file_format", "method_name"), [("parquet", "auto"), ("csv", "interpolate")])
def test_absent_time_steps_are_added_once_also_between_partitions(
    file_format, method_name, series_frame, client, tmp_path
):
    absent_mask = series_frame.index.isin([100, *range(295, 303), 599])
    input_directory = write_incomplete_partitions(series_frame, absent_mask, tmp_path / "in", file_format)

    output_directory = impute_directory(
        client, input_directory, "--method", method_name, "--absent-rows", "add"
    )

    imputed = read_partitions(output_directory, file_format)
    assert pd.to_datetime(imputed["time"]).tolist() == series_frame["time"].tolist()
    assert imputed["level"].notna().all()


@pytest.mark.parametrize(
    ("absent_rows", "expected_event"), [(None, AbsentRowsIgnored(30, True)), ("add", AbsentRowsAdded(30))]
)
def test_missed_visits_are_counted_over_all_partitions(absent_rows, expected_event, client, tmp_path):
    rng = np.random.default_rng(3)
    subjects, visits = (
        np.tile(np.arange(PARTITION_ROWS), PARTITION_COUNT),
        np.arange(ROW_COUNT) // PARTITION_ROWS,
    )
    scores = (3 * rng.normal(size=PARTITION_ROWS)[subjects] + rng.normal(size=ROW_COUNT)).round(2)
    frame = pd.DataFrame(
        {"patient": [f"P{subject}" for subject in subjects], "visit": visits, "score": scores}
    )
    absent_mask = (subjects % 20 == 0) & (visits >= 2)
    input_directory = write_incomplete_partitions(frame, absent_mask, tmp_path / "in", "csv")
    dataset = open_dataset(client, input_directory, DEFAULT_READER, sample_size=600)

    outcome = imputation.impute_dataset(client, dataset, Recipe(absent_rows=absent_rows), tmp_path / "out")

    events = [event for event in outcome.events if isinstance(event, AbsentRowsAdded | AbsentRowsIgnored)]
    assert events == [expected_event]
    imputed = read_partitions(tmp_path / "out", "csv")
    assert (
        len(imputed)
        == len(imputed.drop_duplicates(["patient", "visit"]))
        == ROW_COUNT - 30 * (not absent_rows)
    )
    assert imputed["score"].notna().all()


def test_sample_of_a_series_is_contiguous_stretches(series_frame, client, tmp_path):
    input_directory = write_partitions(series_frame, tmp_path / "in", "parquet")

    times = open_dataset(client, input_directory, DEFAULT_READER, sample_size=600).sample.values[:, 0]

    assert len(times) == pytest.approx(600, abs=5)
    assert (np.diff(times) != 3600).sum() < PARTITION_COUNT


def test_clusters_that_span_partitions_are_sampled_whole_and_get_one_value(client, tmp_path):
    rng = np.random.default_rng(2)
    subjects = np.tile(np.arange(PARTITION_ROWS), PARTITION_COUNT)
    effects, ages = rng.normal(size=PARTITION_ROWS), rng.integers(20, 80, PARTITION_ROWS)
    frame = pd.DataFrame(
        {
            "patient": [f"P{subject}" for subject in subjects],
            "visit": np.repeat(np.arange(PARTITION_COUNT), PARTITION_ROWS),
            "age": np.where(subjects % 7 == 0, np.nan, ages[subjects]),
            "score": (3 * effects[subjects] + rng.normal(size=ROW_COUNT)).round(2),
        }
    )
    input_directory = write_partitions(frame, tmp_path / "in", "csv")

    dataset = open_dataset(client, input_directory, DEFAULT_READER, sample_size=600)
    imputation.impute_dataset(client, dataset, Recipe(), tmp_path / "out")

    assert dataset.sample.frame["patient"].astype(str).value_counts().tolist() == [PARTITION_COUNT] * 150
    imputed = read_partitions(tmp_path / "out", "csv")
    assert imputed["age"].notna().all()
    assert (imputed.groupby("patient")["age"].nunique() == 1).all()


def impute_partition_or_crash(partition, job):
    """Exit the worker, leaving a partial file, on the first attempt at the third partition."""
    crash_marker = partition.path.parent.parent / "crashed"
    if partition.path.stem == "2" and not crash_marker.exists():
        crash_marker.touch()
        (job.staging_directory / f"{STAGING_PREFIX}partial").mkdir()
        os._exit(1)
    return imputation._impute_partition(partition, job)


def test_output_is_independent_of_worker_count_and_crashes(frame, client, tmp_path, monkeypatch):
    input_directory = write_partitions(frame, tmp_path / "in", "csv")
    assert main(["impute", str(input_directory), "-o", str(tmp_path / "one"), "--workers", "1"]) == 0
    pytest.importorskip("cloudpickle").register_pickle_by_value(sys.modules[__name__])
    monkeypatch.setattr(imputation, "_impute_partition", impute_partition_or_crash)

    dataset = open_dataset(client, input_directory, DEFAULT_READER)
    imputation.impute_dataset(client, dataset, Recipe(), tmp_path / "two")

    assert (tmp_path / "crashed").exists()
    pd.testing.assert_frame_equal(
        read_partitions(tmp_path / "one", "csv"), read_partitions(tmp_path / "two", "csv")
    )


def test_identical_partitions_get_independent_draws(frame, client, tmp_path):
    input_directory = write_partitions(pd.concat([frame[600:900]] * PARTITION_COUNT), tmp_path / "in", "csv")

    dataset = open_dataset(client, input_directory, DEFAULT_READER)
    imputation.impute_dataset(client, dataset, Recipe(method="bayes"), tmp_path / "out")

    assert len({path.read_bytes() for path in (tmp_path / "out").iterdir()}) == PARTITION_COUNT


@pytest.mark.parametrize(
    ("build_content", "expected_pattern"),
    [
        (
            lambda frame: frame.assign(x="high").to_csv(index=False),
            r"'x'.*number.*'3.csv'.*category.*'4.csv'",
        ),
        (lambda frame: frame.drop(columns="y").to_csv(index=False), r"columns 'y'"),
        (lambda frame: frame.to_csv(index=False).replace("\n", "\n1,2,3,4,5,6,7\n", 9), r"^4\.csv: "),
    ],
    ids=["other kind", "absent column", "ragged"],
)
def test_error_names_the_inconsistent_partition(build_content, expected_pattern, frame, client, tmp_path):
    input_directory = write_partitions(frame, tmp_path / "in", "csv")
    (input_directory / "4.csv").write_text(build_content(frame))

    with pytest.raises(GaplensError, match=expected_pattern):
        open_dataset(client, input_directory, DEFAULT_READER)
