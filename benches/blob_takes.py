"""Measures shuffled takes from a view of four cameras, beside pylance on one flat table."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import lance
import pyarrow as pa

from . import jobs, queries, tables
from .context import Context
from .files import generated, warm
from .measure import Job
from .processes import checked, run_job
from .runs import MEMORY, PYLANCE, Benchmark, Run, Target
from .tables import MILLISECOND, Table
from .workloads import Workload

# All members have the same times, so row n of the view has image n of each camera.
_LAYOUT = tables.regular(2_048, period=40 * MILLISECOND, batch_rows=256)
_RIG = Workload(
    "rig",
    "four blobs of 35 kB",
    Table("rig_frames", _LAYOUT, values=1),
    tuple(Table(f"rig{n}", _LAYOUT, values=1, payload_bytes=35_000, blob=True) for n in range(4)),
    tolerance=5 * MILLISECOND,
)
_COLUMNS = [f"{camera.name}_payload" for camera in _RIG.rights]


def _flat(context: Context) -> Job:
    """A job on the view's images, as plain binary columns of one dataset."""

    def write(path: Path) -> None:
        schema = pa.schema([(name, pa.large_binary()) for name in _COLUMNS])
        cameras = zip(*(it.batches(context.scale) for it in _RIG.rights), strict=True)
        batches = (pa.record_batch([it["payload"] for it in row], schema=schema) for row in cameras)
        lance.write_dataset(pa.RecordBatchReader.from_batches(schema, batches), path)

    path = generated(context.folder / "data" / "rig_flat.lance", write)
    warm([path])
    return {"kind": "pylance.blobs", "path": str(path)}


def _timed(job: Job, context: Context) -> Run:
    rows = min(job["rows"], lance.dataset(_RIG.left.path(context, "lance")).count_rows())
    return lambda: replace(checked(job | {"checksums": False}, [rows]), rows=rows)


def _ours(takes: Job, context: Context) -> Run:
    """The bytes are compared in a run of their own, since that costs as much as taking them."""
    warm(table.path(context, "lance") for table in _RIG.tables)
    queries.ensure_group(_RIG, context)
    job = jobs.package(_RIG, context, "blobs") | takes
    checked(job, run_job(_flat(context) | takes)[1])
    return _timed(job, context)


def _benchmark(name: str, rows: int, batch: int, share_of_rate: float) -> Benchmark:
    takes = {"rows": rows, "batch": batch, "columns": _COLUMNS, "checksums": True}
    return Benchmark(
        name,
        f"{rows:,} shuffled rows with {_RIG.shape}, {batch} at a time",
        partial(_ours, takes),
        (Target("seconds", 1 / share_of_rate, PYLANCE), MEMORY),
        {"scan": lambda context: _timed(_flat(context) | takes, context)},
    )


BENCHMARKS = [_benchmark("blob-batches", 2_048, 64, 1), _benchmark("blob-rows", 256, 1, 0.6)]
