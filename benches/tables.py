"""Seeded generators of the benchmark tables, and their copies on disk.

Every table has `key`, `timestamp` and float32 values `v0`, `v1`..., or nested ones. No right table
repeats a (key, timestamp), because DuckDB's ASOF JOIN settles ties at random. The values are
multiples of 2^-24 below one, so their sums are exact in a double and answers can be compared for
equality.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator
from numpy.typing import NDArray

from .context import Context, scaled
from .files import generated

MILLISECOND = 1_000_000
SECOND = 1_000 * MILLISECOND
START = 1_700_000_000 * SECOND
RECORDING = 1_000 * SECOND
BATCH_ROWS = 1_000_000

Integers = NDArray[np.int64]
# The keys and times of a table, a batch at a time, so that no table has to fit in memory.
Batches = Iterator[tuple[pa.Array, Integers]]
# Takes the scale, by which it multiplies the number of rows.
Layout = Callable[[Generator, float], Batches]

# What a query sums of a nested table. The first is never NULL, so it also counts the matches.
NESTED_FIELDS = [
    *(f"{name}.{axis}" for name in ("linear_acceleration", "angular_velocity") for axis in "xyz"),
    *(f"orientation.{axis}" for axis in "xyzw"),
    "orientation_covariance[1]",
    "position[1]",
    "temperature",
]
# The columns of a nested table that have NULLs.
NULLABLE = ("orientation", "temperature")


@dataclass(frozen=True)
class Table:
    """A generated table. The name seeds it and names its files: rename it when it changes."""

    name: str
    layout: Layout
    values: int
    # Whether each key's rows are in time order, which spares Polars a sort.
    ordered: bool = True
    # The size of each value of the column `payload`; zero leaves the column out.
    payload_bytes: int = 0
    # Whether `payload` is a Lance blob column, or plain binary.
    blob: bool = False
    # For a column `later`: in what share of the rows it follows `timestamp`, and by at most what.
    later: tuple[float, int] | None = None
    # Whether the values are in structs and lists, as ingest writes a log's messages.
    nested: bool = False
    # Whether the layout's keys are integers, and not those of `key_name`.
    integer_keys: bool = False

    @property
    def fields(self) -> list[str]:
        """The values, as SQL names them."""
        return NESTED_FIELDS if self.nested else [f"v{value}" for value in range(self.values)]

    def batches(self, scale: float, with_payload: bool = True) -> Iterator[pa.RecordBatch]:
        """The rows, the same on every call."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        (noise,) = random.spawn(1)
        for keys, times in self.layout(random, scale):
            columns = {"key": keys, "timestamp": pa.array(times, pa.timestamp("ns"))}
            for value in range(self.values):
                columns[f"v{value}"] = pa.array(random.random(len(times), dtype=np.float32))
            if self.nested:
                columns |= _messages(random, times)
            if self.later:
                share, delay = self.later
                delays = random.integers(1, delay, len(times)) * (random.random(len(times)) < share)
                columns["later"] = pa.array(times + delays, pa.timestamp("ns"))
            batch = pa.record_batch(columns)
            if self.payload_bytes and with_payload:
                metadata = {"lance-encoding:blob": "true"} if self.blob else None
                field = pa.field("payload", pa.large_binary(), metadata=metadata)
                payloads = [noise.bytes(self.payload_bytes) for _ in times]
                batch = batch.append_column(field, pa.array(payloads, field.type))
            yield batch

    def path(self, context: Context, suffix: str) -> Path:
        """The table's "lance" or "parquet" copy, written on first use. Parquet has no payloads."""
        path = context.folder / "data" / f"{self.name}.{suffix}"
        return generated(path, lambda partial: self._write(partial, context.scale))

    def sorted_path(self, context: Context) -> Path:
        """A Lance copy that is ordered by (key, time), written on first use."""
        source = self.path(context, "lance")

        def write(path: Path) -> None:
            rows = lance.dataset(source).to_table(batch_size=BATCH_ROWS).combine_chunks()
            keys = rows["key"].chunk(0).dictionary_encode()
            ranks = np.argsort(np.argsort(keys.dictionary.to_pylist()))[keys.indices.to_numpy()]
            lance.write_dataset(rows.take(np.lexsort((rows["timestamp"], ranks))), path)

        return generated(source.with_suffix(".sorted.lance"), write)

    def _write(self, path: Path, scale: float) -> None:
        rest = self.batches(scale, with_payload=path.suffix == ".lance")
        first = next(rest)
        batches = itertools.chain([first], rest)
        if path.suffix == ".lance":
            lance.write_dataset(pa.RecordBatchReader.from_batches(first.schema, batches), path)
            return
        with pq.ParquetWriter(path, first.schema, use_dictionary=["key"]) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _messages(random: Generator, times: Integers) -> dict[str, pa.Array]:
    """The columns of a ROS IMU topic, with an optional struct, an optional number and a list."""
    rows = len(times)

    def values(count: int = rows) -> NDArray[np.float64]:
        return random.random(count, dtype=np.float32).astype(np.float64)

    def stamps(delay: int) -> pa.Array:
        return pa.array(times + delay, pa.timestamp("ns"))

    header = pa.StructArray.from_arrays([stamps(0), pa.repeat("imu", rows)], ["stamp", "frame_id"])
    columns = {"log_time": stamps(MILLISECOND), "publish_time": stamps(0), "header": header}
    for name in ("orientation", "angular_velocity", "linear_acceleration"):
        axes = "xyzw" if name == "orientation" else "xyz"
        missing = pa.array(random.random(rows) < 0.1) if name in NULLABLE else None
        fields = [values() for _ in axes]
        columns[name] = pa.StructArray.from_arrays(fields, list(axes), mask=missing)
        matrices = np.tile(values(9), rows)
        columns[f"{name}_covariance"] = pa.FixedSizeListArray.from_arrays(matrices, 9)
    ends = np.cumsum(random.integers(1, 4, rows))
    columns["position"] = pa.ListArray.from_arrays(np.append(0, ends), values(ends[-1]))
    columns["temperature"] = pa.array(values(), mask=random.random(rows) < 0.5)
    return columns


