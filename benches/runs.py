"""Runs jobs in new processes, checks their answers, and takes medians."""

import hashlib
import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import jobs, measure
from .measure import Job
from .workloads import WORKLOADS, Workload


class BenchmarkError(Exception):
    """An engine failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Cost:
    """What a query took."""

    seconds: float
    peak_bytes: float
    # Bytes that came through read calls. Polars maps its files, so it shows next to none.
    read_bytes: float


@dataclass
class Result:
    """Everything measured for one workload."""

    workload: Workload
    costs: dict[str, Cost] = field(default_factory=dict)
    # Our cost of each other workload that a target names, measured in turn with this one.
    references: dict[str, Cost] = field(default_factory=dict)
    summary_seconds: float = 0
    summary_bytes: int = 0


def run_job(job: Job) -> tuple[Cost, list[Any]]:
    """Runs `job` in a new process, and gives its cost and its answer."""
    command = [sys.executable, "-I", measure.__file__]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchmarkError(f"exit status {done.returncode} from {job}\n{done.stderr}")
    reply = json.loads(done.stdout.splitlines()[-1])
    answer = reply.pop("answer")
    return Cost(**reply), answer


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def _warm(workload: Workload, folder: Path, suffix: str) -> None:
    """Brings the workload's files into the page cache."""
    for table in (workload.left, *workload.rights):
        for path in _files(table.path(folder, suffix)):
            with path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass


def expected_answer(workload: Workload, folder: Path) -> Any:
    """The answer of DuckDB's ASOF JOIN, kept so that one engine can be checked when run alone."""
    (job,) = jobs.duckdb(workload, folder)
    path = folder / "answers" / f"{hashlib.sha256(job['query'].encode()).hexdigest()[:16]}.json"
    if not path.exists():
        parts = [jobs.duckdb(workload, folder, keys)[0] for keys in workload.key_ranges]
        answers = [run_job(part)[1] for part in parts or [job]]
        answer = [sum(totals) for totals in zip(*answers, strict=True)] if parts else answers[0]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(answer))
    return json.loads(path.read_text())


def _checked(job: Job, expected: Any) -> Cost:
    cost, answer = run_job(job)
    if job["kind"] != "scan" and answer != expected:
        raise BenchmarkError(f"{job}\ngave {answer}\ninstead of {expected}")
    return cost


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.peak_bytes for cost in costs),
        statistics.median(cost.read_bytes for cost in costs),
    )


def measure_jobs(candidates: list[Job], runs: int, expected: Any) -> Cost:
    """The median cost of the fastest of `candidates`, each of which must answer `expected`."""
    tried = ((_checked(job, expected), job) for job in candidates)
    first, best = min(tried, key=lambda it: it[0].seconds)
    return _median([first, *(_checked(best, expected) for _ in range(runs - 1))])


def build_group(workload: Workload, folder: Path) -> Cost:
    """Makes the workload's group anew, and gives the cost of its summaries."""
    shutil.rmtree(jobs.group_path(workload, folder), ignore_errors=True)
    return run_job(jobs.build_group(workload, folder))[0]


def _measure_ours(result: Result, runs: int, folder: Path) -> Cost:
    """Takes turns with the workloads that targets name, so that a drift in speed hits all alike."""
    workload = result.workload
    names = sorted({it.versus for it in workload.targets if it.versus in WORKLOADS})
    turns = []
    for it in (*(WORKLOADS[name] for name in names), workload):
        _warm(it, folder, "lance")
        result.summary_seconds = build_group(it, folder).seconds
        turns.append((jobs.ours(it, folder)[0], expected_answer(it, folder)))
    summaries = _files(jobs.group_path(workload, folder) / "_summaries")
    result.summary_bytes = sum(file.stat().st_size for file in summaries)
    rounds = [[_checked(job, expected) for job, expected in turns] for _ in range(runs)]
    *references, own = map(_median, zip(*rounds, strict=True))
    result.references = dict(zip(names, references, strict=True))
    return own


def run_workload(workload: Workload, engines: list[str], runs: int, folder: Path) -> Result:
    """Measures `workload` on each of `engines` that takes part in it."""
    result = Result(workload)
    expected = expected_answer(workload, folder)
    for engine in engines:
        # A scan of everything says nothing about a slice.
        if (engine != "ours" and not workload.peers) or (engine == "scan" and workload.only):
            continue
        if engine == "ours":
            cost = _measure_ours(result, runs, folder)
        else:
            _warm(workload, folder, "lance" if engine == "scan" else "parquet")
            cost = measure_jobs(jobs.ENGINES[engine](workload, folder), runs, expected)
        print(f"{workload.name}, {engine}: {cost.seconds:.3f} s", file=sys.stderr)
        result.costs[engine] = cost
    return result
