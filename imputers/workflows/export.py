"""The steps around an export: its summary, previews, cell origins, and the imputation of a new file."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path, PurePath

import msgspec
import numpy as np
import pandas as pd

from imputers.arrays import Mask
from imputers.data.detection import merge_columns
from imputers.data.table import Table
from imputers.events.origins import OriginKind
from imputers.io.export_plan import ExportPlan
from imputers.io.formula_injection import escape_formula, find_formula_columns
from imputers.io.parsing.numbers import round_for_display
from imputers.io.reading import read
from imputers.io.string_blocks import CELLS_PER_BLOCK
from imputers.io.writers.csv_dialect import CsvDialect
from imputers.io.writers.excel_cells import fits_in_sheet
from imputers.numerics.chunking import make_chunks
from imputers.profiling.question_detection import detect_questions
from imputers.questions import Answer, Question, QuestionType, apply_answers
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.schema import UNDECLARED
lazy from imputers.engine.fitted import fit
lazy from imputers.io.writers.excel_in_place import can_edit_input_workbook

FORMAT_NAMES = {
    ".csv": "CSV",
    ".xlsx": "Excel",
    ".parquet": "Parquet",
    ".sav": "SPSS",
    ".dta": "Stata",
    ".tsv": "TSV",
}
_PER_FILE_QUESTION_TYPES = (
    QuestionType.DATE_ORDER,
    QuestionType.DECIMAL_MARK,
    QuestionType.DISGUISED_MISSING,
    QuestionType.CENSORING,
)
"""The other types concern the model, which the first file has determined."""
_MAX_PREVIEW_ROWS = 100
_MAX_PREVIEW_COLUMNS = 40


@dataclass(frozen=True, kw_only=True)
class CellCounts:
    """The outcome of each missing value of the table, in the first imputed dataset."""

    imputed: int
    deduced: int
    not_applicable: int
    """Cells that a condition on imputed values makes inapplicable."""
    dropped: int
    remaining: int

    @property
    def missing(self) -> int:
        return sum(astuple(self))


@dataclass(frozen=True, kw_only=True)
class ExportSummary:
    counts: CellCounts
    added_row_count: int
    added_value_count: int
    """The number of imputed values in the added rows."""
    dropped_row_count: int
    dropped_column_count: int
    formula_columns: list[str]
    """Columns with text that a spreadsheet would evaluate on opening a CSV file."""
    suffixes: list[str]
    """The formats that can hold one dataset, the recommended one first."""
    fits_stacked_in_sheet: bool
    reuses_input_workbook: bool
    """Whether the Excel export of one dataset is an edited copy of the input workbook."""


@dataclass(frozen=True, eq=False)
class ImputedFile:
    result: Imputation
    counts: CellCounts
    questions: tuple[Question, ...]


def take_first_dataset(result: Imputation) -> Imputation:
    """Return a result that has only the first imputed dataset, which is written as one completed table."""
    return replace(result, imputed_values=result.imputed_values[:1])


def count_cells(result: Imputation) -> CellCounts:
    """Count each missing value of the table once. The cells of added rows are not counted."""
    rows, columns = result.missing_index.get_coordinates()
    is_counted = ~np.isin(columns, result.dropped_columns)
    if result.source_rows is not None:
        is_original = (
            np.ones(len(result.source_rows), bool) if result.added_rows is None else ~result.added_rows
        )
        _, first_positions = np.unique(result.source_rows[is_original], return_index=True)
        is_counted &= np.isin(rows, np.flatnonzero(is_original)[first_positions])
        rows = result.source_rows[rows]
    is_counted &= result.table.missing[rows, columns]

    is_applicable = is_counted & ~result.not_applicable_mask
    has_value = is_applicable & ~np.isnan(result.imputed_values[0])
    imputed_count = int(np.count_nonzero(has_value & _get_imputed_mask(result)))
    return CellCounts(
        imputed=imputed_count,
        deduced=int(has_value.sum()) - imputed_count,
        not_applicable=int(is_counted.sum() - is_applicable.sum()),
        dropped=int(result.table.missing.sum() - is_counted.sum()),
        remaining=int(is_applicable.sum() - has_value.sum()),
    )


def summarize_export(result: Imputation) -> ExportSummary:
    formula_columns, first_dataset = find_formula_columns(result.table), take_first_dataset(result)
    source_rows = result.source_rows
    return ExportSummary(
        counts=count_cells(result),
        added_row_count=0 if result.added_rows is None else int(result.added_rows.sum()),
        added_value_count=_count_added_values(result),
        dropped_row_count=0 if source_rows is None else result.table.shape[0] - len(np.unique(source_rows)),
        dropped_column_count=len(result.dropped_columns),
        formula_columns=formula_columns,
        suffixes=_rank_suffixes(first_dataset, has_formulas=bool(formula_columns)),
        fits_stacked_in_sheet=fits_in_sheet(ExportPlan(result, include_flags=False, layout="mice")),
        reuses_input_workbook=can_edit_input_workbook(first_dataset),
    )


def _count_added_values(result: Imputation) -> int:
    if result.added_rows is None:
        return 0
    rows, _ = result.missing_index.get_coordinates()
    return int(np.count_nonzero(result.added_rows[rows] & _get_imputed_mask(result)))


def _get_imputed_mask(result: Imputation) -> Mask:
    """Mark the cells of `missing_index` that a model has imputed in the first dataset."""
    is_modelled = np.array([origin.kind == OriginKind.IMPUTED for origin in result.cell_origins], bool)
    return is_modelled[result.origin_codes] & ~np.isnan(result.imputed_values[0])


def _rank_suffixes(result: Imputation, has_formulas: bool) -> list[str]:
    # Excel files store text as text, so they are the safe choice for cells that look like formulas.
    safe_suffixes = [".xlsx"] if has_formulas else []
    suffixes = list(dict.fromkeys([*safe_suffixes, result.table.source.understood.suffix, *FORMAT_NAMES]))
    if not fits_in_sheet(ExportPlan(result, include_flags=False, layout=None)):
        suffixes.remove(".xlsx")
    return suffixes


def build_preview(result: Imputation) -> tuple[pd.DataFrame, Mask]:
    """Return the top left corner of the first imputed dataset as text, and the mask of its imputed cells."""
    table = result.table
    row_count = min(result.missing_index.row_count, _MAX_PREVIEW_ROWS)
    columns = result.retained_columns[:_MAX_PREVIEW_COLUMNS].tolist()
    rows = np.arange(row_count) if result.source_rows is None else result.source_rows[:row_count]
    raw_text = table.get_raw_text(slice(rows.min(), rows.max() + 1), columns).loc[rows]
    cells, imputed_mask = raw_text.to_numpy(object, copy=True), np.zeros(raw_text.shape, bool)
    # The result's schema includes any level that the method added.
    extended_table = Table(table.values, result.schema, table.source, parse_metadata=table.parse_metadata)
    cleared_cells = result.missing_index.flat_indices[ExportPlan(result, False, None).cleared_mask]
    cleared_columns, cleared_rows = np.divmod(cleared_cells, result.missing_index.row_count)
    for position, column in enumerate(columns):
        cells[cleared_rows[(cleared_columns == column) & (cleared_rows < row_count)], position] = ""
        values = result.get_completed_column(column)[:row_count]
        is_imputed = np.isnan(result.original_values[:row_count, column]) & ~np.isnan(values)
        imputed_mask[:, position] = is_imputed
        rounded_values = round_for_display(table, column, values[is_imputed])
        cells[is_imputed, position] = extended_table.format_values(column, rounded_values)
    return pd.DataFrame(cells, pd.RangeIndex(1, row_count + 1), raw_text.columns), imputed_mask


def build_origin_preview(result: Imputation) -> pd.DataFrame:
    """Return the origin of each cell of `build_preview`, as text."""
    origin_codes, origin_labels = result.get_origin_matrix()
    cells = np.array(origin_labels, dtype=object)[origin_codes[:_MAX_PREVIEW_ROWS, :_MAX_PREVIEW_COLUMNS]]
    names = result.schema.get_names(result.retained_columns[:_MAX_PREVIEW_COLUMNS])
    return pd.DataFrame(cells, pd.RangeIndex(1, len(cells) + 1), names)


def write_origins(result: Imputation, path: Path) -> None:
    """Write the origin of every cell as CSV."""
    origin_codes, origin_labels = result.get_origin_matrix()
    names = result.schema.get_names(result.retained_columns)
    dialect = CsvDialect(",")
    quoted_labels = dialect.quote_strings(map(escape_formula, origin_labels))
    with path.open("wb") as stream:
        stream.write(dialect.encode_header(map(escape_formula, names)))
        for rows in make_chunks(len(origin_codes), max(CELLS_PER_BLOCK // len(names), 1)):
            stream.write(dialect.encode_cells(quoted_labels, origin_codes[rows].T.astype(np.intp)))


def build_output_name(input_name: str, suffix: str, label: str = "completed") -> str:
    return f"{PurePath(input_name.removesuffix('.gz')).stem}-{label}{suffix}"


def impute_new_file(
    result: Imputation, data: bytes, name: str, answers: Sequence[Answer] = ()
) -> ImputedFile:
    """Impute another file with the recipe of `result`, fitted on the table of `result`.

    `answers` reply to the questions about the other file, and apply to that file only.
    """
    recipe = result.recipe
    file_recipe = apply_answers(Recipe(read=recipe.read), answers)
    # The fitted recipe's declaration of a column would replace the file's, so each has both.
    answered_columns = {
        column_name: merge_columns(column, recipe.columns.get(column_name, UNDECLARED))
        for column_name, column in file_recipe.columns.items()
    }
    fitted = fit(result.table, recipe)
    fitted = replace(
        fitted,
        recipe=msgspec.structs.replace(fitted.recipe, columns=fitted.recipe.columns | answered_columns),
    )
    new_result = fitted.fill(
        read(data, name=name, options=file_recipe.read, inherit=result.table.source.detected_options),
        add_rows=True,
    )
    questions = detect_questions(new_result.table, rule_suggestions=())
    file_questions = tuple(question for question in questions if question.type in _PER_FILE_QUESTION_TYPES)
    return ImputedFile(new_result, count_cells(new_result), file_questions)
