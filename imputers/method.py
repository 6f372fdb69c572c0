"""The interface of an imputation method.

Each method is a frozen dataclass in its own module of `imputers.catalog`, which is named after it.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from threading import RLock
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import msgspec
import pandas as pd

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.data.missing_index import compute_missing_mask
from imputers.data.structure import INDEPENDENT_ROWS, RowStructure
from imputers.design import DerivedFeatures, Rows, Task
from imputers.encoding import Encoding
from imputers.events import Event, Log, TextEvent, Topic
from imputers.schema import Role, Schema
from imputers.validation import validate_type
lazy from imputers.models.pooling import Analysis


class Group(StrEnum):
    """The headings under which methods are listed, in display order."""

    RECOMMENDED = "Recommended"
    SIMPLE = "Simple imputation"
    REGRESSION = "Regression"
    DONORS = "Donors"
    TREES = "Trees and kernels"
    JOINT = "Joint models"
    ORDER = "Row order"
    INFORMATION = "Missing as information"
    DELETION = "Deletion"
    RESAMPLING = "Resampling"


# CPU microseconds per cell of a 20-column table, accurate enough to tell seconds from minutes and hours.
_CELL_MICROSECONDS_BY_GROUP = {
    Group.RECOMMENDED: 1.0,
    Group.REGRESSION: 0.4,
    Group.DONORS: 1.0,
    Group.TREES: 40.0,
    Group.JOINT: 1.5,
}
_MIN_CELL_MICROSECONDS = 0.03


@dataclass(frozen=True, kw_only=True)
class About:
    """A method's metadata, for pages, help and reports.

    Parameters
    ----------
    title : str
        Display name.
    group : Group
        The heading under which the method is listed.
    categories, variance : str
        How it treats a categorical column, and its effect on variance.
    assumes, use, source : str
        Its assumptions, when to use it, and a literature reference.
    copies_values : bool, default False
        Whether imputed values can be observed values of other rows.

    Examples
    --------
    >>> import imputers
    >>> imputers.methods()["pmm"].about.copies_values
    True
    """

    title: str
    group: Group
    categories: str
    assumes: str
    variance: str
    use: str
    source: str
    copies_values: bool = False


def param[T](
    default: T, *, doc: str, low: float | None = None, high: float | None = None, column: bool = False
) -> T:
    """Declare a setting of a method, as a dataclass field.

    Parameters
    ----------
    default : object
        The default value.
    doc : str
        Help text, shown in forms and by ``gaplens methods``.
    low, high : float, optional
        Inclusive bounds of a numeric setting.
    column : bool, default False
        Whether the value is a column name.

    Examples
    --------
    >>> from imputers.method import param
    >>> param(5, low=1, doc="Size of the donor pool.").default
    5
    """
    return field(default=default, metadata={"doc": doc, "low": low, "high": high, "is_column_name": column})


@dataclass(frozen=True)
class Setting:
    """The description of one field of a method, for forms, help and recipe validation."""

    name: str
    type: Any
    default: Any
    doc: str
    low: float | None
    high: float | None
    is_column_name: bool

    def validate_value(self, value: object, method_name: str) -> Any:
        """Convert `value` to the setting's type and check its bounds."""
        description = f"The setting '{self.name}' of {method_name}"
        converted = validate_type(value, self.type, description)
        if type(converted) in (int, float):
            bounded_type: Any = Annotated[float, msgspec.Meta(ge=self.low, le=self.high)]
            validate_type(converted, bounded_type, description)
        return converted


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A method is fitted to some rows and proposes values for missing cells. It never writes to the table.

    The callable that `fit` returns must be picklable (a `functools.partial` of a module-level function is),
    must not reference the Task, and may be called again on new rows. Heavy libraries are imported lazily.

    The class attributes declare the method's capabilities. Other code reads those, and never tests `name`.
    """

    name: ClassVar[str]
    about: ClassVar[About]

    is_exact: ClassVar[bool] = False
    """Imputed values are not rounded or clipped for plausibility; only declared bounds apply."""
    has_normal_draws: ClassVar[bool] = False
    """It draws from a normal model, so imputed values are not rounded or clipped when m > 1."""
    min_observed_per_group: ClassVar[int] = 10
    """With `by=`, a group with fewer observed values is imputed from the whole table."""
    handles_groups: ClassVar[bool] = False
    """It implements `by=` itself, through `Block.groups`."""
    keeps_rows: ClassVar[bool] = True
    """The result has exactly the input's rows."""
    follows_row_order: ClassVar[bool] = False
    """A row's imputed values depend on the adjacent rows, so the table cannot be sampled or partitioned."""

    uses_structure: ClassVar[bool] = False
    """It models the dependence between the rows of a cluster itself."""
    uses_cluster_context: ClassVar[bool] = False
    """On a clustered table, it gets cluster means and adjacent visits as additional predictors."""
    uses_level_effects: ClassVar[bool] = False
    """A category with too many levels to dummy-code predicts through its shrunken level effects."""

    is_default: ClassVar[bool] = False
    is_adaptive: ClassVar[bool] = False
    """It chooses a model for each column from the data."""
    accepts_analysis: ClassVar[bool] = False
    """It can be made compatible with an analysis model; see `bind_analysis`."""
    is_complete_case: ClassVar[bool] = False
    """It drops incomplete rows."""
    uses_donors: ClassVar[bool] = False
    """It copies or averages the values of similar rows, so it cannot leave the observed range."""
    ignores_predictors: ClassVar[bool] = False
    """It imputes each column from that column's own distribution."""
    has_fixed_parameters: ClassVar[bool] = False
    """Its draws omit parameter uncertainty (improper imputation), so pooled intervals are too narrow."""

    cell_microseconds: ClassVar[float | None] = None
    """Approximate CPU time per cell of a 20-column table. None means the typical value for its group."""
    max_advised_features: ClassVar[int | None] = None
    """It is too slow to be suggested for a table with more encoded features."""

    @property
    def draws(self) -> bool:
        """Whether imputed values are random draws, which can be pooled, rather than point predictions."""
        return False

    @property
    def balances_iterations(self) -> bool:
        """Whether a single imputation takes each row from one of the chain's last iterations."""
        return False

    @property
    def analysis_formula(self) -> str | None:
        """The formula of the analysis model that the imputations are compatible with, if any."""
        return None

    @classmethod
    def get_summary(cls) -> str:
        """Return the first paragraph of the class docstring, on one line."""
        return " ".join((cls.__doc__ or "").split("\n\n")[0].split())

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        """Return the description of each setting, by name."""
        return _collect_settings(cls)

    def get_params(self) -> dict[str, Any]:
        """Return the value of each setting, by name."""
        return {name: getattr(self, name) for name in self.settings()}

    def bind_analysis(self, analysis: Analysis) -> Self:
        """Return the method configured to be compatible with `analysis`, or `self` if nothing changes."""
        return self

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        """Return the methods to which some of `block.targets` are delegated, by column index."""
        return {}

    def create_derived_features(self, block: Block, encoding: Encoding) -> Sequence[DerivedFeatures]:
        """Return additional predictors for `block.targets`, its columns in the chained equations."""
        return ()

    def uses_logistic_model(self, *, has_classes: bool, is_nominal: bool) -> bool:
        """Whether such a column is drawn by Bayesian logistic regression, not by the model in the title.

        `has_classes` means categorical or two-valued; `is_nominal` means three or more unordered levels.
        """
        return False

    def estimate_runtime_seconds(self, row_count: int, feature_count: int) -> float:
        """Estimate the order of magnitude of the CPU time for one imputed dataset."""
        group = self.about.group
        microseconds = self.cell_microseconds or _CELL_MICROSECONDS_BY_GROUP.get(
            group, _MIN_CELL_MICROSECONDS
        )
        if isinstance(self, ColumnModel) or group in (Group.TREES, Group.RECOMMENDED):
            # With one model per column, the cost of a cell grows with the number of predictors.
            microseconds *= max(1, (feature_count + 20) / 40)
        return 1e-6 * microseconds * row_count * feature_count


