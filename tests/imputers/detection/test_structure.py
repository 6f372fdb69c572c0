"""Detection of the study design."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.data.structure import DesignType
from imputers.events.structure import StructureDetected
from imputers.samples import SAMPLES
from tests.fixtures.structured_tables import (
    simulate_clusters,
    simulate_independent_rows,
    simulate_series,
    simulate_visits,
)
from tests.paths import FAULTS


def get_structures(data):
    declared = imputers.as_table(data).schema.declared
    return {name: column.structure for name, column in declared.items() if column.structure}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("row_count", [60, 600, 6000])
def test_ordinary_columns_have_no_structure(seed, row_count):
    assert get_structures(simulate_independent_rows(seed, row_count)) == {}


@pytest.mark.parametrize("cluster_count", [15, 80, 2000])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_clusters_are_found_without_a_name(cluster_count, is_shuffled):
    frame = simulate_clusters(0, cluster_count)
    assert get_structures(frame.sample(frac=1, random_state=0) if is_shuffled else frame) == {"g": "cluster"}


def test_clusters_of_one_row_are_counted():
    frame = simulate_clusters(0)
    frame = frame[(frame["g"] > 20) | ~frame["g"].duplicated()]
    sizes = np.bincount(imputers.as_table(frame).structure.clusters)
    assert (len(sizes), (sizes == 1).sum()) == (80, 20)


def test_nested_levels_are_ordered_outermost_first():
    frame = simulate_clusters(0, 120)
    outer_codes = (frame["g"] - 1) // 6
    frame = frame.assign(
        o=outer_codes + 1, y=frame["y"] + np.random.default_rng(0).normal(size=20)[outer_codes]
    )
    table = imputers.as_table(frame)
    assert table.schema.get_names(table.structure.cluster_columns) == ["o", "g"]
    assert table.structure.cluster_counts == (20, 120)


@pytest.mark.parametrize("sort_key", ["g", "v", "y"])
def test_common_schedule_is_found_in_any_row_order(sort_key):
    table = imputers.as_table(simulate_visits(0).sort_values(sort_key))
    assert get_structures(table) == {"g": "cluster", "v": "time"}
    assert table.structure.schedule.tolist() == [0, 1, 2, 3, 4]


def test_irregular_visits_have_no_schedule():
    frame = simulate_visits(0)
    frame["v"] += 0.9 * np.random.default_rng(0).random(len(frame))
    assert imputers.as_table(frame).structure.design == DesignType.IRREGULAR_VISITS


def test_dates_are_the_time_only_if_values_are_autocorrelated():
    frame = simulate_series(0, pd.date_range("2024-01-01", periods=200))
    assert imputers.as_table(frame).structure.design == DesignType.SERIES
    assert get_structures(frame.assign(y=frame["y"].diff())) == {}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (SAMPLES["chickweight"].path, {"Chick": "cluster", "Time": "time"}),
        (SAMPLES["penguins"].path, {}),
        (SAMPLES["airquality"].path, {}),
        (FAULTS / "visits_long_form.csv", {"patient_id": "cluster", "visit": "time"}),
        (FAULTS / "stacked_series.csv", {"station": "cluster", "date": "time"}),
        (FAULTS / "newest_first.csv", {"date": "time"}),
        (FAULTS / "early_rows_only.csv", {}),
    ],
    ids=lambda value: getattr(value, "stem", ""),
)
def test_files_have_their_known_structure(path, expected):
    table = imputers.read(path)
    assert get_structures(table) == expected
    assert {event.column for event in table.events if isinstance(event, StructureDetected)} == set(expected)


def test_public_tables_without_a_design_have_no_structure(shared):
    paths = [*(shared / "data").glob("*.csv"), *(shared / "accuracy").glob("*.m*.csv")]
    assert {path.name for path in paths if get_structures(imputers.read(path, detect=["structure"]))} == set()


def test_doubtful_cluster_is_a_question_until_it_is_answered():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"school": np.repeat(np.arange(20), 10), "y": rng.normal(size=200)})
    frame.loc[::9, "y"] = np.nan

    result = imputers.impute(frame, "mean")

    (question,) = result.questions
    assert result.table.structure.design == DesignType.INDEPENDENT
    for answer, design in zip(question.answers, [DesignType.CLUSTERS, DesignType.INDEPENDENT], strict=True):
        table = imputers.run(frame, imputers.apply_answers(result.recipe, [answer])).table
        assert (table.structure.design, table.questions) == (design, ())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["sampling_weight", "stratum", "x"], {"sampling_weight": "weight", "stratum": "stratum"}),
        (["futime", "died", "x"], {"futime": "duration", "died": "event"}),
        (["weight", "sex", "x"], {}),
    ],
)
def test_survey_and_survival_columns_are_only_asked_about(names, expected):
    rng = np.random.default_rng(0)
    columns = [rng.uniform(50, 90, 80), rng.integers(2, size=80), rng.normal(size=80)]
    table = imputers.as_table(pd.DataFrame(dict(zip(names, columns, strict=True))))

    recipe = imputers.apply_answers(imputers.Recipe(), [question.answers[0] for question in table.questions])

    assert get_structures(table) == {}
    assert get_structures(table.apply_recipe(recipe)) == expected


def test_redcap_fields_apply_only_to_their_instrument():
    result = imputers.impute(imputers.read(FAULTS / "redcap_repeating.csv"))
    assert result.imputed_count == result.table.missing.sum() == 5
    assert result.completed().groupby("record_id")["sex"].count().max() == 1


def simulate_counted_rows(first_number):
    """Column `v` numbers each subject's rows from `first_number`; subjects have 2 to 5 rows."""
    frame = simulate_visits(0)
    frame = frame[frame["v"] <= 1 + frame["g"] // 2 % 4]
    return frame.assign(v=frame["v"] + first_number)


@pytest.mark.parametrize("first_number", [0, 1])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_unnamed_row_counter_is_a_question_and_adds_no_rows(first_number, is_shuffled):
    frame = simulate_counted_rows(first_number)
    frame = frame.sample(frac=1, random_state=0) if is_shuffled else frame

    result = imputers.impute(frame, "pmm", m=2)

    (question,) = result.questions
    assert (question.columns, len(result.completed())) == (("v",), len(frame))
    for answer, expected_row_count in zip(question.answers, [300, len(frame)], strict=True):
        answered = imputers.run(frame, imputers.apply_answers(result.recipe, [answer]))
        assert (len(answered.completed()), answered.questions) == (expected_row_count, ())


@pytest.mark.parametrize("name", ["visit", "AVISITN", "wave"])
def test_row_counter_with_a_visit_name_is_a_schedule(name):
    frame = simulate_counted_rows(1).rename(columns={"v": name})
    assert get_structures(frame) == {"g": "cluster", name: "time"}
