"""Fit on one table and impute others. `Imputer`, `--fit-on` and partitioned datasets all use this."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix
from imputers.data.absent_rows import AbsentRows, find_absent_rows
from imputers.data.dataframe import TableLike, as_table
from imputers.data.detection import Detection
from imputers.data.missing_index import MissingIndex
from imputers.data.table import Table
from imputers.engine.api import declare_kinds, prepare_inputs
from imputers.engine.label_removal import remove_unused_labels
from imputers.engine.model_set import RunOptions
from imputers.engine.pipeline import FittedPipeline, run_pipeline
from imputers.errors import ImputationError
from imputers.events import Event, Progress, Topic, ignore_progress
from imputers.events.engine import ColumnNotImputed, EmptyReason, UnseenLevels
from imputers.events.origins import CellOrigin, OriginKind
from imputers.events.structure import TrainingColumnsAbsent
from imputers.expressions.compiler import compile_expression
from imputers.formatting import format_names
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.schema import Column, DetectionKind, Schema, format_label

_MAX_CHECKSUM_ROWS = 100
PER_CELL_KINDS = (DetectionKind.MISSING_CODES, DetectionKind.CENSORING)
"""The kinds that are detected in new rows too. The others are those of the training table."""


def fit(data: TableLike, recipe: Recipe | None = None, progress: Progress | None = None) -> FittedRecipe:
    """Fit a model for every column, including those that are complete in `data`.

    Parameters
    ----------
    data : DataFrame or Table
        The training table.
    recipe : Recipe, optional
        The default is `Recipe()`.
    progress : callable, optional
        Called with the completed fraction and a description of the current step.

    Returns
    -------
    FittedRecipe
        Its `fill` method imputes other tables.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Recipe, fit
    >>> fitted = fit(pd.DataFrame({"x": [1.0, 3.0]}), Recipe(method="mean"))
    >>> fitted.fill(pd.DataFrame({"x": [None, 10.0]})).completed()["x"].tolist()
    [2.0, 10.0]
    """
    table, recipe = prepare_inputs(data, recipe or Recipe())
    table = remove_unused_labels(table, recipe)
    options = RunOptions(retain_models=True, progress=progress or ignore_progress)
    result, pipeline = run_pipeline(table, recipe, options)
    return FittedRecipe(
        recipe=recipe,
        schema=table.schema,
        columns=(
            *table.schema.get_names(result.retained_columns),
            *result.get_extra_columns(flags=False).columns,
        ),
        events=tuple(event for event in result.events if event.topic != Topic.LEFT_EMPTY),
        pipeline=pipeline,
    )


@dataclass(frozen=True, eq=False)
class FittedRecipe:
    """A recipe with its models fitted to a training table. It is immutable: new rows never change it.

    Attributes
    ----------
    recipe : Recipe
    schema : Schema
        The training table's schema.
    columns : tuple of str
        The column names of the imputed training table.
    events : tuple of Event
        The choices, fallbacks and adjustments of fitting.
    """

    recipe: Recipe = field(repr=False)
    schema: Schema = field(repr=False)
    columns: tuple[str, ...]
    events: tuple[Event, ...] = field(repr=False)
    pipeline: FittedPipeline = field(repr=False)

    def fill(self, data: TableLike, *, batch: int = 0, add_rows: bool = False) -> Imputation:
        """Impute another table with the fitted models.

        Parameters
        ----------
        data : DataFrame or Table
            Columns are matched by name. Those that the training table lacks are passed through. One
            that this table lacks, such as the target, is treated as missing.
        batch : int
            Give each partition of one table a distinct number, so that their draws are independent.
            Different rows get independent draws in any case, and the same rows always get the same ones.
        add_rows : bool
            Whether missed visits and skipped time steps get rows, as the recipe's `absent_rows` says. By
            default the result has exactly the rows of `data`.

        Returns
        -------
        Imputation
        """
        table = as_table(data, detect=())
        if self.recipe.detected:
            table = table.inherit_options(self.recipe.detected.read)
        table = self._apply_training_declarations(table)
        training_columns = np.array(
            [self.schema.get_index(name) if name in self.schema else -1 for name in table.schema.names]
        )
        values = self._align_values(table, training_columns)
        structure = self.pipeline.plan.structure.encode_rows(values)
        structure = structure.with_coded_cells(table.coded_cells.reindex_columns(training_columns))
        unseen_masks = self._mask_unseen_levels(values)
        options = RunOptions(retain_models=True, batch=batch << 32 | _compute_checksum(table, data))
        aligned_table = Table(values, self.schema, table.source, detection_state=table.detection)
        absent_rows = self._find_absent_rows(table) if add_rows else None
        aligned_result, _ = run_pipeline(
            aligned_table, self.recipe, options, self.pipeline, unseen_masks, structure, absent_rows
        )
        unseen_events = [
            UnseenLevels(column=self.schema.names[column], count=int(mask.sum()))
            for column, mask in unseen_masks.items()
            if column not in structure.cluster_columns
        ]
        absent_names = self._find_absent_predictors(table)
        absent_events = [TrainingColumnsAbsent(absent_names)] if absent_names else []
        aligned_result = replace(
            aligned_result, events=(*aligned_result.events, *unseen_events, *absent_events)
        )
        return _restore_input_schema(aligned_result, table, training_columns)

    def _find_absent_rows(self, table: Table) -> AbsentRows | None:
        """Return the absent rows of `table`, with their times in the training codes."""
        training_column, column = self.pipeline.plan.structure.time_column, table.structure.time_column
        if training_column is None or column is None:
            return None
        absent_rows = find_absent_rows(table)
        if column not in table.schema.levels:
            return absent_rows
        codes = _match_levels(table.schema.levels[column], self.schema.levels[training_column])
        times = codes[absent_rows.times.astype(np.intp)]
        return AbsentRows(absent_rows.template_rows[times >= 0], times[times >= 0].astype(float))

    def _find_absent_predictors(self, table: Table) -> tuple[str, ...]:
        names = self.schema.get_names(np.flatnonzero(self.schema.is_predictor))
        return tuple(
            name for name in names if name not in table.schema and name not in self.schema.appended_names
        )

    def _apply_training_declarations(self, table: Table) -> Table:
        schema = self.schema
        absent_names = self._find_absent_predictors(table)
        if 2 * len(absent_names) <= schema.is_predictor.sum():  # otherwise it is probably another table
            absent_names = ()
        if absent_names := (*absent_names, *(name for name in self.recipe.by if name not in table.schema)):
            raise ImputationError(
                f"The new table lacks {format_names(dict.fromkeys(absent_names))}, which the training table "
                "has. Add those columns, empty if need be, or fit on a table without them."
            )
        declared: dict[str, Column] = {}
        for name, column in self.recipe.columns.items():
            if name in table.schema or (
                name in schema.appended_names
                and all(
                    input_name in table.schema or input_name in declared
                    for input_name in schema.get_names(
                        compile_expression(str(column.derived), schema).columns
                    )
                )
            ):
                declared[name] = column
        detection = Detection(
            user_declarations=table.user_declarations | declared,
            kinds=self.recipe.detect,
            recorded=self.recipe.detected.facts if self.recipe.detected else {},
            recorded_only_kinds=frozenset(DetectionKind) - set(PER_CELL_KINDS),
        )
        table = table.replace_detection(detection).complete_detection()
        return declare_kinds(table, dict(zip(schema.names, schema.kinds.tolist(), strict=True)))

    def _align_values(self, table: Table, training_columns: Index) -> Matrix:
        """Return the values in the training columns and codes. Unseen levels get the following codes."""
        is_shared = training_columns >= 0
        values = np.full((table.shape[0], len(self.schema)), np.nan, order="F")
        values[:, training_columns[is_shared]] = table.values[:, is_shared]
        for input_column, levels in table.schema.levels.items():
            if (column := int(training_columns[input_column])) < 0:
                continue
            training_levels = self.schema.levels[column]
            codes = _match_levels(levels, training_levels).astype(float)
            is_unseen = codes < 0
            codes[is_unseen] = len(training_levels) + np.arange(np.count_nonzero(is_unseen))
            observed_mask = ~np.isnan(values[:, column])
            values[observed_mask, column] = codes[values[observed_mask, column].astype(np.intp)]
        return values

    def _mask_unseen_levels(self, values: Matrix) -> dict[int, Mask]:
        """Replace unseen levels with NaN in place, and return their masks. Groups are kept."""
        unseen_masks = {}
        for column, levels in self.schema.levels.items():
            is_modelled = self.schema.is_categorical[column] and self.schema.is_predictor[column]
            if not is_modelled or self.schema.names[column] in self.recipe.by:
                continue
            if (unseen_mask := values[:, column] >= len(levels)).any():
                values[unseen_mask, column] = np.nan
                unseen_masks[column] = unseen_mask
        return unseen_masks


def _compute_checksum(table: Table, data: TableLike) -> int:
    """Key the random streams by the rows, or every call would repeat the same draws."""
    values = table.values[:: -(-table.shape[0] // _MAX_CHECKSUM_ROWS)]
    checksum = zlib.crc32(np.where(np.isnan(values), np.inf, values).tobytes())
    # In a few rows, different labels can have the same codes.
    labels = [
        table.schema.format_value(column, values[0, column])
        for column in table.schema.levels
        if not np.isnan(values[0, column])
    ]
    index_label = data.index[0] if isinstance(data, pd.DataFrame) else 0
    return zlib.crc32(ascii([str(index_label), *labels]).encode(), checksum)


def _match_levels(levels: pd.Index, reference_levels: pd.Index) -> Index:
    """Return each level's code in `reference_levels`, or -1. The number 2 matches the text '2'."""
    code_by_label = {format_label(level): code for code, level in enumerate(reference_levels)}
    return np.array([code_by_label.get(format_label(level), -1) for level in levels], dtype=np.intp)


