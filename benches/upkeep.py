"""Measures what it costs to keep a group up to date, beside doing the same work from scratch."""

import statistics
import tempfile
from typing import Any

from .context import Context, scaled
from .processes import run_job
from .workloads import WORKLOADS, Slice

NAME = "upkeep"
APPENDS = 300


def table(runs: int, context: Context) -> str:
    """A Markdown table of the median ratios, on the robot workload's rows."""
    job = {
        "packages": str(context.packages),
        "members": [str(it.path(context, "lance")) for it in WORKLOADS["robot"].tables],
        "key": Slice(42).key_at(context.scale),
        "appends": scaled(APPENDS, context.scale),
    }

    def figures(function: str) -> list[Any]:
        with tempfile.TemporaryDirectory(dir=context.folder) as folder:
            return run_job(job | {"kind": f"upkeep.{function}", "folder": f"{folder}/group"})[1]

    lines = ["| figure | against | ratio | required |", "| --- | --- | --- | --- |"]
    # The compaction is slow to prepare, and repeats its own queries.
    for function, count in [("refreshes", runs), ("compaction", 1)]:
        for figure in zip(*(figures(function) for _ in range(count)), strict=True):
            (name, versus, _, limit), ratio = figure[0], statistics.median(it[2] for it in figure)
            verdict = "met" if ratio <= limit else "**missed**"
            lines.append(f"| {name} | {versus} | {ratio:.3g} | at most {limit}: {verdict} |")
    return "\n".join(lines)