@cache
def _collect_settings(method_class: type[Method]) -> dict[str, Setting]:
    type_hints = get_type_hints(method_class)
    return {
        spec.name: Setting(spec.name, type_hints[spec.name], spec.default, **spec.metadata)
        for spec in dataclasses.fields(method_class)
    }


type Filler = Callable[[Rows, Rng], Vector]
"""A fitted column model: returns one value per row, in the table's units."""


@dataclass(frozen=True, kw_only=True)
class ColumnModel(Method):
    """Base class of methods that predict or draw one column from the others, in chained equations.

    Examples
    --------
    >>> import imputers
    >>> from imputers.method import ColumnModel
    >>> issubclass(imputers.methods()["pmm"], ColumnModel)
    True
    """

    needs_iterations: ClassVar[bool] = False
    """It is fitted to its own column's imputed values, so it iterates even with one incomplete column."""

    @abstractmethod
    def fit(self, task: Task, rng: Rng) -> Filler:
        """Fit to `task.known`, which has at least 3 rows and 2 distinct values, and possibly no predictor."""

    def reconcile_values(self, column: int, rows: Rows, values: Vector) -> Vector:
        """Restore any equality between rows that was lost by shifting or redrawing `values` row by row."""
        return values


class FitCache:
    """Thread-safe cache of the results that all imputations of one table have in common."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._results: dict[object, Any] = {}

    def get_or_compute[T](self, key: object, compute: Callable[[], T]) -> T:
        """`compute` must not use an imputation's random stream, since any imputation may call it first."""
        with self._lock:
            if key not in self._results:
                self._results[key] = compute()
            result: T = self._results[key]
            return result


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of a table and their context, as passed to a `TableModel` or a `Reshaper`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from imputers.data.dataframe import as_table
    >>> from imputers.events import Log
    >>> from imputers.method import Block
    >>> table = as_table(pd.DataFrame({"age": [31.5, None, 52.5], "bmi": [22.1, 27.4, 24.9]}))
    >>> block = Block(table.values, table.schema, targets=np.array([0]), usable=np.arange(2), log=Log())
    >>> block.missing_mask.sum(axis=0).tolist()
    [1, 0]
    """

    values: Matrix
    """All columns, with NaN in empty cells. Read-only."""
    schema: Schema
    targets: Index
    """The columns to impute. In `fit`, every column that the filler may later be asked for."""
    usable: Index
    """The columns that a model may be fitted to, targets included. Each has an observed value."""
    log: Log
    seed: int = 0
    """The recipe's seed, for cached computations that need random numbers."""
    groups: Index | None = None
    """With `handles_groups`, each row's `by=` group, or -1. New rows use the codes from fitting."""
    fit_cache: FitCache = field(default_factory=FitCache)
    not_applicable: Mapping[int, Mask] = field(default_factory=dict)
    is_single_imputation: bool = False
    """One imputed dataset is being made, and the fit is not retained for new rows."""
    structure: RowStructure = INDEPENDENT_ROWS
    """The clusters, times and weights of these rows."""

    @cached_property
    def missing_mask(self) -> Mask:
        """The empty cells, excluding those that are not applicable."""
        return compute_missing_mask(self.values, self.not_applicable)

    @property
    def imputable_columns(self) -> Index:
        """The targets with the role "fill". Only a `Reshaper` has other targets."""
        return self.targets[self.schema.roles[self.targets] == Role.FILL]

    def get_encoding(self) -> Encoding:
        """Return the encoding of the usable columns, with a feature for every level."""
        return self.fit_cache.get_or_compute(
            Encoding,
            lambda: Encoding.fit(self.values, self.schema, self.usable, include_reference_level=True),
        )

    def record_event(self, event: Event, column: int | None = None) -> None:
        """Log `event`, attributed to the column with index `column` if one is given."""
        if column is not None:
            event = msgspec.structs.replace(event, column=self.schema.names[column])
        self.log.record_event(event)

    def note(self, topic: Topic, message: str, column: int | None = None, count: int | None = None) -> None:
        """Log a free-text event. `column` is a column index, and `count` a number of cells."""
        self.record_event(TextEvent(topic, message, count=None if count is None else int(count)), column)


