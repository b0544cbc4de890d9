"""The jobs that run in pylance."""

import itertools
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from .measure import Job, Query, scattered, take_blobs


def scan(job: Job) -> Query:
    """Reads every column of every member and does nothing with it, or takes scattered rows."""

    def opened() -> list[Any]:
        return [lance.dataset(path, storage_options=job.get("options")) for path in job["paths"]]

    if not job.get("rows"):
        return lambda: [sum(map(len, it.to_batches(batch_size=65_536))) for it in opened()]
    wanted = [(it, scattered(job["rows"], it.count_rows())) for it in opened()]
    return lambda: [len(dataset.take(rows)) for dataset, rows in wanted]


def blobs(job: Job) -> Query:
    """Takes shuffled rows of a dataset that is open already."""
    dataset = lance.dataset(job["path"])
    return take_blobs(dataset.take, dataset.count_rows(), job)


def write(job: Job) -> Query:
    """Writes a dataset's rows, which are in memory before the clock starts, to another."""
    rows = lance.dataset(job["source"]).to_table(batch_size=65_536)
    how = {"mode": job.get("mode", "create"), "storage_options": job.get("options")}
    return lambda: [lance.write_dataset(rows, job["target"], **how).count_rows()]


def ingest(job: Job) -> Query:
    """Reads IMU messages with `mcap` and `rosbags`, and writes the same columns with pylance."""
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