def _restore_input_schema(aligned: Imputation, table: Table, training_columns: Index) -> Imputation:
    """Convert a result in the training columns and codes to one in those of `table`."""
    source_values = table.values if aligned.source_rows is None else table.values[aligned.source_rows]
    if aligned.added_rows is not None:
        is_empty = np.zeros((len(source_values), len(aligned.schema)), dtype=bool)
        is_empty[aligned.missing_index.get_coordinates()] = True
        is_cleared = (is_empty[:, training_columns] | (training_columns < 0)) & aligned.added_rows[:, None]
        is_cleared[:, list(table.structure.cluster_columns)] = False
        source_values[is_cleared] = np.nan
    missing_index = MissingIndex.from_values(source_values)
    rows, columns = missing_index.get_coordinates()
    is_shared = training_columns[columns] >= 0
    positions = aligned.missing_index.locate_cells(rows[is_shared], training_columns[columns[is_shared]])
    imputed_values = np.full((aligned.m, len(missing_index)), np.nan)
    imputed_values[:, is_shared] = aligned.imputed_values[:, positions]
    origin_codes = np.full(len(missing_index), len(aligned.cell_origins), dtype=np.uint16)
    origin_codes[is_shared] = aligned.origin_codes[positions]
    schema = _recode_levels(imputed_values, missing_index, table.schema, aligned.schema, training_columns)

    reason, missing_counts = EmptyReason.NOT_IN_TRAINING_TABLE, missing_index.counts
    events = [event for event in aligned.events if event.column is None or event.column in table.schema]
    events += [
        ColumnNotImputed(reason, column=schema.names[column], count=int(missing_counts[column]))
        for column in np.flatnonzero((training_columns < 0) & (missing_counts > 0))
    ]
    return replace(
        aligned,
        table=table,
        recipe=msgspec.structs.replace(aligned.recipe, record=None),
        schema=schema,
        missing_index=missing_index,
        imputed_values=imputed_values,
        origin_codes=origin_codes,
        cell_origins=(
            *aligned.cell_origins,
            CellOrigin(OriginKind.LEFT_EMPTY, reason=ColumnNotImputed(reason)),
        ),
        events=(*table.events, *events),
        dropped_columns=tuple(np.flatnonzero(np.isin(training_columns, aligned.dropped_columns)).tolist()),
        shortlists=_reindex_shortlists(aligned.shortlists, aligned.schema, schema),
    )


