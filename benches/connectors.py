"""Measures the robot workload through each connector, beside the extension, as a Markdown table.

Each figure is the median over new processes. Spark's row reads the partitions of a job one after
the other without a JVM, since only their bytes are of interest.
"""

import argparse
import re
import shutil
import statistics
import subprocess
from pathlib import Path

from . import jobs, queries
from .context import Context
from .processes import BenchmarkError, checked
from .runs import MB
from .workloads import WORKLOADS


def datafusion_seconds(example: Path, group: Path, sql: str, expected: list[float]) -> float:
    """What the example reports for opening the group and running `sql`."""
    done = subprocess.run([example, group, sql], capture_output=True, text=True, check=True)
    answer = [float(cell) for cell in done.stdout.splitlines()[3].strip("| ").split("|")]
    if answer != expected:
        raise BenchmarkError(f"DataFusion gave {answer} instead of {expected}")
    return float(done.stderr.split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.connectors", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="for the data")
    parser.add_argument("--example", type=Path, required=True, help="the DataFusion example")
    parser.add_argument("--recordings", type=int, default=100)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    if not shutil.which(arguments.example):
        parser.error(f"{arguments.example} is not built; run `make bench-connectors`")
    workload = WORKLOADS["robot"]
    context = Context(arguments.folder.resolve(), arguments.recordings / 100)
    query = queries.ours(workload, context)
    expected, group = queries.expected_answer(workload, context), context.group(workload.name)

    sql = re.sub(r"FROM .*", "FROM run.aligned", jobs.ours(workload, context)["query"])
    extension, parts = query(), checked(jobs.package(workload, context, "spark"), expected)
    # The three take turns, so that a machine whose speed drifts treats them alike.
    rounds = [
        (
            query().seconds,
            checked(jobs.package(workload, context, "view"), expected).seconds,
            datafusion_seconds(arguments.example, group, sql, expected),
        )
        for _ in range(arguments.runs)
    ]
    duckdb, python, datafusion = map(statistics.median, zip(*rounds, strict=True))

    print("| connector | measured | against the extension | required |\n|---|---|---|---|")
    print(f"| DuckDB | {duckdb:.3f} s, {extension.read_bytes / MB:.1f} MB read | | |")
    for name, seconds in [("Python", python), ("DataFusion", datafusion)]:
        print(f"| {name} | {seconds:.3f} s | {seconds / duckdb:.2f}x | at most 1.2x |")
    share = parts.read_bytes / extension.read_bytes
    print(f"| Spark | {parts.read_bytes / MB:.1f} MB read | {share:.3f}x | at most 1.1x |")


if __name__ == "__main__":
    main()
