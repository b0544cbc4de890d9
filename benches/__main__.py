"""Measures workloads as the first query of a new process, and prints a Markdown table.

Data is generated on first use and kept. An engine that fails or hangs does not stop the others. The
exit status is 1 if one fails or gives a wrong answer, or if ours is cut off; a missed target only
shows in the table.
"""

import argparse
import fnmatch
import os
import sys
import time
from pathlib import Path

from . import (
    appends,
    batches,
    blob_takes,
    csv_import,
    ingest,
    interrupts,
    jobs,
    many_groups,
    materialize,
    object_store,
    queries,
    report,
    transform,
    upkeep,
)
from .context import BUILT, CACHE, EXTENSION, Context
from .processes import time_limit
from .runs import ENGINES, PREPARATION, SLOW_PEER, Effort, isolated, measure
from .workloads import WORKLOADS

BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in [
        *queries.BENCHMARKS,
        *interrupts.BENCHMARKS,
        *blob_takes.BENCHMARKS,
        *appends.BENCHMARKS,
        *many_groups.BENCHMARKS,
        *object_store.BENCHMARKS,
        *batches.BENCHMARKS,
        *materialize.BENCHMARKS,
        *transform.BENCHMARKS,
        *csv_import.BENCHMARKS,
        *ingest.BENCHMARKS,
    ]
}
NAMES = [*BENCHMARKS, upkeep.NAME]
# These take minutes each, so they run only when they are named.
LARGE = ("over-limit", "tenfold")


def parse_arguments() -> argparse.Namespace:
    """The command line, checked."""
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    engines = [engine for engine in ENGINES if engine != "baseline"]
    parser.add_argument(
        "workloads",
        nargs="*",
        help=f"names or patterns such as 's3-*', of {', '.join(NAMES)}; "
        f"default: all but {' and '.join(LARGE)}",
    )
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument(
        "--runs", type=int, default=Effort.runs, help="how many runs the median is taken of"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=Effort.timeout,
        help="the seconds after which a query is cut off",
    )
    parser.add_argument(
        "--once", type=float, default=Effort.once, help="a query of more seconds is not repeated"
    )
    parser.add_argument(
        "--baseline", type=Path, help="another build of the extension, to run in turn with ours"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies every size; the targets are set for 1"
    )
    parser.add_argument(
        "--growth",
        type=float,
        help="instead of the peers, compare ours with itself at this many times the size",
    )
    parser.add_argument("--chart", type=Path, help="also draw a chart into this .svg or .png file")
    parser.add_argument("--folder", type=Path, default=CACHE / "bench", help="for the data")
    parser.add_argument(
        "--prepare",
        action="store_true",
        help="only generate the data and the expected answers of queries, and print ours",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if not fnmatch.filter(NAMES, name)]:
        parser.error(f"no workload is called {unknown[0]}; available: {', '.join(NAMES)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if min(arguments.scale, arguments.timeout) <= 0:
        parser.error("--scale and --timeout must be above 0")
    if arguments.growth is not None and (arguments.growth <= 1 or not arguments.workloads):
        parser.error("--growth must be above 1, and needs the names of workloads")
    if (file := arguments.baseline) and not (file.is_file() and file.name == BUILT.name):
        parser.error(f"--baseline is {file}, which is not a file called {BUILT.name}")
    if "ours" in arguments.engines and not (arguments.prepare or EXTENSION.is_file()):
        parser.error(f"{EXTENSION} does not exist; run `make release`")
    if sys.platform != "linux":
        parser.error("memory and bytes read come from /proc, which only Linux has")
    return arguments


def prepare(names: list[str], context: Context) -> None:
    """Prints the expected answer of each query, and our SQL for it."""
    for workload in (WORKLOADS[name] for name in names if name in WORKLOADS):
        for table in workload.tables:
            table.path(context, "lance")
        print(f"-- {workload.name}: {queries.expected_answer(workload, context)}")
        if query := jobs.ours(workload, context).get("query"):
            print(f"{query};")


def compare(
    names: list[str], context: Context, effort: Effort, arguments: argparse.Namespace
) -> list[str]:
    """Prints each benchmark's row as soon as it is measured, and gives those that failed."""
    benchmarks = [BENCHMARKS[name] for name in names]
    if arguments.growth:
        benchmarks = [benchmark.grown(arguments.growth) for benchmark in benchmarks]
    baseline = arguments.baseline and arguments.baseline.resolve()
    present = {"ours", *(engine for benchmark in benchmarks for engine in benchmark.others)}
    shown = present & set(arguments.engines) | ({"baseline"} if baseline else set())
    engines, results = [engine for engine in ENGINES if engine in shown], []
    print(report.header(engines), flush=True)
    for benchmark in benchmarks:
        start = time.monotonic()
        results.append(measure(benchmark, context, engines, effort, baseline))
        print(f"{benchmark.name} took {time.monotonic() - start:.0f} s in all", file=sys.stderr)
        if results[-1].costs or results[-1].failures:
            print(report.row(results[-1], engines), flush=True)
    cores = len(os.sched_getaffinity(0))
    scale = "" if context.scale == 1 else f", at {context.scale:g} times the stated sizes"
    print(
        f"\nMedians of {effort.runs} on {cores} cores, warm cache{scale}. † is one run, as for a "
        f"query of over {effort.once:g} s, or a peer that took over {SLOW_PEER} times as long as "
        "the fastest."
    )
    if arguments.chart and (measured := [result for result in results if result.costs]):
        report.chart(measured, arguments.chart)
    return [result.benchmark.name for result in results if not result.is_sound]


def main() -> int:
    arguments = parse_arguments()
    context = Context(arguments.folder.resolve(), arguments.scale)
    named = (name for pattern in arguments.workloads for name in fnmatch.filter(NAMES, pattern))
    names = list(dict.fromkeys(named)) or [name for name in NAMES if name not in LARGE]
    if arguments.prepare:
        prepare(names, context)
        return 0
    larger = max(1, context.scale * (arguments.growth or 1))
    effort, failed = Effort(arguments.runs, arguments.timeout * larger, arguments.once), []
    if rows := [name for name in names if name in BENCHMARKS]:
        failed = compare(rows, context, effort, arguments)
    if upkeep.NAME in names and "ours" in arguments.engines:
        failures: dict[str, Exception] = {}
        with isolated(upkeep.NAME, "ours", failures), time_limit(PREPARATION * effort.timeout):
            print(f"\n{upkeep.table(effort.runs, context)}")
        failed += [upkeep.NAME] * len(failures)
    if failed:
        print(f"FAILED: {' '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
