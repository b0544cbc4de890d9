"""Measures workloads as the first query of a new process, and prints a Markdown table.

Data is generated on first use and kept. The exit status is 1 if an engine fails or gives a wrong
answer; a missed target only shows in the table.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from . import csv_import, ingest, jobs, materialize, object_store, report, transform, upkeep
from .runs import BenchmarkError, expected_answer, run_workload
from .workloads import WORKLOADS

NAMES = [
    *WORKLOADS,
    materialize.NAME,
    upkeep.NAME,
    transform.NAME,
    csv_import.NAME,
    *ingest.LOGS,
    *object_store.READS,
]


def default_folder() -> Path:
    """Where the data is kept."""
    cache = os.environ.get("LANCE_GROUP_CACHE") or (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lance-group"
    )
    return Path(cache) / "bench"


def parse_arguments() -> argparse.Namespace:
    """The command line, checked."""
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--engines", nargs="+", choices=jobs.ENGINES, default=list(jobs.ENGINES))
    parser.add_argument("--runs", type=int, default=5, help="how many runs the median is taken of")
    parser.add_argument("--chart", type=Path, help="also draw a chart into this .svg or .png file")
    parser.add_argument("--folder", type=Path, default=default_folder(), help="for the data")
    parser.add_argument(
        "--prepare",
        action="store_true",
        help="only generate the data and the expected answers, and print our queries",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in NAMES]:
        parser.error(f"no workload is called {unknown[0]}; available: {', '.join(NAMES)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if sys.platform != "linux":
        parser.error("memory and bytes read come from /proc, which only Linux has")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    folder = arguments.folder.resolve()
    results, failed = [], False
    names = arguments.workloads or NAMES
    for name in filter(WORKLOADS.__contains__, names):
        workload = WORKLOADS[name]
        try:
            if arguments.prepare:
                for table in (workload.left, *workload.rights):
                    table.path(folder, "lance")
                print(f"-- {name}: {expected_answer(workload, folder)}")
                print(f"{jobs.ours(workload, folder)[0]['query']};")
            else:
                results.append(run_workload(workload, arguments.engines, arguments.runs, folder))
        except BenchmarkError as error:
            print(f"{name} FAILED: {error}", file=sys.stderr)
            failed = True
    if results:
        print(report.table(results))
        print(f"\nMedians of {arguments.runs} on {len(os.sched_getaffinity(0))} cores, warm cache.")
        if arguments.chart:
            report.chart(results, arguments.chart)
    others: dict[str, Callable[[], str]] = {}
    if materialize.NAME in names:
        others[materialize.NAME] = lambda: materialize.table(arguments.runs, folder)
    if upkeep.NAME in names:
        others[upkeep.NAME] = lambda: upkeep.table(arguments.runs, folder)
    if csv_import.NAME in names:
        others[csv_import.NAME] = lambda: csv_import.table(arguments.runs, folder)
    if transform.NAME in names:
        others[transform.NAME] = lambda: transform.table(arguments.runs, folder)
    if logs := [ingest.LOGS[name] for name in names if name in ingest.LOGS]:
        others["ingest"] = lambda: ingest.table(logs, arguments.runs, folder)
    if reads := [object_store.READS[name] for name in names if name in object_store.READS]:
        others["object store"] = lambda: object_store.table(reads, arguments.runs, folder)
    for name, measure in () if arguments.prepare else others.items():
        try:
            print(f"\n{measure()}")
        except BenchmarkError as error:
            print(f"{name} FAILED: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
