"""Times materializing the robot workload's view, beside pylance writing the same rows."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import lance

from . import jobs, queries
from .context import Context
from .files import generated, warm
from .processes import Cost, checked, run_job
from .runs import PYLANCE, Benchmark, Run, Target
from .workloads import WORKLOADS

_VIEW = replace(WORKLOADS["robot"], name="materialize")


def _materialize(context: Context) -> Cost:
    """Our cost, with the join. The copy must give the right answer."""
    queries.build_group(_VIEW, context)
    cost, _ = run_job(jobs.call(_VIEW, context, "materialize", "'aligned'"))
    checked(jobs.ours(_VIEW, context), queries.expected_answer(_VIEW, context))
    return cost


def _ours(context: Context) -> Run:
    queries.expected_answer(_VIEW, context)
    warm(table.path(context, "lance") for table in _VIEW.tables)
    return partial(_materialize, context)


def _pylance(context: Context) -> Run:
    """pylance has the rows of a copy of ours in memory."""

    def write(path: Path) -> None:
        _materialize(context)
        (context.group(_VIEW.name) / "aligned.lance").rename(path)

    source = generated(context.folder / "data" / "aligned.lance", write)
    target = context.group("materialize-plain")
    job = {"kind": "pylance.write", "source": str(source), "target": str(target)}

    def run() -> Cost:
        shutil.rmtree(target, ignore_errors=True)
        return checked(job, [lance.dataset(source).count_rows()])

    return run


BENCHMARKS = [
    Benchmark(
        _VIEW.name,
        "robot's view, which pylance writes from memory",
        _ours,
        (Target("seconds", 2, PYLANCE),),
        {"scan": _pylance},
    )
]
