"""The jobs that run in our Python package."""

from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

import lance_group

from .measure import Job, Query, scattered, take_blobs


def _totals(batches: Iterable[Any], job: Job) -> list[Any]:
    """The job's sums and counts over Arrow batches."""
    parts = [
        [getattr(pc, how)(it[name]).as_py() or 0 for how, name in job["totals"]] for it in batches
    ]
    return [sum(column) for column in zip(*parts, strict=True)]


def _view(job: Job) -> lance_group.Rows:
    return lance_group.open_group(job["group"], **job.get("settings", {})).view("aligned")


def view(job: Job) -> Query:
    """Opens the view and reads it."""
    columns = sorted({name for _, name in job["totals"]})
    return lambda: _totals(_view(job).select(columns).to_batches(), job)


def take(job: Job) -> Query:
    """Scattered rows of a view that is open already, as a training loader takes them."""
    rows = _view(job)
    wanted = scattered(job["rows"], rows.count_rows())
    return lambda: _totals([rows.take(wanted)], job)


def blobs(job: Job) -> Query:
    """Takes shuffled rows of a view that is open already."""
    rows = _view(job).select(job["columns"])
    return take_blobs(rows.take, rows.count_rows(), job)


def spark(job: Job) -> Query:
    """Each of the view's partitions, planned and read as Spark would have it done."""
    from lance_group.spark._source import LanceGroupSource

    columns = ",".join(sorted({name for _, name in job["totals"]}))
    source = LanceGroupSource({"path": job["group"], "view": "aligned", "columns": columns})
    reader = source.reader(source.schema())
    return lambda: _totals((it for part in reader.partitions() for it in reader.read(part)), job)