type TableFiller = Callable[[Block, Rng], Matrix]
"""A fitted table model: returns a matrix of the block's shape, or one row that is broadcast.

Only the missing cells of the targets are read. NaN leaves a cell missing, and the filler must then log the
reason under `Topic.LEFT_EMPTY`.
"""


@dataclass(frozen=True, kw_only=True)
class TableModel(Method):
    """Base class of methods that impute all their target columns at once.

    Examples
    --------
    >>> import imputers
    >>> from imputers.method import TableModel
    >>> issubclass(imputers.methods()["knn"], TableModel)
    True
    """

    @abstractmethod
    def fit(self, block: Block, rng: Rng) -> TableFiller:
        """Fit once per imputation. Except for new rows, the filler is called with this same block."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape:
    """Changes to a block's rows, columns and levels. Each default means no change.

    Examples
    --------
    >>> import numpy as np
    >>> from imputers.method import Reshape
    >>> reshape = Reshape(rows=np.array([0, 2]), dropped_columns=(1,))  # keep two rows, drop one column
    >>> reshape.added_columns is None
    True
    """

    rows: Index | None = None
    """The source row of each output row, ascending. Rows may repeat."""
    dropped_columns: tuple[int, ...] = ()
    added_columns: pd.DataFrame | None = None
    """New columns, with one row per output row. The engine makes their names unique."""
    levels: Mapping[int, pd.Index] = field(default_factory=dict)
    """Extended level lists, with the existing levels first. Such a column becomes unordered."""
    imputed_values: Matrix | None = None
    """Values for the targets' missing cells in the output rows, in the form that a `TableFiller` returns."""


type ReshapeFunction = Callable[[Block, Rng], Reshape]
"""A fitted reshaper."""


@dataclass(frozen=True, kw_only=True)
class Reshaper(Method):
    """Base class of methods that add or drop rows, columns or levels. They run once, before the others.

    Examples
    --------
    >>> import imputers
    >>> from imputers.method import Reshaper
    >>> issubclass(imputers.methods()["listwise"], Reshaper)
    True
    """

    is_exact: ClassVar[bool] = True

    @abstractmethod
    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        """Fit to `block`, whose targets are all the assigned columns, empty ones and any role included."""

    def get_next_method(self) -> Method | None:
        """Return the method that imputes its columns after reshaping, if any."""
        return None


REGISTERED_METHODS: dict[str, type[Method]] = {}
"""The methods imported so far. `imputers.catalog.methods` imports and returns all of them."""


def register[M: type[Method]](name: str) -> Callable[[M], M]:
    """Return a class decorator that registers a method.

    Parameters
    ----------
    name : str
        The name used in recipes and with ``--method``. It must equal the name of the method's module.

    Examples
    --------
    >>> from imputers.catalog.pmm import MeanMatching  # decorated with @register("pmm")
    >>> MeanMatching.name
    'pmm'
    """

    def register_class(method_class: M) -> M:
        method_class.name = name
        REGISTERED_METHODS[name] = method_class
        return method_class

    return register_class
