"""The jobs on the data sets of `training.py`."""

from pathlib import Path
from typing import Any

import numpy as np

from . import training
from .measure import Job, Query


def prepare(job: Job) -> Query:
    """Writes a data set."""

    def query() -> list[Any]:
        training.prepare(Path(job["folder"]), job["workload"], job["scale"])
        return []

    return query


def epoch(job: Job) -> Query:
    """Reads a view that is open already, and answers with the number of states and their sum."""
    samples = training.samples(job["group"], job["workload"], job.get("options", {}))
    options = training.by_blocks(job["workload"])

    def query() -> list[Any]:
        batches = samples.batches(training.BATCH, threads=2, **options)
        states = np.concatenate([batch["observation_state"] for batch in batches])
        return [len(states), float(states.sum(dtype=np.float64))]

    return query
