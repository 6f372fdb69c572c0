import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import imputers
from imputers.errors import InvalidParameterError
from imputers.io.formula_injection import encode_safe_csv
from imputers.lessons import populations, query_parameters, sandbox
from imputers.lessons.base import Repeats
from imputers.lessons.course import LESSONS_BY_NAME
from imputers.lessons.populations import load_population
from imputers.lessons.sandbox import decode_exercise, encode_exercise
from viz.lessons.figure import plot_scene


def create_sandbox(population=None, **overrides):
    population = population or populations.load_population("simulated")
    column, driver = population.numeric_columns[:2]
    defaults = {
        "mechanism": "MAR",
        "share": 30,
        "strength": 2,
        "methods": ("listwise", "mean", "auto"),
        "seed": 1,
    }
    return sandbox.Sandbox(population=population, column=column, driver=driver, **defaults | overrides)


@pytest.mark.parametrize("name", populations.POPULATION_LABELS)
def test_every_table_can_be_amputed_imputed_and_repeated(name):
    instance = create_sandbox(
        populations.load_population(name), share=70, methods=tuple(sandbox.FAST_METHODS)
    )
    summary = instance.summarize_sample()
    scatter = summary.imputation_scene.panels[0]
    assert (
        scatter.highlight_mask.sum()
        == instance.amputed.isna().sum().sum()
        == round(0.7 * len(instance.truth))
    )
    assert scatter.imputed_values.keys() == sandbox.FAST_METHODS - {"listwise"}
    assert "really **MAR**. Little's test **rejects MCAR**" in summary.imputation_scene.conclusion
    assert summary.variances.ratios["mean"][0, 0] < 0.45
    assert len(instance.build_coverage_scene(np.array([instance.run_repeat(0)])).panels) == len(
        sandbox.FAST_METHODS
    )


def test_batches_run_in_other_processes_add_up_to_simulate():
    instance = create_sandbox(estimate="slope")
    repeats = Repeats(4, pickle.loads(pickle.dumps(instance.run_repeat)))
    repeat_results = np.concatenate([repeats.run_batch(0, 0, {})[:1], repeats.run_batch(1, np.inf, {})])
    study = imputers.simulate(
        instance.population.frame,
        instance.column,
        instance.methods,
        estimate="slope",
        repeats=4,
        mechanism="MAR",
        seed=1,
    )
    assert instance.build_coverage_scene(repeat_results).panels[2].low.tolist() == study.ci_low[:, 2].tolist()


def test_a_users_table_is_cut_to_its_complete_rows_and_its_names_stay_text():
    numbers = pd.DataFrame(np.random.default_rng(0).standard_normal((80, 25))).add_prefix("<b>")
    table = imputers.ampute(numbers, numbers.columns[19:], share=0.5).assign(
        note=[f"a {k}" for k in range(80)]
    )
    population = populations.build_population(imputers.as_table(table))
    assert population.description == "40 complete rows, in the 20 columns with the fewest missing values"
    pd.testing.assert_frame_equal(population.frame, table.iloc[:, :20].dropna().reset_index(drop=True))
    assert (
        plot_scene(
            create_sandbox(population).summarize_sample().imputation_scene.panels
        ).layout.yaxis.title.text
        == "&lt;b&gt;0"
    )
    with pytest.raises(imputers.GaplensError, match="30 complete rows"):
        populations.build_population(imputers.as_table(table.iloc[:20]))


CONTROLS = [
    sandbox.create_method_control(),
    sandbox.STRENGTH,
    *(c for lesson in LESSONS_BY_NAME.values() for c in lesson.controls),
]


def test_every_setting_survives_a_link():
    for control in CONTROLS:
        for value in getattr(control, "values", [(), ("mean", "auto")]):
            assert (
                query_parameters.parse_setting(
                    query_parameters.to_query("any", {control.name: value}), control
                )
                == value
            )
        assert query_parameters.parse_setting({}, control) == control.default


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(max_size=12) | st.integers().map(str))
def test_a_link_cannot_set_what_no_control_offers(text):
    methods, *others = CONTROLS
    assert set(query_parameters.parse_setting({"methods": text}, methods) or ()) <= methods.options.keys()
    assert all(
        query_parameters.parse_setting({control.name: text}, control) in [None, *control.values]
        for control in others
    )
    assert 0 <= (query_parameters.parse_seed({"seed": text}) or 0) <= query_parameters.MAX_SEED


EXERCISE_SETTINGS = {"table": "penguins", "mechanism": "MNAR", "share": 30, "strength": 2, "seed": 3}


def create_exercise_code():
    column, driver, *_ = load_population("penguins").numeric_columns
    return encode_exercise(EXERCISE_SETTINGS | {"column": column, "driver": driver})


def test_exercise_link_hides_its_settings_and_writes_whole_numbers_as_integers():
    code = create_exercise_code()

    incomplete_rows, true_rows = decode_exercise(code).build_exercise()

    assert "MNAR" not in code
    assert incomplete_rows.isna().sum().sum() == 60
    assert b",2007\n" in encode_safe_csv(true_rows).replace(b"\r", b"")


@pytest.mark.parametrize("length", [1, 20, 60])
def test_truncated_exercise_link_is_rejected(length):
    with pytest.raises(InvalidParameterError):
        decode_exercise(create_exercise_code()[:length])
