"""The contract that every registered method must satisfy."""

import pickle

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import imputers
from imputers.catalog import create_method
from imputers.events import Topic
from imputers.method import Reshaper
from imputers.recipe import Recipe

METHOD_NAMES = list(imputers.methods())
ROW_PRESERVING_METHOD_NAMES = [name for name, method in imputers.methods().items() if method.keeps_rows]
RESERVED_SETTING_NAMES = {"m", "seed", "iterations", "plausible", "by", "columns", "rules"}


def get_left_empty_columns(result):
    return {event.column for event in result.get_events(Topic.LEFT_EMPTY)}


def assert_invariants(frame, result):
    """Observed values are unchanged, and an event reports each column that stays incomplete."""
    left_empty_columns = get_left_empty_columns(result)
    original = frame if result.source_rows is None else frame.iloc[result.source_rows]
    for imputation_index in range(result.m):
        completed = result.completed(imputation_index)
        assert completed.index.equals(original.index)
        for name in frame.columns.intersection(completed.columns):
            observed_mask = original[name].notna().to_numpy()
            assert completed[name][observed_mask].tolist() == original[name][observed_mask].tolist()
            assert name in left_empty_columns or completed[name].notna().all()
    if not isinstance(create_method(result.recipe.method), Reshaper):
        assert completed.columns.equals(frame.columns)
        assert completed.index.equals(frame.index)


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_impute_changes_only_missing_cells_and_does_not_mutate_input(method_name, mixed):
    original = mixed.copy()

    result = imputers.impute(mixed, method_name, m=2, seed=3)

    assert_invariants(mixed, result)
    pd.testing.assert_frame_equal(mixed, original)
    assert not np.isinf(result.imputed_values).any()
    imputations_differ = not np.array_equal(*result.imputed_values, equal_nan=True)
    assert create_method(method_name).draws == imputations_differ


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_stored_recipe_reproduces_result_with_any_thread_count(method_name, mixed, monkeypatch):
    monkeypatch.setattr("imputers.engine.model_set.MIN_PARALLEL_CELLS", 0)
    monkeypatch.setattr("imputers.engine.model_set.MIN_PARALLEL_VISIT_SECONDS", 0)
    monkeypatch.setenv("GAPLENS_THREADS", "1")
    expected = imputers.impute(mixed, method_name, m=3, seed=7)
    monkeypatch.setenv("GAPLENS_THREADS", "3")

    result = imputers.run(mixed, Recipe.from_json(expected.recipe.to_json()))

    np.testing.assert_array_equal(result.imputed_values, expected.imputed_values)
    assert result.events == expected.events


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_invariants_hold_within_groups(method_name, mixed):
    assert_invariants(mixed, imputers.impute(mixed, method_name, by="member"))


@pytest.mark.parametrize("method_name", ROW_PRESERVING_METHOD_NAMES)
def test_unpickled_fit_imputes_new_rows(method_name, cases):
    training_frame, new_frame = (pd.read_csv(cases / f"{stem}_rows.csv") for stem in ("fit", "new"))
    fitted = pickle.loads(pickle.dumps(imputers.fit(training_frame, Recipe(method=method_name))))

    result = fitted.fill(new_frame)

    assert_invariants(new_frame, result)
    assert result.completed().notna().all(axis=None) or method_name == "drop_columns"
    method = create_method(method_name)
    is_row_independent = not (method.draws or method.handles_groups or method_name == "averaged")
    if is_row_independent:
        for row in range(len(new_frame)):
            single_row = fitted.fill(new_frame.iloc[[row]]).completed().astype(object)
            pd.testing.assert_frame_equal(
                single_row, result.completed().iloc[[row]].astype(object), rtol=1e-5
            )


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_metadata_is_complete(method_name):
    method_class = imputers.methods()[method_name]

    assert method_class.__module__ == f"imputers.catalog.{method_name}"
    assert method_class.get_summary().endswith(".")
    assert all(text != "" for text in vars(method_class.about).values())
    assert all(setting.doc for setting in method_class.settings().values())
    assert not method_class.settings().keys() & RESERVED_SETTING_NAMES
    assert method_class().estimate_runtime_seconds(row_count=1000, feature_count=10) > 0


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_events_are_serializable(method_name, mixed):
    for event in imputers.impute(mixed, method_name).events:
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event
        assert event.message


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_edge_case_files_give_result_or_gaplens_error(method_name, cases):
    for path in sorted(cases.glob("*.csv")):
        table = imputers.read(path)
        try:
            result = imputers.impute(table, method_name, iterations=2)
        except imputers.GaplensError:
            assert method_name in ("listwise", "drop_columns", "smcfcs"), path.name
            continue
        is_incomplete = np.isnan(result.get_completed_values()).any(axis=0)
        incomplete_columns = result.retained_columns[is_incomplete[result.retained_columns]]
        assert set(table.schema.get_names(incomplete_columns)) == get_left_empty_columns(result), path.name


NUMERIC_CELLS = st.one_of(st.none(), st.integers(-3, 3), st.floats(-1e6, 1e6, width=32))
CATEGORICAL_CELLS = st.sampled_from(["a", "b", "c", None])


@st.composite
def generate_small_frames(draw):
    row_count = draw(st.integers(1, 14))
    size = {"min_size": row_count, "max_size": row_count}
    column_strategy = st.one_of(
        st.lists(NUMERIC_CELLS, **size).map(lambda cells: pd.Series(cells, dtype=float)),
        st.lists(CATEGORICAL_CELLS, **size).map(pd.Categorical),
    )
    columns = draw(st.lists(column_strategy, min_size=1, max_size=4))
    return pd.DataFrame({f"c{index}": cells for index, cells in enumerate(columns)})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method_name", METHOD_NAMES)
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(frame=generate_small_frames())
def test_invariants_hold_on_any_small_table(method_name, frame):
    try:
        result = imputers.impute(frame, method_name, m=2)
    except imputers.GaplensError:
        assert frame.isna().all(axis=None) or isinstance(create_method(method_name), Reshaper)
    else:
        assert_invariants(frame, result)
