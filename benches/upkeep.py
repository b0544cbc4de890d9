"""Measures what it costs to keep a group up to date, beside doing the same work from scratch."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.compute as pc

import lance_group
from lance_group import Group, Rows

from .runs import BenchmarkError
from .tables import key_name
from .workloads import WORKLOADS

NAME = "upkeep"
APPENDS = 300
APPENDED_ROWS = 10_000

# What is measured, against what, and the most that their ratio may be.
Figure = tuple[str, str, float]
Ratios = dict[Figure, float]


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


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


def _refreshes(folder: Path, camera: lance.LanceDataset, imu: lance.LanceDataset) -> Ratios:
    group, copy = _group(folder, camera.to_batches(), imu.to_batches()), folder / "aligned.lance"
    view = _seconds(lambda: _read(group.view("aligned")))
    full, size = _seconds(lambda: group.materialize("aligned")), _bytes(copy)

    frame = camera.to_table(filter=pc.field("key") == key_name(42), limit=1, offset=15_000)
    late = imu.head(1).set_column(0, "key", frame["key"])
    late = late.set_column(1, "timestamp", frame["timestamp"])
    more = {"camera": _recording(camera), "imu": _recording(imu)}
    ratios: Ratios = {}
    for name, rows, changed in [
        ("one more recording", more, len(more["camera"])),
        ("one late IMU row", {"imu": late}, 2),
    ]:
        version, before = group.version, _bytes(copy)
        with group.edit() as edit:
            for member, table in rows.items():
                edit.write_member(member, table, mode="append")
        start = time.perf_counter()
        if _read(group.changes("aligned", version)) != changed:
            raise BenchmarkError(f"the changes after {name} are wrong")
        ratios[f"`changes` after {name}", "reading the view", 0.15] = (
            time.perf_counter() - start
        ) / view
        refresh = _seconds(lambda: group.materialize("aligned"))
        ratios[f"time of a refresh after {name}", "a full one", 0.15] = refresh / full
        ratios[f"bytes of a refresh after {name}", "a full one", 0.05] = (
            _bytes(copy) - before
        ) / size
    return ratios


def _compaction(folder: Path, camera: lance.LanceDataset, imu: lance.LanceDataset) -> Ratios:
    rows = imu.head(APPENDS * APPENDED_ROWS)
    frames = camera.to_table(filter=pc.field("key") <= rows["key"][-1].as_py())
    once = _group(folder / "once", frames, rows)
    grown = _group(folder / "grown", frames, rows.slice(0, APPENDED_ROWS))
    for start in range(APPENDED_ROWS, len(rows), APPENDED_ROWS):
        grown.write_member("imu", rows.slice(start, APPENDED_ROWS), mode="append")
    grown.optimize().expire(keep_last=1)
    grown.vacuum(older_than="0s")

    def query(group: Group) -> float:
        return min(_seconds(lambda: _read(group.view("aligned"))) for _ in range(9))

    name, versus = f"after {APPENDS} appends, `optimize`, `expire` and `vacuum`", "one write"
    return {
        (f"bytes {name}", versus, 1.3): _bytes(folder / "grown") / _bytes(folder / "once"),
        (f"query time {name}", versus, 1.2): query(grown) / query(once),
    }


def table(runs: int, folder: Path) -> str:
    """A Markdown table of the median ratios, on the robot workload's rows."""
    robot = WORKLOADS["robot"]
    camera, imu = (lance.dataset(it.path(folder, "lance")) for it in (robot.left, *robot.rights))
    measured = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=folder) as name:
            refreshes = _refreshes(Path(name) / "refreshed", camera, imu)
            measured.append(refreshes | _compaction(Path(name), camera, imu))
    lines = ["| figure | against | ratio | required |", "| --- | --- | --- | --- |"]
    for figure in measured[0]:
        (name, versus, limit), ratio = figure, statistics.median(it[figure] for it in measured)
        verdict = "met" if ratio <= limit else "**missed**"
        lines.append(f"| {name} | {versus} | {ratio:.3g} | at most {limit}: {verdict} |")
    return "\n".join(lines)
