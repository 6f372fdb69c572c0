"""The nonlinear terms of an analysis formula, as predictors of the columns that they do not read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imputers.arrays import ColumnGetter, Index, Matrix, Vector
from imputers.catalog._model_terms import build_matrix_spec, is_nonlinear_term, make_observed_getter
from imputers.design import DerivedFeatures, Design
from imputers.method import Block
from imputers.models.formula import Formula
from imputers.models.model_matrix import Factor

type Product = tuple[Factor, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class TermFeatures(DerivedFeatures):
    """The standardised model-matrix columns of one term."""

    products: list[Product]
    center: Vector
    scale: Vector

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        values = _evaluate_products(self.products, lambda column: design.get_column(column)[row_indices])
        return (values - self.center) / self.scale


def code_factor(values: Vector, level: float | None) -> Vector:
    """Return `values` for a numeric factor, or the indicator of `level` for a categorical one."""
    coded: Vector = values if level is None else values == level
    return coded


def _evaluate_products(products: list[Product], get_column: ColumnGetter) -> Matrix:
    """A value is NaN where it is missing or undefined."""
    with np.errstate(invalid="ignore"):
        values = np.column_stack(
            [
                np.prod(
                    [code_factor(variable.evaluate(get_column), level) for variable, level in product], axis=0
                )
                for product in products
            ]
        )
    return np.where(np.isfinite(values), values, np.nan)


def create_term_features(block: Block, formula: Formula, targets: frozenset[int]) -> Iterator[TermFeatures]:
    """Yield the features of each nonlinear term and offset."""
    get_observed = make_observed_getter(block.values, block.schema)
    spec = build_matrix_spec(formula, block.schema, get_observed)
    products_by_term: list[list[Product]] = [
        [product for product, source in zip(spec.factors, spec.source_terms, strict=True) if source == term]
        for term in filter(is_nonlinear_term, formula.terms)
    ]
    products_by_term += [[((offset, None),)] for offset in formula.offsets if not offset.is_raw_column]
    for products in products_by_term:
        values = np.ma.masked_invalid(_evaluate_products(products, get_observed))
        scale = values.std(axis=0).filled(0.0)
        yield TermFeatures(
            source_columns=tuple(
                {column: None for variable, _ in products[0] for column in variable.columns}
            ),
            feature_count=len(products),
            targets=targets,
            products=products,
            center=values.mean(axis=0).filled(0.0),
            scale=np.where(scale > 0, scale, 1.0),
        )
