"""Chained equations: each incomplete column in turn is modelled from the others and imputed again.

van Buuren (2007), "Multiple imputation of discrete and continuous data by fully conditional specification",
Statistical Methods in Medical Research 16(3), 219-242.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.data.missing_index import MissingIndex
from imputers.data.structure import INDEPENDENT_ROWS, RowStructure
from imputers.design import Design, Rows, Task, WarmStartStates
from imputers.engine.chained.chain_spec import ChainSpec
from imputers.engine.chained.stopping_rule import MAX_ITERATIONS, MIN_ITERATIONS, ConvergenceMonitor
from imputers.engine.constraints.balancing import select_one_hot
from imputers.engine.constraints.truncation import CensoredFiller, draw_repeatedly, draw_within
from imputers.engine.random_streams import RngFactory
from imputers.events import Log
from imputers.events.constraints import CensoredValuesImputed
from imputers.method import Filler
from imputers.numerics.linear.tobit import draw_tobit_model, prefers_log_scale

MAX_REDRAWS = 20
"""How often a value that contradicts an observed answer is drawn again."""
MAX_CACHED_CELLS = 4_000_000
"""A smaller table caches each column's observed cells; a larger one saves the memory."""
ONE_HOT_DRAW_COUNT = 32
"""The draws from which the probability of each column of a one-hot block is estimated."""
_OVERLAP_SAMPLE_ROWS = 200


@dataclass(frozen=True, eq=False)
class ChainTrace:
    columns: list[int]
    moments: Matrix
    """Shape (iterations, columns, 2): the mean and SD of the imputed values."""
    unconverged_columns: list[int]


