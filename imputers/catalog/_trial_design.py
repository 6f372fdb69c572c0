"""Reads a table in long form as a trial: subjects by visits, with an arm and baseline covariates."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix, Vector
from imputers.data.structure import RowStructure
from imputers.encoding import Encoding
from imputers.errors import ImputationError, InvalidParameterError
from imputers.formatting import format_count, format_names
from imputers.numerics.multilevel.cluster_sums import find_constant_values
from imputers.numerics.mvn.repeated_measures import Strategy, Tensor
from imputers.schema import Schema

MAX_VISITS = 30
MAX_ARMS = 10
MAX_COVARIATE_LEVELS = 20
STRATEGY_ABBREVIATIONS = {
    "j2r": Strategy.JUMP_TO_REFERENCE,
    "jr": Strategy.JUMP_TO_REFERENCE,
    "cr": Strategy.COPY_REFERENCE,
    "cir": Strategy.COPY_INCREMENTS,
}


def find_subject_columns(values: Matrix, schema: Schema, structure: RowStructure) -> list[int]:
    """Return the numbers and small categories that vary between subjects and never within one."""
    if structure.clusters is None:
        return []
    return [
        column
        for column in np.flatnonzero(
            schema.is_predictor & (schema.is_numeric | schema.is_categorical)
        ).tolist()
        if column not in structure.columns
        and len(schema.levels.get(column, ())) <= MAX_COVARIATE_LEVELS
        and np.fmin.reduce(values[:, column]) < np.fmax.reduce(values[:, column])
        and find_constant_values(values[:, column], structure.clusters) is not None
    ]


@dataclass(frozen=True, eq=False)
class TrialDesign:
    """The regressors of the imputation model: visit by arm, visit by baseline, and the other covariates."""

    outcome_column: int
    arm_column: int
    arms: Vector
    """The reference arm first."""
    visits: Vector
    baseline_column: int | None
    covariates: Encoding

    @classmethod
    def fit(
        cls,
        values: Matrix,
        schema: Schema,
        structure: RowStructure,
        *,
        outcome: str,
        arm: str | None,
        reference: str | None,
        baseline: str | None = None,
        strategy_column: str | None = None,
    ) -> TrialDesign:
        if structure.clusters is None or structure.times is None:
            raise ImputationError(
                "reference_based needs one row per subject and visit. Declare the subject's column with "
                "the structure 'cluster', and the visit's with 'time'."
            )
        outcome_column = schema.get_index(outcome)
        if not schema.is_numeric[outcome_column]:
            raise InvalidParameterError(f"`outcome` must be a number, and '{outcome}' is not one.")
        if arm is None:
            raise InvalidParameterError("reference_based needs `arm`, the column of the treatment arm.")
        arm_column = schema.get_index(arm)
        if find_constant_values(values[:, arm_column], structure.clusters) is None:
            raise ImputationError(
                f"'{arm}' changes within a subject. Give the arm to which each subject was randomised."
            )
        arms = np.unique(values[~np.isnan(values[:, arm_column]), arm_column])
        labels = [schema.format_value(arm_column, value) for value in arms]
        if not 2 <= len(arms) <= MAX_ARMS:
            raise InvalidParameterError(f"`arm` must have 2 to {MAX_ARMS} levels; '{arm}' has {len(arms):,}.")
        if reference not in labels:
            raise InvalidParameterError(
                f"`reference` must be a level of '{arm}', one of {format_names(labels)}; got {reference!r}."
            )
        visits = np.unique(structure.times[~np.isnan(structure.times)])
        if len(visits) > MAX_VISITS:
            raise ImputationError(
                f"reference_based takes at most {MAX_VISITS} scheduled visits, and the time column has "
                f"{len(visits):,} values. Give the visit's number as the time."
            )

        excluded = [outcome_column, arm_column, *schema.get_indices(filter(None, [strategy_column]))]
        columns = [
            column for column in find_subject_columns(values, schema, structure) if column not in excluded
        ]
        numbers = [column for column in columns if schema.is_numeric[column]]
        if baseline is not None and schema.get_index(baseline) not in numbers:
            raise InvalidParameterError(
                f"`baseline` must be a number that is constant within subjects; '{baseline}' is not."
            )
        correlations = {
            column: abs(
                np.ma.corrcoef(np.ma.masked_invalid(values[:, [column, outcome_column]].T)).filled(0)[0, 1]
            )
            for column in numbers
        }
        baseline_column = (
            schema.get_index(baseline)
            if baseline
            else max(correlations, key=correlations.__getitem__, default=None)
        )
        covariates = Encoding.fit(values, schema, np.array(columns, np.intp), include_reference_level=False)
        return cls(
            outcome_column,
            arm_column,
            np.roll(arms, -labels.index(reference)),
            visits,
            baseline_column,
            covariates,
        )

    def locate_rows(self, structure: RowStructure) -> tuple[Index, Index]:
        """Return each row's subject, as a dense code, and its visit."""
        assert structure.clusters is not None and structure.times is not None
        subjects = np.unique(structure.clusters, return_inverse=True)[1]
        visits = self.visits.searchsorted(structure.times).clip(max=len(self.visits) - 1)
        if (self.visits[visits] != structure.times).any():
            raise ImputationError(
                "reference_based needs a scheduled visit in every row. Complete the time column."
            )
        if np.bincount(subjects * len(self.visits) + visits).max() > 1:
            raise ImputationError("A subject has two rows for one visit. Keep one row per subject and visit.")
        return subjects, visits

    def build_arrays(
        self, values: Matrix, schema: Schema, subjects: Index, visits: Index
    ) -> tuple[Matrix, Tensor, Tensor]:
        """Return the outcome by subject and visit, the regressors, and those in the reference arm."""
        subject_count, visit_count = subjects.max() + 1, len(self.visits)
        y = np.full((subject_count, visit_count), np.nan)
        y[subjects, visits] = values[:, self.outcome_column]
        subject_values = np.full((subject_count, values.shape[1]), np.nan, order="F")
        np.fmin.at(subject_values, subjects, values)
        arms = subject_values[:, self.arm_column]
        if unknown_count := int((~np.isin(arms, self.arms)).sum()):
            raise ImputationError(
                f"'{schema.names[self.arm_column]}' is unknown for "
                f"{format_count(unknown_count, 'subject')}. Give every subject's arm."
            )
        covariates = np.nan_to_num(self.covariates.encode(subject_values))
        is_baseline = self.covariates.source_column == self.baseline_column
        shared = np.repeat(covariates[:, None, ~is_baseline], visit_count, axis=1)

        def build_regressors(subject_arms: Vector) -> Tensor:
            by_visit = np.hstack([subject_arms[:, None] == self.arms, covariates[:, is_baseline]])
            interactions = np.einsum("ik,st->istk", by_visit, np.eye(visit_count))
            return np.concatenate([interactions.reshape(subject_count, visit_count, -1), shared], axis=2)

        return y, build_regressors(arms), build_regressors(np.full(subject_count, self.arms[0]))


def read_strategies(
    values: Matrix, schema: Schema, subjects: Index, name: str | None, default: str
) -> NDArray[np.str_]:
    """Return each subject's strategy: the one in the column `name`, or else `default`."""
    strategies = np.full(subjects.max() + 1, default, "U20")
    if name is None:
        return strategies
    column = schema.get_index(name)
    if (codes := find_constant_values(values[:, column], subjects)) is None:
        raise ImputationError(f"'{name}' changes within a subject. Give each subject one strategy.")
    known = {strategy.value: strategy for strategy in Strategy} | STRATEGY_ABBREVIATIONS
    for code in np.unique(codes[~np.isnan(codes)]):
        label = schema.format_value(column, code)
        if (key := re.sub(r"[\s-]+", "_", label.strip().lower())) not in known:
            raise InvalidParameterError(
                f"'{name}' must hold {format_names(Strategy)}, or nothing; got '{label}'."
            )
        strategies[codes == code] = known[key]
    return strategies
