"""The Table: typed values, their Schema, and the Source that they were parsed from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.appended_columns import build_declared_table, remove_rounding_errors, truncate_schema
from imputers.data.coded_cells import CodedCells
from imputers.data.detection import Detection, collect_questions, restart_detection, run_detectors
from imputers.data.metadata import DetectedFormat, ParseMetadata
from imputers.data.missing_index import compute_missing_mask
from imputers.data.structure import RowStructure
from imputers.errors import InvalidParameterError
from imputers.events import Event
from imputers.expressions.compiler import compile_expression
from imputers.questions import Question
from imputers.recipe import Detected, ReadOptions, Recipe
from imputers.rule_types import Rule
from imputers.schema import UNDECLARED, Column, ColumnEdits, DetectionKind, Kind, Role, Schema, format_label
from imputers.validation import validate_type


class Source(ABC):
    """A private copy of the user's input. Tables are parsed from it, and exports stream it again."""

    name: str
    options: ReadOptions
    """The read options that the user set."""
    detected_options: ReadOptions = ReadOptions()
    """The read options that were detected, and that a later file of the same kind shares."""
    weight_name: str | None = None
    """The column that the file declares as its case weight."""
    understood: DetectedFormat

    @property
    @abstractmethod
    def digest(self) -> str:
        """SHA-256 of the whole content."""

    @abstractmethod
    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        """Parse the source, inferring what is not declared. `like`, an earlier table of it, may be reused."""

    @abstractmethod
    def get_raw_text(self, rows: slice, columns: Sequence[int]) -> list[list[str]]:
        """Return the unparsed cells of `rows`, as one list per column."""

    def inherit_options(self, inherited: ReadOptions) -> Source:
        """Return the source read with an earlier file's `detected_options`; itself if nothing changes."""
        return self

    def find_questions(self, table: Table) -> list[Question]:
        """Return what is ambiguous in the way that `table` was read."""
        return []

    def build_frame(
        self, values: Matrix, schema: Schema, rows: Index | None, added_rows: Mask | None = None
    ) -> pd.DataFrame:
        """Convert stored `values` to a DataFrame.

        `rows` are their source rows; None means all. The rows of `added_rows` take no cell from the source.
        """
        decoded_columns = {
            column: decode_column(values[:, column], schema, column)
            for column in np.flatnonzero(~schema.is_numeric).tolist()
        }
        frame = assemble_frame(values, decoded_columns).set_axis(list(schema.names), axis=1)
        return frame if rows is None else frame.set_axis(rows)


def assemble_frame(values: Matrix, replacements: Mapping[int, Any]) -> pd.DataFrame:
    """Wrap `values`, with some columns replaced. The frame shares their memory unless they are read-only."""
    frames = []
    for is_replaced, adjacent_columns in groupby(range(values.shape[1]), replacements.__contains__):
        columns = list(adjacent_columns)
        if is_replaced:
            frames.append(pd.DataFrame({column: replacements[column] for column in columns}, copy=False))
        else:
            block = values[:, columns[0] : columns[-1] + 1]
            frames.append(pd.DataFrame(block, columns=columns, copy=not values.flags.writeable))
    return pd.concat(frames, axis=1)


