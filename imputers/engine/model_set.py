"""Imputes one stratum m times: table models first, then the chain."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.data.missing_index import MissingIndex
from imputers.data.structure import RowStructure
from imputers.engine.chained.balanced_selection import CANDIDATE_COUNT, merge_candidates, should_balance
from imputers.engine.chained.chain import Chain, ChainTrace
from imputers.engine.chained.chain_spec import ChainSpec, build_chain_spec
from imputers.engine.chained.stopping_rule import MIN_ITERATIONS
from imputers.engine.plan import Assignment, Plan
from imputers.engine.random_streams import RngFactory, create_rng
from imputers.events import Log, Progress, ignore_progress
from imputers.events.methods import BalancedDrawUsed
from imputers.method import Block, Filler, Method, TableFiller, TableModel
from imputers.numerics.threads import thread_map

MIN_PARALLEL_CELLS = 20_000
MIN_PARALLEL_VISIT_SECONDS = 0.014
"""Below either, contention for the GIL costs more than threads gain. The second is for a chain's columns."""
MIN_TRANSFORM_ITERATIONS = 10


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The settings of one run that are not part of its recipe."""

    retain_models: bool = False
    """Whether every column gets a model, even a complete one, and the models are kept for new rows."""
    batch: int = 0
    """Selects independent random streams for each partition of a table."""
    progress: Progress = ignore_progress


@dataclass(frozen=True, eq=False)
class Stratum:
    """Rows that are imputed together: a whole table, or one `by` group."""

    values: Matrix
    missing_index: MissingIndex
    structure: RowStructure
    number: int = 0
    """0 for the whole table, or else the group's code plus 1."""
    group_codes: Index | None = None
    """For the whole table, each row's `by` group."""


@dataclass(frozen=True, eq=False)
class DatasetModels:
    """The fitted models of one of the m imputations."""

    table_fillers: Mapping[Method, TableFiller]
    column_fillers: Mapping[int, Filler]
    iteration_count: int


@dataclass(frozen=True, eq=False)
class ModelSet:
    """The models of one stratum."""

    plan: Plan
    usable_columns: Index
    table_models: Assignment
    chain_spec: ChainSpec | None
    datasets: tuple[DatasetModels, ...] = ()
    """One per imputation, if the models were retained."""

    def benefits_from_threads(self, shape: tuple[int, ...]) -> bool:
        """Whether several imputations of a table of this `shape` are faster on threads than in sequence."""
        row_count, column_count = shape
        if row_count * column_count <= MIN_PARALLEL_CELLS:
            return False
        if self.table_models or not self.chain_spec:
            return True
        visit_seconds = [
            model.estimate_runtime_seconds(row_count, column_count) / column_count
            for model in self.chain_spec.models.values()
        ]
        return sum(visit_seconds) > MIN_PARALLEL_VISIT_SECONDS * len(visit_seconds)

    def get_shortlists(self, missing_counts: Index) -> dict[int, Index]:
        """Return the shortlists of the columns that have a model and a non-zero count."""
        shortlists = self.chain_spec.shortlists if self.chain_spec else {}
        is_imputed = self.plan.has_model & (missing_counts > 0)
        return {column: predictors for column, predictors in shortlists.items() if is_imputed[column]}


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """The models' raw values for the empty cells of a stratum, before postprocessing."""

    imputed_values: Matrix
    log: Log
    traces: list[ChainTrace] = field(default_factory=list)
    shortlists: Mapping[int, Index] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _DatasetOutput:
    log: Log
    trace: ChainTrace | None
    models: DatasetModels | None


def impute_stratum(
    plan: Plan, stratum: Stratum, options: RunOptions, fitted: ModelSet | None = None
) -> tuple[ModelOutput, ModelSet]:
    """Impute `stratum` m times, fitting the models first unless `fitted` is given."""
    log, missing_index, imputation_count = Log(), stratum.missing_index, plan.imputation_count
    models = fitted or _specify_models(plan, stratum, options.retain_models, log)
    shortlists = models.get_shortlists(missing_index.counts)
    imputed_values = np.full((imputation_count, len(missing_index)), np.nan)
    rng_factories = [
        partial(create_rng, plan.recipe.seed, stratum.number, index, batch=options.batch)
        for index in range(imputation_count)
    ]
    if (
        models.chain_spec
        and not options.retain_models
        and _is_univariate(models.chain_spec, models.table_models)
        and not should_balance(models.chain_spec, missing_index)
    ):
        chain = Chain(
            models.chain_spec,
            stratum.values,
            missing_index,
            imputed_values[0],
            rng_factories[0],
            log,
            stratum.structure,
        )
        traces = chain.draw_univariate(imputed_values, rng_factories)
        return ModelOutput(imputed_values, log, traces, shortlists), models

    # One block for all imputations, so that they share its fit cache.
    block = Block(
        stratum.values,
        plan.schema,
        models.usable_columns,
        models.usable_columns,
        log,
        plan.recipe.seed,
        stratum.group_codes,
        structure=stratum.structure,
        is_single_imputation=imputation_count == 1 and not options.retain_models,
    )
    completion_counter = count(1)

    def impute_dataset(index: int, iteration_count: int | None) -> _DatasetOutput:
        output = _impute_dataset(
            models,
            fitted.datasets[index] if fitted else None,
            block,
            missing_index,
            imputed_values[index],
            rng_factories[index],
            iteration_count,
            options if index == 0 else replace(options, progress=ignore_progress),
        )
        completed_count = next(completion_counter)
        options.progress(
            completed_count / imputation_count, f"Imputed dataset {completed_count} of {imputation_count}"
        )
        return output

    # Unless the recipe fixes the iteration count, the first chain runs to convergence and sets it.
    iteration_count = plan.recipe.iterations
    outputs = [] if iteration_count and models.chain_spec else [impute_dataset(0, None)]
    if outputs and outputs[0].trace:
        iteration_count = len(outputs[0].trace.moments)
    outputs += thread_map(
        partial(impute_dataset, iteration_count=iteration_count),
        range(len(outputs), imputation_count),
        parallel=fitted is None and models.benefits_from_threads(stratum.values.shape),
    )
    for output in outputs:
        log.merge(output.log)
    traces = [output.trace for output in outputs if output.trace]
    models = replace(models, datasets=tuple(output.models for output in outputs if output.models))
    return ModelOutput(imputed_values, log, traces, shortlists), models


