"""The jobs that keep a group up to date, and do the same work from scratch.

Each answers with its figures: what is measured, against what, their ratio, and its limit.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import pyarrow.compute as pc

import lance_group
from lance_group import Group, Rows

from .files import size
from .measure import Job, Query
from .tables import key_name

APPENDED_ROWS = 10_000


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _read(rows: Rows) -> int:
    return sum(len(batch) for batch in rows.to_batches())


def _group(folder: Path, camera: object, imu: object) -> Group:
    group = lance_group.create_group(folder)
    with group.edit() as edit:
        edit.write_member("camera", camera).write_member("imu", imu)
        edit.add_relationship("near", "camera", "imu", by=["key"], tolerance="5ms")
        edit.add_view("aligned", base="camera", include=["imu"])
    return group


def _recording(dataset: lance.LanceDataset) -> pa.Table:
    """The first recording again, under a new key."""
    rows = dataset.to_table(filter=pc.field("key") == key_name(0))
    return rows.set_column(0, "key", pa.repeat("one more", len(rows)))


def _refreshes(job: Job) -> list[Any]:
    folder, (camera, imu) = Path(job["folder"]), map(lance.dataset, job["members"])
    group, copy = _group(folder, camera.to_batches(), imu.to_batches()), folder / "aligned.lance"
    view = _seconds(lambda: _read(group.view("aligned")))
    full, whole = _seconds(lambda: group.materialize("aligned")), size(copy)

    frame = camera.to_table(filter=pc.field("key") == key_name(job["key"]), limit=1, offset=15_000)
    late = imu.head(1).set_column(0, "key", frame["key"])
    late = late.set_column(1, "timestamp", frame["timestamp"])
    more = {"camera": _recording(camera), "imu": _recording(imu)}
    figures = []
    for name, rows, changed in [
        ("one more recording", more, len(more["camera"])),
        ("one late IMU row", {"imu": late}, 2),
    ]:
        version, before = group.version, size(copy)
        with group.edit() as edit:
            for member, table in rows.items():
                edit.write_member(member, table, mode="append")
        start = time.perf_counter()
        if _read(group.changes("aligned", version)) != changed:
            raise RuntimeError(f"the changes after {name} are wrong")
        changes = time.perf_counter() - start
        refresh = _seconds(lambda: group.materialize("aligned"))
        figures += [
            (f"`changes` after {name}", "reading the view", changes / view, 0.15),
            (f"time of a refresh after {name}", "a full one", refresh / full, 0.15),
            (f"bytes of a refresh after {name}", "a full one", (size(copy) - before) / whole, 0.05),
        ]
    return figures


def _compaction(job: Job) -> list[Any]:
    folder, (camera, imu) = Path(job["folder"]), map(lance.dataset, job["members"])
    rows = imu.head(job["appends"] * APPENDED_ROWS)
    frames = camera.to_table(filter=pc.field("key") <= rows["key"][-1].as_py())
    once = _group(folder / "once", frames, rows)
    grown = _group(folder / "grown", frames, rows.slice(0, APPENDED_ROWS))
    for start in range(APPENDED_ROWS, len(rows), APPENDED_ROWS):
        grown.write_member("imu", rows.slice(start, APPENDED_ROWS), mode="append")
    grown.optimize().expire(keep_last=1)
    grown.vacuum(older_than="0s")

    def query(group: Group) -> float:
        return min(_seconds(lambda: _read(group.view("aligned"))) for _ in range(9))

    name = f"after {job['appends']} appends, `optimize`, `expire` and `vacuum`"
    return [
        (f"bytes {name}", "one write", size(folder / "grown") / size(folder / "once"), 1.3),
        (f"query time {name}", "one write", query(grown) / query(once), 1.2),
    ]


def refreshes(job: Job) -> Query:
    """Adds rows, and then lists the changes and refreshes the stored copy."""
    return lambda: _refreshes(job)


def compaction(job: Job) -> Query:
    """Grows a member by appends, and tidies up."""
    return lambda: _compaction(job)
