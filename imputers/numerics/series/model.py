"""The joint model of a table of series: Markov chains for its states, then a vector autoregression."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.series.autoregression import (
    Equation,
    EquationFit,
    Regressors,
    sample_positions,
    specify_equations,
)
from imputers.numerics.series.grid import SeriesGrid, TimeScale, interpolate_columns
from imputers.numerics.series.markov import MarkovChain
from imputers.numerics.series.peers import compute_peer_means, select_peer_columns
from imputers.numerics.series.scales import ColumnScale
from imputers.numerics.series.seasons import Seasons, find_periods
from imputers.numerics.series.slots import SlotLayout, select_slot_layout
from imputers.numerics.series.smoother import Smoother

BURN_IN_ITERATIONS = 3
"""Iterations that all imputations share."""
DECORRELATION_ITERATIONS = 2
"""Iterations that each imputation adds, so that its parameters are a draw of its own."""
MAX_UNPRUNED_POSITIONS = 20_000
MAX_ZONE_POSITIONS = 200_000
MAX_SLOT_POSITIONS = 12_000
MAX_STATE_COVARIATES = 12
MAX_STATE_REGRESSORS = 40


@dataclass(frozen=True, eq=False)
class SeriesRows:
    values: Matrix
    times: Vector
    series: Index

    def take_rows(self, rows: Index | Mask) -> SeriesRows:
        return SeriesRows(self.values[rows], self.times[rows], self.series[rows])


@dataclass(frozen=True, eq=False)
class SeriesSpec:
    """The form of the model, which every imputation and later rows share."""

    seasons: Seasons
    scales: tuple[ColumnScale, ...]
    peer_columns: Index
    """The normal series whose means over the other stacked series are modelled too, ahead of them all."""
    equations: tuple[Equation, ...]

    @classmethod
    def fit(
        cls, rows: SeriesRows, is_categorical: Mask, is_date: bool, period: float | None, *, draws: bool
    ) -> SeriesSpec:
        """Every column of `rows` must have an observed value."""
        time_scale = TimeScale.from_times(rows.times, rows.series, is_date)
        grid = SeriesGrid.from_rows(rows.times, rows.series, time_scale)
        values = grid.scatter_rows(rows.values)
        scales = tuple(
            ColumnScale.fit(cells, grid.series, flag, draws=draws)
            for cells, flag in zip(values.T, is_categorical.tolist(), strict=True)
        )
        standardised = _standardise_columns(values, scales, grid)
        peer_columns = select_peer_columns(standardised, grid)
        standardised = _prepend_peer_means(standardised, peer_columns, grid)
        interpolated = interpolate_columns(standardised, grid)
        periods = find_periods(interpolated, grid, time_scale) if period is None else (period,)
        seasons = Seasons(time_scale, periods, (float(grid.steps.min()), float(grid.steps.max())))
        seasons = seasons.select_zone(standardised[-MAX_ZONE_POSITIONS:], grid.steps[-MAX_ZONE_POSITIONS:])
        layouts = _select_slot_layouts(seasons, grid, standardised)
        equations = specify_equations(interpolated, periods, grid.typical_length, layouts)
        spec = cls(seasons, scales, peer_columns, equations)
        return spec._prune_lags(rows) if len(grid) > MAX_UNPRUNED_POSITIONS else spec

    def _prune_lags(self, rows: SeriesRows) -> SeriesSpec:
        """One fit to the interpolated series shows which seasonal lags matter."""
        state = SeriesProblem(self, rows).run_iterations(None, 1, np.random.default_rng(0), draws=False)
        equations = map(Equation.prune_seasonal_lags, self.equations, state.parameters.fits, strict=True)
        return replace(self, equations=tuple(equations))

    @property
    def max_lag(self) -> int:
        return max((int(equation.tier_lags[-1]) for equation in self.equations), default=1)


def _standardise_columns(values: Matrix, scales: tuple[ColumnScale, ...], grid: SeriesGrid) -> Matrix:
    return np.hstack(
        [scale.standardise_values(cells, grid.series) for scale, cells in zip(scales, values.T, strict=True)]
    )


def _prepend_peer_means(standardised: Matrix, peer_columns: Index, grid: SeriesGrid) -> Matrix:
    if not len(peer_columns):
        return standardised
    return np.hstack([compute_peer_means(standardised[:, peer_columns], grid), standardised])


def _select_slot_layouts(seasons: Seasons, grid: SeriesGrid, standardised: Matrix) -> list[SlotLayout | None]:
    """Choose each column's slots from what a short autoregression with Fourier terms leaves unexplained."""
    if not (layouts := seasons.list_slot_layouts(grid)):
        return [None] * standardised.shape[1]
    positions = sample_positions(np.flatnonzero(grid.history >= 2), MAX_SLOT_POSITIONS)
    steps, series = grid.steps[positions], grid.series[positions]
    slot_codes = {layout: seasons.encode_slots(layout, steps, series) for layout in layouts}
    calendar = seasons.build_regressors(steps)
    return [
        select_slot_layout(cells[positions - np.arange(3)[:, None]], calendar, slot_codes)
        for cells in standardised.T
    ]


