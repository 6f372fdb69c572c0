"""Makes imputed values satisfy an equality: an observed total or product, or a one-hot block."""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.engine.constraints.bounds import Bounds
from imputers.engine.constraints.linked_equations import LinkedEquation
from imputers.rules.equations import Equation

_MAX_SAMPLE_ROWS = 2000
_MAX_COVARIATES = 40
_MIN_RELATIVE_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Balancer:
    """Conditions unconstrained draws of an equation's inputs on its observed target.

    The discrepancy is shared in proportion to each input's residual covariance with the target, which is
    exact for normal inputs. For non-negative parts the share also grows with the drawn value, which is exact
    for gamma parts with a common scale, and keeps a zero at zero.
    """

    linked: LinkedEquation
    precision: Matrix
    """The inverse residual covariance of the inputs, on the equation's linear scale."""
    part_means: Vector
    """The mean of each input of a sum that is never negative; NaN for any other input."""

    @property
    def equation(self) -> Equation:
        return self.linked.equation

    @classmethod
    def fit(cls, linked: LinkedEquation, values: Matrix, covariate_columns: Index) -> Balancer:
        equation, sample = linked.equation, values[:: 1 + len(values) // _MAX_SAMPLE_ROWS]
        inputs = equation.to_linear_scale(sample[:, equation.inputs])
        is_observed = np.isfinite(inputs)
        inputs[~is_observed] = np.nan
        means, residuals = _center_columns(inputs)
        covariate_count = min(_MAX_COVARIATES, int(is_observed.sum(axis=0).min()) // 10)
        covariates = _center_columns(sample[:, covariate_columns[:covariate_count]])[1]
        for position, rows in enumerate(is_observed.T):
            slopes = np.linalg.lstsq(covariates[rows], residuals[rows, position])[0]
            residuals[rows, position] -= covariates[rows] @ slopes
        # Dividing by geometric means of the counts keeps the matrix positive semi-definite.
        residuals /= np.sqrt(np.maximum(is_observed.sum(axis=0), 1))
        covariance = residuals.T @ residuals
        covariance += np.diag(1e-3 * np.diag(covariance) + 1e-12 * (np.trace(covariance) or 1.0))
        is_part = (np.fmin.reduce(inputs) >= 0) & (means > 0) & (not equation.is_multiplicative)
        return cls(linked, np.linalg.inv(covariance), np.where(is_part, means, np.nan))

    def balance_inputs(self, targets: Vector, inputs: Matrix, free_mask: Mask, bounds: Bounds) -> Matrix:
        """Return `inputs` with the cells of `free_mask` adjusted. A row with no solution is unchanged."""
        equation, columns = self.equation, np.array(self.equation.inputs)
        is_part = ~np.isnan(self.part_means)
        low, high = (
            np.where(is_part, np.maximum(bounds.low[columns], 0), bounds.low[columns]),
            bounds.high[columns],
        )
        scaled_low, scaled_high = low, high
        if equation.is_multiplicative:
            scaled_low = equation.to_linear_scale(np.maximum(low, 0))
            scaled_high = np.where(high > 0, equation.to_linear_scale(high), np.inf)
        weights = self._compute_weights(free_mask)
        weights[:, is_part] *= np.maximum(inputs[:, is_part] / self.part_means[is_part], _MIN_RELATIVE_WEIGHT)

        start = inputs
        if equation.is_multiplicative:  # a factor that was drawn as 0 cannot be scaled
            start = np.where(free_mask & (inputs == 0), 1.0, inputs)
        with np.errstate(all="ignore"):
            scaled, scaled_targets = equation.to_linear_scale(start), equation.to_linear_scale(targets)
            for _ in range(int(free_mask.sum(axis=1).max())):
                discrepancies = scaled_targets - equation.constant - scaled @ equation.coefficients
                steps = np.nan_to_num(discrepancies / (weights @ equation.coefficients), posinf=0, neginf=0)
                moved = scaled + weights * steps[:, None]
                scaled = np.where(free_mask, np.clip(moved, scaled_low, scaled_high), scaled)
                if not (is_clipped := free_mask & (scaled != moved)).any():
                    break
                weights[is_clipped] = 0
        balanced = equation.from_linear_scale(scaled) * (np.sign(start) if equation.is_multiplicative else 1)
        balanced = np.where(free_mask, bounds.adjust_values(columns, balanced), inputs)

        # Rounding leaves a remainder. It goes to a continuous input if there is one, else to the largest.
        priorities = np.abs(balanced) / (1 + np.abs(balanced)) + (bounds.step[columns] == 0)
        is_interior = (balanced > low) & (balanced < high)
        slack_positions = np.where(free_mask, priorities + 2 * is_interior, -1).argmax(axis=1)
        for position in np.unique(slack_positions).tolist():
            rows = np.flatnonzero(slack_positions == position)
            solutions = equation.solve_input(position, targets[rows], balanced[rows])
            adjusted = bounds.adjust_values(columns[position], solutions).clip(low[position])
            solutions = np.where(np.isclose(adjusted, solutions, rtol=1e-11, atol=1e-9), adjusted, solutions)
            balanced[rows, position] = solutions
            unsolved_rows = rows[~((solutions >= low[position]) & (solutions <= high[position]))]
            balanced[unsolved_rows] = inputs[unsolved_rows]
        return balanced

    def _compute_weights(self, free_mask: Mask) -> Matrix:
        """Return each free input's covariance with the target, given the row's other inputs."""
        coefficients = self.equation.coefficients
        patterns, pattern_codes = np.unique(free_mask, axis=0, return_inverse=True)
        weights = np.zeros(patterns.shape)
        for pattern_weights, is_free in zip(weights, patterns, strict=True):
            precision, signs = self.precision[np.ix_(is_free, is_free)], np.sign(coefficients[is_free])
            magnitudes = signs * np.linalg.solve(precision, coefficients[is_free])
            pattern_weights[is_free] = signs * np.maximum(magnitudes, _MIN_RELATIVE_WEIGHT * magnitudes.max())
        return weights[pattern_codes]


def _center_columns(values: Matrix) -> tuple[Vector, Matrix]:
    """Return the column means, and the deviations from them with 0 for NaN."""
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return means, np.nan_to_num(values - means)


def select_one_hot(scores: Matrix, observed: Matrix, rng: Rng | None) -> Matrix:
    """Complete the NaN cells of `observed` so that each row has one 1.

    The 1 is drawn in proportion to `scores`; without `rng`, it goes to the highest score.
    """
    is_free = np.isnan(observed)
    weights = np.maximum(np.nan_to_num(scores), 0) + 1e-6 * (1 + np.nansum(observed, axis=0) / len(observed))
    if rng is not None:
        weights /= rng.standard_exponential(weights.shape)
    is_selected = np.arange(observed.shape[1]) == np.where(is_free, weights, -1).argmax(axis=1)[:, None]
    return np.where(is_free, is_selected & ~(observed == 1).any(axis=1, keepdims=True), observed)
