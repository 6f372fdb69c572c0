"""Generates Python code that reproduces a comparison for prediction with scikit-learn."""

import json
from pprint import pformat
from typing import Any

import msgspec
import numpy as np

from imputers.analysis.comparison import Comparison
from imputers.analysis.prediction_target import (
    adapt_recipe,
    find_withheld_names,
    get_predictor_mask,
    withhold_columns,
)
from imputers.analysis.predictive_models import BOOSTING_PARAMS, Target, has_classes
from imputers.data.table import Table
from imputers.recipe import Recipe
from imputers.rule_types import Rule
from imputers.schema import Kind

# (model type, is classification) -> (scikit-learn module, class, parameters)
_ESTIMATORS: dict[tuple[str, bool], tuple[str, str, dict[str, Any]]] = {
    ("linear", True): ("linear_model", "LogisticRegression", {"max_iter": 1000}),
    ("linear", False): ("linear_model", "RidgeCV", {}),
    ("boosted", True): ("ensemble", "HistGradientBoostingClassifier", BOOSTING_PARAMS),
    ("boosted", False): ("ensemble", "HistGradientBoostingRegressor", BOOSTING_PARAMS),
}
_EXPORTABLE_MODELS = ("linear", "linear_flags", "boosted", "boosted_flags")
_PIPELINE_TEMPLATE = """\
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.{module} import {estimator}
from sklearn.impute import SimpleImputer
from sklearn.model_selection import {splitter}, cross_val_score
from sklearn.pipeline import make_pipeline{union_import}
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import imputers

table = imputers.read({read_arguments})
rows = table.frame.dropna(subset=[{target!r}])
X, y = rows.drop(columns={withheld_names!r}), {outcome}

imputer = imputers.Imputer({imputer_arguments})
# The imputer may need columns that the model does not use, and may leave some cells missing.
selector = FunctionTransformer(pd.DataFrame.drop, kw_args={{"columns": {unused_names!r}, "errors": "ignore"}})
scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
encoder = make_column_transformer(
    (scaler, make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
features = {features}
pipeline = make_pipeline(features, {estimator}({estimator_arguments}))
scores = cross_val_score(pipeline, X, y, {groups}cv={splitter}(shuffle=True, random_state=0))
print("{metric}:", scores.mean())
pipeline.fit(X, y)
"""
_PARSING_FIELDS = ("missing", "keep", "valid", "date_format", "not_applicable_codes", "skip_detection")
"""`read` has applied these, so the imputer does not need them."""
_FIGURE_TEMPLATE = """\
import viz.compare

methods = {methods}
comparison = imputers.compare(table, methods, "prediction", target={target!r}, recipe={recipe})
viz.compare.scores(comparison)  # a Plotly figure
"""


def pipeline_lines(table: Table, comparison: Comparison, target: str) -> str:
    """Generate a scikit-learn Pipeline of the recommended method and the model that scored best after it.

    Parameters
    ----------
    table : Table
        The table that was compared. The code reads its file again.
    comparison : Comparison
        From `compare` with the goal "prediction".
    target : str
        The column to predict.

    Returns
    -------
    str
        A script that cross-validates the pipeline and then fits it.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> comparison = imputers.compare(table, ["mean"], "prediction", target="Temp")
    >>> pipeline_lines(table, comparison, "Temp").splitlines()[-1]
    'pipeline.fit(X, y)'
    """
    schema, recipe = table.schema, comparison.recipes[comparison.best]
    metrics = comparison.method_scores[comparison.best].metrics
    best_model = max(_EXPORTABLE_MODELS, key=lambda model: float(metrics[model]))
    model_type, has_flags = best_model.removesuffix("_flags"), best_model.endswith("_flags")
    is_classification = has_classes(table, schema.get_index(target))
    module, estimator, estimator_params = _ESTIMATORS[model_type, is_classification]
    withheld_names = find_withheld_names(schema, target)
    is_unused = ~get_predictor_mask(table, target) | (schema.kinds == Kind.DATE)
    cluster_names = (
        []
        if Target.from_table(table, target, len(table.values), 0).clusters is None
        else schema.get_names(table.structure.cluster_columns)
    )
    features = "make_pipeline(imputer, selector, encoder)"
    flags = "make_pipeline(selector, FunctionTransformer(pd.isna))"
    return _PIPELINE_TEMPLATE.format(
        union_import=", make_union" if has_flags else "",
        groups=f"groups=rows.groupby({cluster_names!r}, dropna=False).ngroup(), " if cluster_names else "",
        module=module,
        estimator=estimator,
        estimator_arguments=_format_keywords(estimator_params),
        splitter="GroupKFold" if cluster_names else "StratifiedKFold" if is_classification else "KFold",
        metric="Accuracy" if is_classification else "R2",
        read_arguments=_format_read_arguments(table),
        target=target,
        withheld_names=sorted(withheld_names),
        unused_names=[
            name for name in schema.get_names(np.flatnonzero(is_unused)) if name not in withheld_names
        ],
        outcome=f"rows[{target!r}]" + (".astype(str)" if is_classification else ""),
        imputer_arguments=_format_imputer_arguments(table, recipe, target),
        features=f"make_union({features}, {flags})" if has_flags else features,
    )


