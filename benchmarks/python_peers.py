"""The Python peers' workloads in the speed benchmark. Encoding and decoding categories is not timed."""

import warnings
from functools import partial
from typing import Any

import missingno
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from statsmodels.imputation.mice import MICEData

from benchmarks.measure import Workload


def create_workload(name: str, incomplete: pd.DataFrame, settings: dict[str, Any]) -> Workload:
    warnings.simplefilter("ignore")
    match name.split():
        case ["missingno", "matrix"]:
            return partial(_draw_missingno_matrix, incomplete)
        case ["MICEData"]:
            return _create_mice_workload(incomplete, settings["iterations"])
        case ["SimpleImputer", strategy]:
            return _create_simple_workload(incomplete, strategy)
        case ["KNNImputer"]:
            return _create_one_hot_workload(incomplete, KNNImputer())
        case ["IterativeImputer"]:
            return _create_one_hot_workload(
                incomplete, IterativeImputer(max_iter=settings["iterations"], tol=0)
            )
    raise ValueError(f"Unknown peer {name!r}.")


def _create_one_hot_workload(incomplete: pd.DataFrame, imputer: Any) -> Workload:
    numeric, categorical = incomplete.select_dtypes("number"), incomplete.select_dtypes("category")
    indicator_blocks = [
        pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0) for _, column in categorical.items()
    ]
    blocks = [(numeric - numeric.mean()) / numeric.std(), *indicator_blocks]
    encoded = np.hstack(blocks)

    def decode_matrix(imputed: np.ndarray) -> pd.DataFrame:
        block_ends = np.cumsum([block.shape[1] for block in blocks])
        standardized, *level_scores = np.split(imputed, block_ends[:-1], axis=1)
        frame = pd.DataFrame(standardized, columns=numeric.columns) * numeric.std() + numeric.mean()
        for name, block, scores in zip(categorical, indicator_blocks, level_scores, strict=True):
            frame[name] = block.columns[scores.argmax(axis=1)]
        return frame

    return lambda: partial(decode_matrix, imputer.fit_transform(encoded))


def _create_simple_workload(incomplete: pd.DataFrame, numeric_strategy: str) -> Workload:
    encoded = _encode_categories(incomplete)
    imputer_blocks = [
        (
            SimpleImputer(strategy=strategy).set_output(transform="pandas"),
            encoded[incomplete.select_dtypes(dtype).columns],
        )
        for strategy, dtype in ((numeric_strategy, "number"), ("most_frequent", "category"))
    ]

    def run_imputers() -> object:
        imputed_blocks = [imputer.fit_transform(block) for imputer, block in imputer_blocks if block.shape[1]]
        return lambda: _decode_categories(pd.concat(imputed_blocks, axis=1), incomplete)

    return run_imputers


def _create_mice_workload(incomplete: pd.DataFrame, iteration_count: int) -> Workload:
    formula_safe_names = [f"x{index}" for index in range(incomplete.shape[1])]
    encoded = _encode_categories(incomplete).set_axis(formula_safe_names, axis=1)

    def run_chain() -> object:
        mice_data = MICEData(encoded, k_pmm=5)
        mice_data.update_all(iteration_count)
        return lambda: _decode_categories(mice_data.data.set_axis(incomplete.columns, axis=1), incomplete)

    return run_chain


def _encode_categories(frame: pd.DataFrame) -> pd.DataFrame:
    categorical = frame.select_dtypes("category")
    return frame.assign(
        **{name: column.cat.codes.where(column.notna()) for name, column in categorical.items()}
    )


def _decode_categories(encoded: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
    categorical = original.select_dtypes("category")
    return encoded.assign(
        **{name: column.cat.categories[encoded[name].astype(int)] for name, column in categorical.items()}
    )


def _draw_missingno_matrix(incomplete: pd.DataFrame) -> None:
    figure = Figure(figsize=(12, 6))
    missingno.matrix(incomplete, ax=figure.subplots(), sparkline=False)
    FigureCanvasAgg(figure).draw()
