"""A load test: concurrent visitors go from upload to export, while one more runs a large comparison.

python -m benchmarks.load [--visitors 30] [--rows 10000] [--no-comparison]
"""

import argparse
import asyncio
import io
import statistics
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from benchmarks.options import create_parser
from benchmarks.protocol_client import ProtocolClient
from benchmarks.tables import create_factor_table
from tests.e2e.driver import Server

COLUMN_COUNT = 20
IDLE_TIMEOUT_SECONDS = 30
LARGE_TABLE_FACTOR = 30
"""The large comparison's table has this many times the rows of a visitor's."""


class SessionOutcome(NamedTuple):
    page_latencies: list[float]
    is_export_valid: bool


class MemoryUsage(NamedTuple):
    server_megabytes: int
    worker_megabytes: int


def create_csv(row_count: int, seed: int) -> bytes:
    return create_factor_table(row_count, COLUMN_COUNT, seed)[1].round(4).to_csv(index=False).encode()


async def run_session(url: str, content: bytes, args: argparse.Namespace) -> SessionOutcome:
    """Go from upload to export with every default."""
    client = ProtocolClient(url)
    await client.open_session()
    await client.upload_file("class.csv", content)
    for page_name in ("patterns", "mechanism", "compare", "export"):
        await asyncio.sleep(args.think_time)
        await client.open_page(page_name)
        if page_name == "compare" and args.comparison:
            await client.click_button("Run and compare")
    if not args.comparison:
        await client.click_button("Impute missing values")
    export = await client.download_file("Download the imputed datasets")
    await client.close()
    return SessionOutcome(client.page_latencies, await asyncio.to_thread(is_valid_export, content, export))


def is_valid_export(upload: bytes, export: bytes) -> bool:
    """Whether every imputed dataset has the upload's observed values, and no missing value."""
    original, long_form = (pd.read_csv(io.BytesIO(content), engine="pyarrow") for content in (upload, export))
    datasets = long_form[original.columns].to_numpy().reshape(-1, *original.shape)[1:]
    observed_mask = original.notna().to_numpy()
    preserves_observed = (datasets[:, observed_mask] == original.to_numpy()[observed_mask]).all()
    return bool(len(datasets) and preserves_observed and not np.isnan(datasets).any())


def measure_memory(server: Server) -> MemoryUsage:
    process, worker_bytes = psutil.Process(server.process.pid), 0
    for worker in process.children():
        with suppress(psutil.NoSuchProcess):
            worker_bytes += worker.memory_info().rss
    return MemoryUsage(process.memory_info().rss >> 20, worker_bytes >> 20)


async def measure_memory_after_expiry(server: Server, args: argparse.Namespace) -> MemoryUsage:
    await asyncio.sleep(0 if args.quick else 1.5 * IDLE_TIMEOUT_SECONDS)
    return measure_memory(server)


async def start_large_comparison(url: str, content: bytes) -> ProtocolClient:
    client = ProtocolClient(url)
    await client.open_session()
    await client.upload_file("large.csv", content)
    await client.open_page("compare")
    await client.click_button("Run and compare", wait_for_jobs=False)
    return client


async def run_load_test(server: Server, args: argparse.Namespace) -> None:
    files = [create_csv(args.rows, seed) for seed in range(args.visitors)]
    large_row_count = LARGE_TABLE_FACTOR * args.rows
    large_file = create_csv(large_row_count, args.visitors)
    await run_session(server.url, create_csv(200, 0), args)  # imports every module before the baseline
    memory = {"before": await measure_memory_after_expiry(server, args)}

    start_time = time.perf_counter()
    single_outcome = await run_session(server.url, files[0], args)
    print(
        f"One visitor, {args.rows:,} x {COLUMN_COUNT}: {time.perf_counter() - start_time:.0f} s", flush=True
    )

    large_client = await start_large_comparison(server.url, large_file)
    start_time, memory_samples, large_job_seconds = time.perf_counter(), [], 0.0
    sessions = asyncio.gather(*(run_session(server.url, content, args) for content in files))
    while not sessions.done():
        memory_samples.append(measure_memory(server))
        if large_client.has_active_jobs:
            await large_client.poll_progress()
            large_job_seconds = time.perf_counter() - start_time
        await asyncio.wait([sessions], timeout=1)
    total_seconds, outcomes = time.perf_counter() - start_time, sessions.result()
    if large_client.has_active_jobs:
        await large_client.click_button("Forget it now")
    await large_client.close()
    memory["at the peak"] = max(memory_samples, key=sum)
    memory["after expiry"] = await measure_memory_after_expiry(server, args)

    valid_count = sum(outcome.is_export_valid for outcome in outcomes)
    loaded_latencies = [latency for outcome in outcomes for latency in outcome.page_latencies]
    print(f"{args.visitors} concurrent visitors, on {psutil.cpu_count()} cores: {total_seconds:.0f} s")
    print(f"Default comparison on {large_row_count:,} rows: running for {large_job_seconds:.0f} s")
    print(f"Exports with the visitor's own data: {valid_count} of {args.visitors}")
    for label, latencies in (("alone", single_outcome.page_latencies), ("under load", loaded_latencies)):
        print(
            f"Page switch {label}: median {statistics.median(latencies):.2f} s, slowest "
            f"{max(latencies):.2f} s"
        )
    for label, usage in memory.items():
        print(f"Memory {label}: server {usage.server_megabytes:,} MB, workers {usage.worker_megabytes:,} MB")
    log_text = server.log_path.read_text()
    if valid_count < args.visitors or "Traceback" in log_text or "A job failed" in log_text:
        raise SystemExit(f"The load test failed. The server's log ends:\n{log_text[-3000:]}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument(
        "--think-time", type=float, default=2, help="seconds that a visitor spends on each page"
    )
    parser.add_argument(
        "--no-comparison", dest="comparison", action="store_false", help="impute with the default method only"
    )
    args = parser.parse_args()
    if args.quick:
        args.visitors, args.rows, args.think_time, args.comparison = 2, 100, 0, False
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(directory, GAPLENS_IDLE_SECONDS=str(IDLE_TIMEOUT_SECONDS)) as server,
    ):
        asyncio.run(run_load_test(server, args))


if __name__ == "__main__":
    main()