@dataclass(frozen=True, eq=False)
class SeriesParameters:
    """The parameters of one direction of time."""

    chains: dict[int, MarkovChain]
    fits: tuple[EquationFit, ...]


@dataclass(frozen=True, eq=False)
class SeriesState:
    """The completed series by position, and the parameters that completed them."""

    parameters: SeriesParameters
    regressors: Regressors
    states: dict[int, Index]


class SeriesProblem:
    """Rows on their grid. With `is_reversed`, time runs backwards, which gives a second model to average."""

    def __init__(
        self, spec: SeriesSpec, rows: SeriesRows, *, is_reversed: bool = False, is_causal: bool = False
    ) -> None:
        self.spec, self.rows, self.is_causal = spec, rows, is_causal
        grid = SeriesGrid.from_rows(rows.times, rows.series, spec.seasons.scale)
        self.grid, self.order = grid, slice(None, None, -1 if is_reversed else 1)
        self.history, self.future = (counts[self.order] for counts in (grid.history, grid.future)[self.order])
        values = grid.scatter_rows(rows.values)
        self.scales = tuple(
            scale if is_causal else scale.add_series(cells, grid.series)
            for scale, cells in zip(spec.scales, values.T, strict=True)
        )
        # Where every series is missing, their peer means are one unknown path, and share its noise.
        indices = np.arange(len(grid))[self.order]
        self.noise_sources = [indices[grid.first_simultaneous[self.order]] for _ in spec.peer_columns]
        self.standardised = _prepend_peer_means(
            _standardise_columns(values, self.scales, grid), spec.peer_columns, grid
        )
        self.missing_mask = np.isnan(self.standardised[self.order])
        self.initial_values = np.asfortranarray(interpolate_columns(self.standardised, grid)[self.order])
        self.calendar = np.ascontiguousarray(spec.seasons.build_regressors(grid.steps)[:, self.order])
        self.phases = spec.seasons.encode_phases(grid.steps[self.order])
        self.slot_codes = {
            layout: spec.seasons.encode_slots(layout, grid.steps, grid.series)[self.order]
            for layout in {equation.slot_layout for equation in spec.equations}
            if layout
        }
        self.observed_states = {
            column: scale.encode_states(values[self.order, column])
            for column, scale in enumerate(spec.scales)
            if scale.state_count
        }
        widths = [0 if scale.centers is None else scale.centers.shape[1] for scale in spec.scales]
        self.source_columns = np.repeat(np.arange(-1, len(widths)), [len(spec.peer_columns), *widths])

    @cached_property
    def smoother(self) -> Smoother:
        return Smoother(self.spec.equations, self.missing_mask, self.history, self.future)

    def run_iterations(self, state: SeriesState | None, count: int, rng: Rng, *, draws: bool) -> SeriesState:
        """Alternate between fitting the parameters and drawing the missing cells: stochastic EM, or Gibbs
        sampling if the parameters are drawn too (`draws`)."""
        parameter_rng = rng if draws else None
        state = self._impute_states(state, None, parameter_rng, rng)
        observed = [np.flatnonzero(~is_missing) for is_missing in self.missing_mask.T]
        for iteration in range(count):
            if iteration:
                state = self._impute_values(state, rng)
            previous_fits = state.parameters.fits or (None,) * len(observed)
            fits = tuple(
                equation.fit(state.regressors, positions, previous, parameter_rng)
                for equation, positions, previous in zip(
                    self.spec.equations, observed, previous_fits, strict=True
                )
            )
            state = replace(state, parameters=replace(state.parameters, fits=fits))
        return state

    def impute_series(
        self, parameters: SeriesParameters, start: SeriesState | None, rng: Rng | None
    ) -> SeriesState:
        """Complete the series under fixed `parameters`: a draw with `rng`, or the conditional mean."""
        state = replace(self._impute_states(start, parameters.chains, None, rng), parameters=parameters)
        if rng and start is None and not self.is_causal:
            # The volatility is estimated from residuals, whose lags need plausible values first.
            state = self._impute_values(state, rng)
        return self._impute_values(state, rng)

    def _impute_values(self, state: SeriesState, rng: Rng | None) -> SeriesState:
        if not self.spec.equations:
            return state
        values = self.smoother.impute_cells(
            state.regressors,
            state.parameters.fits,
            rng,
            is_causal=self.is_causal,
            noise_sources=self.noise_sources,
        )
        return replace(state, regressors=replace(state.regressors, values=values))

    def _impute_states(
        self,
        start: SeriesState | None,
        fixed_chains: dict[int, MarkovChain] | None,
        parameter_rng: Rng | None,
        rng: Rng | None,
    ) -> SeriesState:
        """Impute each categorical series in turn, given the calendar, the numbers and the earlier ones."""
        chains, states = {}, {}
        indicators: NDArray[np.float32] = np.empty((0, len(self.history)), np.float32)
        numbers = self._get_state_covariates()
        for column, observed_states in self.observed_states.items():
            state_count = self.spec.scales[column].state_count
            covariates = np.vstack([self.calendar[1:], numbers, indicators])
            if state_count == 1:
                states[column] = np.zeros_like(observed_states)
                continue
            chains[column] = (
                MarkovChain.fit(observed_states, state_count, covariates, self.history, parameter_rng)
                if fixed_chains is None
                else fixed_chains[column]
            )
            states[column] = chains[column].impute_states(
                observed_states, covariates, self.history, rng, self.is_causal
            )
            new_indicators = states[column] == np.arange(1, state_count)[:, None]
            indicators = np.vstack([indicators, new_indicators], dtype=np.float32)[:MAX_STATE_REGRESSORS]
        lagged_indicators = np.where(self.history > 0, np.roll(indicators, 1, axis=1), indicators)
        exogenous = (
            np.vstack([self.calendar, indicators, lagged_indicators]) if len(indicators) else self.calendar
        )
        regressors = Regressors(
            start.regressors.values if start else self.initial_values,
            exogenous,
            self.history,
            self.slot_codes,
            self.phases,
        )
        parameters = SeriesParameters(chains, start.parameters.fits if start else ())
        return SeriesState(parameters, regressors, states)

    def _get_state_covariates(self) -> NDArray[np.float32]:
        """The numbers that are not intermittent. Interpolation uses later values, so a causal model has 0."""
        columns = np.flatnonzero([column not in self.observed_states for column in self.source_columns])
        columns = columns[: MAX_STATE_COVARIATES * bool(self.observed_states)]
        numbers = self.initial_values[:, columns].T.astype(np.float32)
        return numbers * ~self.missing_mask[:, columns].T if self.is_causal else numbers

    def restore_rows(self, state: SeriesState, standardised: Matrix | None = None) -> Matrix:
        """Return the rows in the table's units. `standardised`, in time order, replaces the state's."""
        positions = self.grid.row_positions
        standardised = (state.regressors.values[self.order] if standardised is None else standardised)[
            positions
        ]
        restored = np.empty(self.rows.values.shape, order="F")
        for column, scale in enumerate(self.scales):
            states = state.states[column][self.order][positions] if scale.state_count else 1
            restored[:, column] = (
                scale.restore_values(standardised[:, self.source_columns == column], self.rows.series, states)
                if scale.classes is None
                else scale.classes[states]
            )
        return restored
