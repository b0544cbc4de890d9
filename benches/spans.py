"""The answers of the known-at and interval workloads, which DuckDB has no operator for.

NumPy finds them, with the key and the time of a row as one integer that sorts by both.
"""

from collections.abc import Sequence
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .tables import BATCH_ROWS, SECOND, START, Integers
from .workloads import Workload


def _rows(path: Path, keys: pa.Array) -> pa.Table:
    """The rows that have one of `keys`, with its number in place of it."""
    batches = (
        batch.set_column(0, "key", pc.index_in(batch["key"], keys).cast(pa.int64())).drop_null()
        for batch in lance.dataset(path).to_batches(batch_size=BATCH_ROWS)
    )
    return pa.Table.from_batches(batches)


def _known(times: Integers, right: Integers, known: Integers, tolerance: int) -> Integers:
    """The matches: for each of `times`, the latest right row among those that are usable."""
    usable = np.maximum(right, known)
    order = np.argsort(usable, kind="stable")
    in_order = right[order]
    is_latest = in_order == np.maximum.accumulate(in_order)
    rows = order[is_latest]
    at = np.searchsorted(usable[rows], times, side="right") - 1
    matches: Integers = rows[at][(at >= 0) & (times - right[rows[at]] <= tolerance)]
    return matches


def _holding(times: Integers, starts: Integers, ends: Integers) -> Integers:
    """The matches: for each of `times`, the span that started last among those that hold it."""
    order, longest, matches = np.argsort(starts), (ends - starts).max(), []
    at = np.searchsorted(starts[order], times, side="right") - 1
    while len(times):
        rows = order[at]
        in_reach = (at >= 0) & (times - starts[rows] < longest)
        holds = times < ends[rows]
        matches.append(rows[in_reach & holds])
        times, at = times[in_reach & ~holds], at[in_reach & ~holds] - 1
    return np.concatenate(matches)


def answer(workload: Workload, paths: Sequence[Path], part: int, parts: int) -> list[float]:
    """The answer for one of some parts of the keys, from the paths of the two Lance datasets."""
    keys = pc.unique(lance.dataset(paths[0]).to_table(["key"])["key"])[part::parts]
    left, right = (_rows(path, keys) for path in paths)
    apart = 2**62 // len(keys)

    def placed(rows: pa.Table, column: str) -> Integers:
        numbers: Integers = rows["key"].to_numpy()
        times: Integers = rows[column].cast(pa.int64()).to_numpy()
        return numbers * apart + (times - START)

    times = np.sort(placed(left, "timestamp"))
    first, later = placed(right, "timestamp"), placed(right, "later")
    if workload.later == "known_at":
        matches = _known(times, first, later, workload.tolerance or apart // 2)
    else:
        matches = _holding(times, first, later)
    sums = [pc.sum(right[name].take(matches)).as_py() for name in workload.rights[0].fields]
    return [pc.sum(left["v0"]).as_py(), len(matches), *sums]


def duckdb(workload: Workload, left: str, right: str) -> str:
    """An interval join of two subqueries, as an as-of join with the ends of the spans.

    The span that holds each end is found by an equality join on the second that it lies in.
    """
    fields = workload.rights[0].fields
    sums = ", ".join(f"sum(r.{name})" for name in fields)
    last = ", ".join(f"arg_max({name}, s.t) AS {name}" for name in fields)
    return f"""
        WITH l AS (SELECT key, epoch_ns(timestamp) AS t, v0 FROM {left}),
        r AS (SELECT *, epoch_ns(timestamp) AS t, epoch_ns(later) AS u FROM {right}),
        cuts AS (SELECT key, t FROM r UNION SELECT key, u FROM r),
        seconds AS (SELECT *, unnest(generate_series(t // {SECOND}, u // {SECOND})) AS n FROM r),
        changes AS (SELECT c.key, c.t, {last} FROM cuts c LEFT JOIN seconds s
            ON c.key = s.key AND c.t // {SECOND} = s.n AND s.t <= c.t AND c.t < s.u GROUP BY ALL)
        SELECT sum(l.v0), count(r.v0), {sums}
        FROM l ASOF LEFT JOIN changes r ON l.key = r.key AND l.t >= r.t"""
