"""Times reads and writes through the loopback S3 server, beside pylance."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lance

from . import jobs, queries, tables
from .context import Context, quoted, scaled
from .files import built, generated
from .measure import Job
from .processes import BenchmarkError, Cost, checked, run_job
from .runs import MEMORY, PYLANCE, Benchmark, Run, Target
from .s3_server import ROOT, serving
from .tables import MILLISECOND, RECORDING, Table
from .workloads import Workload

_JOIN = Workload(
    "s3-ordered",
    "1M x 5M, ordered",
    Table("s3_frames", tables.recordings(25, hertz=40), values=1),
    (Table("s3_samples", tables.recordings(25, hertz=200), values=2),),
    tolerance=5 * MILLISECOND,
)
# The members of the group that is written to, and the rows of each append to the second.
_FRAMES = Table("s3_run_frames", tables.regular(40_000, 25 * MILLISECOND), values=1)
_SAMPLES = Table("s3_run_samples", tables.regular(200_000, 5 * MILLISECOND), values=2)
_MORE = Table("s3_run_more", tables.regular(1_000, 5 * MILLISECOND, RECORDING), values=2)
ROWS_PER_FILE = 1 << 20
# The versions of that group before any append, and the appends before `expire`.
VERSIONS, APPENDS = 4, 100


def _with_options(job: Job, options: dict[str, str]) -> Job:
    if job["kind"].startswith(("pylance", "training")):
        return job | {"options": options}
    if job["kind"].startswith("package"):
        return job | {"settings": {"storage_options": options, "threads": 2}}
    settings = ["SET threads = 2", f"SET lance_group_storage_options = MAP {options!r}"]
    load, *setup = job["setup"]
    return job | {"setup": [load, *settings, *setup]}


def served(bucket: Path, job: Job, expected: list[Any]) -> Cost:
    """The cost of `job` while the folder `bucket` is served. Its setup's requests do not count."""
    with serving(bucket) as server:
        cost = checked(_with_options(job, server.options()), expected)
        return replace(cost, requests=sum(time >= cost.started for time in server.requests))


def _read(workload: Workload, limit: float, right_rows_per_file: int = ROWS_PER_FILE) -> Benchmark:
    """A join of members in the store, or some rows of it. pylance only reads both members."""

    def copy(source: Path, target: Path) -> None:
        rows = ROWS_PER_FILE if source.stem == workload.left.name else right_rows_per_file
        lance.write_dataset(lance.dataset(source).to_table(), target, max_rows_per_file=rows)

    def ours(context: Context) -> Run:
        queries.ensure_group(workload, context, copy)
        job = jobs.ours(workload, context, f"{ROOT}/{workload.name}")
        bucket = context.group(workload.name).parent
        return partial(served, bucket, job, queries.expected_answer(workload, context))

    def pylance(context: Context) -> Run:
        sources = [table.path(context, "lance") for table in workload.tables]
        bucket = context.folder / "data" / f"s3-{right_rows_per_file}"
        for source in sources:
            generated(bucket / source.name, partial(copy, source))
        paths = [f"{ROOT}/{source.name}" for source in sources]
        job = {"kind": "pylance.scan", "paths": paths, "rows": workload.taken}
        rows = [workload.taken or lance.dataset(source).count_rows() for source in sources]
        return partial(served, bucket, job, rows)

    targets = (Target("seconds", limit, PYLANCE), MEMORY)
    others = {"scan": pylance}
    return Benchmark(workload.name, workload.shape, ours, targets, others, against_best=True)


_GROUP = quoted(f"{ROOT}/group")


def _import(context: Context, member: str, table: Table, mode: str = "create") -> str:
    file = quoted(table.path(context, "parquet"))
    return f"lance_group_import({_GROUP}, '{member}', {file}, mode => '{mode}')"


