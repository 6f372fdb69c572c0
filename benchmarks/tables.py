"""Synthetic tables whose complete values are known."""

import numpy as np
import pandas as pd

FACTOR_COUNT = 5
MISSING_FRACTION = 0.2


def ampute_mcar(complete: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Mask each cell independently with probability MISSING_FRACTION."""
    return complete.mask(np.random.default_rng([seed, 1]).random(complete.shape) < MISSING_FRACTION)


def create_factor_table(
    row_count: int, column_count: int, seed: int = 0, mixed: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a Gaussian factor-model table and an amputed copy.

    If `mixed`, every third column is categorical, with 2 to 4 levels.
    """
    rng = np.random.default_rng(seed)
    factor_scores = rng.standard_normal((row_count, FACTOR_COUNT))
    loadings = rng.standard_normal((FACTOR_COUNT, column_count))
    values = factor_scores @ loadings + rng.standard_normal((row_count, column_count))
    complete = pd.DataFrame(values, columns=[f"x{index}" for index in range(column_count)])
    for index, name in enumerate(complete.columns[2::3] if mixed else ()):
        labels = list("bdac")[: 2 + index % 3]
        complete[name] = pd.Categorical(pd.qcut(complete[name], len(labels), labels=labels).astype(str))
    return complete, ampute_mcar(complete, seed)


def create_genotype_files(marker_count: int, *, use_labels: bool) -> tuple[bytes, bytes]:
    """Return the genotypes of 20 samples as a wide CSV file, and the transpose as a long one."""
    genotypes = ["AA", "AB", "BB", ""] if use_labels else ["0", "1", "2", ""]
    cells = np.random.default_rng(0).choice(genotypes, (20, marker_count), p=[0.4, 0.3, 0.2, 0.1])
    return _encode_csv(cells), _encode_csv(cells.T)


def _encode_csv(cells: np.ndarray) -> bytes:
    header = [f"m{index}" for index in range(cells.shape[1])]
    return "\n".join(map(",".join, [header, *cells.tolist()])).encode()
