from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from imputers.arrays import Rng, Vector
from imputers.catalog._missing_indicators import add_missing_level, find_incomplete_columns
from imputers.catalog.mean import Mean
from imputers.events.reshaping import ColumnBinned
from imputers.method import About, Block, Group, Method, Reshape, ReshapeFunction, Reshaper, param, register

EDGE_FORMAT = ".12g"


@register("binned")
@dataclass(frozen=True, kw_only=True)
class Binned(Reshaper):
    """Replace each incomplete numeric column by bins, with one more level for its missing values."""

    about: ClassVar[About] = About(
        title="Bins and a missing level",
        group=Group.INFORMATION,
        categories="Adds the missing level.",
        assumes="Missingness is informative in itself, and variation within a bin does not matter.",
        variance="Discards the variation within each bin.",
        use="For scorecards, and for tables that should show the non-response.",
        source="Jones (1996), JASA 91(433), 222-230.",
    )

    bins: int = param(4, low=2, high=100, doc="The number of bins.")
    cut: Literal["quantiles", "widths"] = param("quantiles", doc="Bins of equal counts, or of equal widths.")
    label: str = param("Missing", doc="The name of the level for missing values.")

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        numeric_columns = block.usable[block.schema.is_numeric[block.usable]]
        columns = np.intersect1d(find_incomplete_columns(block), numeric_columns).tolist()
        edges_by_column = {column: self._compute_edges(block.values[:, column]) for column in columns}
        return partial(self._bin_columns, edges_by_column)

    def get_next_method(self) -> Method:
        return Mean()

    def _compute_edges(self, values: Vector) -> Vector:
        observed_values = values[~np.isnan(values)]
        fractions = np.arange(1, self.bins) / self.bins
        if self.cut == "quantiles":
            raw_edges = np.quantile(observed_values, fractions, method="lower")
        else:
            raw_edges = observed_values.min() + fractions * np.ptp(observed_values)
        # Round the edges to exactly what the labels show.
        edges = np.unique([float(format(edge, EDGE_FORMAT)) for edge in raw_edges])
        is_interior = edges < observed_values.max()
        return edges[is_interior] if is_interior.any() else edges

    def _bin_columns(self, edges_by_column: dict[int, Vector], block: Block, rng: Rng) -> Reshape:
        binned_columns = {}
        for column, edges in edges_by_column.items():
            labels, values = _format_bin_labels(edges), block.values[:, column]
            # A not-applicable cell is NaN without being missing, and gets the null code -1.
            codes = np.select(
                [block.missing_mask[:, column], np.isnan(values)],
                [len(labels), -1],
                np.searchsorted(edges, values),
            )
            new_name = f"{block.schema.names[column]}_binned"
            binned_columns[new_name] = pd.Categorical.from_codes(codes, [*labels, self.label])
            block.record_event(ColumnBinned(new_name, len(labels), self.label), column)
        missing_codes, levels = add_missing_level(block, self.label)
        return Reshape(
            dropped_columns=tuple(edges_by_column),
            added_columns=pd.DataFrame(binned_columns),
            levels=levels,
            imputed_values=missing_codes,
        )


def _format_bin_labels(edges: Vector) -> list[str]:
    texts = [format(edge, EDGE_FORMAT) for edge in edges]
    interior_labels = [f"over {lower} to {upper}" for lower, upper in pairwise(texts)]
    return [f"up to {texts[0]}", *interior_labels, f"over {texts[-1]}"]
