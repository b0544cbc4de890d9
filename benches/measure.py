"""Runs one job as the first query of this process, and prints what it cost.

The job comes as JSON on standard input. Its kind, such as `duckdb.sql`, names a function in one of
the `measure_*` modules. Only that module is imported, since the whole process's peak memory counts.
The clock starts after imports, LOAD and settings.
"""

import importlib
import json
import random
import signal
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

Job = dict[str, Any]
Query = Callable[[], list[Any]]


def scattered(count: int, rows: int) -> list[int]:
    """`count` of `rows` row numbers, the same each time."""
    return random.Random(0).sample(range(rows), min(count, rows))


def take_blobs(take: Callable[[list[int]], Any], rows: int, job: Job) -> Query:
    """Takes batches of shuffled rows, and answers with their number or a checksum of each blob."""
    wanted, step = scattered(job["rows"], rows), job["batch"]
    batches = (take(wanted[at : at + step]) for at in range(0, len(wanted), step))
    if not job["checksums"]:
        return lambda: [sum(map(len, batches))]
    columns = (batch[name] for batch in batches for name in job["columns"])
    return lambda: [zlib.crc32(blob) for column in columns for blob in column.to_pylist()]


def process_counter(file: str, name: str) -> int:
    """A counter that Linux keeps for this process."""
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def main() -> None:
    job = json.load(sys.stdin)
    if "packages" in job:
        sys.path.insert(0, job["packages"])
    engine, function = job["kind"].split(".")
    query = getattr(importlib.import_module(f"benches.measure_{engine}"), function)(job)
    read_before, cpu_before = process_counter("io", "rchar"), time.process_time()
    # The signal has no handler, so it ends the process even inside native code.
    signal.setitimer(signal.ITIMER_REAL, job.get("limit") or 0)
    started = time.monotonic()
    answer = query()
    seconds = time.monotonic() - started
    signal.setitimer(signal.ITIMER_REAL, 0)
    result = {
        "seconds": seconds,
        "started": started,
        "cpu_seconds": time.process_time() - cpu_before,
        "peak_bytes": process_counter("status", "VmHWM") * 1024,
        "read_bytes": process_counter("io", "rchar") - read_before,
        "answer": answer,
    }
    print(json.dumps(result, default=str))


if __name__ == "__main__":
    main()
