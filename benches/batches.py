"""Measures an epoch of block-shuffled training batches through the loopback S3 server."""

from dataclasses import replace
from functools import partial

import lance
import pyarrow.compute as pc

from .context import Context
from .files import warm
from .object_store import served
from .processes import Cost, checked, run_job
from .runs import MB, Benchmark, Run, Target
from .s3_server import ROOT

SHAPES = {
    "numeric": "100,000 samples of a state and 16 actions",
    "jpeg": "2,000 such samples with a JPEG of 640 x 480",
    "video": "2,000 such samples with a frame of H.264",
}
_LOCAL = "the local disk"


def _ours(workload: str, is_served: bool, context: Context) -> Run:
    """The epoch must have each sample once, as the sum of their states shows."""
    folder = context.folder / "training" / workload
    job = {"packages": str(context.packages), "workload": workload}
    if not (folder / "done").exists():
        run_job(job | {"kind": "training.prepare", "folder": str(folder), "scale": context.scale})
    warm([folder / "group"])
    states = lance.dataset(folder / "source/frames.lance").to_table(["observation_state"])[0]
    expected = [len(states), pc.sum(pc.list_flatten(states)).as_py()]
    job |= {"kind": "training.epoch", "group": str(folder / "group")}

    def run() -> Cost:
        if is_served:
            cost = served(folder, job | {"group": f"{ROOT}/group"}, expected)
        else:
            cost = checked(job, expected)
        return replace(cost, rows=len(states))

    return run


BENCHMARKS = [
    Benchmark(
        f"s3-batches-{workload}",
        f"{shape}, shuffled by blocks",
        partial(_ours, workload, True),
        (Target("seconds", 2, _LOCAL), Target("peak_bytes", 1_000 * MB)),
        references={_LOCAL: partial(_ours, workload, False)},
    )
    for workload, shape in SHAPES.items()
]
