"""Entry points: `impute` takes keywords and `run` takes a Recipe. Both give the same cells."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from secrets import randbits
from typing import Any

import msgspec

from imputers import limits
from imputers.catalog import create_method
from imputers.data.appended_columns import build_declared_table
from imputers.data.dataframe import TableLike, create_frame_source
from imputers.data.detection import Detection, parse_detection_kinds, restart_detection
from imputers.data.stacked_layout import detect_stacked_layout
from imputers.data.table import Table
from imputers.engine.compatibility import has_nonlinear_model, make_compatible
from imputers.engine.model_set import RunOptions
from imputers.engine.pipeline import run_pipeline
from imputers.engine.unstacking import import_imputations, unstack_table
from imputers.events import Progress, ignore_progress
from imputers.recipe import AbsentRowPolicy, Recipe, Shift, Step
from imputers.result import Imputation
from imputers.rule_types import Rule
from imputers.schema import UNDECLARED, Column, Kind
lazy from imputers.models.pooling import Analysis

PILOT_IMPUTATION_COUNT = 2


def impute(
    data: TableLike,
    method: str = "auto",
    *,
    m: int = 1,
    seed: int | None = 0,
    iterations: int | None = None,
    plausible: bool = True,
    constrained: bool = True,
    by: str | Iterable[str] = (),
    columns: Mapping[str, Column | Mapping[str, Any]] | None = None,
    rules: Iterable[Rule] = (),
    per_column: Mapping[str, str | Step] | None = None,
    shifts: Mapping[str, Shift | Mapping[str, Any]] | None = None,
    detect: Iterable[str] | None = None,
    absent_rows: AbsentRowPolicy | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Imputation:
    """Impute the missing values of a table m times.

    Parameters
    ----------
    data : DataFrame or Table
    method : str
        A key of `imputers.methods()`.
    m : int
        The number of imputed datasets.
    seed : int or None
        None draws a seed, which the result's recipe stores.
    iterations : int, optional
        The iteration count of a chained method. None iterates until convergence.
    plausible : bool
        Whether to round and clip imputed values to what the observed values suggest. Declared bounds
        always apply.
    constrained : bool
        Whether to draw values under bounds, censoring limits and observed totals. False clips values to
        their bounds, imputes a censored value as any missing one, and reports totals that do not add up.
    by : str or iterable of str
        Columns that define groups, each of which is imputed from its own rows.
    columns : mapping of str to Column or dict, optional
        Declarations, by column name.
    rules : iterable of Rule
        Rules that deduce cells before any model is fitted.
    per_column : mapping of str to str or Step, optional
        Methods for individual columns.
    shifts : mapping of str to Shift or dict, optional
        Delta adjustments for a sensitivity analysis.
    detect : iterable of str, optional
        What to detect in the data and act on: any of "missing_codes", "censoring", "structure",
        "not_applicable", "outliers", "constraints" and "bounds". None detects all, and `()` nothing.
    absent_rows : {"add", "ignore"}, optional
        Whether to add a row for each missed visit or skipped time step. None adds them when m > 1.
    progress : callable, optional
        Called with the completed fraction and a description of the current step.
    **settings
        The settings of `method`.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import impute
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, None, 8, 10]})
    >>> impute(frame, "regression").completed()["y"].tolist()
    [2.0, 4.0, 6.0, 8.0, 10.0]
    """
    recipe = build_recipe(
        method,
        settings,
        m=m,
        seed=randbits(32) if seed is None else seed,
        iterations=iterations,
        plausible=plausible,
        constrained=constrained,
        by=by,
        columns=dict(columns or {}),
        rules=list(rules),
        per_column=per_column,
        shifts=dict(shifts or {}),
        detect=parse_detection_kinds(detect),
        absent_rows=absent_rows,
    )
    return run(data, recipe, progress)


def run(data: TableLike, recipe: Recipe, progress: Progress | None = None) -> Imputation:
    """Impute a table as a recipe specifies.

    Parameters
    ----------
    data : DataFrame or Table
    recipe : Recipe
        Its declaration for a column replaces the table's.
    progress : callable, optional
        Called with the completed fraction and a description of the current step.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Recipe, run
    >>> run(pd.DataFrame({"x": [1, None, 2, 9]}), Recipe(method="median")).completed()["x"].tolist()
    [1.0, 2.0, 2.0, 9.0]
    """
    table, recipe = prepare_inputs(data, recipe)
    uses_defaults = create_method(recipe.method, recipe.params).is_default and not (
        recipe.per_column or recipe.shifts
    )
    if uses_defaults and (imported := import_imputations(table)):
        return imported
    result, _ = run_pipeline(table, recipe, RunOptions(progress=progress or ignore_progress))
    return replace(result, adapter=adapt_imputation)


def adapt_imputation(result: Imputation, analysis: Analysis) -> Imputation:
    """Return imputations that suit `analysis`; see `Imputation.for_analysis`."""
    return make_compatible(run, result, analysis)


def run_for_analysis(
    table: Table, recipe: Recipe, analysis: Analysis, progress: Progress | None = None
) -> Imputation | None:
    """Return `run(table, recipe).for_analysis(analysis)`, if that can be had without the first imputation.

    One iteration shows which methods and predictors `recipe` selects, and so whether it suits `analysis`.
    """
    method = create_method(recipe.method, recipe.params)
    if recipe.m <= PILOT_IMPUTATION_COUNT or not method.is_default or method.analysis_formula:
        return None
    if not has_nonlinear_model(table.schema, analysis):
        return None
    pilot = run(table, recipe.replace(m=PILOT_IMPUTATION_COUNT, iterations=1, record=recipe.record))
    if pilot.is_imported:
        return pilot
    full_recipe = pilot.recipe.replace(m=recipe.m, iterations=recipe.iterations, record=pilot.recipe.record)
    compatible = make_compatible(
        partial(run, progress=progress), replace(pilot, recipe=full_recipe), analysis, is_repeat=False
    )
    return compatible if compatible.m == recipe.m else None


def build_recipe(
    method: str,
    settings: Mapping[str, Any],
    *,
    by: str | Iterable[str] | None = None,
    per_column: Mapping[str, str | Step] | None = None,
    **fields: Any,
) -> Recipe:
    """Build a recipe from shorthand arguments: one name for `by`, or a method's name for a Step."""
    steps = {name: Step(step) if isinstance(step, str) else step for name, step in (per_column or {}).items()}
    group_names = [by] if isinstance(by, str) else [str(name) for name in by or ()]
    return Recipe().replace(method=method, params=dict(settings), by=group_names, per_column=steps, **fields)


