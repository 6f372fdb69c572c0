"""Time of `gaplens compare` and `gaplens report`, against IterativeImputer plus KNNImputer.

Each side is a new process that reads the same CSV file, so imports count.
"""

import tempfile
from pathlib import Path

from benchmarks.options import create_parser, print_table_header, print_table_row
from benchmarks.processes import time_process
from benchmarks.tables import create_factor_table

PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.impute import IterativeImputer, KNNImputer
frame = pd.read_csv(sys.argv[1])
for name in frame.select_dtypes(exclude="number"):
    frame[name] = frame[name].astype("category").cat.codes.where(frame[name].notna())
IterativeImputer(random_state=0).fit_transform(frame)
KNNImputer().fit_transform(frame)
"""


def main() -> None:
    is_quick = create_parser(__doc__).parse_args().quick
    row_count, column_count = (60, 3) if is_quick else (10_000, 20)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        create_factor_table(row_count, column_count, mixed=True)[1].round(5).to_csv(path, index=False)
        commands = {
            "compare": ["compare", path],
            "compare --goal closest": ["compare", path, "--goal", "closest"],
            "compare --target": ["compare", path, "--target", "x0"],
            "report": ["report", path, "-o", path.with_suffix(".html")],
        }
        peer_seconds = time_process(["-c", PEER_SCRIPT, path]).wall_seconds
        print_table_header(f"{row_count:,} x {column_count}", "Seconds, Gaplens / peers", "Speed-up")
        for label, arguments in list(commands.items())[: 1 if is_quick else None]:
            seconds = time_process(["-m", "gaplens", *arguments]).wall_seconds
            print_table_row(label, f"{seconds:.1f} / {peer_seconds:.1f}", f"{peer_seconds / seconds:.1f}x")


if __name__ == "__main__":
    main()
