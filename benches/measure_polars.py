"""The jobs that run in Polars."""

import re
from typing import Any

import polars as pl

from .measure import Job, Query


def _field(path: str, schema: pl.Schema) -> pl.Expr:
    """A column, a struct's field or a list's element, written as in SQL."""
    name, *rest = re.findall(r"\w+", path)
    column = pl.col(name)
    if not rest:
        return column
    if not rest[0].isdigit():
        return column.struct.field(rest[0])
    return (column.arr if schema[name] == pl.Array else column.list).get(int(rest[0]) - 1)


def join(job: Job) -> Query:
    """A lazy `join_asof` for each right table, or the operator that the job names."""

    def scan(table: Job, margin: int) -> pl.LazyFrame:
        if job["ipc"]:
            frame = pl.scan_ipc(table["path"]).set_sorted("timestamp")
        else:
            frame = pl.scan_parquet(table["path"])
        if table["fields"][0] != "v0":
            schema = frame.collect_schema()
            values = {f"v{n}": _field(path, schema) for n, path in enumerate(table["fields"])}
            frame = frame.select("key", "timestamp", **values)
        if only := job["only"]:
            ends = (only["start"] - margin, only["stop"])
            start, stop = (pl.lit(end, dtype=pl.Datetime("ns")) for end in ends)
            in_range = pl.col("timestamp").is_between(start, stop, closed="left")
            frame = frame.filter(pl.col("key") == only["key"], in_range)
        if job["categorical"]:
            frame = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
        return frame if job["ipc"] or table["ordered"] else frame.sort("timestamp")

    def pruned(left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
        """Leaves out right rows that are too far from every left time to match."""
        time, tolerance = pl.col("timestamp").cast(pl.Int64), job["tolerance"]
        if not job["prune"]:
            return right
        times = left.select(time).collect().to_series()
        if job["prune"] == "buckets":
            buckets = pl.concat([times // tolerance, times // tolerance - 1])
            return right.filter((time // tolerance).is_in(buckets.implode()))
        rows = right.collect(engine=job["engine"])
        first = rows["timestamp"].to_physical().search_sorted(times - tolerance, side="left")
        last = rows["timestamp"].to_physical().search_sorted(times, side="right")
        near = pl.int_ranges(first, last, eager=True).explode().drop_nulls().unique().sort()
        return rows[near].lazy().set_sorted("timestamp")

    def query() -> list[Any]:
        left = joined = scan(job["left"], margin=0)
        totals = [pl.col("v0").cast(pl.Float64).sum()]
        for right in job["rights"]:
            names = {f"v{n}": f"{right['name']}_v{n}" for n in range(len(right["fields"]))}
            joined = joined.join_asof(
                pruned(left, scan(right, margin=job["tolerance"] or 0)).rename(names),
                on="timestamp",
                by="key",
                tolerance=job["tolerance"],
                check_sortedness=False,
            )
            totals.append(pl.col(names["v0"]).count().alias(right["name"]))
            totals.extend(pl.col(name).cast(pl.Float64).sum() for name in names.values())
        return list(joined.select(totals).collect(engine=job["engine"]).row(0))

    def joined(left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
        return left.join_asof(right, on="timestamp", by="key", check_sortedness=False)

    def resample() -> list[Any]:
        time, step = pl.col("timestamp"), job["every"]
        right, *others = (scan(it, 0).with_columns(time.cast(pl.Int64)) for it in job["rights"])
        ends = right.group_by("key").agg(
            first=(time.min() + step - 1) // step * step, last=time.max()
        )
        ticks = ends.select("key", timestamp=pl.int_ranges("first", pl.col("last") + 1, step))
        rows = joined(ticks.explode("timestamp"), right)
        for number, other in enumerate(others):
            values = pl.col(r"^v\d+$").name.suffix(f"_{number}")
            rows = joined(rows, other.select("key", "timestamp", values))
        totals = [pl.len(), pl.col(r"^v[\d_]+$").cast(pl.Float64).sum()]
        return list(rows.select(totals).collect(engine=job["engine"]).row(0))

    def window() -> list[Any]:
        """The rows at both ends of each window are joined, and running totals gathered there."""
        right = scan(job["rights"][0], margin=0).collect(engine=job["engine"])
        rows = right.lazy().select("key", "timestamp").with_row_index("row")
        ends = scan(job["left"], margin=0).select("key", "timestamp")
        starts = ends.with_columns(pl.col("timestamp") - pl.duration(nanoseconds=job["window"]))
        starts = starts.join_asof(
            rows, on="timestamp", by="key", strategy="forward", check_sortedness=False
        )
        found = pl.collect_all([starts, joined(ends, rows)], engine=job["engine"])
        first, last = (frame["row"] for frame in found)
        running = right.select(pl.col(r"^v\d+$").cast(pl.Float64).cum_sum())
        sums = [
            (total.gather(last) - total.gather(first) + right[total.name].gather(first))
            .floor()
            .sum()
            for total in running
        ]
        return [(last.cast(pl.Int64) - first + 1).sum(), *sums]

    def intervals() -> list[Any]:
        """The spans are cut into disjoint pieces, as in `spans.py`, and those are joined."""
        time, end, second = pl.col("timestamp"), pl.col("later"), 10**9
        left = scan(job["left"], margin=0).with_columns(time.cast(pl.Int64))
        right = scan(job["rights"][0], margin=0).cast({"timestamp": pl.Int64, "later": pl.Int64})
        cuts = pl.concat([right.select("key", cut=time), right.select("key", cut=end)]).unique()
        seconds = right.with_columns(n=pl.int_ranges(time // second, end // second + 1))
        cut = pl.col("cut")
        held = cuts.with_columns(n=cut // second).join(seconds.explode("n"), on=["key", "n"])
        by_cut = held.filter(time <= cut, cut < end).group_by("key", "cut")
        last = by_cut.agg(pl.col(r"^v\d+$").get(time.arg_max()).name.prefix("r_"))
        pieces = cuts.join(last, on=["key", "cut"], how="left").rename({"cut": "timestamp"})
        totals = [
            pl.col("v0").cast(pl.Float64).sum(),
            pl.col("r_v0").count().alias("matches"),
            pl.col(r"^r_v\d+$").cast(pl.Float64).sum(),
        ]
        rows = joined(left, pieces.sort("key", "timestamp")).select(totals)
        return list(rows.collect(engine=job["engine"]).row(0))

    def bars() -> list[Any]:
        price, size, time = pl.col("v0"), pl.col("v1"), pl.col("timestamp").cast(pl.Int64)
        turnover = (price * size).cast(pl.Float64).sum()
        each = scan(job["rights"][0], margin=0).group_by("key", time // job["every"])
        rows = each.agg(
            open=price.first(),
            high=price.max(),
            low=price.min(),
            close=price.last(),
            mean=(turnover / (size + 1).cast(pl.Float64).sum()).floor(),
        )
        totals = pl.col("open", "high", "low", "close", "mean").cast(pl.Float64).sum()
        return list(rows.select(pl.len(), totals).collect(engine=job["engine"]).row(0))

    if job["bars"]:
        return bars
    if job["intervals"]:
        return intervals
    return resample if job["every"] else window if job["window"] else query
