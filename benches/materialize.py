"""Times materializing the robot workload's view, beside pylance writing the same rows."""

import shutil
import statistics
from pathlib import Path

from . import jobs
from .runs import BenchmarkError, Cost, build_group, expected_answer, run_job
from .workloads import MB, WORKLOADS

NAME = "materialize"
# Our time over pylance's may be at most this.
LIMIT = 2


def _measure(folder: Path) -> tuple[Cost, Cost]:
    """Our cost with the join, and pylance's from memory. The copy must give the right answer."""
    workload = WORKLOADS["robot"]
    group = jobs.group_path(workload, folder)
    build_group(workload, folder)
    ours, _ = run_job(jobs.materialize(workload, folder))
    if run_job(jobs.ours(workload, folder)[0])[1] != expected_answer(workload, folder):
        raise BenchmarkError("the copy gives a wrong answer")
    paths = {"source": str(group / "aligned.lance"), "target": str(group / "plain.lance")}
    plain, _ = run_job({"kind": "write", **paths})
    shutil.rmtree(group)
    return ours, plain


def table(runs: int, folder: Path) -> str:
    """Measures both in turn, and gives a Markdown table with one row."""
    costs = [_measure(folder) for _ in range(runs)]
    ours, plain = (statistics.median(run[at].seconds for run in costs) for at in (0, 1))
    peak = statistics.median(run[0].peak_bytes for run in costs) / MB
    verdict = "met" if ours <= LIMIT * plain else "**missed**"
    return (
        "| workload | Lance Group, with the join | pylance, from memory | required |\n"
        "| --- | --- | --- | --- |\n"
        f"| {NAME} | {ours:.3f} s, {peak:.0f} MB | {plain:.3f} s "
        f"| at most {LIMIT}x the time: {verdict} ({ours / plain:.3g}x) |"
    )
