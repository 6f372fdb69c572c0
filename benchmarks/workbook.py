"""Time of `gaplens impute --method mean` from .xlsx to .xlsx, against pandas with calamine and XlsxWriter.

Both run as new processes, so their imports count.
"""

import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.options import create_parser, print_table_header, print_table_row
from benchmarks.processes import time_process
from benchmarks.tables import create_factor_table

PEER_SCRIPT = """
import sys
import pandas as pd
frame = pd.read_excel(sys.argv[1], engine="calamine")
frame.fillna(frame.mean(numeric_only=True)).to_excel(sys.argv[2], engine=sys.argv[3], index=False)
"""


def main() -> None:
    row_count = 200 if create_parser(__doc__).parse_args().quick else 40_000
    engine = "xlsxwriter" if find_spec("xlsxwriter") else "openpyxl"
    frame = create_factor_table(row_count, 20)[1].round(4)
    frame.insert(0, "id", [f"R{row:05}" for row in range(row_count)])
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "in.xlsx"), Path(directory, "out.xlsx")
        frame.to_excel(input_path, engine=engine, index=False)
        timing = time_process(["-m", "gaplens", "impute", input_path, "--method", "mean", "-o", output_path])
        peer_timing = time_process(["-c", PEER_SCRIPT, input_path, output_path, engine])
    print_table_header(f"{row_count:,} x 21", "Gaplens", f"pandas with {engine}", "Speed-up")
    for label, seconds, peer_seconds in (
        ("Elapsed", timing.wall_seconds, peer_timing.wall_seconds),
        ("CPU", timing.cpu_seconds, peer_timing.cpu_seconds),
    ):
        print_table_row(label, f"{seconds:.2f} s", f"{peer_seconds:.2f} s", f"{peer_seconds / seconds:.1f}")


if __name__ == "__main__":
    main()
