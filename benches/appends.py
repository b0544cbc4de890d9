"""Measures how the summaries of a member grow with the number of appends to it."""

from dataclasses import replace
from functools import partial

from .context import Context, quoted, scaled
from .files import built, size
from .processes import Cost, checked, run_job
from .runs import MEMORY, Benchmark, Run, Target

APPENDS, FEWER, ROWS = 1_000, 250, 500


def _ours(appends: int, context: Context) -> Run:
    """Each append is a new recording. The appends are made once, and a run reads the view."""
    group, count = context.group(f"appends-{appends}"), scaled(appends, context.scale)

    def write(member: str, mode: str, rows: str) -> str:
        options = f"FORMAT lance_group, UNNEST, MODE '{mode}'"
        return f"COPY (SELECT t FROM ({rows}) t) TO {quoted(group / member)} ({options})"

    def recording(key: int) -> str:
        values = f"range + {key} AS n, sin(range + {key}) AS ax, cos(range + {key}) AS ay"
        return f"SELECT 'run{key}' AS key, range * 10 AS timestamp, {values} FROM range({ROWS})"

    frames = f"SELECT 'run' || range AS key, 75::BIGINT AS timestamp FROM range({count + 1})"
    name = quoted(group)
    setup = [
        write("frames", "create", frames),
        write("imu", "create", recording(0)),
        f"CALL lance_group_add_relationship({name}, 'near', left => 'frames', right => 'imu', "
        "by => ['key'])",
        f"CALL lance_group_add_view({name}, 'aligned', base => 'frames', include => ['imu'])",
    ]
    writes = ";\n".join(write("imu", "append", recording(key + 1)) for key in range(count))
    appending = context.sql(writes, *setup)
    seconds = built(group, context, appending, lambda: run_job(appending)[0].seconds)
    summaries = size(group / "_summaries")
    job = context.sql(f"SELECT count(imu_n), sum(imu_n) FROM lance_group_view({name}, 'aligned')")

    def run() -> Cost:
        cost = checked(job, [count + 1, sum(75 // 10 + key for key in range(count + 1))])
        return replace(cost, summary_seconds=seconds, summary_bytes=summaries)

    return run


BENCHMARKS = [
    Benchmark(
        "appends",
        f"a view after {APPENDS:,} appends of {ROWS} rows",
        partial(_ours, APPENDS),
        (Target("summary_bytes", 1.2 * APPENDS / FEWER, f"{FEWER} appends"), MEMORY),
        references={f"{FEWER} appends": partial(_ours, FEWER)},
    )
]
