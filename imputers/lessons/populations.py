"""The complete tables that the sandbox amputes."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from imputers.data.table import Table, decode_column
from imputers.errors import ImputationError
from imputers.lessons.simulated_data import AGE, PRESSURE, simulate_clinic
from imputers.numerics.sampling import sample_indices
from imputers.profiling.disguised_missing import accept_suspects, find_suspects
from imputers.samples import SAMPLES
from imputers.schema import Role

SIMULATED, UPLOADED = "simulated", "own"
POPULATION_LABELS = {
    SIMULATED: "Simulated patients",
    "penguins": "Penguins",
    "airquality": "Air quality",
    "pima": "Pima diabetes",
}
MAX_ROWS, MAX_COLUMNS, MIN_ROWS = 20_000, 20, 30
_DEFAULT_COLUMN_PAIRS = {
    "penguins": ("body_mass", "flipper_len"),
    "airquality": ("Ozone", "Temp"),
    "pima": ("triceps", "mass"),
}


@dataclass(frozen=True, eq=False)
class Population:
    frame: pd.DataFrame
    numeric_columns: tuple[str, ...]
    """Columns that can be amputed or drive missingness. The first two are the default pair."""
    description: str


@cache
def load_population(name: str) -> Population:
    if name == SIMULATED:
        return Population(simulate_clinic(MAX_ROWS, 0), (PRESSURE, AGE), f"{MAX_ROWS:,} simulated patients")
    raw_frame = pd.read_csv(SAMPLES[name].path)
    population = build_population(accept_suspects(raw_frame, find_suspects(raw_frame)))
    return Population(
        population.frame,
        tuple(dict.fromkeys([*_DEFAULT_COLUMN_PAIRS[name], *population.numeric_columns])),
        population.description,
    )


def build_population(table: Table) -> Population:
    """Select the complete cases of numeric and categorical columns; `description` reports any sampling."""
    schema = table.schema
    candidate_columns = np.flatnonzero(
        (schema.is_numeric | schema.is_categorical) & (schema.roles != Role.PASSTHROUGH)
    )
    missing_mask = np.isnan(table.values)
    missing_counts = missing_mask.sum(axis=0)[candidate_columns]
    columns = np.sort(
        candidate_columns[np.argsort(missing_counts, kind="stable")][
            : min(MAX_COLUMNS, (missing_counts < len(missing_mask)).sum())
        ]
    )
    complete_rows = np.flatnonzero(~missing_mask[:, columns].any(axis=1))
    values = table.values[np.ix_(complete_rows[sample_indices(len(complete_rows), MAX_ROWS)], columns)]
    frame = pd.DataFrame(
        {
            schema.names[j]: decode_column(column_values, schema, j)
            for j, column_values in zip(columns, values.T, strict=True)
        }
    )
    numeric_columns = tuple(
        name for name in schema.get_names(columns[schema.is_numeric[columns]]) if frame[name].nunique() > 2
    )
    if len(frame) < MIN_ROWS or len(numeric_columns) < 2:
        raise ImputationError(
            f"The sandbox needs {MIN_ROWS} complete rows and two number columns with more than two values "
            f"each, and this table has {len(frame):,} and {len(numeric_columns)}. Set the role of its most "
            "incomplete columns to carry, or use a sample."
        )
    description = f"{len(frame):,} complete rows" + (
        f", drawn from {len(complete_rows):,}" if len(complete_rows) > len(frame) else ""
    )
    if len(columns) < len(candidate_columns):
        description += f", in the {len(columns)} columns with the fewest missing values"
    return Population(frame, numeric_columns, description)