def _recode_levels(
    imputed_values: Matrix,
    missing_index: MissingIndex,
    schema: Schema,
    training_schema: Schema,
    training_columns: Index,
) -> Schema:
    """Recode `imputed_values` to the levels of `schema` in place. Return it with any new levels."""
    levels, kinds = dict(schema.levels), schema.kinds.copy()
    for column, input_levels in schema.levels.items():
        cells = imputed_values[:, missing_index.get_slice(column)]
        if not (imputed_mask := ~np.isnan(cells)).any():
            continue
        training_levels = training_schema.levels[int(training_columns[column])]
        codes = _match_levels(training_levels, input_levels)
        is_new = codes < 0
        codes[is_new] = len(input_levels) + np.arange(np.count_nonzero(is_new))
        levels[column] = (
            input_levels.append(training_levels[is_new]) if len(input_levels) else training_levels
        )
        kinds[column] = training_schema.kinds[training_columns[column]]
        cells[imputed_mask] = codes[cells[imputed_mask].astype(np.intp)]
    return replace(schema, kinds=kinds, levels=levels)


def _reindex_shortlists(
    shortlists: Mapping[int, Index], old_schema: Schema, schema: Schema
) -> dict[int, Index]:
    return {
        schema.get_index(old_schema.names[column]): np.sort(
            schema.get_indices(name for name in old_schema.get_names(predictors) if name in schema)
        )
        for column, predictors in shortlists.items()
        if old_schema.names[column] in schema
    }
