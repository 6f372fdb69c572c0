"""The Recipe: every setting that determines a result's cells, stored as versioned JSON with no code."""

from typing import Annotated, Any, Literal

import msgspec

from imputers.errors import InvalidParameterError, ReadError
from imputers.rule_types import Rule
from imputers.schema import Column, DetectionKind, Kind, RecipeStruct
from imputers.validation import validate_type

VERSION = 2
DEFAULT_IMPUTATION_COUNT = 20
"""The number of imputed datasets (m) for a pooled analysis."""
_VERSION_1_SETTINGS: dict[str, dict[str, Any]] = {
    "smcfcs": {"flexible": False},
    "blend_draws": {"flexible": False},
}
"""Per method, the value that a setting added since version 1 must have to give the same cells."""
_MAX_COUNT = 10_000_000
_MAX_SHIFT = 1e30
"""Far beyond any real shift, and small enough that sums of squares stay finite."""
Goal = Literal["analysis", "closest", "prediction"]
AbsentRowPolicy = Literal["add", "ignore"]

type _Year = Annotated[int, msgspec.Meta(ge=1000, le=9000)]


class ReadOptions(RecipeStruct, frozen=True, kw_only=True):
    """How to read a file. An option that is None is detected from the file.

    Parameters
    ----------
    encoding, separator : str, optional
        The text encoding and the field separator.
    decimal : {".", ","}, optional
    header_row : int, optional
        The line that holds the column names, counting from 1; 0 if there is no header.
    dates : {"day-first", "month-first"}, optional
    sheet : str, optional
        The name of a workbook's sheet.
    empty_rows : {"keep", "skip"}, optional
        Whether a row of empty cells is a record with every value missing, or a spacer. "keep" also makes
        records of label rows, subtotals and notes.
    label_rows : int, optional
        The number of rows between the header and the first record, such as units or question texts.
    column_names : tuple of str
        The first column names. They identify the sheet and the header row, if those are not given.
    years : tuple of (str, int, int)
        A column with two-digit years, and the first and last year that they stand for.

    Examples
    --------
    >>> from imputers.recipe import ReadOptions
    >>> ReadOptions(separator=";", decimal=",").decimal
    ','
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: Annotated[int, msgspec.Meta(ge=0, le=_MAX_COUNT)] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    sheet: str | None = None
    empty_rows: Literal["keep", "skip"] | None = None
    label_rows: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None
    column_names: tuple[str, ...] = ()
    years: tuple[tuple[str, _Year, _Year], ...] = ()


class Step(RecipeStruct, frozen=True):
    """A method with its settings.

    Parameters
    ----------
    method : str
        A key of `imputers.methods()`.
    params : dict
        The settings that differ from the method's defaults.

    Examples
    --------
    >>> from imputers.recipe import Recipe, Step
    >>> Recipe(per_column={"income": Step("pmm", {"donors": 3})}).get_step("income")
    Step(method='pmm', params={'donors': 3})
    """

    method: str
    params: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)


class Shift(RecipeStruct, frozen=True, kw_only=True):
    """A delta adjustment: moves a column's imputed values away from what MAR implies.

    Parameters
    ----------
    add, scale : float
        An imputed number becomes `scale * value + add`. For a category, `add` is added to the log-odds.
    level : str, optional
        The level whose log-odds change. With None, `add` applies to each step up the order of the levels.
    where : str, optional
        A condition. Only the imputed values in the rows where it is true are shifted.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import impute
    >>> from imputers.recipe import Shift
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1.5, 2.5, None, 4.5, 5.5]})
    >>> result = impute(frame, "pmm", shifts={"y": Shift(add=100)})
    >>> bool(result.completed()["y"][2] > 100)
    True
    """

    add: float = 0.0
    scale: float = 1.0
    level: str | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        if not (abs(self.add) <= _MAX_SHIFT and abs(self.scale) <= _MAX_SHIFT):
            raise InvalidParameterError(
                f"A shift's `add` and `scale` must be at most {_MAX_SHIFT:g} in magnitude; got {self.add:g} "
                f"and {self.scale:g}."
            )


class Facts(RecipeStruct, frozen=True, kw_only=True):
    """The declarations and rules that one kind of detection found."""

    columns: dict[str, Column] = {}  # noqa: RUF012
    rules: tuple[Rule, ...] = ()


class Detected(RecipeStruct, frozen=True, kw_only=True):
    """What was detected in a table and not declared by the user. It applies to a later file too."""

    facts: dict[DetectionKind, Facts] = {}  # noqa: RUF012
    read: ReadOptions = ReadOptions()


class Record(RecipeStruct, frozen=True, kw_only=True):
    """The kinds, methods and iteration count of a finished run. A later run enforces these kinds."""

    kinds: dict[str, Kind]
    methods: dict[str, str]
    rounds: int


class Recipe(RecipeStruct, frozen=True, kw_only=True, omit_defaults=False):
    """Every setting that determines the cells of a result.

    Defaults are serialized too, so that a later change of a default cannot change a stored recipe.

    Parameters
    ----------
    version : int
        The format version.
    read : ReadOptions
    method, params
        The main method's name and settings.
    columns, rules, per_column, by, shifts, m, seed, iterations, plausible, constrained, detect, absent_rows
        As for `impute`.
    detected : Detected, optional
        What was detected in the table that this recipe was run on.
    predictor_selection : {"partial", "marginal"}
        How predictors are selected for a column with too few observed values for all of them: by what each
        adds to the others, or by its correlation with the column alone.
    record : Record, optional
        What the run that produced this recipe detected and selected.

    Examples
    --------
    >>> from imputers import Recipe
    >>> recipe = Recipe(method="pmm").replace(m=20)
    >>> Recipe.from_json(recipe.to_json()) == recipe
    True
    """

    version: int = VERSION
    read: ReadOptions = ReadOptions()
    columns: dict[str, Column] = {}  # noqa: RUF012
    rules: tuple[Rule, ...] = ()
    method: str = "auto"
    params: dict[str, Any] = {}  # noqa: RUF012
    per_column: dict[str, Step] = {}  # noqa: RUF012
    by: tuple[str, ...] = ()
    shifts: dict[str, Shift] = {}  # noqa: RUF012
    m: Annotated[int, msgspec.Meta(ge=1, le=_MAX_COUNT)] = 1
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    iterations: Annotated[int, msgspec.Meta(ge=1, le=_MAX_COUNT)] | None = None
    plausible: bool = True
    predictor_selection: Literal["partial", "marginal"] = "partial"
    constrained: bool = True
    detect: tuple[DetectionKind, ...] = tuple(DetectionKind)
    absent_rows: AbsentRowPolicy | None = None
    detected: Detected | None = None
    record: Record | None = None

    def replace(self, **changes: Any) -> Recipe:
        """Return a validated copy with `changes` applied and `record` cleared."""
        return validate_type(msgspec.structs.asdict(self) | {"record": None} | changes, Recipe, "The recipe")

    def get_step(self, column: str) -> Step:
        """Return the method and settings for the column of this name."""
        return self.per_column.get(column, Step(self.method, self.params))

    @property
    def steps(self) -> list[Step]:
        """The main method, followed by the per-column methods."""
        return [Step(self.method, self.params), *self.per_column.values()]

    def to_json(self) -> str:
        """Serialize the recipe as indented JSON."""
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Recipe:
        """Parse and validate the output of `to_json`."""
        remedy = "Use a recipe that Gaplens exported."
        try:
            fields = msgspec.json.decode(text)
        except (ValueError, RecursionError) as error:
            raise ReadError(f"The recipe cannot be read: {error}. {remedy}") from None
        version = fields.get("version") if isinstance(fields, dict) else None
        if type(version) is not int or version < 1:
            raise ReadError(f"This is not a recipe: it has no format version. {remedy}")
        if version > VERSION:
            raise ReadError(
                f"The recipe has format version {version}, and this Gaplens reads up to version {VERSION}. "
                "Upgrade Gaplens to open it."
            )
        return migrate_recipe(validate_type(fields, cls, "The recipe"))


def migrate_recipe(recipe: Recipe) -> Recipe:
    """Convert a version 1 recipe to the current version, by writing out the settings that were implicit."""
    if recipe.version == VERSION:
        return recipe
    per_column = dict(recipe.per_column)
    for name, method in recipe.record.methods.items() if recipe.record else ():
        if (step := recipe.get_step(name)).method == "auto":
            # The settings of `auto` were those of `residual`.
            per_column[name] = Step(method, step.params if method == "residual" else {})
    main_step = _migrate_step(Step(recipe.method, recipe.params))
    iterations = recipe.iterations
    if recipe.record and iterations is None and recipe.record.rounds > 1:
        iterations = recipe.record.rounds  # the stopping rule has changed
    return msgspec.structs.replace(
        recipe,
        version=VERSION,
        params=main_step.params,
        per_column={name: _migrate_step(step) for name, step in per_column.items()},
        iterations=iterations,
        constrained=recipe.record is None,
        detect=(),
        absent_rows="ignore",
        predictor_selection="marginal",
    )


def _migrate_step(step: Step) -> Step:
    return Step(step.method, _VERSION_1_SETTINGS.get(step.method, {}) | step.params)