def _specify_models(plan: Plan, stratum: Stratum, retain_models: bool, log: Log) -> ModelSet:
    observed_counts = stratum.missing_index.observed_counts
    chain_spec, table_models = build_chain_spec(
        plan, stratum.values, observed_counts, retain_models, log, stratum.structure
    )
    return ModelSet(plan, np.flatnonzero(plan.is_usable & (observed_counts > 0)), table_models, chain_spec)


def _is_univariate(spec: ChainSpec, table_models: Assignment) -> bool:
    """Return whether one column is imputed from fixed predictors, so that iterating would change nothing."""
    if table_models or len(spec.models) != 1 or spec.plan.recipe.iterations is not None:
        return False
    return not next(iter(spec.models.values())).needs_iterations


def _impute_dataset(
    models: ModelSet,
    fitted: DatasetModels | None,
    block: Block,
    missing_index: MissingIndex,
    imputed_values: Vector,
    rng_factory: RngFactory,
    iteration_count: int | None,
    options: RunOptions,
) -> _DatasetOutput:
    """Write one imputation to `imputed_values`, fitting the models first unless `fitted` is given."""
    log, trace = Log(), None
    table_fillers: dict[Method, TableFiller] = {}
    for method, targets in models.table_models.items():
        if not isinstance(method, TableModel):
            continue
        target_block, rng = replace(block, targets=targets, log=log), rng_factory(int(targets[0]))
        table_fillers[method] = fitted.table_fillers[method] if fitted else method.fit(target_block, rng)
        # `fit` discards the imputed training rows, so it computes them only as input to a chain.
        if fitted or models.chain_spec or not options.retain_models:
            _apply_table_filler(table_fillers[method], target_block, missing_index, imputed_values, rng)

    column_fillers: Mapping[int, Filler] = {}
    if models.chain_spec:
        chain = Chain(
            models.chain_spec, block.values, missing_index, imputed_values, rng_factory, log, block.structure
        )
        if fitted:
            chain.transform(fitted.column_fillers, max(fitted.iteration_count, MIN_TRANSFORM_ITERATIONS))
        else:
            is_balanced = block.is_single_imputation and should_balance(models.chain_spec, missing_index)
            candidates: deque[Vector] = deque(maxlen=CANDIDATE_COUNT)

            def on_iteration(iteration: int) -> None:
                _report_iteration(options.progress, iteration_count, models.plan.imputation_count, iteration)
                if is_balanced:
                    candidates.append(imputed_values.copy())

            trace = chain.fit_transform(iteration_count, on_iteration)
            if candidates:
                rng = rng_factory(len(block.schema))  # the stream after the last column's
                imputed_values[:] = merge_candidates(
                    candidates, models.chain_spec, block.values, missing_index, rng
                )
                log.record_event(BalancedDrawUsed())
            column_fillers = chain.fit_fillers() if options.retain_models else {}
    if fitted or not options.retain_models:
        return _DatasetOutput(log, trace, fitted)
    return _DatasetOutput(
        log, trace, DatasetModels(table_fillers, column_fillers, len(trace.moments) if trace else 0)
    )


def _apply_table_filler(
    filler: TableFiller, block: Block, missing_index: MissingIndex, imputed_values: Vector, rng: Rng
) -> None:
    is_target = np.zeros(len(block.schema), dtype=bool)
    is_target[block.targets] = True
    if missing_index.counts[is_target].any():
        proposals = missing_index.take_cells(filler(block, rng))
        np.copyto(imputed_values, proposals, where=missing_index.repeat_per_cell(is_target))


def _report_iteration(
    progress: Progress, iteration_count: int | None, imputation_count: int, iteration: int
) -> None:
    expected_count = iteration_count or max(MIN_ITERATIONS, iteration + 1)
    progress(iteration / expected_count / imputation_count, f"Iteration {iteration}")
