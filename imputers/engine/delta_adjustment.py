"""Delta adjustment: moves finished imputations away from MAR, for sensitivity analysis.

A shift acts after the chain, so it works for every method and cannot feed back on itself. Columns that are
missing in the same row follow by their regression on the shifted one, and the constraints are applied again.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.catalog import create_method
from imputers.data.missing_index import MissingIndex
from imputers.engine.constraints.bounds import Bounds
from imputers.engine.constraints.row_constraints import Constraints
from imputers.engine.plan import Plan
from imputers.engine.postprocessing import postprocess_imputations
from imputers.errors import InvalidParameterError
from imputers.events import Log
from imputers.events.origins import OriginKind
from imputers.events.shifts import ShiftLimited
from imputers.expressions.compiler import compile_condition
from imputers.numerics.linear.logistic import fit_logistic, softmax
from imputers.numerics.multilevel.cluster_sums import find_constant_values
from imputers.numerics.sampling import sample_indices
from imputers.numerics.shifting import move_mean, propagate_changes, round_without_bias, tilt_classes
from imputers.numerics.threads import limit_blas_threads
from imputers.recipe import Shift
from imputers.result import Imputation
from imputers.schema import Kind

MAX_COVARIATES = 60
MAX_SAMPLE_ROWS = 10_000
MIN_ROWS_PER_COVARIATE = 5
RIDGE = 1e-3
SHIFT_TOLERANCE = 0.02
"""A realised shift within this fraction of the requested one, beyond rounding, is not reported."""


class Shifter:
    """Applies shifts to one imputation. Its models and random numbers are shared by all amounts."""

    def __init__(self, result: Imputation, plan: Plan | None = None) -> None:
        """`plan` is that of the training table, if `result` holds new rows."""
        self.result, self.schema, self.index = result, result.schema, result.missing_index
        kinds = np.array([origin.kind for origin in result.cell_origins], str)[result.origin_codes]
        self._is_modelled, self._is_deduced = kinds == OriginKind.IMPUTED, kinds == OriginKind.DEDUCED
        self.plan = plan or self._build_plan()
        self._probabilities: dict[int, list[Matrix]] = {}
        self._uniforms: dict[int, np.ndarray] = {}

    def _build_plan(self) -> Plan:
        result, values = self.result, self.result.original_values
        columns = np.sort(self.schema.get_indices(result.methods))
        needs_plausible = np.isin(np.arange(len(self.schema)), columns)
        declared_bounds = Bounds.from_schema(self.schema)
        bounds, is_binary = declared_bounds.narrow_to_observed(values, self.schema, needs_plausible)
        if not result.recipe.plausible:
            bounds = bounds.replace_columns(~is_binary, declared_bounds)
        return Plan(
            schema=self.schema,
            structure=result.structure,
            recipe=result.recipe,
            models={create_method(result.recipe.method): columns},
            is_usable=self.schema.is_predictor & (self.index.observed_counts > 0),
            constraints=Constraints.fit(values, self.schema, result.recipe, Log()),
            enforced_bounds=bounds,
            plausible_bounds=bounds,
            is_binary=is_binary,
        )

    def get_classes(self, column: int) -> Vector | None:
        """Return the possible values of a category or a two-valued number, and None for another number."""
        if self.schema.is_categorical[column]:
            return np.arange(len(self.schema.levels[column]), dtype=float)
        if self.plan.is_binary[column]:
            return np.array([self.plan.plausible_bounds.low[column], self.plan.plausible_bounds.high[column]])
        return None

    def get_range(self, column: int) -> tuple[float, float]:
        """Return the range of shifted numbers. A positive column stays positive, so that its log exists."""
        bounds, values = self.plan.plausible_bounds, self.result.original_values[:, column]
        low, minimum = bounds.low[column], np.fmin.reduce(values)
        if low == 0 and minimum > 0:
            low = np.ceil(minimum / 2) if bounds.step[column] else minimum / 2
        return float(low), float(bounds.high[column])

    def select_cells(self, column: int, where: str | None) -> Mask:
        """Return the mask (datasets, the column's empty cells) of the imputed values that a shift moves."""
        cells, rows = self.index.get_slice(column), self.index.get_rows(column)
        selected = self._is_modelled[cells] & ~np.isnan(self.result.imputed_values[:, cells])
        if (clusters := self.result.structure.clusters) is not None and self._is_cluster_level(column):
            # A value that another row of the cluster gives is known, not imputed.
            selected &= (
                np.bincount(clusters, ~np.isnan(self.result.original_values[:, column]))[clusters[rows]] == 0
            )
        if where:
            condition = compile_condition(where, self.schema)
            for dataset, mask in enumerate(selected):
                mask &= condition.evaluate(partial(self._take_cells, rows, dataset)) == 1
        return selected

    def _take_cells(self, rows: Index, dataset: int, column: int) -> Vector:
        return self.result.get_completed_column(column, dataset)[rows]

    def apply_shifts(self, shifts: list[tuple[str, Shift]]) -> Imputation:
        """Return the imputation under `shifts`. One column may have several, with different conditions."""
        result, imputed_values, log = self.result, np.array(self.result.imputed_values), Log()
        columns = [self.schema.get_index(name) for name, _ in shifts]
        selections = [
            self.select_cells(column, shift.where) for column, (_, shift) in zip(columns, shifts, strict=True)
        ]
        with limit_blas_threads():
            for column, (_, shift), selected in zip(columns, shifts, selections, strict=True):
                self._validate_shift(column, shift)
                if selected.any() and (shift.add or shift.scale != 1):
                    move = self._move_numbers if self.get_classes(column) is None else self._move_classes
                    move(column, shift, selected, imputed_values[:, self.index.get_slice(column)])
            self._move_followers(sorted(set(columns)), imputed_values)
            self._restore_constraints(imputed_values, log)
        for column, (name, shift), selected in zip(columns, shifts, selections, strict=True):
            if selected.any() and self.get_classes(column) is None:
                before, after = (
                    x[:, self.index.get_slice(column)][selected]
                    for x in (result.imputed_values, imputed_values)
                )
                requested, realised = (
                    (shift.scale - 1) * before.mean() + shift.add,
                    np.nanmean(after - before),
                )
                rounding = 2 * self.plan.plausible_bounds.step[column] / np.sqrt(len(before))
                if (
                    abs(realised - requested)
                    > SHIFT_TOLERANCE * abs(requested) + rounding + 1e-9 * np.abs(before).max()
                ):
                    log.record_event(ShiftLimited(float(requested), float(realised), column=name))
        return replace(
            result, imputed_values=imputed_values, events=tuple(dict.fromkeys([*result.events, *log]))
        )

    def _validate_shift(self, column: int, shift: Shift) -> None:
        name, schema = self.schema.names[column], self.schema
        if not self.plan.has_model[column]:
            raise InvalidParameterError(
                f"'{name}' has no modelled values to shift. Choose a column whose missing values are imputed."
            )
        if not np.isfinite([shift.add, shift.scale]).all():
            raise InvalidParameterError(
                f"The shift of '{name}' must be a finite number; got add={shift.add}, scale={shift.scale}."
            )
        if schema.kinds[column] == Kind.CATEGORY and shift.level is None and len(schema.levels[column]) > 2:
            raise InvalidParameterError(
                f"The levels of '{name}' have no order. Name the level whose odds are shifted."
            )
        classes = self.get_classes(column)
        if classes is not None and shift.scale != 1:
            raise InvalidParameterError(
                f"'{name}' has classes, which cannot be scaled. Shift their log-odds instead."
            )
        if shift.level is not None and (
            classes is None or schema.parse_value(column, shift.level) not in classes
        ):
            raise InvalidParameterError(
                f"'{name}' has no level '{shift.level}'. Name one of a category's or a two-valued number's "
                "levels, or leave `level` out."
            )

    def _get_uniforms(self, column: int) -> np.ndarray:
        """Return stratified uniforms (2, datasets, cells); a cluster-level column's are per cluster."""
        if column not in self._uniforms:
            rows, clusters = self.index.get_rows(column), self.result.structure.clusters
            is_per_cluster = clusters is not None and self._is_cluster_level(column)
            units = (
                np.unique(clusters[rows], return_inverse=True)[1]
                if clusters is not None and is_per_cluster
                else np.arange(len(rows))
            )
            rng, size = (
                np.random.default_rng([self.result.recipe.seed, column]),
                self.result.m * (units.max(initial=0) + 1),
            )
            uniforms = np.array([(rng.permutation(size) + rng.random(size)) / size for _ in range(2)])
            self._uniforms[column] = uniforms.reshape(2, self.result.m, -1)[:, :, units]
        return self._uniforms[column]

    def _is_cluster_level(self, column: int) -> bool:
        if (clusters := self.result.structure.clusters) is None:
            return False
        return find_constant_values(self.result.get_completed_column(column), clusters) is not None

    def _make_valid(self, column: int, before: Matrix, after: Matrix, mask: Mask) -> Matrix:
        """Clip the cells of `mask`, and round them if MAR did. A value out of range may stay there."""
        bounds, classes = self.plan.plausible_bounds, self.get_classes(column)
        low, high = self.get_range(column) if classes is None else (classes[0], classes[-1])
        origin, step = (
            (0.0, 1.0) if self.schema.is_categorical[column] else (bounds.origin[column], bounds.step[column])
        )
        after = after.clip(np.minimum(low, before), np.maximum(high, before))
        if step and not ((before - origin) % step).any():
            after = round_without_bias(after, origin, step, self._get_uniforms(column)[0][mask])
        return after

    def _move_numbers(self, column: int, shift: Shift, selected: Mask, cells: Matrix) -> None:
        before, (low, high) = cells[selected], self.get_range(column)
        scaled = shift.scale * before
        after = move_mean(
            scaled, scaled.mean() + shift.add, np.minimum(low, before), np.maximum(high, before)
        )
        cells[selected] = self._make_valid(column, before, after, selected)

    def _move_classes(self, column: int, shift: Shift, selected: Mask, cells: Matrix) -> None:
        classes = self.get_classes(column)
        assert classes is not None
        scores = (
            np.arange(len(classes))
            if shift.level is None
            else classes == self.schema.parse_value(column, shift.level)
        )
        if column not in self._probabilities:
            self._probabilities[column] = self._estimate_probabilities(column, classes)
        uniforms = self._get_uniforms(column)
        for dataset, (values, mask, probabilities) in enumerate(
            zip(cells, selected, self._probabilities[column], strict=True)
        ):
            codes = np.abs(values[mask, None] - classes).argmin(axis=1)
            values[mask] = classes[
                tilt_classes(
                    codes,
                    probabilities[:, mask],
                    shift.add * scores.astype(float),
                    uniforms[:, dataset, mask],
                )
            ]

    @cached_property
    def _covariates(self) -> tuple[Index, Index, Vector, Vector]:
        """The ordinal columns, preferring incomplete ones; a row sample; and the columns' means and SDs."""
        is_covariate = self.schema.is_ordinal & self.plan.is_usable
        is_covariate[[*self.plan.constraints.formulas, *self.result.structure.cluster_columns]] = False
        rows, columns = sample_indices(self.index.row_count, MAX_SAMPLE_ROWS), np.flatnonzero(is_covariate)
        count = min(MAX_COVARIATES, max(2, len(rows) // MIN_ROWS_PER_COVARIATE))
        columns = np.sort(columns[np.argsort(-self.index.counts[columns], kind="stable")[:count]])
        sample = np.ma.masked_invalid(self.result.take_completed(rows, columns))
        scales = sample.std(axis=0).filled(0)
        return columns[scales > 0], rows, sample.mean(axis=0).filled(0)[scales > 0], scales[scales > 0]

    def _take_covariates(self, rows: Index, dataset: int) -> Matrix:
        columns, _, means, scales = self._covariates
        return np.nan_to_num((self.result.take_completed(rows, columns, dataset) - means) / scales)

    def _estimate_probabilities(self, column: int, classes: Vector) -> list[Matrix]:
        """Return each dataset's class probabilities under MAR, from a logistic model of the first dataset."""
        columns, sample_rows, *_ = self._covariates
        is_predictor = ~np.isin(columns, [column, *self.plan.constraints.get_excluded_predictors(column)])
        if self._is_cluster_level(column):
            is_predictor &= np.array([self._is_cluster_level(other) for other in columns], bool)
        y = self.result.get_completed_column(column)[sample_rows]
        x = self._take_covariates(sample_rows[~np.isnan(y)], 0)[:, is_predictor]
        codes = np.abs(y[~np.isnan(y), None] - classes).argmin(axis=1)
        coefficients = fit_logistic(x, codes, len(classes), np.ones(len(x)))
        rows = self.index.get_rows(column)
        return [
            softmax(
                (coefficients[0] + self._take_covariates(rows, dataset)[:, is_predictor] @ coefficients[1:]).T
            )
            for dataset in range(self.result.m)
        ]

    @cached_property
    def _precision(self) -> Matrix:
        sample = self._take_covariates(self._covariates[1], 0)
        return np.linalg.inv(sample.T @ sample / len(sample) + RIDGE * np.eye(sample.shape[1]))

    def _move_followers(self, shifted_columns: list[int], imputed_values: Matrix) -> None:
        columns, _, _, scales = self._covariates
        is_shifted = np.isin(columns, shifted_columns)
        is_follower = ~is_shifted & self.plan.has_model[columns]
        is_follower[is_follower] = [not self._is_cluster_level(column) for column in columns[is_follower]]
        if not (is_shifted.any() and is_follower.any()):
            return
        rows = np.unique(np.concatenate([self.index.get_rows(column) for column in columns[is_shifted]]))
        is_empty = np.isnan(self.result.original_values[np.ix_(rows, columns)])
        cells = np.where(is_empty, self.index.locate_cells(rows[:, None], columns), 0)
        is_empty &= self._is_modelled[cells]
        differences = np.nan_to_num(imputed_values - self.result.imputed_values)
        patterns, pattern_codes = np.unique(is_empty & is_follower, axis=0, return_inverse=True)
        for code, is_free in enumerate(patterns):
            if is_free.any():
                pattern_cells, pattern_empty = (
                    cells[pattern_codes == code].T,
                    is_empty[pattern_codes == code].T,
                )
                changes = np.zeros((len(columns), self.result.m, pattern_cells.shape[1]))
                changes[is_shifted] = (
                    differences[:, pattern_cells[is_shifted]] * pattern_empty[is_shifted]
                ).swapaxes(0, 1)
                changes = propagate_changes(
                    self._precision, changes.reshape(len(columns), -1) / scales[:, None], is_shifted, is_free
                )
                changes = (changes * scales[is_free, None]).reshape(is_free.sum(), self.result.m, -1)
                differences[:, pattern_cells[is_free]] = changes.swapaxes(0, 1)
        for column in columns[is_follower].tolist():
            values, change = (x[:, self.index.get_slice(column)] for x in (imputed_values, differences))
            if (mask := (change != 0) & ~np.isnan(values)).any():
                values[mask] = self._make_valid(column, values[mask], (values + change)[mask], mask)

    def _restore_constraints(self, imputed_values: Matrix, log: Log) -> None:
        constraints, coded_cells = self.plan.constraints, self.result.structure.coded_cells
        if not (
            constraints.evaluation_order
            or constraints.inequalities
            or constraints.one_hot_blocks
            or constraints.exclusive_blocks
            or coded_cells.censoring_limits
        ):
            return
        # A shift can make a cell applicable that MAR left empty. It starts from a random observed value.
        for column in constraints.conditions:
            values, observed = (
                imputed_values[:, self.index.get_slice(column)],
                self.result.original_values[:, column],
            )
            if len(donors := observed[~np.isnan(observed)]):
                np.copyto(
                    values,
                    donors[(self._get_uniforms(column)[1] * len(donors)).astype(np.intp)],
                    where=np.isnan(values),
                )
        fixed = self.index.complete_matrix(
            self.result.original_values, np.where(self._is_deduced, self.result.imputed_values[0], np.nan)
        )
        open_values = imputed_values[:, np.isnan(self.index.take_cells(fixed))]
        user_bounds = Bounds.from_schema(replace(self.schema, declared=self.result.recipe.columns))
        plan = replace(self.plan, enforced_bounds=user_bounds, plausible_bounds=user_bounds)
        postprocess_imputations(open_values, fixed, MissingIndex.from_values(fixed), plan, log, coded_cells)
        imputed_values[:, np.isnan(self.index.take_cells(fixed))] = open_values


def apply_recipe_shifts(result: Imputation, shifts: Mapping[str, Shift], plan: Plan | None) -> Imputation:
    return Shifter(result, plan).apply_shifts(list(shifts.items())) if shifts else result
