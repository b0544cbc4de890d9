"""Runs one job as the first query of this process, and prints what it cost.

The job comes as JSON on standard input. Only the engine under test is imported, since the whole
process's peak memory counts. The clock starts after imports, LOAD and settings.
"""

import itertools
import json
import random
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Job = dict[str, Any]
Query = Callable[[], list[Any]]


def sql_query(job: Job) -> Query:
    """SQL in DuckDB, with or without our extension."""
    import duckdb

    connection = duckdb.connect(config={"allow_unsigned_extensions": True})
    connection.execute("SET enable_progress_bar = false")
    for statement in job["setup"]:
        connection.execute(statement).fetchall()
    return lambda: list(connection.execute(job["query"]).fetchall()[0])


def polars_query(job: Job) -> Query:
    """A lazy `join_asof` for each right table."""
    import polars as pl

    def scan(table: Job, margin: int) -> pl.LazyFrame:
        frame = pl.scan_parquet(table["path"])
        if only := job["only"]:
            ends = (only["start"] - margin, only["stop"])
            start, stop = (pl.lit(end, dtype=pl.Datetime("ns")) for end in ends)
            in_range = pl.col("timestamp").is_between(start, stop, closed="left")
            frame = frame.filter(pl.col("key") == only["key"], in_range)
        if job["categorical"]:
            frame = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
        return frame if table["ordered"] else frame.sort("timestamp")

    def query() -> list[Any]:
        joined = scan(job["left"], margin=0)
        totals = [pl.col("v0").cast(pl.Float64).sum()]
        for right in job["rights"]:
            names = {f"v{n}": f"{right['name']}_v{n}" for n in range(right["values"])}
            joined = joined.join_asof(
                scan(right, margin=job["tolerance"] or 0).rename(names),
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


def lance_scan(job: Job) -> Query:
    """Reads every column of every member and does nothing with it."""
    import lance

    def rows(path: str) -> int:
        return sum(len(batch) for batch in lance.dataset(path).to_batches(batch_size=65_536))

    return lambda: [rows(path) for path in job["paths"]]


def python_ingest(job: Job) -> Query:
    """Reads IMU messages with `mcap` and `rosbags`, and writes the same columns with pylance."""
    import lance
    import numpy as np
    import pyarrow as pa
    from mcap.reader import make_reader
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)

    def batch(records: list[Any], samples: list[Any]) -> Any:
        def struct(parts: list[Any], names: str) -> Any:
            columns = [[getattr(part, name) for part in parts] for name in names]
            return pa.StructArray.from_arrays(columns, list(names))

        time, headers = pa.timestamp("ns"), [it.header for it in samples]
        stamps = pa.array([it.stamp.sec * 10**9 + it.stamp.nanosec for it in headers], time)
        frames = [it.frame_id for it in headers]
        columns = {
            "session_id": ["log"] * len(samples),
            "timestamp": stamps,
            "log_time": pa.array([it.log_time for it in records], time),
            "publish_time": pa.array([it.publish_time for it in records], time),
            "header": pa.StructArray.from_arrays([stamps, frames], ["stamp", "frame_id"]),
        }
        for name in ("orientation", "angular_velocity", "linear_acceleration"):
            parts = [getattr(it, name) for it in samples]
            columns[name] = struct(parts, "xyzw" if name == "orientation" else "xyz")
            matrices = np.concatenate([getattr(it, f"{name}_covariance") for it in samples])
            columns[f"{name}_covariance"] = pa.FixedSizeListArray.from_arrays(matrices, 9)
        return pa.record_batch(columns)

    def query() -> list[Any]:
        batches, kind = [], "sensor_msgs/msg/Imu"
        with open(job["log"], "rb") as file:
            messages = make_reader(file).iter_messages(log_time_order=False)
            while records := [record for *_, record in itertools.islice(messages, 2048)]:
                samples = [store.deserialize_cdr(it.data, kind) for it in records]
                batches.append(batch(records, samples))
        return [lance.write_dataset(pa.Table.from_batches(batches), job["output"]).count_rows()]

    return query


def totals_of(batches: Iterable[Any], job: Job) -> list[Any]:
    """The job's sums and counts over Arrow batches."""
    import pyarrow.compute as pc

    parts = [
        [getattr(pc, how)(it[name]).as_py() or 0 for how, name in job["totals"]] for it in batches
    ]
    return [sum(column) for column in zip(*parts, strict=True)]


def python_query(job: Job) -> Query:
    """The view through the Python package."""
    sys.path.append(job["packages"])
    import pyarrow.compute  # noqa: F401

    import lance_group

    columns = sorted({name for _, name in job["totals"]})

    def query() -> list[Any]:
        rows = lance_group.open_group(job["group"]).view("aligned").select(columns)
        return totals_of(rows.to_batches(), job)

    return query


def spark_query(job: Job) -> Query:
    """Each of the view's partitions, planned and read as Spark would have it done."""
    sys.path.append(job["packages"])
    import pyarrow.compute  # noqa: F401

    from lance_group.spark._source import LanceGroupSource

    columns = ",".join(sorted({name for _, name in job["totals"]}))
    source = LanceGroupSource({"path": job["group"], "view": "aligned", "columns": columns})
    reader = source.reader(source.schema())
    return lambda: totals_of((it for part in reader.partitions() for it in reader.read(part)), job)


def lance_write(job: Job) -> Query:
    """Writes a dataset's rows, which are in memory before the clock starts, as another."""
    import lance

    rows = lance.dataset(job["source"]).to_table(batch_size=65_536)
    return lambda: [lance.write_dataset(rows, job["target"]).count_rows()]


def scattered(count: int, rows: int) -> list[int]:
    """`count` of `rows` row numbers, the same each time."""
    return random.Random(0).sample(range(rows), count)


def python_take(job: Job) -> Query:
    """Scattered rows of a view that is open already, as a training loader takes them."""
    sys.path.append(job["packages"])
    import lance_group

    group = lance_group.open_group(job["group"], storage_options=job["options"], threads=2)
    view = group.view("aligned")
    rows = scattered(job["rows"], view.count_rows())
    return lambda: list(view.take(rows).to_pylist())


def lance_remote(job: Job) -> Query:
    """Reads members in an object store: whole, or scattered rows of ones that are open already."""
    import lance

    def opened() -> list[Any]:
        return [lance.dataset(path, storage_options=job["options"]) for path in job["paths"]]

    if not job["rows"]:
        return lambda: [sum(map(len, it.to_batches(batch_size=65_536))) for it in opened()]
    wanted = [(it, scattered(job["rows"], it.count_rows())) for it in opened()]
    return lambda: [len(dataset.take(rows)) for dataset, rows in wanted]


def process_counter(file: str, name: str) -> int:
    """A counter that Linux keeps for this process."""
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def main() -> None:
    job = json.load(sys.stdin)
    kinds = {"sql": sql_query, "polars": polars_query, "scan": lance_scan, "readers": python_ingest}
    kinds |= {"python": python_query, "spark": spark_query, "write": lance_write}
    kinds |= {"take": python_take, "remote": lance_remote}
    query = kinds[job["kind"]](job)
    read_before = process_counter("io", "rchar")
    started = time.perf_counter()
    answer = query()
    result = {
        "seconds": time.perf_counter() - started,
        "peak_bytes": process_counter("status", "VmHWM") * 1024,
        "read_bytes": process_counter("io", "rchar") - read_before,
        "answer": answer,
    }
    print(json.dumps(result, default=str))


if __name__ == "__main__":
    main()
