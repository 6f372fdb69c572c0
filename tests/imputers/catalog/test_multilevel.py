"""`multilevel` on simulated tables, where the complete table gives the expected statistics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import imputers
from benchmarks.clustered_scenarios import SCENARIOS, draw_schools, draw_visits, estimate_icc
from imputers.events.multilevel import (
    ClusterContextUsed,
    ClusterValuesDeduced,
    MixedModelUsed,
    RandomSlopeUsed,
    SingleLevelFallback,
    StructureIgnored,
    VisitModelsUsed,
)
from tests.imputers.catalog.test_contract import assert_invariants
from tests.paths import FAULTS

CLUSTER = {"structure": "cluster"}
SCHOOLS = {"school": CLUSTER}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_events(result, event_class):
    return [event for event in result.events if isinstance(event, event_class)]


def compute_icc(values, clusters):
    values = np.asarray(values, dtype=float)
    return estimate_icc(values - values.mean(), pd.factorize(clusters)[0])


def average_over_datasets(result, compute_statistic):
    return np.mean([compute_statistic(result.completed(index)) for index in range(result.m)], axis=0)


COLUMN_TYPES = {
    "number": (lambda latent, rng: latent, lambda y: y),
    "skewed amount": (lambda latent, rng: np.exp(latent), np.log),
    "count": (lambda latent, rng: rng.poisson(np.exp(latent / 2)), lambda y: y),
    "zero-inflated": (lambda latent, rng: np.maximum(latent, 0), lambda y: y == 0),
    "binary": (lambda latent, rng: np.where(latent > 0.5, "yes", "no"), lambda y: y == "yes"),
    "ordered": (
        lambda latent, rng: pd.cut(latent, [-99, -1, 0, 2, 99], labels=list("abcd")),
        lambda y: y.cat.codes,
    ),
    "unordered": (
        lambda latent, rng: np.array(list("cab"))[np.digitize(latent, [-1, 1])],
        lambda y: y == "b",
    ),
}


@pytest.mark.parametrize("column_type", COLUMN_TYPES)
def test_mean_and_icc_are_preserved(column_type, rng):
    create_column, score = COLUMN_TYPES[column_type]
    school, x = np.arange(200).repeat(10), rng.normal(size=2000)
    latent = rng.normal(size=200)[school] + 0.5 * x + rng.normal(size=2000)
    complete = pd.DataFrame({"school": school, "x": x, "y": create_column(latent, rng)})
    incomplete = complete.assign(y=complete["y"].mask(x + rng.normal(size=2000) > 0.3))

    result = imputers.impute(incomplete, m=5, columns=SCHOOLS)

    def summarise(frame):
        return score(frame["y"]).mean() / score(complete["y"]).std(), compute_icc(score(frame["y"]), school)

    assert average_over_datasets(result, summarise) == pytest.approx(summarise(complete), abs=0.08)
    assert len(get_events(result, MixedModelUsed)) == 1


@pytest.mark.parametrize("scenario_name", [name for name in SCENARIOS if name.startswith("dropout")][:5])
def test_last_visit_is_unbiased_after_dropout(scenario_name, rng):
    scenario = SCENARIOS[scenario_name]
    complete, incomplete = scenario.draw_tables(rng, subject_count=1500)

    result = imputers.impute(incomplete, m=5)

    def compute_last_mean(frame):
        return frame.loc[frame["time"] > 3.5, "y"].mean()

    tolerance = 0.05 * complete["y"].std()
    assert abs(compute_last_mean(incomplete) - compute_last_mean(complete)) > 2 * tolerance
    assert average_over_datasets(result, compute_last_mean) == pytest.approx(
        compute_last_mean(complete), abs=tolerance
    )


@pytest.mark.parametrize("per_visit", [True, False])
def test_intermittent_values_keep_the_covariance_between_visits(per_visit, rng):
    complete = draw_visits(rng, subject_count=1000)[0]
    incomplete = complete.assign(y=complete["y"].mask(rng.random(len(complete)) < 0.35))

    result = imputers.impute(incomplete, "multilevel", m=5, per_visit=per_visit)

    def compute_correlations(frame):
        return np.corrcoef(frame["y"].to_numpy().reshape(-1, 5).T)

    np.testing.assert_allclose(
        average_over_datasets(result, compute_correlations), compute_correlations(complete), atol=0.05
    )
    assert bool(get_events(result, VisitModelsUsed)) == per_visit


def test_unequal_slopes_are_preserved(rng):
    complete, incomplete = draw_schools(rng, cluster_count=300, slope_sd=0.8)

    result = imputers.impute(incomplete, m=3)

    def compute_slope_sd(frame):
        centred = frame[["x", "y"]] - frame.groupby("school")[["x", "y"]].transform("mean")
        sums = centred.mul(centred["x"], axis=0).groupby(frame["school"]).sum()
        return (sums["y"] / sums["x"]).std()

    assert average_over_datasets(result, compute_slope_sd) == pytest.approx(
        compute_slope_sd(complete), rel=0.1
    )
    assert [event.predictor_name for event in get_events(result, RandomSlopeUsed)] == ["x"]


def test_nested_levels_keep_their_variances_and_their_constant_columns(rng):
    school, classroom = np.arange(60).repeat(40), np.arange(300).repeat(8)
    budget = rng.normal(size=60)[school]
    y = budget + rng.normal(size=60)[school] + rng.normal(size=300)[classroom] + rng.normal(size=2400)
    frame = pd.DataFrame({"school": school, "classroom": classroom, "budget": budget, "y": y})
    frame.loc[(classroom % 3 == 0) | (rng.random(2400) < 0.2), "y"] = np.nan
    frame.loc[(school % 6 == 0) | (classroom % 2 == 0), "budget"] = np.nan

    result = imputers.impute(frame, m=5, columns={"school": CLUSTER, "classroom": CLUSTER})

    for clusters in (school, classroom):
        icc = average_over_datasets(
            result, lambda completed, clusters=clusters: compute_icc(completed["y"], clusters)
        )
        assert icc == pytest.approx(compute_icc(y, clusters), abs=0.04)
    assert (result.completed().groupby("school")["budget"].nunique() == 1).all()


def test_cluster_level_column_is_deduced_or_imputed_once(rng):
    complete, incomplete = draw_schools(rng)
    is_blanked = (complete["school"].duplicated() & incomplete["w"].notna()).to_numpy() & (complete["x"] > 0)
    incomplete.loc[is_blanked, "w"] = np.nan

    result = imputers.impute(incomplete, m=2)

    first, second = result.completed(0), result.completed(1)
    assert (first.groupby("school")["w"].nunique() == 1).all()
    pd.testing.assert_series_equal(first["w"][is_blanked], complete["w"][is_blanked])
    assert (first["w"] != second["w"]).sum() == incomplete["w"].isna().sum() - is_blanked.sum()
    assert get_events(result, ClusterValuesDeduced)[0].count == is_blanked.sum()


@pytest.mark.parametrize(
    "options", [{"shifts": {"w": {"add": 1.0}}}, {"columns": {"w": {"bounds": (0.5, None)}}}]
)
def test_shift_or_redraw_leaves_one_value_per_cluster(options, rng):
    incomplete = draw_schools(rng)[1]
    incomplete["w"] = (incomplete["w"].abs() + 0.5).mask(incomplete.index % 7 == 0)

    completed = imputers.impute(incomplete, **options).completed()

    assert (completed.groupby("school")["w"].nunique() == 1).all()


def test_trend_follows_time_since_entry(rng):
    complete, incomplete = draw_visits(rng, subject_count=1000, is_irregular=True)
    entry_days = rng.uniform(0, 2000, 1000).repeat(5)
    frame = incomplete.assign(time=entry_days + 30 * incomplete["time"], y=incomplete["y"] + complete["time"])

    result = imputers.impute(frame, m=3, columns={"patient": CLUSTER, "time": {"structure": "time"}})

    errors = average_over_datasets(
        result, lambda completed: completed["y"] - complete["y"] - complete["time"]
    )
    assert errors[incomplete["y"].isna()].mean() == pytest.approx(0, abs=0.15)


def test_patient_has_one_sex_and_height():
    completed = imputers.impute(imputers.read(FAULTS / "visits_long_form.csv")).completed()

    assert (completed.groupby("patient_id")[["sex", "height"]].nunique() == 1).all(axis=None)


def test_clusters_of_one_row_keep_the_total_variance(rng):
    school = np.append(np.arange(100).repeat(6), np.arange(100, 1100))
    y = 2 * rng.normal(size=1100)[school] + rng.normal(size=1600)
    is_missing = rng.random(1600) < 0.4
    frame = pd.DataFrame({"school": school, "y": np.where(is_missing, np.nan, y)})

    result = imputers.impute(frame, m=5, columns=SCHOOLS)

    variance = average_over_datasets(
        result, lambda completed: completed["y"][is_missing & (school >= 100)].var()
    )
    assert variance == pytest.approx(5, rel=0.15)


def test_new_rows_use_known_cluster_effects_and_draw_new_ones(rng):
    effects, school = 3 * rng.normal(size=400), np.arange(100).repeat(10)
    training = pd.DataFrame(
        {"school": school, "x": rng.normal(size=1000), "y": effects[school] + rng.normal(size=1000)}
    )
    fitted = pickle.loads(
        pickle.dumps(imputers.fit(training, imputers.Recipe(columns={"school": imputers.Column(**CLUSTER)})))
    )
    new_rows = pd.DataFrame({"school": np.arange(400).repeat(4), "x": rng.normal(size=1600), "y": np.nan})
    new_rows.loc[1200::4, "y"] = effects[300:]

    means = fitted.fill(new_rows).completed().groupby("school")["y"].mean().to_numpy()

    known, unseen, partly_observed = slice(100), slice(100, 300), slice(300, None)
    assert (means - effects)[known].std() < 0.9
    assert (means - effects)[partly_observed].std() < 1.2
    assert means[unseen].std() == pytest.approx(3, rel=0.2)


def test_table_without_clusters_falls_back_with_event(mixed):
    assert get_events(imputers.impute(mixed, "multilevel"), SingleLevelFallback)


@pytest.mark.parametrize("method_name", ["pmm", "mean", "em"])
def test_other_method_records_that_it_ignores_clusters(method_name, rng):
    result = imputers.impute(draw_schools(rng)[1], method_name)

    assert get_events(result, StructureIgnored) == [StructureIgnored(method_name, "school")]


@pytest.mark.parametrize("method_name", ["forest", "blend", "knn"])
def test_learner_predicts_from_other_visits(method_name, rng):
    complete, incomplete = draw_visits(rng, subject_count=80)
    incomplete = incomplete.assign(patient="P" + incomplete["patient"].astype(str))

    results = [imputers.impute(incomplete, method_name, detect=detect) for detect in (None, ())]

    with_context, without_context = (
        ((result.completed()["y"] - complete["y"]) ** 2).sum() for result in results
    )
    assert with_context < 0.85 * without_context
    assert get_events(results[0], ClusterContextUsed)


def test_popmis_keeps_its_icc(shared):
    result = imputers.impute(imputers.read(shared / "structured" / "popmis.csv"), m=5)

    icc = average_over_datasets(result, lambda frame: compute_icc(frame["popular"], frame["school"]))
    assert icc == pytest.approx(0.56, abs=0.025)


@st.composite
def generate_clustered_frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    sizes = rng.integers(1, draw(st.sampled_from([3, 6])), draw(st.sampled_from([1, 2, 5, 40])))
    school = np.arange(len(sizes)).repeat(sizes)
    row_count = len(school)
    time = np.concatenate([np.arange(size) for size in sizes]) + draw(st.sampled_from([0, 0.3])) * rng.random(
        row_count
    )
    columns = {
        "school": school,
        "district": school // 3,
        "time": time,
        "number": rng.normal(size=row_count) * draw(st.sampled_from([1e-6, 1, 1e9])),
        "amount": np.exp(3 * rng.normal(size=row_count)),
        "copy": 2 * time + school,
        "constant": rng.normal(size=len(sizes))[school],
        "rare": rng.random(row_count) < 0.1,
        "count": rng.poisson(1, row_count),
        "label": pd.Categorical(rng.choice(list("abc"), row_count)),
    }
    names = draw(st.lists(st.sampled_from(list(columns)[1:]), min_size=1, max_size=5, unique=True))
    frame = pd.DataFrame(columns)[["school", *names]]
    fractions = [draw(st.sampled_from([0, 0.1, 0.7])) for _ in frame]
    frame = frame.mask(rng.random(frame.shape) < fractions)
    structures = {"school": "cluster", "district": "cluster", "time": "time"}
    return frame, {
        name: {"structure": structures[name]} for name in frame if name in structures and frame[name].any()
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(generate_clustered_frames())
def test_invariants_hold_on_any_clustered_table(case):
    frame, columns = case
    if frame.isna().all(axis=None):
        return

    result = imputers.impute(frame, "multilevel", columns=columns, iterations=3, detect=())
    refilled = imputers.fit(frame, result.recipe).fill(frame[::-1])

    assert_invariants(frame, result)
    assert_invariants(frame[::-1], refilled)
    assert not np.isinf(result.imputed_values).any()


def test_studentratings_agrees_with_mitml(shared):
    result = imputers.impute(imputers.read(shared / "structured" / "studentratings.csv"), m=20)

    slope = result.pool("ReadAchiev ~ ReadDis + (1 | class_id)").loc["ReadDis"]
    assert slope["estimate"] == pytest.approx(-35.7, abs=1.2)
    assert slope["std_error"] == pytest.approx(5.23, abs=0.3)
