import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import imputers
from imputers.analysis.prediction_code import generate_figure_code, pipeline_lines
from imputers.analysis.predictive_models import limit_to_one_thread
from imputers.samples import SAMPLES


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_sample_copy(sample_name, **read_options):
    file_name = f"it's {sample_name}.csv"  # the generated code must escape the quote
    shutil.copy(SAMPLES[sample_name].path, file_name)
    return imputers.read(file_name, **read_options)


def run_script(code):
    Path("script.py").write_text(code, "utf-8")
    with limit_to_one_thread():
        return runpy.run_path("script.py")


def test_generated_code_reproduces_the_accuracy_and_the_comparison():
    table = read_sample_copy("pima", missing={"glucose": 0, "insulin": 0}, decimal=".")
    recipe = imputers.Recipe(seed=4, plausible=False)
    comparison = imputers.compare(
        table, {"knn": {"neighbours": 3}}, "prediction", target="diabetes", recipe=recipe
    )

    namespace = run_script(pipeline_lines(table, comparison, "diabetes") + generate_figure_code(comparison))

    assert namespace["X"]["insulin"].isna().sum() == 374
    assert namespace["imputer"].params.items() >= {"neighbours": 3, "plausible": False}.items()
    assert namespace["scores"].mean() == pytest.approx(comparison.scores.loc["knn", "accuracy"], abs=0.02)
    assert namespace["comparison"].scores.equals(comparison.scores)


@pytest.mark.parametrize(("target", "model"), [("sex", "linear_flags"), ("body_mass", "boosted")])
def test_generated_code_handles_categories_declarations_and_an_incomplete_target(target, model):
    table = read_sample_copy("penguins").declare("year", role="carry").declare("bill_len", bounds=(0, 80))
    table = table.declare("island", kind="ordered", levels=("Dream", "Biscoe", "Torgersen"))
    table = table.declare("bill_dep", missing=("18",))
    comparison = imputers.compare(
        table, ["mean"], "prediction", target=target, recipe=imputers.Recipe(by=("species",))
    )
    score = comparison.method_scores["mean"]
    comparison = replace(
        comparison, method_scores={"mean": replace(score, metrics=score.metrics | {model: 1.0})}
    )

    namespace = run_script(pipeline_lines(table, comparison, target))

    assert namespace["table"].frame.equals(table.frame)
    assert {target, "year"}.isdisjoint(namespace["selector"].fit_transform(namespace["X"]))
    assert namespace["scores"].mean() > 0.8


@pytest.fixture(scope="module")
def rule_comparison():
    table = imputers.read(SAMPLES["penguins"].path)
    recipe = imputers.Recipe(rules=(imputers.When("sex", 'island = "Dream"', "female"),))
    comparison = imputers.compare(table, ["mean"], "prediction", target="year", recipe=recipe)
    score = comparison.method_scores["mean"]
    return table, comparison, replace(score, metrics=score.metrics | {"linear_flags": 1.0})


@pytest.mark.parametrize(
    "method",
    [
        name
        for name, method in imputers.methods().items()
        if method().keeps_rows and name != "reference_based"
    ],
)
def test_generated_pipeline_runs_every_method_with_the_rules(method, rule_comparison):
    table, comparison, score = rule_comparison
    recipe = comparison.recipes["mean"].replace(method=method, iterations=1)
    comparison = replace(comparison, recipes={method: recipe}, method_scores={method: score})
    Path("penguins.csv").write_text("".join(SAMPLES["penguins"].path.read_text().splitlines(True)[:60]))
    lines = pipeline_lines(table, comparison, "year").splitlines()

    namespace = run_script("\n".join(line for line in lines if "scores" not in line))

    assert np.isfinite(namespace["pipeline"].predict(namespace["X"])).all()
    assert namespace["imputer"].fitted_.recipe.rules == recipe.rules
