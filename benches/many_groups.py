"""Measures one view read from many small groups, against a quarter of them."""

import os
import shutil
from functools import partial

from .context import Context, quoted, scaled
from .files import built
from .processes import checked, run_job
from .runs import MEMORY, Benchmark, Run, Target

GROUPS, FEWER = 4_000, 1_000
FRAMES, SAMPLES = 300, 2_000


def _ours(groups: int, context: Context) -> Run:
    """Writes copies of a group whose view gives each frame one sample, with `ax` = 1."""
    folder, count = context.group(f"many-groups-{groups}"), scaled(groups, context.scale)
    group, file, setup = quoted(folder / "template"), quoted(folder / "rows.parquet"), []
    for member, rows, step in [("camera", FRAMES, 33), ("imu", SAMPLES, 5)]:
        setup += [
            f"COPY (SELECT range * {step} AS timestamp, 1 AS ax FROM range({rows})) TO {file}",
            f"CALL lance_group_import({group}, '{member}', {file})",
        ]
    setup += [f"CALL lance_group_add_relationship({group}, 'r', left => 'camera', right => 'imu')"]
    view = f"CALL lance_group_add_view({group}, 'v', base => 'camera', include => 'imu')"

    def build() -> None:
        folder.mkdir()
        run_job(context.sql(view, *setup))
        for copy in (folder / f"runs/{number:06}" for number in range(count)):
            shutil.copytree(folder / "template", copy, copy_function=os.link)

    built(folder, context, [view, setup, count], build)
    query = f"SELECT sum(imu_ax) FROM lance_group_view({quoted(folder / 'runs/*')}, 'v')"
    return partial(checked, context.sql(query), [count * FRAMES])


BENCHMARKS = [
    Benchmark(
        "many-groups",
        f"{GROUPS:,} groups of {FRAMES} x {SAMPLES:,}",
        partial(_ours, GROUPS),
        (Target("cpu_seconds", 1.2 * GROUPS / FEWER, f"{FEWER:,} groups"), MEMORY),
        references={f"{FEWER:,} groups": partial(_ours, FEWER)},
    )
]