def _write_group(bucket: Path, context: Context, appends: int) -> None:
    """Makes the group through a server that does not wait, so that it has never been moved."""
    calls = [
        f"lance_group_create({_GROUP})",
        _import(context, "frames", _FRAMES),
        _import(context, "samples", _SAMPLES),
        f"lance_group_add_relationship({_GROUP}, 'near', left => 'frames', right => 'samples', "
        "by => ['key'], tolerance => '5ms')",
        *[_import(context, "samples", _MORE, "append")] * appends,
    ]
    job = context.sql("SELECT 0", *(f"CALL {call}" for call in calls))

    def build() -> None:
        bucket.mkdir()
        with serving(bucket, delay=0) as server:
            run_job(_with_options(job, server.options()))

    built(bucket, context, job, build)


def _on_a_copy(bucket: Path, job: Job, expected: list[Any], holds: Callable[[Path], bool]) -> Run:
    """Every run writes to a new copy of `bucket`, of which `holds` must then be true."""

    def run() -> Cost:
        copy = bucket.with_name(f"{bucket.name}-copy")
        shutil.rmtree(copy, ignore_errors=True)
        cost = served(shutil.copytree(bucket, copy), job, expected)
        if not holds(copy):
            raise BenchmarkError(f"{job}\nleft the wrong state in {copy}")
        return cost

    return run


def _samples(bucket: Path) -> lance.LanceDataset:
    return lance.dataset(bucket / "group/samples.lance")


def _appending(bucket: Path, job: Job, context: Context) -> Run:
    rows = _samples(bucket).count_rows() + lance.dataset(_MORE.path(context, "lance")).count_rows()
    return _on_a_copy(bucket, job, [rows], lambda copy: _samples(copy).count_rows() == rows)


def _append(context: Context) -> Run:
    bucket = context.group("s3-append")
    _write_group(bucket, context, appends=0)
    query = f"SELECT max(num_rows) FROM {_import(context, 'samples', _MORE, 'append')}"
    return _appending(bucket, context.sql(query), context)


def _pylance_append(context: Context) -> Run:
    bucket = context.folder / "data" / "s3-append"
    rows = lance.dataset(_SAMPLES.path(context, "lance"))
    generated(bucket / "group/samples.lance", partial(lance.write_dataset, rows))
    paths = {"source": str(_MORE.path(context, "lance")), "target": f"{ROOT}/group/samples.lance"}
    return _appending(bucket, {"kind": "pylance.write", "mode": "append", **paths}, context)


def _long_history(context: Context) -> Path:
    bucket = context.group("s3-expire")
    _write_group(bucket, context, scaled(APPENDS, context.scale))
    return bucket


def _history(context: Context) -> Run:
    job = context.sql(f"SELECT len(list(changes)) FROM lance_group_history({_GROUP})")
    versions = VERSIONS + scaled(APPENDS, context.scale)
    return partial(served, _long_history(context), job, [versions])


def _expire(context: Context) -> Run:
    """Every pin of the member but its last must lose its tag."""

    def holds(bucket: Path) -> bool:
        return len({tag["version"] for tag in _samples(bucket).tags.list().values()}) == 1

    call = f"lance_group_expire({_GROUP}, keep_last => 1)"
    job = context.sql(f"SELECT count(DISTINCT version) FROM {call} WHERE name = 'samples'")
    return _on_a_copy(_long_history(context), job, [scaled(APPENDS, context.scale)], holds)


BENCHMARKS = [
    _read(_JOIN, 1.5),
    _read(replace(_JOIN, name="s3-fragments", shape="the right in 500 fragments"), 1.5, 10_000),
    _read(replace(_JOIN, name="s3-take", shape="`take` of 32 rows", taken=32), 3),
    Benchmark(
        "s3-append",
        "one append of 1,000 rows to 200,000",
        _append,
        (Target("seconds", 3, PYLANCE), MEMORY),
        {"scan": _pylance_append},
        against_best=True,
    ),
    Benchmark(
        "s3-expire",
        f"`expire` over {VERSIONS + APPENDS} versions",
        _expire,
        (Target("seconds", 2, "`history`"), MEMORY),
        references={"`history`": _history},
    ),
]
