"""The kind, role and levels of each column, and the user's declarations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imputers.arrays import Index, Mask
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names

SECONDS_PER_DAY = 86400
"""Dates are stored as seconds since 1970."""
_MAX_SUGGESTION_CANDIDATES = 2000


class Kind(StrEnum):
    """A column's data type, as models treat it."""

    NUMBER = "number"
    CATEGORY = "category"
    ORDERED = "ordered"
    DATE = "date"
    TEXT = "text"
    IDENTIFIER = "identifier"


class Role(StrEnum):
    """How a column takes part in imputation."""

    FILL = "fill"  # imputed, and a predictor of other columns
    PREDICT = "predict"  # a predictor only; its missing values remain
    PASSTHROUGH = "carry"  # copied to the output unchanged


class Structure(StrEnum):
    """A column's part in the study design. It is independent of the column's kind and role."""

    CLUSTER = "cluster"  # rows that share a value are related
    TIME = "time"  # orders the rows, overall or within a cluster
    WEIGHT = "weight"  # a sampling weight
    STRATUM = "stratum"  # a sampling stratum, within which clusters are numbered
    DURATION = "duration"  # the follow-up time of a survival outcome
    EVENT = "event"  # the event indicator of a survival outcome
    NONE = "none"  # turns detection off for the column


class DetectionKind(StrEnum):
    """What can be detected in a table, in execution order."""

    MISSING_CODES = "missing_codes"
    CENSORING = "censoring"
    STRUCTURE = "structure"
    NOT_APPLICABLE = "not_applicable"
    OUTLIERS = "outliers"
    CONSTRAINTS = "constraints"
    BOUNDS = "bounds"


