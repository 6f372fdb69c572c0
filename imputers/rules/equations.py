"""Formulas that can be solved for any input: weighted sums, and products of powers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Matrix, Vector
from imputers.expressions.compiler import Expression
from imputers.schema import Schema

_PROBE_ROW_COUNT = 40


@dataclass(frozen=True, eq=False)
class Equation:
    """`target = constant + coefficients @ inputs`, on the scale of log magnitudes if `is_multiplicative`."""

    target: int
    inputs: tuple[int, ...]
    coefficients: Vector
    constant: float
    is_multiplicative: bool
    sign: float = 1.0
    """The sign of a product of positive inputs."""

    @classmethod
    def from_formula(cls, target: int, formula: Expression, schema: Schema) -> Equation | None:
        """Identify the form of `formula` by evaluating it at random points. None if it has neither form."""
        inputs = formula.columns
        if not schema.is_numeric[[target, *inputs]].all():
            return None
        if formula.summed_columns:
            return cls(target, inputs, np.ones(len(inputs)), 0.0, is_multiplicative=False)
        rng, shape = np.random.default_rng(0), (_PROBE_ROW_COUNT + len(inputs), len(inputs))
        # Magnitudes from 0.01 to 100,000 expose a threshold, as in min(x, 500).
        magnitudes = 10 ** rng.uniform(-2, 5, shape)
        signed_points = magnitudes * rng.choice([-1, 1], shape)
        for points, is_multiplicative in ((signed_points, False), (magnitudes, True)):
            scale = _get_scale(is_multiplicative)
            results = formula.evaluate(dict(zip(inputs, points.T, strict=True)).__getitem__)
            if not np.isfinite(outputs := scale(results)).all():
                continue
            design = np.column_stack([np.ones(len(points)), scale(points)])
            weights = np.linalg.lstsq(design, outputs)[0]
            if np.allclose(design @ weights, outputs, rtol=1e-9, atol=1e-7) and weights[1:].round(9).all():
                sign = float(np.sign(results[0])) if is_multiplicative else 1.0
                return cls(target, inputs, weights[1:].round(12), float(weights[0]), is_multiplicative, sign)
        return None

    def to_linear_scale(self, values: Matrix) -> Matrix:
        return _get_scale(self.is_multiplicative)(values)

    def from_linear_scale(self, values: Matrix) -> Matrix:
        return np.exp(values) if self.is_multiplicative else values

    def solve_input(self, position: int, targets: Vector, inputs: Matrix) -> Vector:
        """Return the input at `position` that gives `targets`. It is NaN where none or many do."""
        others = np.delete(np.arange(len(self.inputs)), position)
        with np.errstate(all="ignore"):
            known_terms = self.constant + self.to_linear_scale(inputs[:, others]) @ self.coefficients[others]
            remainders = self.to_linear_scale(targets) - known_terms
            solutions = self.from_linear_scale(remainders / self.coefficients[position])
            if self.is_multiplicative:
                is_odd = np.isclose(self.coefficients % 2, 1)
                signs = self.sign * np.sign(targets) * np.sign(inputs[:, others[is_odd[others]]]).prod(axis=1)
                solutions *= np.where((signs < 0) & ~is_odd[position], np.nan, np.where(signs < 0, -1, 1))
        return np.where(np.isfinite(solutions), solutions, np.nan)


def _get_scale(is_multiplicative: bool) -> Callable[[Matrix], Matrix]:
    return _compute_log_magnitudes if is_multiplicative else np.asarray


def _compute_log_magnitudes(values: Matrix) -> Matrix:
    with np.errstate(divide="ignore"):
        return np.log(np.abs(values))