class Chain:
    """One Markov chain. It updates `raw_values`, a vector over `missing_index`, in place.

    The elements of columns that the chain does not model stay fixed.
    """

    def __init__(
        self,
        spec: ChainSpec,
        values: Matrix,
        missing_index: MissingIndex,
        raw_values: Vector,
        rng_factory: RngFactory,
        log: Log,
        structure: RowStructure = INDEPENDENT_ROWS,
    ) -> None:
        self._spec = spec
        self._plan = spec.plan
        self._values = values
        self._missing_index = missing_index
        self._log = log
        self._raw_values = raw_values
        self._constrained_values = raw_values.copy()
        """`raw_values` as other columns see them: clipped, rounded, derived, or NaN where not applicable."""
        self._get_rng = cache(rng_factory)
        self._get_dependents = cache(spec.plan.constraints.get_dependents)
        missing_counts = missing_index.counts
        self._visit_sequence = [column for column in spec.models if missing_counts[column]]
        self._incomplete_columns = [
            column for column in spec.encoding.columns.tolist() if missing_counts[column]
        ]
        get_column = partial(missing_index.complete_column, values, self._constrained_values)
        self._design = Design(spec.encoding, values, get_column, structure, spec.derived_features)
        self._warm_start_states: dict[int, WarmStartStates] = defaultdict(dict)
        self._observed_cache: dict[int, tuple[Index, Vector]] = {}
        self._coded_cells = structure.coded_cells
        self._log_scale_by_column: dict[int, bool] = {}
        self._one_hot_blocks = {
            column: block for block in spec.plan.constraints.one_hot_blocks for column in block
        }

    def fit_transform(
        self, iteration_count: int | None, on_iteration: Callable[[int], None]
    ) -> ChainTrace | None:
        """Run `iteration_count` iterations, or until convergence if it is None, refitting at each visit."""
        columns, models = self._visit_sequence, self._spec.models
        if not columns:
            return None
        for column in columns:
            if models[column].draws:
                candidates = self._get_observed(column)[1]
            else:
                candidates = np.array([self._spec.initial_values[column]])
            cells = self._missing_index.get_slice(column)
            choices = self._get_rng(column).integers(len(candidates), size=cells.stop - cells.start)
            self._raw_values[cells] = candidates[choices]
        self._publish_all_columns()
        is_stochastic = np.array([models[column].draws for column in columns])
        monitor = ConvergenceMonitor(self._missing_index, self._spec.encoding, columns, is_stochastic)
        moments = []
        for iteration in range(1, (iteration_count or MAX_ITERATIONS) + 1):
            self._run_iteration(is_warm_up=iteration == 1 and iteration_count != 1)
            moments.append(
                [
                    _compute_moments(self._constrained_values[self._missing_index.get_slice(column)])
                    for column in columns
                ]
            )
            monitor.record_iteration(self._raw_values)
            on_iteration(iteration)
            if (
                iteration_count is None
                and iteration >= MIN_ITERATIONS
                and not monitor.get_unconverged_mask().any()
            ):
                break
        return ChainTrace(
            columns, np.array(moments), np.array(columns)[monitor.get_unconverged_mask()].tolist()
        )

    def transform(self, fillers: Mapping[int, Filler], iteration_count: int) -> None:
        """Impute new rows with fitted models. No row affects another."""
        for column in self._visit_sequence:
            self._raw_values[self._missing_index.get_slice(column)] = self._spec.initial_values[column]
        self._publish_all_columns()
        for _ in range(iteration_count if len(self._visit_sequence) > 1 else 1):
            self._run_iteration(fillers)

    def fit_fillers(self) -> dict[int, Filler]:
        """Fit every column's model to the chain's current state, for `transform`."""
        if not self._visit_sequence:
            self._publish_all_columns()
        return {
            column: self._fit_filler(
                column, self._spec.feature_indices[column], self._get_rng(column), is_for_new_rows=True
            )[0]
            for column in self._spec.models
        }

    def draw_univariate(
        self, imputed_values: Matrix, rng_factories: Iterable[RngFactory]
    ) -> list[ChainTrace]:
        """Impute the only incomplete column in every row of `imputed_values`, with one iteration each."""
        self._publish_all_columns()
        (column,) = self._visit_sequence
        task = self._create_task(column, self._spec.feature_indices[column])
        traces = []
        for imputed_vector, rng_factory in zip(imputed_values, rng_factories, strict=True):
            rng = rng_factory(column)
            if column in self._coded_cells.censoring_limits:
                filler, rows = self._fit_filler(column, task.known.feature_indices, rng)
            else:
                filler, rows = self._spec.models[column].fit(task, rng), task.unknown
            draws = self._propose_values(column, filler, rows, rng)
            imputed_vector[self._missing_index.get_slice(column)] = draws
            traces.append(ChainTrace([column], np.array([[_compute_moments(draws)]]), []))
        return traces

    def _run_iteration(
        self, fillers: Mapping[int, Filler] | None = None, *, is_warm_up: bool = False
    ) -> None:
        """Impute each column once, refitting its model unless `fillers` is given."""
        for position, column in enumerate(self._visit_sequence):
            model, features, rng = (
                self._spec.models[column],
                self._spec.feature_indices[column],
                self._get_rng(column),
            )
            if is_warm_up and model.draws:
                features = self._select_warm_up_features(column, self._visit_sequence[position + 1 :])
            if fillers is None:
                filler, rows = self._fit_filler(column, features, rng)
            else:
                filler, rows = fillers[column], self._get_missing_rows(column, features)
            self._raw_values[self._missing_index.get_slice(column)] = self._propose_values(
                column, filler, rows, rng
            )
            if column in self._one_hot_blocks:
                self._select_one_hot(column, rng if model.draws else None)
            else:
                self._publish_with_dependents(column, rows)
                self._balance_equations(column)

    def _fit_filler(
        self, column: int, features: Index, rng: Rng, *, is_for_new_rows: bool = False
    ) -> tuple[Filler, Rows]:
        """Return the column's fitted model, and the rows to impute with it."""
        model, task = self._spec.models[column], self._create_task(column, features)
        task = replace(task, is_for_new_rows=True) if is_for_new_rows else task
        if column not in self._coded_cells.censoring_limits:
            return model.fit(task, rng), task.unknown
        # The model learns from the censored cells too, so those are imputed first.
        is_censored = self._coded_cells.get_censored_mask(column)[task.unknown.index]
        censored_rows = task.unknown.take(np.flatnonzero(is_censored))
        filler = self._fit_censored_filler(task, censored_rows, rng)
        self._write_raw_values(column, censored_rows.index, filler(censored_rows, rng))
        self._publish_column(column)
        known_rows = np.union1d(task.known.index, censored_rows.index)
        task = replace(
            task,
            known=Rows(self._design, known_rows, features),
            unknown=task.unknown.take(np.flatnonzero(~is_censored)),
            y=self._design.get_column(column)[known_rows],
            warm_start_states={},  # they assume that `y` never changes
        )
        if len(task.unknown) or is_for_new_rows:
            filler = replace(filler, filler=model.fit(task, rng))
        return filler, self._get_missing_rows(column, features)

    def _fit_censored_filler(self, task: Task, censored_rows: Rows, rng: Rng) -> CensoredFiller:
        column, is_stochastic = task.column, self._spec.models[task.column].draws
        censoring_limits = self._coded_cells.censoring_limits[column][censored_rows.index]
        limits = np.concatenate([np.column_stack([task.y, task.y]), censoring_limits])
        if column not in self._log_scale_by_column:
            self._log_scale_by_column[column] = prefers_log_scale(limits)
        is_log_scale = self._log_scale_by_column[column]
        task.record_event(CensoredValuesImputed(is_log_scale, count=len(censored_rows)))
        model = draw_tobit_model(
            np.concatenate([task.known.x, censored_rows.x]),
            limits,
            is_log_scale,
            rng if is_stochastic else None,
        )
        minimum = 0.0 if task.y.min() >= 0 and limits[:, 1].min() > 0 else -np.inf
        return CensoredFiller(column, model, minimum, is_stochastic)

    def _is_last_visited(self, column: int, columns: tuple[int, ...]) -> bool:
        visited_columns = [other for other in self._visit_sequence if other in columns]
        return visited_columns[-1:] == [column]

    def _balance_equations(self, column: int) -> None:
        """Once all inputs of a formula are drawn, condition them on its observed value."""
        plan = self._plan
        for balancer in plan.constraints.balancers:
            if self._is_last_visited(column, balancer.equation.inputs):
                for input_column, row_indices, values in plan.constraints.iter_balanced_values(
                    balancer, self._values, self._design.get_column, plan.has_model, plan.enforced_bounds
                ):
                    self._write_raw_values(input_column, row_indices, values)
                    self._publish_with_dependents(input_column)

    def _select_one_hot(self, column: int, rng: Rng | None) -> None:
        """Once all raw values of a block are probabilities, select one column in each row."""
        block = self._one_hot_blocks[column]
        if not self._is_last_visited(column, block):
            return
        complete_column = partial(self._missing_index.complete_column, self._values, self._raw_values)
        scores = np.column_stack([complete_column(member) for member in block])
        selection = select_one_hot(scores, self._values[:, block], rng)
        for member, values in zip(block, selection.T, strict=True):
            rows = self._get_missing_rows(member, np.zeros(0, np.intp))
            selected = values[rows.index]
            if len(rows) and member in self._spec.models:
                selected = self._spec.models[member].reconcile_values(member, rows, selected)
            self._write_raw_values(member, rows.index, selected)
            self._publish_with_dependents(member)

    def _write_raw_values(self, column: int, row_indices: Index, values: Vector) -> None:
        self._raw_values[self._missing_index.locate_cells(row_indices, column)] = values

    def _publish_with_dependents(self, column: int, rows: Rows | None = None) -> None:
        self._publish_column(column, rows)
        for dependent in self._get_dependents(column):
            self._publish_column(dependent)

    def _select_warm_up_features(self, column: int, unvisited_columns: list[int]) -> Index:
        """Exclude unvisited columns that are mostly missing together with `column`: they still hold noise.

        Two near-duplicates that are missing together would otherwise exchange that noise for hundreds of
        iterations.
        """
        rows, features = self._missing_index.get_rows(column), self._spec.feature_indices[column]
        sample = self._values[rows[:: -(-len(rows) // _OVERLAP_SAMPLE_ROWS)]]
        is_jointly_missing = np.zeros(self._values.shape[1], dtype=bool)
        is_jointly_missing[unvisited_columns] = np.isnan(sample[:, unvisited_columns]).mean(axis=0) > 0.5
        return features[~self._design.find_dependent_features(is_jointly_missing)[features]]

    def _get_observed(self, column: int) -> tuple[Index, Vector]:
        """Return the rows and the values of a column's observed cells."""
        if cached := self._observed_cache.get(column):
            return cached
        values = self._values[:, column]
        rows = (values == values).nonzero()[0]  # one pass, where ~isnan takes two
        observed = rows, values.take(rows)
        if self._values.size < MAX_CACHED_CELLS:
            self._observed_cache[column] = observed
        return observed

    def _get_missing_rows(self, column: int, features: Index) -> Rows:
        return Rows(self._design, self._missing_index.get_rows(column), features)

    def _create_task(self, column: int, features: Index) -> Task:
        observed_rows, observed_values = self._get_observed(column)
        return Task(
            schema=self._plan.schema,
            column=column,
            known=Rows(self._design, observed_rows, features),
            unknown=self._get_missing_rows(column, features),
            y=observed_values,
            classes=self._spec.get_classes(column),
            log=self._log,
            warm_start_states=self._warm_start_states[column],
        )

    def _propose_values(self, column: int, filler: Filler, rows: Rows, rng: Rng) -> Vector:
        proposals = self._draw_under_constraints(column, filler, rows, rng)
        return self._spec.models[column].reconcile_values(column, rows, proposals)

    def _draw_under_constraints(self, column: int, filler: Filler, rows: Rows, rng: Rng) -> Vector:
        """Call `filler`, and redraw values that violate a constraint."""
        plan = self._plan
        is_stochastic = self._spec.models[column].draws
        if column in self._one_hot_blocks and is_stochastic:
            return draw_repeatedly(filler, rows, np.arange(len(rows)), ONE_HOT_DRAW_COUNT, rng).mean(axis=1)
        proposals = filler(rows, rng)
        if interval := plan.constraints.get_interval(
            column, self._design.get_column, rows.index, self._coded_cells
        ):
            low, high = plan.enforced_bounds.snap_interval(column, *interval)
            margin = plan.enforced_bounds.step[column] / 2
            if is_stochastic and ((proposals < low - margin) | (proposals > high + margin)).any():
                keeps_mean = column not in self._coded_cells.censoring_limits
                proposals = draw_within(filler, rows, low - margin, high + margin, rng, keeps_mean=keeps_mean)
            proposals = proposals.clip(low, high)
        if not (self._get_dependents(column) and is_stochastic):
            return proposals
        for _ in range(MAX_REDRAWS):
            adjusted = plan.enforced_bounds.adjust_values(column, proposals)
            contradiction_mask = plan.constraints.find_contradictions(
                column, adjusted, self._values, self._design.get_column, rows.index
            )
            if not contradiction_mask.any():
                break
            proposals[contradiction_mask] = filler(rows.take(np.flatnonzero(contradiction_mask)), rng)
        return proposals

    def _publish_all_columns(self) -> None:
        self._constrained_values[:] = self._raw_values
        constrained_columns = self._plan.constraints.evaluation_order
        free_columns = [column for column in self._incomplete_columns if column not in constrained_columns]
        for column in [*free_columns, *constrained_columns]:
            self._publish_column(column)

    def _publish_column(self, column: int, rows: Rows | None = None) -> None:
        """Apply bounds and constraints to a column's raw values, and write them to the design matrix."""
        cells, bounds = self._missing_index.get_slice(column), self._plan.enforced_bounds
        if rows is None:
            rows = self._get_missing_rows(column, np.zeros(0, np.intp))
        values = self._raw_values[cells]
        if bounds.is_restricted[column]:
            # Rounding degrades a point prediction as a predictor, but constraints need the final value.
            model = self._spec.models.get(column)
            needs_rounding = self._get_dependents(column) or (model is not None and model.draws)
            values = (
                bounds.adjust_values(column, values) if needs_rounding else bounds.clip_values(column, values)
            )
        constraints = self._plan.constraints
        self._constrained_values[cells] = constraints.resolve_values(
            column, values, self._design.get_column, rows.index
        )
        if self._spec.encoding.has_column(column):
            self._design.write_column(column, rows, self._constrained_values[cells])


def _compute_moments(values: Vector) -> tuple[float, float]:
    """Return the mean and SD of `values`, ignoring NaN."""
    if np.isnan(total := values.sum()):
        values = values[values == values]
        return _compute_moments(values) if len(values) else (np.nan, np.nan)
    deviations = values - total / len(values)
    return total / len(values), float(deviations @ deviations / len(values)) ** 0.5
