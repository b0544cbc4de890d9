"""Measures a transform over three moving edges, beside an interpolating join of each edge."""

import shutil
import statistics
from pathlib import Path

from .jobs import EXTENSION, _text
from .measure import Job
from .runs import BenchmarkError, run_job

NAME = "transform"
RECORDINGS, ROWS = 100, 30_000
EDGES = [("map", "odom"), ("odom", "base"), ("base", "camera")]
LIMIT = 1.5


def _job(query: str, *setup: str) -> Job:
    return {"kind": "sql", "setup": [f"LOAD {_text(EXTENSION)}", *setup], "query": query}


def _build(group: Path) -> None:
    """Frames at 30 Hz, and each edge at 50 Hz: in a member of its own, and with the others."""
    shutil.rmtree(group, ignore_errors=True)
    name = _text(group)

    def write(member: str, query: str) -> str:
        target = _text(group / member)
        return f"COPY (SELECT t FROM ({query}) t) TO {target} (FORMAT lance_group, UNNEST)"

    def rows(count: int, period: int, columns: str) -> str:
        return (
            f"SELECT 'run' || r AS session_id, n * {period} AS timestamp {columns} "
            f"FROM range({RECORDINGS}) a(r), range({count}) b(n)"
        )

    pose = (
        ", [n * 0.01, sin(n), 0]::DOUBLE[3] AS translation, "
        "[0, 0, sin(n * 0.01), cos(n * 0.01)]::DOUBLE[4] AS rotation"
    )
    edge = rows(ROWS * 5 // 3 + 1, 20_000_000, pose)
    order = "ORDER BY session_id, timestamp"
    tree = f"FROM ({edge}), (VALUES {str(EDGES)[1:-1]}) e(parent_frame, child_frame) {order}"
    children = [child for _, child in EDGES]
    setup = [
        f"CALL lance_group_create({name})",
        write("frames", f"{rows(ROWS, 33_333_333, '')} {order}"),
        write("transforms", tree),
        *(write(child, f"{edge} {order}") for child in children),
        f"CALL lance_group_add_view({name}, 'joins', base => 'frames', include => {children}, "
        "by => ['session_id'], interpolate => 'linear', quaternions => ['rotation'])",
    ]
    joins = {"pose": {"type": "transform", "target_frame": "map", "source_frame": "camera"}}
    view = f"'transform', base => 'frames', include => ['pose'], joins => {joins}"
    run_job(_job(f"CALL lance_group_add_view({name}, {view})", *setup))


def _seconds(group: Path, view: str, joins: list[str], runs: int) -> float:
    sums = " + ".join(f"{join}_translation[1] + {join}_rotation[4]" for join in joins)
    job = _job(f"SELECT count({sums}) FROM lance_group_view({_text(group)}, '{view}')")
    results = [run_job(job) for _ in range(runs)]
    if any(answer != [RECORDINGS * ROWS] for _, answer in results):
        raise BenchmarkError(f"{job}\ndid not find a pose for each of {RECORDINGS * ROWS} rows")
    return statistics.median(cost.seconds for cost, _ in results)


def table(runs: int, folder: Path) -> str:
    """Measures both, and gives a Markdown table."""
    group = folder / "groups" / NAME
    group.parent.mkdir(parents=True, exist_ok=True)
    _build(group)
    ours = _seconds(group, "transform", ["pose"], runs)
    joins = _seconds(group, "joins", [child for _, child in EDGES], runs)
    verdict = "met" if ours <= LIMIT * joins else "**missed**"
    rows = [
        ["workload", "shape", "transform", "three interpolating joins", "required"],
        ["---"] * 5,
        [
            NAME,
            f"{RECORDINGS * ROWS:,} lookups, 3 moving edges",
            f"{ours:.2f} s",
            f"{joins:.2f} s",
            f"at most {LIMIT}x the time ({ours / joins:.2f}x): {verdict}",
        ],
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
