"""Each lesson's statistical claim, and that its conclusion says what its figure shows."""

import itertools
import re

import numpy as np
import pytest

from imputers.lessons.base import Slider
from imputers.lessons.course import LESSONS_BY_NAME
from imputers.lessons.panels import CellState
from imputers.lessons.topics import variable_importance
from viz.lessons.figure import plot_scene


def build_scene(name, repeats=None, seed=1, **settings):
    lesson = LESSONS_BY_NAME[name]
    if repeats is None:
        return lesson.run_lesson(seed, **settings)
    settings = lesson.defaults | settings | {"seed": seed}
    return lesson.build_scene(
        np.array([lesson.repeats.run_repeat(k, **settings) for k in range(repeats)]), **settings
    )


def compute_coverage(stack):
    return np.mean((stack.low <= stack.truth) & (stack.truth <= stack.high))


@pytest.mark.parametrize("name", LESSONS_BY_NAME)
def test_every_extreme_setting_draws_a_figure_and_concludes_in_numbers(name):
    lesson = LESSONS_BY_NAME[name]
    extreme_values = [(c.low, c.high) if isinstance(c, Slider) else c.values for c in lesson.controls]
    for values in itertools.product(*extreme_values):
        scene = build_scene(
            name, 1 if lesson.repeats else None, **dict(zip(lesson.defaults, values, strict=True))
        )
        assert not re.search(r"\b(nan|inf)\b", scene.conclusion)
        assert len(scene.conclusion.replace("*", "")) < 340, "it must fit in three lines"
        assert plot_scene(scene.panels).data


@pytest.mark.parametrize("name", LESSONS_BY_NAME)
def test_the_seed_determines_the_figure(name):
    settings = {"fill": "stochastic"} if name == "zeros" else {}
    one, again, other = (
        plot_scene(
            build_scene(name, 1 if LESSONS_BY_NAME[name].repeats else None, seed, **settings).panels
        ).to_json()
        for seed in (1, 1, 2)
    )
    assert one == again != other


def test_littles_test_sees_mar_but_mnar_only_through_another_column():
    def compute_rejection_rates(link, seeds):
        scenes = [build_scene("mechanisms", seed=seed, link=link) for seed in range(seeds)]
        rejects = np.array(
            [["rejects" in panel.subtitle for panel in single_scene.panels] for single_scene in scenes]
        )
        assert ["misses MNAR" not in single_scene.conclusion for single_scene in scenes] == rejects[
            :, 2
        ].tolist()
        assert ["false alarm" in single_scene.conclusion for single_scene in scenes] == rejects[:, 0].tolist()
        assert all("too low" in single_scene.panels[2].subtitle for single_scene in scenes)
        return rejects.mean(axis=0)

    assert compute_rejection_rates(0, 40) == pytest.approx([0.05, 1, 0.05], abs=0.1)
    assert compute_rejection_rates(70, 5)[2] == 1


def test_listwise_deletion_loses_rows_geometrically():
    scene = build_scene("deleting", share=20)
    assert scene.panels[1].y == pytest.approx(100 * 0.8 ** np.arange(1, 11), abs=3)
    assert f"**{10 * scene.panels[1].y[-1]:.0f} of 1,000 rows**" in scene.conclusion


def test_deletion_biases_a_mean_unless_mcar_and_a_slope_only_if_missingness_depends_on_the_outcome():
    runs = [build_scene("deleting", seed=seed, show="bias", share=30).panels for seed in range(10)]
    covered = [
        [[i.contains_value(panel.reference) for i in panel.intervals.values()] for panel in run]
        for run in runs
    ]
    assert np.mean(covered, axis=0) == pytest.approx(np.array([[1, 0, 0], [1, 1, 0]]), abs=0.2)


def test_pairwise_deletion_gives_correlations_that_no_table_has():
    def compute_min_eigenvalue(scene):
        ab, ac, bc = scene.panels[1].values.values()
        return np.linalg.eigvalsh([[1, ab, ac], [ab, 1, bc], [ac, bc, 1]])[0]

    many, few = (build_scene("deleting", show="pairwise", share=share) for share in (40, 5))
    assert compute_min_eigenvalue(many) < 0 < compute_min_eigenvalue(few)
    assert f"**{many.panels[0].highlight_counts.sum()} of" in many.conclusion
    assert "possible set" in few.conclusion


def test_skin_folds_are_imputed_as_a_spike_a_line_and_a_cloud():
    assert "218 of 757" in build_scene("zeros").conclusion
    scatters = {
        fill: build_scene("zeros", fill=fill).panels[0] for fill in ("mean", "regression", "stochastic")
    }
    x, y, missing_mask = scatters["mean"].x, scatters["mean"].y, scatters["mean"].highlight_mask
    line = np.polyfit(x[~missing_mask], y[~missing_mask], 1)
    residuals = {
        fill: scatter.imputed_values[fill] - np.polyval(line, x[missing_mask])
        for fill, scatter in scatters.items()
    }
    assert scatters["mean"].imputed_values["mean"] == pytest.approx(np.nanmean(y))
    assert np.abs(residuals["regression"]).max() <= 0.5
    assert residuals["stochastic"].std() == pytest.approx(np.nanstd(y - np.polyval(line, x)), rel=0.15)


