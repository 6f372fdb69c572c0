"""Expands a formula's terms into the columns of a model matrix, identically for every imputed dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Self

import numpy as np

from imputers.arrays import Matrix, Vector
from imputers.data.dataframe import make_unique_names
from imputers.formatting import format_names
from imputers.models.formula import Formula, Term, Variable, format_term
from imputers.models.pooling import PoolingError
from imputers.schema import Schema

MAX_COEFFICIENTS = 1000

type Factor = tuple[Variable, float | None]
"""The indicator of one level of a categorical variable, or a numeric variable if the level is None."""


@dataclass(frozen=True, eq=False)
class ModelMatrixSpec:
    """`names`, `factors` and `source_terms` have one item per coefficient."""

    names: list[str]
    factors: list[tuple[Factor, ...]]
    """The factors whose product is the coefficient's column."""
    source_terms: list[Term]
    references: dict[str, str]
    """The reference level of each treatment-coded variable."""

    @classmethod
    def from_formula(cls, formula: Formula, schema: Schema, levels: Mapping[Variable, Vector]) -> Self:
        """`levels` holds the ascending values of each categorical variable."""
        names: list[str] = []
        factors: list[tuple[Factor, ...]] = []
        source_terms: list[Term] = []
        encoder = _VariableEncoder(schema, levels)
        spanned_terms: set[frozenset[Variable]] = set()
        for term in formula.terms:
            encodings = [
                encoder.encode_variable(
                    variable, drop_reference=frozenset(term) - {variable} in spanned_terms
                )
                for variable in term
            ]
            if len(names) + prod(map(len, encodings)) > MAX_COEFFICIENTS:
                raise PoolingError(
                    f"With '{format_term(term)}' the model has more than {MAX_COEFFICIENTS:,} coefficients. "
                    "Remove that term, or merge levels."
                )
            for combination in product(*encodings):
                names.append(":".join(name for name, _ in combination) or "Intercept")
                factors.append(tuple(factor for _, factor in combination))
                source_terms.append(term)
            spanned_terms.add(frozenset(term))
            # A categorical variable with all its levels also spans the term that omits it.
            spanned_terms.update(frozenset(term) - {variable} for variable in term if variable.is_categorical)
        return cls(list(make_unique_names(names)), factors, source_terms, encoder.references)

    def format_labels(self, schema: Schema) -> dict[str, str]:
        """Map each coefficient's name to a readable label, such as 'sex: male vs female'."""

        def format_factor(variable: Variable, level: float | None) -> str:
            if level is None:
                return variable.label
            column, reference = variable.columns[0], self.references.get(variable.name)
            contrast = (
                "" if reference is None else f" vs {schema.describe_level(schema.names[column], reference)}"
            )
            return f"{variable.name}: {schema.describe_value(column, level)}{contrast}"

        labels = (
            " × ".join(format_factor(*factor) for factor in factors) or "Intercept"
            for factors in self.factors
        )
        return dict(zip(self.names, make_unique_names(labels), strict=True))

    def build_matrix(self, values: Mapping[Variable, Vector], row_count: int) -> Matrix:
        """Return the model matrix, of shape (rows, coefficients)."""
        matrix = np.ones((row_count, len(self.names)), order="F")
        for coefficient_index, factors in enumerate(self.factors):
            for variable, level in factors:
                matrix[:, coefficient_index] *= (
                    values[variable] if level is None else values[variable] == level
                )
        return matrix


class _VariableEncoder:
    def __init__(self, schema: Schema, levels: Mapping[Variable, Vector]) -> None:
        self._schema = schema
        self._levels = levels
        self.references: dict[str, str] = {}

    def encode_variable(self, variable: Variable, *, drop_reference: bool) -> list[tuple[str, Factor]]:
        """Return the name and the factor of each column that encodes `variable`."""
        name = variable.name
        if not variable.is_categorical:
            return [(name, (variable, None))]
        labels = {
            level: self._schema.format_value(variable.columns[0], level)
            for level in self._levels[variable].tolist()
        }
        if len(labels) < 2:
            raise PoolingError(
                f"'{name}' is {format_names(labels.values())} in every complete case. Remove it from the "
                "model."
            )
        if not drop_reference:
            return [(f"{name}[{label}]", (variable, level)) for level, label in labels.items()]
        reference = min(labels) if variable.reference is None else variable.reference
        if reference not in labels:
            raise PoolingError(
                f"No complete case has the reference level of '{name}'. "
                f"Choose one of {format_names(labels.values())}."
            )
        self.references[name] = labels.pop(reference)
        return [(f"{name}[T.{label}]", (variable, level)) for level, label in labels.items()]