def decode_column(values: Vector, schema: Schema, column: int) -> Any:
    """Convert one column's stored values to an array of numbers, dates or labels."""
    kind = schema.get_kind(column)
    if kind == Kind.NUMBER:
        return values
    empty_mask = np.isnan(values)
    if kind == Kind.DATE:
        timestamps = np.rint(np.where(empty_mask, 0, values) * 1e6).astype("int64").view("datetime64[us]")
        return np.where(empty_mask, np.datetime64("NaT", "us"), timestamps)
    codes, levels = np.where(empty_mask, -1, values).astype(np.intp), schema.levels[column]
    if schema.is_categorical[column]:
        return pd.Categorical.from_codes(codes, levels, ordered=kind == Kind.ORDERED)
    if levels.dtype.kind in "iuf":
        has_empty = empty_mask.any()
        labels = pd.array(levels.to_numpy()) if has_empty else levels.to_numpy()
        return pd.api.extensions.take(labels, codes, allow_fill=has_empty)
    return levels.astype("str").array.take(codes, allow_fill=True)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """An immutable typed table, as `read` and `as_table` return it.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        Column-major float64, with NaN in empty cells. Numbers are stored as they are, dates as seconds
        since 1970, and every other kind as codes into `schema.levels`.
    schema : Schema
    source : Source
    events : tuple of Event
        What reading skipped, assumed or could not decide, and what was detected.
    structure : RowStructure
        The clusters, time and other design columns, whether declared or detected.
    questions : tuple of Question
        What detection found ambiguous.

    Examples
    --------
    >>> import imputers
    >>> table = imputers.read(b"age,city\\n31,Oslo\\n,Bern\\n")
    >>> table.shape, int(table.missing.sum())
    ((2, 2), 1)
    """

    values: Matrix
    schema: Schema
    source: Source
    events: tuple[Event, ...] = ()
    declared_missing_rows: Mapping[int, Index] = field(default_factory=dict)
    """Per column, the rows that are missing because of a declared code or valid range."""
    parse_metadata: ParseMetadata = field(default_factory=ParseMetadata)
    detection_state: Detection | None = None
    """None for a table on which no detector has run."""

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __repr__(self) -> str:
        return f"<Table {self.source.name!r}: {self.shape[0]:,} rows, {self.shape[1]:,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def frame(self) -> pd.DataFrame:
        """The typed DataFrame, with NaN or NA in empty cells."""
        return self.build_frame(self.values, self.schema, None)

    @property
    def source_column_count(self) -> int:
        return self.shape[1] - len(self.schema.appended_names)

    def build_frame(
        self, values: Matrix, schema: Schema, rows: Index | None, added_rows: Mask | None = None
    ) -> pd.DataFrame:
        """Call `Source.build_frame`, and add the appended columns."""
        if not self.schema.appended_names:
            return self.source.build_frame(values, schema, rows, added_rows)
        count = self.source_column_count
        frame = self.source.build_frame(values[:, :count], truncate_schema(schema, count), rows, added_rows)
        return pd.concat(
            [frame, self.decode_appended_columns(values[:, count:]).set_axis(frame.index)], axis=1
        )

    def decode_appended_columns(self, values: Matrix) -> pd.DataFrame:
        """Convert the stored `values` of the appended columns to a DataFrame."""
        return pd.DataFrame(
            {
                name: decode_column(
                    remove_rounding_errors(column_values), self.schema, self.schema.get_index(name)
                )
                for name, column_values in zip(self.schema.appended_names, values.T, strict=True)
            }
        )

    @cached_property
    def structure(self) -> RowStructure:
        return RowStructure.from_values(self.values, self.schema).with_coded_cells(self.coded_cells)

    @cached_property
    def coded_cells(self) -> CodedCells:
        return CodedCells.from_table(self)

    @property
    def detection(self) -> Detection:
        return self.detection_state or Detection(user_declarations=self.schema.declared)

    @property
    def user_declarations(self) -> dict[str, Column]:
        """The declarations without the detected ones, which `schema.declared` includes."""
        return dict(self.detection.user_declarations)

    @property
    def detected_rules(self) -> tuple[Rule, ...]:
        return tuple(rule for findings in self.detection.findings.values() for rule in findings.rules)

    @property
    def detected(self) -> Detected:
        """What was detected, as a recipe stores it."""
        return Detected(facts=self.detection.facts, read=self.source.detected_options)

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        return collect_questions(self.complete_detection())

    def complete_detection(self) -> Table:
        """Return the table with the findings of the deferred detectors too. The result is cached."""
        return self if len(self.detection.findings) == len(self.detection.kinds) else self._completed_table

    @cached_property
    def _completed_table(self) -> Table:
        detection = self.detection
        return run_detectors(self, [kind for kind in detection.kinds if kind not in detection.findings])

    def get_detectable_mask(self, kind: DetectionKind) -> Mask:
        """Return the mask of the columns for which the user has not turned `kind` off."""
        mask = np.ones(len(self.schema), dtype=bool)
        for name, declaration in self.schema.declared.items():
            mask[self.schema.get_index(name)] = kind not in declaration.skip_detection
        mask[self.source_column_count :] = False
        return mask

    @cached_property
    def not_applicable(self) -> Mapping[int, Mask]:
        """For each column with a not-applicable condition or code, the empty cells that it marks."""
        masks = dict(self.coded_cells.not_applicable)
        for column, rows in self.parse_metadata.not_applicable_rows.items():
            masks[column] = np.isin(np.arange(self.shape[0]), rows) | masks.get(column, False)
        for name, declaration in self.schema.declared.items():
            if declaration.not_applicable:
                column = self.schema.get_index(name)
                condition = compile_expression(declaration.not_applicable, self.schema)
                is_true = condition.evaluate(lambda index: self.values[:, index]) == 1
                masks[column] = is_true & np.isnan(self.values[:, column]) | masks.get(column, False)
        return masks

    @cached_property
    def missing(self) -> Mask:
        """The mask of missing values: empty cells, except those that are not applicable."""
        return compute_missing_mask(self.values, self.not_applicable)

    def get_incomplete_columns(self) -> Index:
        """Return the imputable columns with both missing and observed values, by descending missing count."""
        missing_counts = self.missing.sum(axis=0)
        has_observed = ~np.isnan(np.fmax.reduce(self.values))
        columns = np.flatnonzero((self.schema.roles == Role.FILL) & (missing_counts > 0) & has_observed)
        return columns[np.argsort(-missing_counts[columns], kind="stable")]

    def get_raw_text(self, rows: slice = slice(None), columns: Sequence[int] | None = None) -> pd.DataFrame:
        """Return the unparsed cells of `rows`."""
        columns = range(self.shape[1]) if columns is None else columns
        row_range = range(self.shape[0])[rows]
        rows, cells = (
            slice(row_range.start, row_range.stop),
            np.full((len(row_range), len(columns)), "", object),
        )
        is_in_source = np.array(columns, dtype=np.intp) < self.source_column_count
        source_columns = np.compress(is_in_source, columns).tolist()
        source_cells = np.array(self.source.get_raw_text(rows, source_columns), dtype=object)
        cells[:, is_in_source] = source_cells.reshape(len(source_columns), len(row_range)).T
        for position in np.flatnonzero(~is_in_source).tolist():
            values = self.values[rows, columns[position]]
            cells[~np.isnan(values), position] = self.format_values(
                columns[position], values[~np.isnan(values)]
            )
        return pd.DataFrame(cells, index=row_range, columns=self.schema.get_names(columns), dtype=object)

    def format_values(self, column: int, values: Sequence[float] | Vector) -> list[str]:
        """Format stored `values` in the notation of `column`."""
        stored_values = np.asarray(values, dtype=float)
        if column in self.parse_metadata.formats:
            return self.parse_metadata.formats[column].format_values(stored_values).to_pylist()
        decoded_values = pd.Series(decode_column(stored_values, self.schema, column)).tolist()
        return [format_label(value) for value in decoded_values]

    def declare(self, name: str, /, **fields: Any) -> Table:
        """Return a table with these declarations added for one column.

        Parameters
        ----------
        name : str
            The column's name.
        **fields
            Fields of `Column`.

        Examples
        --------
        >>> import imputers
        >>> table = imputers.read(b"age\\n31\\n-999\\n")
        >>> int(table.declare("age", missing=["-999"]).missing.sum())
        1
        """
        return self.update_declarations({name: fields})

    def update_declarations(self, edits: ColumnEdits) -> Table:
        """Apply `declare` to several columns at once."""
        schema, declared = self.schema, self.user_declarations
        for name, fields in edits.items():
            if not fields.get("derived"):
                schema.get_index(name)  # raises for an unknown name
            current_fields = msgspec.structs.asdict(declared.get(name, UNDECLARED))
            declaration = validate_type(current_fields | dict(fields), Column, f"The declaration of '{name}'")
            schema.get_indices(declaration.predictors or ())  # raises for an unknown name
            for field_name, (low, high) in {"bounds": declaration.bounds, "valid": declaration.valid}.items():
                if low is not None and high is not None and low > high:
                    raise InvalidParameterError(
                        f"`{field_name}` of '{name}' must run from low to high; got {low:g} to {high:g}. "
                        "Swap its ends."
                    )
            # An appended column is removed with its formula.
            declared[name] = (
                UNDECLARED if name in self.schema.appended_names and not declaration.derived else declaration
            )
        return self.replace_detection(replace(self.detection, user_declarations=declared))

    def replace_declarations(self, declared: Mapping[str, Column]) -> Table:
        """Return a table with these declarations, and with what is detected beside them.

        A field that repeats a detected value remains a detected one.
        """
        previous, user_declarations = self.user_declarations, {}
        for name, declaration in declared.items():
            previous_declaration, effective = (
                previous.get(name, UNDECLARED),
                self.schema.declared.get(name, UNDECLARED),
            )
            unchanged_fields = {
                field_name: getattr(previous_declaration, field_name)
                for field_name, value in declaration.get_declared_fields().items()
                if value == getattr(effective, field_name)
            }
            user_declarations[name] = msgspec.structs.replace(declaration, **unchanged_fields)
        return self.replace_detection(replace(self.detection, user_declarations=user_declarations))

    def inherit_options(self, inherited: ReadOptions) -> Table:
        """Return the table read with an earlier file's conventions, wherever its own file is ambiguous."""
        source = self.source.inherit_options(inherited)
        if source is self.source:
            return self
        return restart_detection(build_declared_table(source, self.user_declarations), self.detection)

    def apply_recipe(self, recipe: Recipe) -> Table:
        """Return the table with the declarations, detection settings and detected facts of `recipe`."""
        if recipe.detected and (table := self.inherit_options(recipe.detected.read)) is not self:
            return table.apply_recipe(recipe)
        detection = replace(
            self.detection,
            user_declarations=self.user_declarations | recipe.columns,
            kinds=tuple(kind for kind in self.detection.kinds if kind in recipe.detect),
        )
        if recipe.detected and recipe.detected.facts != detection.facts:
            detection = replace(detection, recorded=recipe.detected.facts)
        return self.replace_detection(detection)

    def replace_detection(self, detection: Detection) -> Table:
        """Return the table for the inputs of `detection`, running the detectors again if they can differ."""
        declared = {
            name: column for name, column in detection.user_declarations.items() if column != UNDECLARED
        }
        current = self.detection
        detection = replace(detection, user_declarations=declared, findings=current.findings)
        if detection == current:
            return self
        only_confirms_findings = (
            replace(detection, user_declarations=current.user_declarations) == current
            and detection.merge_declarations() == self.schema.declared
            and all(
                column.get_declared_fields().items()
                <= declared.get(name, UNDECLARED).get_declared_fields().items()
                for name, column in current.user_declarations.items()
            )
        )
        return (
            replace(self, detection_state=detection)
            if only_confirms_findings
            else restart_detection(self, detection)
        )
