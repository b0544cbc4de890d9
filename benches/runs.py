"""Runs a benchmark's engines in turn, and takes medians."""

import json
import math
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from .context import CHECKOUT, Context
from .files import record
from .measure import Job
from .processes import BenchmarkError, Cost, CutOffError, checked, time_limit

MB = 1_000_000
ENGINES = {
    "ours": "Lance Group",
    "baseline": "baseline",
    "polars": "Polars, Parquet",
    "polars-ipc": "Polars, Arrow IPC",
    "clickhouse": "ClickHouse",
    "duckdb": "DuckDB",
    "scan": "pylance, no join",
}
PEERS, POLARS, DUCKDB, PYLANCE = "the fastest peer", "Polars", "DuckDB", "pylance"
# As `Target.versus`, each of these stands for the fastest of some engines.
RIVALS = {
    PEERS: ("polars", "polars-ipc", "clickhouse", "duckdb"),
    POLARS: ("polars", "polars-ipc"),
    DUCKDB: ("duckdb",),
    PYLANCE: ("scan",),
}
# A peer that takes this many times as long as the fastest one is run only once.
SLOW_PEER = 2
# A formulation that takes this many times as long as the fastest one is not tried again.
SLOW_FORMULATION = 1.3
# A step that is not measured, such as building a group, may take this many timeouts.
PREPARATION = 5

Metric = Literal[
    "seconds",
    "cpu_seconds",
    "peak_bytes",
    "read_bytes",
    "read_share",
    "wait_seconds",
    "summary_bytes",
]
# Does the work once, and checks its answer.
Run = Callable[[], Cost]
# Makes what the work needs, none of which is counted.
Prepare = Callable[[Context], Run]


@dataclass(frozen=True)
class Target:
    """Our `metric` is at most `limit`, or at most `limit` times that of `versus`."""

    metric: Metric
    limit: float
    # One of `RIVALS`, or of the benchmark's `references`.
    versus: str | None = None


MEMORY = Target("peak_bytes", 500 * MB)


@dataclass(frozen=True)
class Benchmark:
    """One row of the table."""

    name: str
    shape: str
    ours: Prepare
    targets: tuple[Target, ...] = ()
    # The same work on other engines.
    others: Mapping[str, Prepare] = field(default_factory=dict)
    # Other work on our engine, which targets name.
    references: Mapping[str, Prepare] = field(default_factory=dict)
    # Whether the other engines count with their best run, and not with their median.
    against_best: bool = False

    def grown(self, factor: float) -> "Benchmark":
        """Our engine at `factor` times the size, against itself at the usual size."""
        kept = [it for it in self.targets if it.metric in ("read_share", "wait_seconds")]
        return Benchmark(
            f"{self.name} x{factor:g}",
            f"{factor:g} times the size of {self.name}",
            lambda context: self.ours(context.times(factor)),
            (Target("seconds", 1.2 * factor, self.name), MEMORY, *kept),
            references={self.name: self.ours},
        )


@dataclass(frozen=True)
class Effort:
    """How much time a benchmark may take."""

    runs: int = 5
    # The seconds after which a query is cut off. A peer that another has beaten gets a quarter.
    timeout: float = 60
    # A query that takes more seconds than this is not repeated.
    once: float = 5


@dataclass(frozen=True)
class Result:
    """Everything measured for one benchmark: by engine, and by the name of a reference."""

    benchmark: Benchmark
    costs: dict[str, Cost]
    # How many runs each cost stands for.
    runs: dict[str, int]
    # What has no cost, and why.
    failures: dict[str, Exception]

    @property
    def is_sound(self) -> bool:
        """Whether nothing failed, but the baseline or a peer that was only too slow."""
        return all(
            name == "baseline" or (name in self.benchmark.others and isinstance(why, CutOffError))
            for name, why in self.failures.items()
        )

    def versus(self, name: str) -> Cost | None:
        """The cost that `Target.versus` names, if it was measured."""
        costs = [self.costs[it] for it in RIVALS.get(name, [name]) if it in self.costs]
        return min(costs, key=lambda cost: cost.seconds, default=None)


def fastest(formulations: list[Job], expected: list[Any], context: Context) -> Run:
    """The first run tries `formulations`, and the others repeat the fastest.

    One is cut off as soon as it has lost. Those that lost are remembered in the folder `fastest`,
    until they or the engines' versions change.
    """
    versions = [it.read_text() for it in sorted(CHECKOUT.glob("scripts/requirements/*.txt"))]
    path = record(context.folder / "fastest", [formulations, versions])
    left: list[Job] = json.loads(path.read_text()) if path.exists() else list(formulations)

    def run() -> Cost:
        tried, errors, limit = [], [], math.inf
        for job in left:
            try:
                # The margin is for the noise in short queries.
                with time_limit(limit + 0.1):
                    tried.append((checked(job, expected), job))
                limit = min(limit, SLOW_FORMULATION * tried[-1][0].seconds)
            except BenchmarkError as error:
                errors.append(error)
        faults = [error for error in errors if not isinstance(error, CutOffError)]
        if not tried:
            raise (faults or errors)[0]
        for fault in faults:
            print(f"A formulation is left out: {fault}", file=sys.stderr)
        tried.sort(key=lambda it: it[0].seconds)
        if len(left) > 1 and not faults:
            path.write_text(json.dumps([job for it, job in tried if it.seconds <= limit]))
        left[:] = [tried[0][1]]
        return tried[0][0]

    return run


@contextmanager
def isolated(benchmark: str, name: str, failures: dict[str, Exception]) -> Iterator[None]:
    """Reports an error in the block and files it under `name`, so that the other work goes on."""
    try:
        yield
    except Exception as error:
        failures[name] = error
        details = error if isinstance(error, BenchmarkError) else traceback.format_exc()
        print(f"{benchmark}, {name}: {details}", file=sys.stderr)


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


def measure(
    benchmark: Benchmark,
    context: Context,
    engines: Collection[str],
    effort: Effort,
    baseline: Path | None = None,
) -> Result:
    """Measures `engines`, our references and another build in turn, so drift hits all alike."""
    wanted = {**benchmark.references, "ours": benchmark.ours} if "ours" in engines else {}
    if baseline:
        wanted["baseline"] = lambda it: benchmark.ours(replace(it, extension=baseline))
    wanted |= {engine: it for engine, it in benchmark.others.items() if engine in engines}

    turns: dict[str, Run] = {}
    failures: dict[str, Exception] = {}
    for name, prepare in wanted.items():
        with isolated(benchmark.name, name, failures), time_limit(PREPARATION * effort.timeout):
            turns[name] = prepare(context)

    # Otherwise the data that was just generated is written back during the runs.
    os.sync()
    costs: dict[str, list[Cost]] = {}
    for _ in range(effort.runs):
        for name, run in turns.items():
            best = min((costs[it][0].seconds for it in RIVALS[PEERS] if it in costs), default=None)
            slow = SLOW_PEER * best if best and name in RIVALS[PEERS] else math.inf
            is_enough = name in costs and costs[name][0].seconds > min(slow, effort.once)
            if name in failures or is_enough:
                continue
            limit = min(effort.timeout, max(slow, effort.timeout / 4))
            with isolated(benchmark.name, name, failures), time_limit(limit):
                costs[name] = [*costs.get(name, []), run()]

    figures = {name: _median(it) for name, it in costs.items() if name not in failures}
    if benchmark.against_best:
        for name in benchmark.others.keys() & figures.keys():
            figures[name] = min(costs[name], key=lambda cost: cost.seconds)
    return Result(benchmark, figures, {name: len(it) for name, it in costs.items()}, failures)