@pytest.mark.parametrize("example", ["children", "titles"])
def test_deduced_cells_are_right_and_beat_guessing(example):
    for seed in range(5):
        scene = build_scene("deduce", seed=seed, example=example)
        mode, random, deduced = scene.panels[1].values.values()
        assert deduced > max(mode, random) + 0.15
        assert "every one correctly" in scene.conclusion
    if example == "titles":
        assert CellState.DEDUCED not in scene.panels[0].states[-1], "a doctor may be of either sex"


def test_averaging_draws_loses_variance_and_only_pooling_covers():
    scene = build_scene("many")
    one, averaged, pooled = map(compute_coverage, scene.panels)
    assert max(one, averaged) < 0.87 and pooled == pytest.approx(0.95, abs=0.035)
    variance_ratios = [float(re.findall(r"(\d+)%", panel.subtitle)[1]) / 100 for panel in scene.panels]
    # Half the cells lose nine tenths of the variance that age does not explain.
    assert variance_ratios == pytest.approx([1, 1 - 0.5 * 0.9 * (1 - 0.4**2), 1], abs=0.03)
    assert f"**{averaged:.0%}** after averaging" in scene.conclusion


def test_indicators_help_prediction_until_the_mechanism_changes_and_bias_a_coefficient():
    same, changed = build_scene("information"), build_scene("information", later="random")
    (mean_score, *indicator_scores), (shifted_mean_score, *shifted_indicator_scores) = (
        s.panels[0].values.values() for s in (same, changed)
    )
    assert (
        min(indicator_scores) > mean_score + 0.1 and max(shifted_indicator_scores) < shifted_mean_score - 0.1
    )
    complete_rows, _, *biased = same.panels[1].intervals.values()
    assert complete_rows.estimate == pytest.approx(0.5, abs=0.08)
    assert min(interval.low for interval in biased) > 0.7
    assert "helps" in same.conclusion and "hurts" in changed.conclusion
    assert "little difference" in build_scene("information", signal=0).conclusion


def test_methods_that_use_more_predict_better_and_indicators_win_when_missingness_is_informative():
    costs = [interval.estimate for interval in build_scene("predict", 50).panels[0].intervals.values()]
    overall, month, columns, indicators = costs
    assert min(costs) > 0 and max(month, columns) < min(overall, indicators)
    informed = build_scene("predict", 25, cause="high")
    assert "“Mean and indicators” does best" in informed.conclusion
    assert "The lead is more than chance" in informed.conclusion


def test_importance_falls_with_the_missing_count():
    scene = build_scene("markers", 8)
    unrelated, perfect, good, _ = scene.panels[0].before
    assert (len(perfect), scene.conclusion.split()[:2]) == (3, ["Three", "markers"])
    assert f"**{perfect[2] / perfect[0]:.0%}**" in scene.conclusion
    assert perfect[0] > perfect[1] > perfect[2] > 10 * unrelated.max()
    assert good[0] > good[2]


@pytest.mark.parametrize("remedy", [name for name in variable_importance.REMEDIES if name != "none"])
def test_only_neighbours_and_the_leaking_methods_restore_importance(remedy):
    scene = build_scene("markers", 8, remedy=remedy)
    complete_importance, _, incomplete_importance = scene.panels[0].after[1]
    leaks = remedy.startswith("class")
    assert (incomplete_importance / complete_importance > 0.68) == (leaks or remedy == "knn")
    assert ("leak" in scene.conclusion) == leaks
    if remedy in variable_importance.IMPUTATION_RECIPES:
        expected = [1, 1] if remedy == "knn" else [1, 0.5] if leaks else [0.5, 0.5]
        assert list(scene.panels[1].values.values()) == pytest.approx(expected, abs=0.13)


def test_outliers_hide_the_effect_and_the_tipping_point_is_where_the_interval_meets_zero():
    assert "no clear change" in build_scene("tipping").conclusion
    clean = build_scene("tipping", outliers="gaps")
    curve = clean.panels[1]
    assert curve.band[0][0] < -5 < curve.band[1][0] < 0
    assert np.diff(curve.y) == pytest.approx(clean.panels[0].highlight_mask.mean())
    tipping_point = int(re.search(r"(\d+) worse", clean.conclusion)[1])
    assert "**a clear fall**" in build_scene("tipping", outliers="gaps", shift=tipping_point - 1).conclusion
    assert "**no clear change**" in build_scene("tipping", outliers="gaps", shift=tipping_point).conclusion


def test_the_mean_shrinks_the_spread_misses_under_mar_and_is_too_sure():
    spike = build_scene("mean-spread")
    true_sd, completed_sd = map(float, re.search(r"from ([\d.]+) to \*\*([\d.]+)", spike.conclusion).groups())
    assert true_sd == pytest.approx(spike.panels[0].y.std(ddof=1), abs=0.05)
    assert completed_sd / true_sd == pytest.approx(0.6**0.5, abs=0.05)
    bias = build_scene("mean-bias").panels[1]
    assert [interval.contains_value(bias.reference) for interval in bias.intervals.values()] == [False, True]
    assert list(map(compute_coverage, build_scene("mean-confidence", 200).panels)) == pytest.approx(
        [0.76, 0.95, 0.95], abs=0.06
    )
