"""Runs a job in a new process, under a time limit."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .context import CHECKOUT
from .measure import Job

# What a process may take beyond the limit of its query, for imports and setup.
STARTUP_SECONDS = 30

_limit = ContextVar("limit", default=math.inf)


class BenchmarkError(Exception):
    """An engine failed, or gave a wrong answer."""


class CutOffError(BenchmarkError):
    """A job was ended at its time limit."""


@dataclass(frozen=True)
class Cost:
    """What a query took. Figures that do not apply to it are zero."""

    seconds: float
    cpu_seconds: float
    peak_bytes: float
    # Bytes that came through read calls. Polars maps its files, so it shows next to none.
    read_bytes: float
    # When the query began, on the clock of `time.monotonic`, which all processes share.
    started: float
    # `read_bytes` over the size of the largest dataset that the query reads from.
    read_share: float = 0
    requests: float = 0
    # How many rows were taken, where their rate is the figure of interest.
    rows: float = 0
    # From an interrupt to the end of the query.
    wait_seconds: float = 0
    # What it took to build the group's summaries, and their size.
    summary_seconds: float = 0
    summary_bytes: float = 0


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Cuts off each job in the block whose query takes over `seconds`, or an enclosing limit."""
    token = _limit.set(min(seconds, _limit.get()))
    try:
        yield
    finally:
        _limit.reset(token)


def _environment() -> dict[str, str]:
    """Ours, without what could lead a job to another object store or to the user's credentials."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    return kept | {"PYTHONPATH": str(CHECKOUT), "AWS_EC2_METADATA_DISABLED": "true"}


def run_job(job: Job) -> tuple[Cost, list[Any]]:
    """Runs `job` in a new process, and gives its cost and its answer."""
    command = [job.get("python", sys.executable), "-P", "-s", "-m", "benches.measure"]
    limit = _limit.get() if math.isfinite(_limit.get()) else None
    try:
        done = subprocess.run(
            command,
            input=json.dumps(job | {"limit": limit}),
            capture_output=True,
            text=True,
            errors="replace",
            env=_environment(),
            timeout=limit and limit + STARTUP_SECONDS,
        )
    except subprocess.TimeoutExpired as expired:
        raise CutOffError(f"cut off after {expired.timeout:.3g} s with its setup") from None
    if done.returncode == -signal.SIGALRM:
        raise CutOffError(f"cut off after {limit:.3g} s")
    if done.returncode != 0:
        raise BenchmarkError(f"exit status {done.returncode} from {job!s:.2000}\n{done.stderr}")
    reply = json.loads(done.stdout.splitlines()[-1])
    answer = reply.pop("answer")
    return Cost(**reply), answer


def checked(job: Job, expected: list[Any]) -> Cost:
    """The cost of `job`, which must answer `expected`. A sum of no rows may be NULL or zero."""
    cost, answer = run_job(job)
    if [it or 0 for it in answer] != expected:
        raise BenchmarkError(f"{job!s:.2000}\ngave {answer!s:.2000}\nand not {expected!s:.2000}")
    return cost
