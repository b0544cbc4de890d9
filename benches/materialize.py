"""Times materializing the robot workload's view, beside pylance writing the same rows from memory.

Run it as `python -m benches.materialize`. Each measurement is the first work of a new process.
"""

import argparse
import shutil
import statistics
import sys
from pathlib import Path

from . import jobs
from .__main__ import default_folder
from .runs import BenchmarkError, Cost, expected_answer, run_job
from .workloads import MB, WORKLOADS

# Our time over pylance's may be at most this.
LIMIT = 1.5


def measure(name: str, folder: Path) -> tuple[Cost, Cost]:
    """Our cost and pylance's, for a new group. The copy must give the workload's answer."""
    workload = WORKLOADS[name]
    group = jobs.group_path(workload, folder)
    shutil.rmtree(group, ignore_errors=True)
    run_job(jobs.build_group(workload, folder))
    ours, _ = run_job(jobs.materialize(workload, folder))
    if run_job(jobs.ours(workload, folder)[0])[1] != expected_answer(workload, folder):
        raise BenchmarkError(f"the copy of {name} gives a wrong answer")
    paths = {"source": str(group / "aligned.lance"), "target": str(group / "plain.lance")}
    plain, _ = run_job({"kind": "write", **paths})
    shutil.rmtree(group)
    return ours, plain


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.materialize", description=__doc__)
    joins = [name for name, workload in WORKLOADS.items() if workload.rights]
    parser.add_argument("workload", nargs="?", default="robot", choices=joins)
    parser.add_argument("--runs", type=int, default=5, help="how many runs the median is taken of")
    parser.add_argument("--folder", type=Path, default=default_folder(), help="for the data")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    runs = [measure(arguments.workload, folder) for _ in range(max(arguments.runs, 1))]
    ours, plain = (statistics.median(run[at].seconds for run in runs) for at in (0, 1))
    peak = statistics.median(run[0].peak_bytes for run in runs) / MB
    verdict = "met" if ours <= LIMIT * plain else "**missed**"
    print("| workload | materialize | pylance write | required |\n| --- | --- | --- | --- |")
    print(
        f"| {arguments.workload} | {ours:.3f} s, {peak:.0f} MB | {plain:.3f} s "
        f"| at most {LIMIT}x: {verdict} ({ours / plain:.3g}x) |"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