class RecipeStruct(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base class of the structs that a recipe stores."""


class Column(RecipeStruct, frozen=True, kw_only=True):
    """The user's declarations for one column. Omitted fields are inferred.

    Parameters
    ----------
    kind : {"number", "category", "ordered", "date", "text", "identifier"}, optional
    role : {"fill", "predict", "carry"}, optional
        Whether the column is imputed, is only a predictor, or is passed through unchanged.
    levels : tuple of str
        The order of a category's levels, lowest first.
    missing : tuple of str
        Missing-value codes, as they are written in the source.
    keep : tuple of str
        Default missing-value markers, such as `-`, that are real values in this column.
    valid : (low, high)
        Numbers outside this range are outliers, and are read as missing.
    date_format : str, optional
        A `strptime` format.
    bounds : (low, high)
        The range of the imputed values.
    not_applicable : str, optional
        A condition. Where it is true, an empty cell is not a missing value and is never imputed.
    not_applicable_value : str or float, optional
        The value of such a cell. None leaves it empty.
    not_applicable_codes : tuple of str
        Those of the `missing` codes that mean "not applicable". Their cells are never imputed.
    at_most : tuple of str
        Numeric columns that this one does not exceed in any imputed row.
    one_hot_with : tuple of str
        The other 0/1 columns of a one-hot block, in which every imputed row has exactly one 1.
    exclusive_with : tuple of str
        The other 0/1 columns of a block that lacks its reference level: an imputed row has at most one 1.
    derived : str, optional
        The formula that computes this column from others.
    predictors : tuple of str, optional
        The only columns that may predict this one. None selects them automatically.
    structure : {"cluster", "time", "weight", "stratum", "duration", "event", "none"}, optional
        The column's part in the study design. None detects it.
    skip_detection : tuple of str
        The kinds of detection, as in `Recipe.detect`, that are turned off for this column.

    Examples
    --------
    >>> from imputers import Column
    >>> Column(missing=("-999",), bounds=(0, None)).get_declared_fields()
    {'missing': ('-999',), 'bounds': (0, None)}
    """

    kind: Kind | None = None
    role: Role | None = None
    levels: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    valid: tuple[float | None, float | None] = (None, None)
    date_format: Annotated[str, msgspec.Meta(max_length=60)] | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    not_applicable: str | None = None
    not_applicable_value: str | float | None = None
    not_applicable_codes: tuple[str, ...] = ()
    at_most: tuple[str, ...] = ()
    one_hot_with: tuple[str, ...] = ()
    exclusive_with: tuple[str, ...] = ()
    derived: str | None = None
    predictors: tuple[str, ...] | None = None
    structure: Structure | None = None
    skip_detection: tuple[DetectionKind, ...] = ()

    @property
    def parse_settings(self) -> tuple[object, ...]:
        """The fields that determine how the column's cells are parsed."""
        return self.kind, self.levels, self.missing, self.keep, self.valid, self.date_format

    def get_declared_fields(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if value != getattr(UNDECLARED, name)}


UNDECLARED = Column()
type ColumnEdits = Mapping[str, Mapping[str, Any]]
"""New values for fields of `Column`, by column name."""


@dataclass(frozen=True, eq=False)
class Schema:
    """Metadata of a table's columns, with one array element per column.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import as_table
    >>> as_table(pd.DataFrame({"age": [31.5, None, 52.5]})).schema.kinds.tolist()
    ['number']
    """

    names: tuple[str, ...]
    kinds: NDArray[np.str_]
    roles: NDArray[np.str_]
    levels: Mapping[int, pd.Index]
    """`levels[column][code]` is the label of a stored code."""
    declared: Mapping[str, Column] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    """Column descriptions, from file formats that store them."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The meaning of a column's codes, from file formats that store it: {"sex": {"1": "Male"}}."""
    appended_names: tuple[str, ...] = ()
    """The last columns, which are derived from others and are not in the source."""

    @classmethod
    def from_columns(
        cls,
        names: Iterable[str],
        kinds: Iterable[str],
        levels: Mapping[int, pd.Index],
        declared: Mapping[str, Column],
        labels: Mapping[str, str] | None = None,
        value_labels: Mapping[str, Mapping[str, str]] | None = None,
    ) -> Schema:
        """Build a schema in which each column has its declared role, or else the default for its kind."""
        kind_array = np.array(list(kinds), dtype="U10")
        is_unmodelled = np.isin(kind_array, [Kind.TEXT, Kind.IDENTIFIER])
        roles = np.select(
            [is_unmodelled, kind_array == Kind.DATE], [Role.PASSTHROUGH, Role.PREDICT], Role.FILL
        )
        schema = cls(
            tuple(names),
            kind_array,
            roles.astype("U10"),
            levels,
            dict(declared),
            labels or {},
            value_labels or {},
        )
        for name, declaration in declared.items():
            column = schema.get_index(name)
            if declaration.role is None:
                continue
            if is_unmodelled[column] and declaration.role != Role.PASSTHROUGH:
                raise InvalidParameterError(
                    f"'{name}' has kind '{kind_array[column]}', so its role must be 'carry'; got "
                    f"'{declaration.role}'. Make it a number or a category to impute it or to predict from "
                    "it."
                )
            schema.roles[column] = declaration.role
        return schema

    def replace_declarations(self, declared: Mapping[str, Column]) -> Schema:
        """Return the schema for declarations that parse the cells in the same way."""
        schema = Schema.from_columns(
            self.names, self.kinds, self.levels, declared, self.labels, self.value_labels
        )
        return replace(schema, appended_names=self.appended_names)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._index_by_name

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def get_index(self, name: str) -> int:
        """Return a column's index. The error for an unknown `name` suggests similar names."""
        if name in self._index_by_name:
            return self._index_by_name[name]
        if similar_names := get_close_matches(str(name), self.names[:_MAX_SUGGESTION_CANDIDATES], n=3):
            hint = f"Did you mean {format_names(similar_names)}?"
        else:
            hint = f"The columns are {format_names(self.names)}."
        raise InvalidParameterError(f"There is no column '{name}'. {hint}")

    def get_indices(self, names: Iterable[str]) -> Index:
        return np.array([self.get_index(name) for name in names], dtype=np.intp)

    def get_names(self, columns: Iterable[int]) -> list[str]:
        return [self.names[column] for column in columns]

    def get_kind(self, column: int) -> Kind:
        return Kind(self.kinds[column])

    def get_column(self, column: int) -> Column:
        """Return the declarations for the column at this index."""
        return self.declared.get(self.names[column], UNDECLARED)

    def get_structure(self, column: int) -> Structure | None:
        """Return the structure of the column at this index, or None if it has none."""
        structure = self.get_column(column).structure
        return None if structure == Structure.NONE else structure

    def get_structure_columns(self, structure: Structure) -> tuple[int, ...]:
        """Return the ascending indices of the columns that have `structure`."""
        names = [name for name, declaration in self.declared.items() if declaration.structure == structure]
        return tuple(sorted(map(self.get_index, names)))

    @cached_property
    def is_numeric(self) -> Mask:
        return self.kinds == Kind.NUMBER

    @cached_property
    def is_categorical(self) -> Mask:
        """True for categories, ordered or not."""
        return np.isin(self.kinds, [Kind.CATEGORY, Kind.ORDERED])

    @property
    def is_predictor(self) -> Mask:
        """True for columns that models may use: all but the passthrough columns."""
        return self.roles != Role.PASSTHROUGH

    @property
    def is_ordinal(self) -> Mask:
        """True for numbers, ordered categories and columns with two levels."""
        mask = self.is_numeric | (self.kinds == Kind.ORDERED)
        mask[[column for column, levels in self.levels.items() if len(levels) == 2]] = True
        return mask

    def get_ordinal_columns(self) -> Index:
        """Return the predictors whose values have an order, and so can be correlated."""
        return np.flatnonzero(self.is_ordinal & self.is_predictor)

    def group_columns_by_levels(self) -> Iterable[tuple[pd.Index, list[int]]]:
        """Return each levels object with its columns. In a wide table, thousands of columns share one."""
        groups: dict[int, tuple[pd.Index, list[int]]] = {}
        for column, levels in self.levels.items():
            groups.setdefault(id(levels), (levels, []))[1].append(column)
        return groups.values()

    def format_value(self, column: int, value: float) -> str:
        """Format a stored level code or number as a user would write it."""
        return format_label(self.levels[column][int(value)] if column in self.levels else float(value))

    def describe_value(self, column: int, value: float) -> str:
        """Format a stored value for display: as its value label, if the file has one."""
        return self.describe_level(self.names[column], self.format_value(column, value))

    def describe_level(self, name: str, level: str) -> str:
        """Return the value label of `level`, or else `level`. A label of several codes names the code too."""
        labels = self.value_labels.get(name, {})
        label = labels.get(level) or level
        return f"{label} ({level})" if list(labels.values()).count(label) > 1 else label

    def parse_value(self, column: int, text: str | float) -> float:
        """Return the stored value of a number, a date or a level's label."""
        name, kind = self.names[column], self.kinds[column]
        if column in self.levels:
            labels = [format_label(level) for level in self.levels[column]]
            if format_label(text) not in labels:
                raise InvalidParameterError(
                    f"'{name}' has no level '{text}'. Its levels are {format_names(labels)}."
                )
            return float(labels.index(format_label(text)))
        try:
            value = pd.Timestamp(text).timestamp() if kind == Kind.DATE else float(text)
        except ValueError, OverflowError:
            value = np.nan
        if not np.isfinite(value):
            raise InvalidParameterError(f"A value of '{name}' must be a {kind}; got '{text}'.")
        return value


def format_label(label: object) -> str:
    """Format a level as a user would write it: the number 2.0 is '2'."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
