from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Index, Matrix, Rng
from imputers.catalog._series_rows import SERIES_DESIGNS, SeriesLayout, find_serial_columns, select_context
from imputers.events.series import NoEarlierValue, RareLevelsExcluded, SeriesModelled
from imputers.method import About, Block, Group, Method, TableFiller, TableModel, param, register
from imputers.numerics.series.model import (
    BURN_IN_ITERATIONS,
    DECORRELATION_ITERATIONS,
    SeriesParameters,
    SeriesProblem,
    SeriesRows,
    SeriesSpec,
    SeriesState,
)
from imputers.numerics.series.scales import MAX_STATE_COUNT
lazy from imputers.numerics.series.prediction import SeriesPredictor

MAX_FULL_BURN_IN_POSITIONS = 20_000
FIRST_WINDOW_TIME_COUNT = 4
WINDOW_GROWTH = 1.5
"""With `past_only`, the model is refitted each time the past has grown by this factor."""


@register("time_series")
@dataclass(frozen=True, kw_only=True)
class TimeSeries(TableModel):
    """Draw runs of missing values from a seasonal autoregression on the past, future and other columns."""

    about: ClassVar[About] = About(
        title="Time series",
        group=Group.ORDER,
        categories="Draws a path of levels from a Markov chain with seasonal and numeric covariates.",
        assumes="The observed values, at any time, explain why values are missing (MAR).",
        variance="Preserves variance and autocorrelation; paths join the observed series at both ends.",
        use="For sensor logs, sales, weather and other series, alone or stacked.",
        source="Luetkepohl (2005), New Introduction to Multiple Time Series Analysis.",
    )
    follows_row_order: ClassVar[bool] = True
    uses_structure: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 8

    period: float | None = param(
        None,
        low=2,
        doc="The seasonal period in time steps; by default, found from the calendar and the data.",
    )
    past_only: bool = param(False, doc="Impute each row from earlier rows alone, as a forecast must.")
    draw: bool = param(True, doc="Draw values; otherwise impute the closest ones, which cannot be pooled.")
    nonlinear: bool = param(False, doc="Without `draw`, correct the closest values with a random forest.")

    @property
    def draws(self) -> bool:
        return self.draw

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        layout = SeriesLayout.from_block(block)
        rows = layout.read_rows(block)
        spec = block.fit_cache.get_or_compute((self, SeriesSpec), lambda: self._fit_spec(layout, rows))
        event = SeriesModelled(
            layout.get_time_name(block),
            spec.seasons.periods,
            skips_closed_times=spec.seasons.scale.open_mask is not None,
            follows_daylight_saving=spec.seasons.zone is not None,
            uses_other_series=bool(len(spec.peer_columns)),
        )
        for column in block.targets.tolist():
            block.record_event(event, column)
            if len(block.schema.levels.get(column, ())) > MAX_STATE_COUNT:
                block.record_event(RareLevelsExcluded(MAX_STATE_COUNT), column)
        context = select_context(rows, spec.max_lag)

        def burn_in() -> tuple[SeriesProblem, SeriesState]:
            problem = SeriesProblem(spec, rows)
            shared_rng = np.random.default_rng(block.seed)
            # The iterations of each draw continue the burn-in, which a long series cuts short.
            iteration_count = BURN_IN_ITERATIONS - (
                self.draw and len(problem.grid) > MAX_FULL_BURN_IN_POSITIONS
            )
            return problem, problem.run_iterations(None, iteration_count, shared_rng, draws=False)

        problem, state = block.fit_cache.get_or_compute(spec, burn_in)
        if not self.draw and not self.past_only:
            predictor = SeriesPredictor.fit(problem, state, rng, is_nonlinear=self.nonlinear)
            return partial(self._predict_block, layout, context, predictor)
        state = problem.run_iterations(state, DECORRELATION_ITERATIONS, rng, draws=self.draw)
        return partial(self._impute_block, layout, context, spec, state.parameters)

    def _fit_spec(
        self, layout: SeriesLayout, rows: SeriesRows, columns: Index | slice = slice(None)
    ) -> SeriesSpec:
        return SeriesSpec.fit(
            rows, layout.is_categorical[columns], layout.is_date, self.period, draws=self.draw
        )

    def _get_problem(
        self, layout: SeriesLayout, context: SeriesRows, spec: SeriesSpec, block: Block
    ) -> tuple[SeriesProblem, SeriesState | None]:
        """Return the block's problem; the cache of the training block also holds a starting state."""
        return block.fit_cache.get_or_compute(
            spec,
            lambda: (SeriesProblem(spec, layout.read_rows(block, context), is_causal=self.past_only), None),
        )

    def _predict_block(
        self, layout: SeriesLayout, context: SeriesRows, predictor: SeriesPredictor, block: Block, rng: Rng
    ) -> Matrix:
        problem, _ = self._get_problem(layout, context, predictor.spec, block)
        return layout.write_rows(block, predictor.predict(problem))

    def _impute_block(
        self,
        layout: SeriesLayout,
        context: SeriesRows,
        spec: SeriesSpec,
        parameters: SeriesParameters,
        block: Block,
        rng: Rng,
    ) -> Matrix:
        problem, start = self._get_problem(layout, context, spec, block)
        if self.past_only and problem.rows.times[: len(block.values)].min() <= context.times.max():
            return layout.write_rows(block, self._impute_expanding_windows(layout, block, problem.rows, rng))
        state = problem.impute_series(parameters, start, rng if self.draw else None)
        return layout.write_rows(block, problem.restore_rows(state))

    def _impute_expanding_windows(
        self, layout: SeriesLayout, block: Block, rows: SeriesRows, rng: Rng
    ) -> Matrix:
        """Impute rows that are not later than the training rows, from models of their own past."""
        times, seed = np.unique(rows.times), int(rng.integers(2**32))
        imputed = _carry_forward(rows)
        start = FIRST_WINDOW_TIME_COUNT
        while start < len(times):
            stop = int(WINDOW_GROWTH * start)
            is_past, is_known = rows.times < times[start], rows.times <= times[min(stop, len(times)) - 1]
            columns = np.flatnonzero(~np.isnan(rows.values[is_past]).all(axis=0))
            if len(columns) and np.isnan(rows.values[is_known & ~is_past][:, columns]).any():
                window, window_rng = (
                    SeriesRows(rows.values[:, columns], rows.times, rows.series),
                    np.random.default_rng([seed, start]),
                )
                spec = self._fit_spec(layout, window.take_rows(is_past), columns)
                state = SeriesProblem(spec, window.take_rows(is_past)).run_iterations(
                    None, BURN_IN_ITERATIONS, window_rng, draws=self.draw
                )
                problem = SeriesProblem(spec, window.take_rows(is_known), is_causal=True)
                state = problem.impute_series(state.parameters, None, window_rng if self.draw else None)
                imputed[np.ix_(is_known & ~is_past, columns)] = problem.restore_rows(state)[
                    ~is_past[is_known]
                ]
            start = stop
        for column in np.intersect1d(layout.columns[np.isnan(imputed).any(axis=0)], block.targets).tolist():
            block.record_event(NoEarlierValue(), column)
        return imputed


def select_series_methods(block: Block, *, draw: bool = True) -> dict[int, Method]:
    """Delegate the autocorrelated targets of a series to `time_series`; none in a table of another design."""
    if block.structure.design not in SERIES_DESIGNS:
        return {}
    return dict.fromkeys(find_serial_columns(block), TimeSeries(draw=draw, nonlinear=not draw))


def _carry_forward(rows: SeriesRows) -> Matrix:
    order = np.lexsort((rows.times, rows.series))
    values, series = rows.values[order], rows.series[order]
    sources = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(order))[:, None]))
    carried = np.empty_like(values)
    carried[order] = np.where(
        series[sources] == series[:, None], np.take_along_axis(values, sources, 0), np.nan
    )
    return carried