def prepare_inputs(data: TableLike, recipe: Recipe) -> tuple[Table, Recipe]:
    """Return the table with the recipe's declarations, and the recipe with the table's and every default."""
    table = prepare_table(data, recipe)
    limits.enforce_limit(limits.IMPUTATIONS, recipe.m)
    limits.enforce_limit(limits.ITERATIONS, recipe.iterations or 0)
    per_column = {
        name: Step(step.method, create_method(step.method, step.params).get_params())
        for name, step in recipe.per_column.items()
    }
    return table, recipe.replace(
        read=table.source.options,
        columns=table.user_declarations,
        detect=table.detection.kinds,
        detected=table.detected,
        params=create_method(recipe.method, recipe.params).get_params(),
        per_column=per_column,
    )


def prepare_table(data: TableLike, recipe: Recipe) -> Table:
    """Return the table with the recipe's declarations and kinds, and with every detector's findings."""
    if isinstance(data, Table):
        table = data.apply_recipe(recipe)
    else:
        detection = Detection(
            user_declarations={
                name: column for name, column in recipe.columns.items() if column != UNDECLARED
            },
            kinds=parse_detection_kinds(recipe.detect),
            recorded=recipe.detected.facts if recipe.detected else {},
        )
        table = restart_detection(build_declared_table(create_frame_source(data), recipe.columns), detection)
    if layout := detect_stacked_layout(table):
        table = unstack_table(table, layout)
    if recipe.record:
        table = declare_kinds(table, recipe.record.kinds)
    return table.complete_detection()


def declare_kinds(table: Table, kinds: Mapping[str, Kind]) -> Table:
    """Declare `kinds` for the columns whose inferred kind differs."""
    declared = table.user_declarations
    for name, kind in zip(table.schema.names, table.schema.kinds.tolist(), strict=True):
        declaration = declared.get(name, UNDECLARED)
        if kinds.get(name, kind) != kind and declaration.kind is None:
            declared[name] = msgspec.structs.replace(declaration, kind=Kind(kinds[name]))
    return table.replace_detection(replace(table.detection, user_declarations=declared))
