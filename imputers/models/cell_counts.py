"""The numbers of rows behind a model's estimates, from which disclosure control selects those to suppress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
import pandas as pd

from imputers.arrays import Mask, Matrix, Vector
lazy from imputers.models.formula import Term, Variable
lazy from imputers.models.regression_models.base import RegressionModel

PROBE_ROW_COUNT = 64
"""Most continuous variables show a third value within this many rows."""


@dataclass(frozen=True, eq=False)
class CellCounts:
    """A partition of the analysed rows into cells, and the estimates that describe each cell."""

    counts: Matrix
    """Of shape (cells, k): the mean row count over the datasets, split by any k outcome levels."""
    terms: Sequence[Sequence[str]]
    """For each cell, the rows of the pooled table that describe it or compare it with another."""
    levels: Mapping[Variable, Vector] = field(default_factory=dict)
    """The value in each cell of each variable that defines the cells."""


def count_model_cells(model: RegressionModel) -> tuple[CellCounts, ...]:
    """Partition the rows by the outcome, and by the discrete variables of each of the formula's terms."""
    formula, levels = model.formula, _find_discrete_levels(model)
    outcome = formula.event or formula.outcome
    # The thresholds of an ordinal model pool the levels of its outcome.
    is_nominal = outcome in levels and (model.has_intercept_term or len(levels[outcome]) == 2)
    outcome_axis = (outcome,) if is_nominal else ()
    # With discrete predictors only, the coefficients restate the table of outcome by predictor.
    is_contingency_table = formula.event is None and all(variable in levels for variable in formula.variables)
    split_axis = outcome_axis if is_contingency_table else ()
    term_axes = {
        term: variables
        for term in formula.terms
        if (variables := tuple(variable for variable in term if variable in levels))
    }
    outcome_counts, *term_counts = _count_rows(
        model, levels, [outcome_axis, *((*variables, *split_axis) for variables in term_axes.values())]
    )
    names = np.array(list(model.labels))
    equation_names = names.reshape(-1, len(model.matrix_spec.names) - (not model.has_intercept_term))
    outcome_terms = [names.tolist()] * len(outcome_counts)
    if len(equation_names) > 1:  # one equation for each outcome level but the reference
        outcome_terms = equation_names.tolist()
        reference = levels[outcome][0] if outcome.reference is None else outcome.reference
        if model.analysis.reference is not None:
            reference = model.schema.parse_value(outcome.columns[0], model.analysis.reference)
        outcome_terms.insert(int(levels[outcome].searchsorted(reference)), names.tolist())
    partitions = [CellCounts(outcome_counts[:, None], outcome_terms)]
    for (term, variables), counts in zip(term_axes.items(), term_counts, strict=True):
        axes = np.meshgrid(*(levels[variable] for variable in variables), indexing="ij")
        cell_levels = {variable: axis.ravel() for variable, axis in zip(variables, axes, strict=True)}
        is_dependent = _find_dependent_coefficients(model, term, cell_levels)[-equation_names.shape[1] :]
        cell_terms = [equation_names[:, mask].ravel().tolist() for mask in is_dependent.T]
        partitions.append(CellCounts(counts.reshape(len(cell_terms), -1), cell_terms, cell_levels))
    return tuple(partitions)


def _find_discrete_levels(model: RegressionModel) -> dict[Variable, Vector]:
    """Return the sorted levels of the categorical variables, and of the numeric ones with two values."""
    formula, levels = model.formula, dict(model.levels)
    cases = next(model.datasets.iter_complete_cases(model.required_columns))
    for variable in {formula.event or formula.outcome, *formula.variables} - levels.keys():
        values = variable.evaluate(cases.get_unfiltered_column)[cases.row_mask]
        if len(set(values[:PROBE_ROW_COUNT].tolist())) <= 2 and len(distinct := pd.unique(values)) == 2:
            levels[variable] = np.sort(distinct)
    return levels


def _count_rows(
    model: RegressionModel, levels: Mapping[Variable, Vector], all_axes: Sequence[Sequence[Variable]]
) -> list[Vector]:
    """Return, for each tuple of variables, the mean row count of each combination of their levels."""
    totals = [np.zeros(prod(len(levels[variable]) for variable in axes)) for axes in all_axes]
    variables = {variable for axes in all_axes for variable in axes}
    for cases in model.datasets.iter_complete_cases(model.required_columns):
        codes = {
            variable: levels[variable][:-1].searchsorted(
                variable.evaluate(cases.get_unfiltered_column)[cases.row_mask]
            )
            for variable in variables
        }
        for total, axes in zip(totals, all_axes, strict=True):
            if not axes:
                total += cases.row_count
                continue
            cell_codes = codes[axes[0]]
            for variable in axes[1:]:
                cell_codes = cell_codes * len(levels[variable]) + codes[variable]
            total += np.bincount(cell_codes, minlength=len(total))
    return [total / model.datasets.m for total in totals]


def _find_dependent_coefficients(
    model: RegressionModel, term: Term, cell_levels: Mapping[Variable, Vector]
) -> Mask:
    """Return a mask of shape (coefficients, cells): each coefficient is a contrast of its cells of `term`."""
    spec, slope_variables = model.matrix_spec, set(term) - cell_levels.keys()
    reference_masks = {
        variable: values == (values.min() if variable.reference is None else variable.reference)
        for variable, values in cell_levels.items()
    }
    is_dependent = np.zeros((len(spec.factors), len(cell_levels[next(iter(cell_levels))])), dtype=bool)
    for mask, factors in zip(is_dependent, map(dict, spec.factors), strict=True):
        if not slope_variables <= factors.keys() <= set(term):
            continue
        mask[:] = True
        for variable, values in cell_levels.items():
            if variable not in factors:
                mask &= reference_masks[variable]
            elif (level := factors[variable]) is not None:
                mask &= (values == level) | (reference_masks[variable] & (variable.name in spec.references))
    return is_dependent