def key_name(number: int) -> str:
    """The string key with this number."""
    return f"key_{number:05}"


def _keys(numbers: Integers) -> pa.Array:
    return pa.array([key_name(number) for number in range(numbers.max() + 1)]).take(numbers)


def _numbers(rows: int, batch_rows: int = BATCH_ROWS) -> Iterator[Integers]:
    for start in range(0, rows, batch_rows):
        yield np.arange(start, min(start + batch_rows, rows))


def _times(random: Generator, slots: Integers, period: int, jitter: int) -> Integers:
    """One time in each of `slots`: distinct, as long as `jitter` is at most `period`."""
    return START + slots * period + random.integers(jitter, size=len(slots))


def recordings(count: int, hertz: int) -> Layout:
    """Recordings of 1000 s on a common clock, ordered by (key, time), with 20% jitter."""

    def layout(random: Generator, scale: float) -> Batches:
        slots, period = np.arange(RECORDING // SECOND * hertz), SECOND // hertz
        for key in range(scaled(count, scale)):
            yield pa.repeat(key_name(key), len(slots)), _times(random, slots, period, period // 5)

    return layout


def sample(table: Table, rows: int) -> Layout:
    """The keys and times of `rows` random rows of `table`, in its order."""

    def layout(random: Generator, scale: float) -> Batches:
        whole = pa.Table.from_batches(table.batches(scale))
        chosen = whole.take(np.sort(random.choice(len(whole), scaled(rows, scale), replace=False)))
        yield chosen["key"].combine_chunks(), chosen["timestamp"].cast(pa.int64()).to_numpy()

    return layout


def interleaved(rows: int, keys: int, period: int, batch_rows: int = BATCH_ROWS) -> Layout:
    """Rows ordered by time only, each with a uniformly random key."""

    def layout(random: Generator, scale: float) -> Batches:
        for slots in _numbers(scaled(rows, scale), batch_rows):
            numbers = random.integers(keys, size=len(slots))
            yield _keys(numbers), _times(random, slots, period, period)

    return layout


def shuffled(rows: int, keys: int, period: int) -> Layout:
    """Rows in no order, whose keys follow Zipf's law."""

    def layout(random: Generator, scale: float) -> Batches:
        weights = 1 / np.arange(1, keys + 1)
        order = random.permutation(scaled(rows, scale))
        for start in range(0, len(order), BATCH_ROWS):
            slots = order[start : start + BATCH_ROWS]
            numbers = random.choice(keys, size=len(slots), p=weights / weights.sum())
            yield _keys(numbers), _times(random, slots, period, period)

    return layout


def minutes(key_step: int, shift: int) -> Layout:
    """50 integer keys, `key_step` apart, at each of 100,000 minutes moved by `shift`."""

    def layout(_: Generator, scale: float) -> Batches:
        for rows in _numbers(scaled(5_000_000, scale)):
            yield pa.array(rows % 50 * key_step), START + rows // 50 * 60 * SECOND + shift

    return layout


def short_runs(keys: int, rows: int, period: int) -> Layout:
    """`rows` rows for each of `keys` integer keys, on a common clock and ordered by (key, time)."""

    def layout(random: Generator, scale: float) -> Batches:
        for numbers in _numbers(scaled(keys, scale) * rows):
            yield pa.array(numbers // rows), _times(random, numbers % rows, period, period)

    return layout


def regular(rows: int, period: int, shift: int = 0, batch_rows: int = BATCH_ROWS) -> Layout:
    """One key's rows, exactly `period` apart and moved by `shift`."""

    def layout(_: Generator, scale: float) -> Batches:
        for slots in _numbers(scaled(rows, scale), batch_rows):
            yield pa.repeat(key_name(0), len(slots)), START + slots * period + shift

    return layout
