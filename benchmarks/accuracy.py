"""Each method's imputation error on real tables, as a ratio to the stored scores of peers.

    python -m benchmarks.accuracy CASES
    python -m benchmarks.accuracy CASES --time     total time of blend and of R missForest

The directory CASES holds TABLE.truth.csv, its amputed copies TABLE.MECHANISM.csv, categorical.json (each
table's categorical columns) and peers.json ({"TABLE.MECHANISM": {peer: {"error": ..., "energy": ...}}}).
"""

import json
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import gmean

import imputers
from benchmarks.measure import compute_cell_error, measure_r_peer
from benchmarks.options import create_parser, parse_name_list, print_table_header, print_table_row

PEER_TITLES = {
    "missForest": "missForest",
    "miceforest": "miceforest",
    "mice_cart": "mice CART",
    "mice_pmm": "mice PMM",
    "mice_rf": "mice random forest",
    "sklearn_knn": "KNNImputer",
    "sklearn_iterative": "IterativeImputer",
}
METRIC_TITLES = {"error": "cell error", "energy": "energy distance"}


@dataclass(frozen=True)
class PeerComparison:
    method: str
    metric: str
    peer: str | None
    """None for the peer with the best score."""
    m: int = 1
    """The first of this many imputed datasets is scored."""


COMPARISONS = [
    PeerComparison("blend", "error", "missForest"),
    PeerComparison("blend_draws", "energy", "mice_cart"),
    PeerComparison("blend_draws", "energy", None),
    PeerComparison("blend_draws", "energy", "mice_cart", m=2),
    PeerComparison("blend_draws", "energy", None, m=2),
    PeerComparison("forest", "error", "missForest"),
    PeerComparison("knn", "error", "sklearn_knn"),
    PeerComparison("regression", "error", "sklearn_iterative"),
    PeerComparison("cart", "energy", "mice_cart"),
    PeerComparison("pmm", "energy", "mice_pmm"),
    PeerComparison("em", "error", "missForest"),
    *(
        PeerComparison(method, "error", "sklearn_knn")
        for method in ("boosting", "svm", "lowrank", "autoencoder")
    ),
    PeerComparison("auto", "energy", "mice_cart", m=2),
    PeerComparison("auto", "energy", "mice_cart"),
    PeerComparison("auto", "energy", "mice_pmm"),
]


def compute_energy_distance(complete: pd.DataFrame, imputed: pd.DataFrame) -> float:
    """Compare the true and the completed rows. Numbers are standardised, and any two levels are 1 apart."""
    stacked, numeric = pd.concat([complete, imputed]), complete.select_dtypes("number")
    points = pd.get_dummies(stacked, dtype=float) / np.sqrt(2)
    points[numeric.columns] = stacked[numeric.columns] / numeric.std()
    x, y = np.split(points.to_numpy(), 2)
    return float(2 * cdist(x, y).mean() - cdist(x, x).mean() - cdist(y, y).mean())


def load_categorical_columns(directory: Path) -> dict[str, list[str]]:
    return json.loads((directory / "categorical.json").read_text())


def load_peer_scores(directory: Path) -> dict[str, dict[str, dict[str, float]]]:
    return json.loads((directory / "peers.json").read_text())


def load_case(directory: Path, case_name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the complete and the incomplete table of the case TABLE.MECHANISM."""
    table_name = case_name.split(".")[0]
    categorical_columns = load_categorical_columns(directory)[table_name]
    text_dtypes = dict.fromkeys(categorical_columns, "str")
    complete, incomplete = (
        pd.read_csv(directory / file_name, dtype=text_dtypes, keep_default_na=False, na_values=[""])
        for file_name in (f"{table_name}.truth.csv", f"{case_name}.csv")
    )
    dtypes = {
        name: pd.CategoricalDtype(sorted(set(complete[name]))) if name in categorical_columns else float
        for name in complete
    }
    return complete.astype(dtypes), incomplete.astype(dtypes)


@cache
def score_method(
    directory: Path, method: str, metric: str, m: int, seed: int
) -> tuple[dict[str, float], float]:
    """Return the geometric mean of the method's score divided by each peer's, and its total CPU seconds."""
    case_ratios, cpu_seconds = [], 0.0
    for case_name, peer_scores in load_peer_scores(directory).items():
        complete, incomplete = load_case(directory, case_name)
        start_time = time.process_time()
        # The peers do not round their point predictions either.
        imputed = imputers.impute(
            incomplete, method, m=m, seed=seed, plausible=metric == "energy"
        ).completed()
        cpu_seconds += time.process_time() - start_time
        if metric == "error":
            score = compute_cell_error(complete, incomplete, imputed)
        else:
            score = compute_energy_distance(complete, imputed)
        case_ratios.append({peer: score / scores[metric] for peer, scores in peer_scores.items()})
    return pd.DataFrame(case_ratios).apply(gmean).to_dict(), cpu_seconds


def run_comparison(directory: Path, comparison: PeerComparison, seed_count: int) -> None:
    runs = [
        score_method(directory, comparison.method, comparison.metric, comparison.m, seed)
        for seed in range(1, seed_count + 1)
    ]
    mean_ratios = pd.DataFrame([ratios for ratios, _ in runs]).apply(gmean)
    peer = comparison.peer or str(mean_ratios.idxmax())
    print_table_row(
        f"`{comparison.method}`" + (", one of several datasets" if comparison.m > 1 else ""),
        METRIC_TITLES[comparison.metric],
        PEER_TITLES[peer] + ("" if comparison.peer else ", the best"),
        f"{mean_ratios[peer]:.3f}",
        f"{min(cpu_seconds for _, cpu_seconds in runs):.1f}",
    )


def time_blend_and_missforest(directory: Path) -> None:
    tables = [load_case(directory, case_name)[1] for case_name in load_peer_scores(directory)]
    imputers.impute(tables[0], "blend")  # imports and JIT compilation are not timed
    start_time = time.perf_counter()
    for incomplete in tables:
        imputers.impute(incomplete, "blend").completed()
    blend_seconds = time.perf_counter() - start_time
    peer_seconds = sum(measure_r_peer("missForest", incomplete, timeout=600).seconds for incomplete in tables)
    print(
        f"blend {blend_seconds:.1f} s, missForest {peer_seconds:.1f} s: ratio "
        f"{blend_seconds / peer_seconds:.2f}"
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("cases", type=Path, help="the directory of cases")
    parser.add_argument("--methods", type=parse_name_list, help="comma-separated (default: all)")
    parser.add_argument("--seeds", type=int, default=1, help="average over this many runs of each method")
    parser.add_argument("--time", action="store_true", help="time blend and missForest; needs Rscript")
    args = parser.parse_args()
    if args.time:
        time_blend_and_missforest(args.cases)
        return
    print_table_header("Method", "Metric", "Peer", "Ratio", "CPU seconds")
    for comparison in COMPARISONS[-1:] if args.quick else COMPARISONS:
        if not args.methods or comparison.method in args.methods:
            run_comparison(args.cases, comparison, args.seeds)


if __name__ == "__main__":
    main()
