"""Measures `lance_group_ingest` on generated MCAP files, beside the Python readers and pylance."""

import shutil
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_typestore

from .context import Context, quoted, scaled
from .files import generated, warm
from .measure import Job
from .processes import Cost, checked
from .runs import MEMORY, PYLANCE, Benchmark, Run, Target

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
        """The file, which is generated on first use, and is then in the page cache."""
        path = generated(folder / f"{self.name}-{self.samples}.mcap", self._write)
        warm([path])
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


def _storing(job: Job, output: Path, messages: int) -> Run:
    def run() -> Cost:
        shutil.rmtree(output, ignore_errors=True)
        cost = checked(job, [messages])
        shutil.rmtree(output)
        return cost

    return run


def _ours(log: Log, context: Context) -> Run:
    log, output = replace(log, samples=scaled(log.samples, context.scale)), context.group(log.name)
    call = f"lance_group_ingest({quoted(output)}, {quoted(log.path(context.folder))})"
    # A topic that fell back to raw bytes has a note, and so does not count.
    job = context.sql(f"SELECT sum(num_rows) FROM {call} WHERE note IS NULL")
    return _storing(job, output, log.messages)


def _readers(log: Log, context: Context) -> Run:
    log, output = replace(log, samples=scaled(log.samples, context.scale)), context.group(log.name)
    job = {"kind": "pylance.ingest", "log": str(log.path(context.folder)), "output": str(output)}
    return _storing(job, output, log.messages)


_IMU, _IMAGES = Log("ingest_imu", 1_000_000, False), Log("ingest_images", 22_000, True)
BENCHMARKS = [
    Benchmark(
        _IMU.name,
        f"{_IMU.messages:,} messages, which mcap and rosbags read for pylance",
        partial(_ours, _IMU),
        (Target("seconds", 1 / 10, PYLANCE),),
        {"scan": partial(_readers, _IMU)},
    ),
    Benchmark(
        _IMAGES.name, f"{_IMAGES.messages:,} messages, 2 GB", partial(_ours, _IMAGES), (MEMORY,)
    ),
]