def generate_figure_code(comparison: Comparison) -> str:
    """Generate code, to follow that of `pipeline_lines`, that repeats the comparison and plots it."""
    best_recipe = comparison.recipes[comparison.best]
    recipe_arguments = _format_keywords({"seed": best_recipe.seed} | _get_shared_settings(best_recipe))
    if best_recipe.rules:
        recipe_arguments += f", rules={_format_rules(best_recipe.rules)}"
    return _FIGURE_TEMPLATE.format(
        methods=pformat(
            {name: recipe.params for name, recipe in comparison.recipes.items()}, sort_dicts=False
        ),
        target=comparison.target,
        recipe=f"imputers.Recipe({recipe_arguments})",
    )


def _format_imputer_arguments(table: Table, recipe: Recipe, target: str) -> str:
    """Format the arguments of `Imputer`, with the declarations and rules that do not involve `target`."""
    withheld_names = find_withheld_names(table.schema, target)
    recipe = adapt_recipe(table, recipe, target)
    params: dict[str, Any] = recipe.params | _get_shared_settings(recipe) | {"detect": []}
    declarations = {
        name: {
            field: value
            for field, value in column.get_declared_fields().items()
            if field not in _PARSING_FIELDS
        }
        for name, column in withhold_columns(table.schema, withheld_names).items()
        if name not in withheld_names
    }
    if any(declarations.values()):
        params["columns"] = {name: fields for name, fields in declarations.items() if fields}
    params_code = repr(json.loads(msgspec.json.encode(params)))
    if recipe.rules:
        params_code += f' | {{"rules": {_format_rules(recipe.rules)}}}'
    return f"method={recipe.method!r}, params={params_code}, random_state={recipe.seed}"


def _format_rules(rules: tuple[Rule, ...]) -> str:
    return f"({''.join(f'imputers.{rule!r}, ' for rule in rules)})"


def _get_shared_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that apply to every method, where they differ from the defaults."""
    settings = {name: getattr(recipe, name) for name in ("by", "iterations", "plausible", "constrained")}
    return {name: value for name, value in settings.items() if value != getattr(Recipe(), name)}


def _format_keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in msgspec.to_builtins(arguments).items())


def _format_read_arguments(table: Table) -> str:
    """Format the arguments of `read` that reproduce `table`, with its declarations."""
    options = msgspec.to_builtins(table.source.options)
    arguments = ", ".join(
        [repr(table.source.name), *(f"{name}={value!r}" for name, value in options.items())]
    )
    if not table.user_declarations:
        return arguments
    declarations = "".join(
        f"        {name!r}: imputers.Column({_format_keywords(column.get_declared_fields())}),\n"
        for name, column in table.user_declarations.items()
    )
    return f"\n    {arguments},\n    columns={{\n{declarations}    }},\n"
