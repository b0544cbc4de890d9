"""Makes a benchmark of each workload: its group, its expected answer and its engines."""

import json
import math
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lance

from . import jobs, peers, spans
from .context import Context
from .files import built, record, size, warm
from .measure import Job
from .processes import Cost, checked, run_job
from .runs import Benchmark, Prepare, Run, Target, fastest
from .workloads import WORKLOADS, Workload


def expected_answer(workload: Workload, context: Context) -> list[Any]:
    """The answer of NumPy, Polars or DuckDB, kept so that one engine can be checked when run alone.

    Above the usual scale it is added up from parts of the keys, to bound the memory.
    """
    parts = math.ceil(context.scale)

    def answer(part: int) -> list[Any]:
        if workload.later:
            return spans.answer(workload, _datasets(workload, context), part, parts)
        if parts == 1 and peers.suits_polars(workload):
            return run_job(peers.polars(workload, context)[0])[1]
        return run_job(jobs.duckdb(workload, context, part, parts))[1]

    subject: object
    if workload.later:
        subject = [workload.later, workload.tolerance, *(table.name for table in workload.tables)]
    else:
        subject = jobs.duckdb(workload, context)["query"]
    path = record(context.folder / "answers", subject)
    if not path.exists():
        columns = zip(*map(answer, range(parts)), strict=True)
        path.write_text(json.dumps([sum(it or 0 for it in column) for column in columns]))
    return list(json.loads(path.read_text()))


def _datasets(workload: Workload, context: Context) -> list[Path]:
    if workload.stored == "sorted":
        return [table.sorted_path(context) for table in workload.tables]
    return [table.path(context, "lance") for table in workload.tables]


def _copy(source: Path, target: Path) -> None:
    """Copies a dataset without the tags by which other groups protect it."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("_refs"))


def build_group(
    workload: Workload, context: Context, copy: Callable[[Path, Path], object] | None = None
) -> Cost:
    """Makes the group anew, and gives the cost of its summaries.

    With `copy`, which takes a dataset and its new place, the members lie in the group's folder.
    """
    group, uris = context.group(workload.name), _datasets(workload, context)
    shutil.rmtree(group, ignore_errors=True)
    if copy := copy or (_copy if workload.stored == "optimized" else None):
        for source in uris:
            copy(source, group / source.name)
        uris = [Path(source.name) for source in uris]
    cost, _ = run_job(jobs.build_group(workload, context, uris))
    if workload.stored == "optimized":
        run_job(jobs.call(workload, context, "optimize", "order_by => 'auto'"))
    elif workload.stored == "materialized":
        run_job(jobs.call(workload, context, "materialize", "'aligned'"))
    elif workload.stored == "repinned":
        shutil.rmtree(group / "_summaries", ignore_errors=True)
        run_job(jobs.call(workload, context, "repin"))
    return cost


def ensure_group(
    workload: Workload, context: Context, copy: Callable[[Path, Path], object] | None = None
) -> float:
    """Makes the group unless this build has, and gives the seconds that its summaries took."""
    datasets = _datasets(workload, context)
    written = [(dataset / "data").stat().st_mtime_ns for dataset in datasets]
    recipe = [jobs.build_group(workload, context, datasets), workload.stored, written]
    group = context.group(workload.name)
    return built(group, context, recipe, lambda: build_group(workload, context, copy).seconds)


def ours(workload: Workload, context: Context) -> Run:
    """Builds the group, and gives the query on it."""
    expected, group = expected_answer(workload, context), context.group(workload.name)
    job, datasets = jobs.ours(workload, context), _datasets(workload, context)
    warm(datasets)
    seconds = ensure_group(workload, context)
    warm([group])
    summaries = size(group / "_summaries")
    if workload.stored == "materialized":
        datasets = [group / "aligned.lance"]
    largest = max(size(dataset / "data") for dataset in datasets)

    def run() -> Cost:
        cost = checked(job, expected)
        share = cost.read_bytes / largest
        return replace(cost, read_share=share, summary_seconds=seconds, summary_bytes=summaries)

    return run


def _duckdb(workload: Workload, context: Context) -> list[Job]:
    warm(table.path(context, "parquet") for table in workload.tables)
    return [jobs.duckdb(workload, context)]


def _peer(
    formulations: Callable[[Workload, Context], list[Job]], workload: Workload, context: Context
) -> Run:
    expected = expected_answer(workload, context)
    return fastest(formulations(workload, context), expected, context)


def _scan(workload: Workload, context: Context) -> Run:
    """A plain pylance scan of the members: what it costs just to read them."""
    paths = _datasets(workload, context)
    warm(paths)
    job = {"kind": "pylance.scan", "paths": list(map(str, paths))}
    return partial(checked, job, [lance.dataset(path).count_rows() for path in paths])


def _benchmark(workload: Workload) -> Benchmark:
    others: dict[str, Prepare] = {}
    # The likeliest winners come first, since a peer that has lost is cut off sooner.
    if workload.peers and peers.has_own_storage(workload):
        others["clickhouse"] = partial(_peer, peers.clickhouse, workload)
        others["polars-ipc"] = partial(_peer, partial(peers.polars, ipc=True), workload)
    # Sorted members are compared with the peers whose storage is sorted too.
    if workload.peers and workload.stored != "sorted":
        others["polars"] = partial(_peer, peers.polars, workload)
        others["duckdb"] = partial(_peer, _duckdb, workload)
        # A scan of both members is the floor only for a join of all their rows.
        if not (workload.only or workload.window or workload.every):
            others["scan"] = partial(_scan, workload)
    named = [WORKLOADS[it.versus] for it in workload.targets if it.versus in WORKLOADS]
    references = {it.name: partial(ours, it) for it in named}
    own = partial(ours, workload)
    return Benchmark(workload.name, workload.shape, own, workload.targets, others, references)


BENCHMARKS = [
    *map(_benchmark, WORKLOADS.values()),
    replace(
        _benchmark(WORKLOADS["robot"]).grown(10),
        name="tenfold",
        shape="30M x 200M, ordered by (key, time)",
        targets=(Target("seconds", 12, "robot"), Target("peak_bytes", 1.5, "robot")),
    ),
]
