from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from imputers.arrays import Rng
from imputers.catalog._missing_indicators import add_missing_level, find_incomplete_columns
from imputers.events.methods import ConstantHasWrongKind, ConstantIsObservedValue, ConstantOutOfBounds
from imputers.method import About, Block, Group, Reshape, ReshapeFunction, Reshaper, param, register


@register("constant")
@dataclass(frozen=True, kw_only=True)
class Constant(Reshaper):
    """Replace every missing value by one constant, such as -1, 9999 or 'Unknown'."""

    about: ClassVar[About] = About(
        title="Constant",
        group=Group.INFORMATION,
        categories="Adds the label as a level.",
        assumes="Whatever reads the table treats the constant as a missing-value code.",
        variance="Distorts means and variances unless the value is treated as a code.",
        use="For tree models and for programs that do not accept empty cells.",
        source="Jones (1996), JASA 91(433), 222-230.",
    )

    value: float | str = param(-1.0, doc="The constant for numeric columns. Text is used as the label.")
    label: str = param("Unknown", doc="The constant for categorical columns.")

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        return self._impute_constants

    def _impute_constants(self, block: Block, rng: Rng) -> Reshape:
        schema = block.schema
        number = float(pd.to_numeric(self.value, errors="coerce"))
        label = self.label if np.isfinite(number) else str(self.value).strip() or self.label
        constants, levels = add_missing_level(block, label)
        columns = find_incomplete_columns(block)
        for column in columns[~schema.is_categorical[columns]].tolist():
            lower_bound, upper_bound = schema.get_column(column).bounds
            if not (schema.is_numeric[column] and np.isfinite(number)):
                block.record_event(ConstantHasWrongKind(str(self.value), str(schema.kinds[column])), column)
            elif (lower_bound is not None and number < lower_bound) or (
                upper_bound is not None and number > upper_bound
            ):
                block.record_event(ConstantOutOfBounds(number), column)
            else:
                constants[column] = number
        for column in np.flatnonzero((block.values == constants).any(axis=0) & schema.is_numeric).tolist():
            block.record_event(ConstantIsObservedValue(number), column)
        return Reshape(levels=levels, imputed_values=constants)
