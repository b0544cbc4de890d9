"""Measures `lance_group_ingest` on generated MCAP files, beside the Python readers and pylance."""

import os
import shutil
import statistics
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_typestore

from .jobs import EXTENSION, _text
from .measure import Job
from .runs import BenchmarkError, Cost, run_job
from .workloads import MB

START = 1_700_000_000 * 10**9
IMU, IMAGE = "sensor_msgs/msg/Imu", "sensor_msgs/msg/Image"
PERIOD = 5_000_000
SAMPLES_PER_FRAME = 10
WIDTH, HEIGHT = 640, 480


@dataclass(frozen=True)
class Log:
    """A ROS 2 recording of an IMU at 200 Hz, and perhaps of a camera at 20 Hz."""

    name: str
    samples: int
    has_camera: bool

    @property
    def messages(self) -> int:
        return self.samples + self.has_camera * (self.samples // SAMPLES_PER_FRAME)

    def path(self, folder: Path) -> Path:
        """The file, which is generated on first use."""
        path = folder / f"{self.name}-{self.samples}.mcap"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            self._write(partial)
            partial.rename(path)
        return path

    def _write(self, path: Path) -> None:
        store = get_typestore(Stores.ROS2_JAZZY)
        compression = CompressionType.NONE if self.has_camera else CompressionType.ZSTD
        with path.open("wb") as file:
            writer = Writer(file, compression=compression)
            writer.start("ros2")
            channels = {}
            for topic, kind in [("/imu", IMU), ("/camera", IMAGE)][: 1 + self.has_camera]:
                definition = store.generate_msgdef(kind, ros_version=2)[0].encode()
                schema = writer.register_schema(kind, "ros2msg", definition)
                channels[kind] = writer.register_channel(topic, "cdr", schema)
            for kind, time, body in self._messages():
                header = b"\0\1\0\0" + struct.pack("<iII4s", *divmod(time, 10**9), 4, b"bot")
                writer.add_message(channels[kind], time + 1_000_000, header + body, time)
            finish: Callable[[], None] = writer.finish
            finish()

    def _messages(self) -> Iterator[tuple[str, int, bytes]]:
        """The type, the time and the CDR after the header of each message."""
        random, size = np.random.default_rng(0), WIDTH * HEIGHT * 3
        values, measured = np.full(37, 0.01), [*range(4), *range(13, 16), *range(25, 28)]
        layout = struct.pack("<III5sBxxII", HEIGHT, WIDTH, 5, b"rgb8", 0, WIDTH * 3, size)
        for number in range(self.samples):
            values[measured] = random.normal(size=len(measured))
            yield IMU, START + number * PERIOD, values.tobytes()
            if self.has_camera and (number + 1) % SAMPLES_PER_FRAME == 0:
                yield IMAGE, START + number * PERIOD, layout + random.bytes(size)


LOGS = {
    log.name: log
    for log in [Log("ingest_imu", 1_000_000, False), Log("ingest_images", 22_000, True)]
}


def _measure(job: Job, output: Path, messages: int, runs: int) -> Cost:
    costs = []
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        cost, answer = run_job(job)
        shutil.rmtree(output)
        if answer != [messages]:
            raise BenchmarkError(f"{job}\nstored {answer} messages instead of {messages}")
        costs.append(cost)
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, statistics.median(cost.peak_bytes for cost in costs), 0)


def _row(log: Log, runs: int, folder: Path) -> list[str]:
    path, output = log.path(folder), folder / "groups" / log.name
    call = f"lance_group_ingest({_text(output)}, {_text(path)})"
    # A topic that fell back to raw bytes has a note, and so does not count.
    query = f"SELECT sum(num_rows) FROM {call} WHERE note IS NULL"
    job: Job = {"kind": "sql", "setup": [f"LOAD {_text(EXTENSION)}"], "query": query}
    ours = _measure(job, output, log.messages, runs)
    costs = [f"{ours.seconds:.2f} s, {ours.peak_bytes / MB:.0f} MB", ""]
    if log.has_camera:
        target, is_met = "memory under 500 MB", ours.peak_bytes < 500 * MB
    else:
        job = {"kind": "readers", "log": str(path), "output": str(output)}
        theirs = _measure(job, output, log.messages, runs)
        costs[1] = f"{theirs.seconds:.2f} s, {theirs.peak_bytes / MB:.0f} MB"
        speedup = theirs.seconds / ours.seconds
        target, is_met = f"10x as fast ({speedup:.1f}x)", speedup >= 10
    shape = f"{log.messages:,} messages, {path.stat().st_size / MB:,.0f} MB"
    return [log.name, shape, *costs, f"{target}: {'met' if is_met else '**missed**'}"]


def table(logs: list[Log], runs: int, folder: Path) -> str:
    """Measures `logs`, and gives a Markdown table with a row for each."""
    header = ["workload", "shape", "Lance Group", "mcap, rosbags and pylance", "required"]
    rows = [header, ["---"] * len(header), *(_row(log, runs, folder) for log in logs)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
