"""Measures a transform over three moving edges, beside an interpolating join of each edge."""

from functools import partial
from pathlib import Path

from .context import Context, quoted, scaled
from .files import built, warm
from .processes import checked, run_job
from .runs import Benchmark, Run, Target

NAME = "transform"
RECORDINGS, ROWS = 100, 30_000
EDGES = [("map", "odom"), ("odom", "base"), ("base", "camera")]


def _build(context: Context) -> Path:
    """Frames at 30 Hz, and each edge at 50 Hz: in a member of its own, and with the others."""
    group, recordings = context.group(NAME), scaled(RECORDINGS, context.scale)
    name = quoted(group)

    def write(member: str, query: str) -> str:
        target = quoted(group / member)
        return f"COPY (SELECT t FROM ({query}) t) TO {target} (FORMAT lance_group, UNNEST)"

    def rows(count: int, period: int, columns: str) -> str:
        return (
            f"SELECT 'run' || r AS session_id, n * {period} AS timestamp {columns} "
            f"FROM range({recordings}) a(r), range({count}) b(n)"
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
    job = context.sql(f"CALL lance_group_add_view({name}, {view})", *setup)
    built(group, context, job, lambda: run_job(job)[1])
    warm([group])
    return group


def _ours(view: str, joins: list[str], context: Context) -> Run:
    """Every row must have a pose."""
    sums = " + ".join(f"{join}_translation[1] + {join}_rotation[4]" for join in joins)
    query = f"SELECT count({sums}) FROM lance_group_view({quoted(_build(context))}, '{view}')"
    return partial(checked, context.sql(query), [scaled(RECORDINGS, context.scale) * ROWS])


_JOINS = "three interpolating joins"
BENCHMARKS = [
    Benchmark(
        NAME,
        f"{RECORDINGS * ROWS:,} lookups, 3 moving edges",
        partial(_ours, "transform", ["pose"]),
        (Target("seconds", 1.5, _JOINS),),
        references={_JOINS: partial(_ours, "joins", [child for _, child in EDGES])},
    )
]
