"""The conditional distribution of the missing cells under a fitted vector autoregression.

Every residual is linear in the missing cells, so their conditional mean is one sparse least-squares solution,
and noise added to the residuals gives an exact draw: Papandreou & Yuille (2010), "Gaussian sampling by local
perturbations", Advances in Neural Information Processing Systems 23.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
lazy from scipy.linalg import cho_solve_banded, cholesky_banded
lazy from scipy.sparse import csc_array, csr_array
lazy from scipy.sparse.linalg import spsolve_triangular

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.series.autoregression import MAX_SHORT_LAG, Equation, EquationFit, Regressors
from imputers.numerics.series.volatility import estimate_volatility, resample_residuals

CHUNK_ENTRIES = 32_768
MAX_SOLVER_ITERATIONS = 300
SOLVER_TOLERANCE = 1e-4
"""The mean squared error of the solution, in units of the conditional variance."""


class Smoother:
    """Holds the sparsity pattern of one set of missing cells, which all iterations and imputations share."""

    def __init__(
        self, equations: tuple[Equation, ...], missing_mask: Mask, history: Index, future: Index
    ) -> None:
        self.equations, self.missing_mask, self.history = equations, missing_mask, history
        self.columns, self.positions = np.nonzero(missing_mask.T)
        position_count = len(history)
        term_table = np.concatenate([equation.terms[0] for equation in equations])
        term_counts = [len(equation.terms[0]) for equation in equations]
        term_equations = np.repeat(np.arange(len(equations)), term_counts)
        # Indices into the concatenation of each equation's flattened (tiers, terms) derivatives.
        sizes = [
            count * len(equation.tier_lags) for count, equation in zip(term_counts, equations, strict=True)
        ]
        tier_offsets = np.concatenate(
            [
                (offset + count * equation.get_tiers(history)).astype(np.int32)
                for offset, count, equation in zip(
                    np.cumsum([0, *sizes]), term_counts, equations, strict=False
                )
            ]
        )
        term_numbers = np.concatenate([np.arange(count, dtype=np.int32) for count in term_counts])

        rows, derivative_indices, is_short, entry_counts = [], [], [], []
        for column in range(len(equations)):
            terms = np.flatnonzero(term_table[:, 0] == column)
            lags, positions = term_table[terms, 1], self.positions[self.columns == column, None]
            is_in_series = lags <= future[positions]
            row_offsets = lags + position_count * term_equations[terms]
            rows.append((positions.astype(np.int32) + row_offsets.astype(np.int32))[is_in_series])
            shape = is_in_series.shape
            numbers = np.broadcast_to(term_numbers[terms], shape)[is_in_series]
            derivative_indices.append(tier_offsets.take(rows[-1]) + numbers)
            is_short_term = (term_equations[terms] == column) & (lags <= MAX_SHORT_LAG)
            is_short.append(np.broadcast_to(is_short_term, shape)[is_in_series])
            entry_counts.append(is_in_series.sum(axis=1))
        self._rows, self._derivative_indices = np.concatenate(rows), np.concatenate(derivative_indices)
        self._starts = np.append(0, np.concatenate(entry_counts).cumsum()).astype(np.int32)
        self._short_entries = np.flatnonzero(np.concatenate(is_short))

    @cached_property
    def _evidence_mask(self) -> Mask:
        """The cells whose residuals show the noise: if enough are, those that follow an observed cell."""
        is_observed = ~self.missing_mask
        is_pair = is_observed & np.roll(is_observed, 1, axis=0)
        return np.where(2 * is_pair.sum(axis=0) > is_observed.sum(axis=0), is_pair, is_observed)

    def impute_cells(
        self,
        regressors: Regressors,
        fits: tuple[EquationFit, ...],
        rng: Rng | None,
        *,
        is_causal: bool = False,
        noise_sources: Sequence[Index] = (),
    ) -> Matrix:
        """Return the series with the conditional mean in the missing cells or, with `rng`, a draw.

        With `is_causal`, a cell is conditioned on earlier positions and on its position's earlier columns.
        For each of the first columns, `noise_sources` has the position whose noise each position takes.
        """
        values = regressors.values.copy(order="F")
        if not len(self.positions):
            return values
        matrix, residuals, scales = self._build_jacobian(
            regressors, fits, has_volatility=bool(rng) and not is_causal
        )
        targets = -residuals
        if rng:
            innovations = self._draw_innovations(residuals, scales, rng, is_normal=is_causal)
            for noise, sources in zip(innovations, noise_sources, strict=False):
                noise[:] = noise[sources]
            targets += innovations
        solve = self._solve_forward if is_causal else self._solve_least_squares
        values[self.positions, self.columns] += solve(matrix, targets.ravel())
        return values

    def _build_jacobian(
        self, regressors: Regressors, fits: tuple[EquationFit, ...], *, has_volatility: bool
    ) -> tuple[csc_array, Matrix, Matrix]:
        """Return the Jacobian of the standardised residuals, those residuals, and their scales."""
        residuals, scales = np.empty((2, *self.missing_mask.T.shape))
        for column, (equation, fit) in enumerate(zip(self.equations, fits, strict=True)):
            residuals[column] = equation.compute_residuals(regressors, fit)
            variances = fit.variances[equation.get_tiers(self.history)]
            if has_volatility:
                variances *= estimate_volatility(
                    residuals[column] ** 2 / variances, self._evidence_mask[:, column], regressors.phases
                )
            scales[column] = np.sqrt(variances)
        derivatives = np.concatenate(
            [
                equation.compute_term_derivatives(fit).ravel()
                for equation, fit in zip(self.equations, fits, strict=True)
            ]
        )
        entries = np.empty(len(self._rows))
        # `take` converts its indices to 64 bits, and in chunks that copy stays in the CPU cache.
        for chunk in make_chunks(len(entries), CHUNK_ENTRIES):
            derivatives.take(self._derivative_indices[chunk], out=entries[chunk], mode="clip")
            entries[chunk] /= scales.take(self._rows[chunk], mode="clip")
        matrix = csc_array((entries, self._rows, self._starts), shape=(scales.size, len(self.positions)))
        return matrix, residuals / scales, scales

    def _draw_innovations(self, residuals: Matrix, scales: Matrix, rng: Rng, *, is_normal: bool) -> Matrix:
        if is_normal:
            # Position-major order, so that a cell's noise does not depend on the number of later positions.
            return rng.standard_normal(self.missing_mask.shape).T
        columns = zip(residuals, scales, self._evidence_mask.T, strict=True)
        return np.array([resample_residuals(*column, rng) for column in columns])

    def _solve_forward(self, matrix: csc_array, targets: Vector) -> Vector:
        order = np.lexsort((self.columns, self.positions))
        own_rows = (self.positions + len(self.history) * self.columns)[order]
        solution = np.empty(len(order))
        solution[order] = spsolve_triangular(csr_array(matrix[:, order])[own_rows], targets[own_rows])
        return solution

    def _solve_least_squares(self, matrix: csc_array, targets: Vector) -> Vector:
        """Conjugate gradients, preconditioned by the banded part that a column's own short lags give."""
        size, entries = matrix.shape[1], self._short_entries
        short = csc_array(
            (matrix.data[entries], self._rows[entries], entries.searchsorted(self._starts)), matrix.shape
        )
        short_precision = short.T @ short
        bands = np.zeros((min(MAX_SHORT_LAG + 1, size), size))
        bands[0] = np.add.reduceat(matrix.data**2, self._starts[:-1]) * (1 + 1e-9)
        for offset in range(1, len(bands)):
            bands[offset, :-offset] = short_precision.diagonal(offset)
        factor = (cholesky_banded(bands, lower=True, check_finite=False), True)

        transposed = matrix.T
        solution, gradient = np.zeros(size), transposed @ targets
        direction = cho_solve_banded(factor, gradient, check_finite=False)
        error = gradient @ direction
        for _ in range(MAX_SOLVER_ITERATIONS):
            if error < SOLVER_TOLERANCE * size:
                break
            curvature = transposed @ (matrix @ direction)
            step = error / (direction @ curvature)
            solution += step * direction
            gradient -= step * curvature
            preconditioned = cho_solve_banded(factor, gradient, check_finite=False)
            previous_error, error = error, gradient @ preconditioned
            direction = preconditioned + error / previous_error * direction
        return solution
