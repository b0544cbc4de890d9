"""Measures how long a query goes on after it is interrupted."""

from dataclasses import replace
from functools import partial

from . import jobs, queries
from .context import Context
from .processes import Cost, run_job
from .runs import Benchmark, Run, Target
from .workloads import WORKLOADS, Workload

# After how many seconds the interrupts come, as long as the query is still running then.
MOMENTS = (0.04, 0.15, 0.6, 2.4)


def _ours(workload: Workload, context: Context) -> Run:
    """The time is the longest wait, or the query's own if it ends before the first interrupt."""
    queries.ensure_group(workload, context)
    job = jobs.ours(workload, context) | {"kind": "duckdb.interrupted"}

    def run() -> Cost:
        longest = 0.0
        for moment in MOMENTS:
            cost, (wait,) = run_job(job | {"after": moment})
            if wait is None:
                break
            longest = max(longest, wait)
        return replace(cost, seconds=longest or cost.seconds, wait_seconds=longest)

    return run


BENCHMARKS = [
    Benchmark(
        f"{name}-interrupt",
        f"the longest wait after an interrupt of {name}",
        partial(_ours, WORKLOADS[name]),
        (Target("wait_seconds", 0.5),),
    )
    for name in ("many-keys", "one-to-one", "shuffled")
]
