"""Seeded generators of the benchmark tables, and their copies on disk.

Every table has `key`, `timestamp` and float32 values `v0`, `v1`... No right table repeats a
(key, timestamp), because DuckDB's ASOF JOIN settles ties at random. The values are multiples of
2^-24 below one, so their sums are exact in a double and answers can be compared for equality.
"""

import fcntl
import itertools
import shutil
import sys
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

MILLISECOND = 1_000_000
SECOND = 1_000 * MILLISECOND
START = 1_700_000_000 * SECOND
RECORDING = 1_000 * SECOND
BATCH_ROWS = 1_000_000

Integers = NDArray[np.int64]
# Yields the keys and times of a table, a batch at a time, so that no table has to fit in memory.
Layout = Callable[[Generator], Iterator[tuple[pa.Array, Integers]]]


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

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, the same on every call."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        for keys, times in self.layout(random):
            columns = {"key": keys, "timestamp": pa.array(times, pa.timestamp("ns"))}
            for value in range(self.values):
                columns[f"v{value}"] = pa.array(random.random(len(times), dtype=np.float32))
            if self.later:
                share, delay = self.later
                delays = random.integers(1, delay, len(times)) * (random.random(len(times)) < share)
                columns["later"] = pa.array(times + delays, pa.timestamp("ns"))
            batch = pa.record_batch(columns)
            if self.payload_bytes:
                metadata = {"lance-encoding:blob": "true"} if self.blob else None
                field = pa.field("payload", pa.large_binary(), metadata=metadata)
                payloads = [random.bytes(self.payload_bytes) for _ in times]
                batch = batch.append_column(field, pa.array(payloads, field.type))
            yield batch

    def path(self, folder: Path, suffix: str) -> Path:
        """The table's "lance" or "parquet" copy in `folder`, written on first use."""
        path = folder / "data" / f"{self.name}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f".{path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                print(f"generating {path}", file=sys.stderr)
                partial = path.with_name(f"partial-{path.name}")
                shutil.rmtree(partial, ignore_errors=True)
                self._write(partial)
                partial.rename(path)
        return path

    def _write(self, path: Path) -> None:
        rest = self.batches()
        first = next(rest)
        batches = itertools.chain([first], rest)
        if path.suffix == ".lance":
            lance.write_dataset(pa.RecordBatchReader.from_batches(first.schema, batches), path)
            return
        with pq.ParquetWriter(path, first.schema, use_dictionary=["key"]) as writer:
            for batch in batches:
                writer.write_batch(batch)


def key_name(number: int) -> str:
    """The string key with this number."""
    return f"key_{number:05}"


def _keys(numbers: Integers) -> pa.Array:
    return pa.array([key_name(number) for number in range(numbers.max() + 1)]).take(numbers)


def _times(random: Generator, slots: Integers, period: int, jitter: int) -> Integers:
    """One time in each of `slots`: distinct, as long as `jitter` is at most `period`."""
    return START + slots * period + random.integers(jitter, size=len(slots))


def recordings(count: int, hertz: int) -> Layout:
    """Recordings of 1000 s on a common clock, ordered by (key, time), with 20% jitter."""

    def layout(random: Generator) -> Iterator[tuple[pa.Array, Integers]]:
        slots, period = np.arange(RECORDING // SECOND * hertz), SECOND // hertz
        for key in range(count):
            yield pa.repeat(key_name(key), len(slots)), _times(random, slots, period, period // 5)

    return layout


def sample(table: Table, rows: int) -> Layout:
    """The keys and times of `rows` random rows of `table`, in its order."""

    def layout(random: Generator) -> Iterator[tuple[pa.Array, Integers]]:
        whole = pa.Table.from_batches(table.batches())
        chosen = whole.take(np.sort(random.choice(len(whole), rows, replace=False)))
        yield chosen["key"].combine_chunks(), chosen["timestamp"].cast(pa.int64()).to_numpy()

    return layout


def interleaved(rows: int, keys: int, period: int, batch_rows: int = BATCH_ROWS) -> Layout:
    """Rows ordered by time only, each with a uniformly random key."""

    def layout(random: Generator) -> Iterator[tuple[pa.Array, Integers]]:
        for start in range(0, rows, batch_rows):
            slots = np.arange(start, min(start + batch_rows, rows))
            numbers = random.integers(keys, size=len(slots))
            yield _keys(numbers), _times(random, slots, period, period)

    return layout


def shuffled(rows: int, keys: int, period: int) -> Layout:
    """Rows in no order, whose keys follow Zipf's law."""

    def layout(random: Generator) -> Iterator[tuple[pa.Array, Integers]]:
        weights = 1 / np.arange(1, keys + 1)
        order = random.permutation(rows)
        for start in range(0, rows, BATCH_ROWS):
            slots = order[start : start + BATCH_ROWS]
            numbers = random.choice(keys, size=len(slots), p=weights / weights.sum())
            yield _keys(numbers), _times(random, slots, period, period)

    return layout


def minutes(key_step: int, shift: int) -> Layout:
    """50 integer keys, `key_step` apart, at each of 100,000 minutes moved by `shift`."""

    def layout(_: Generator) -> Iterator[tuple[pa.Array, Integers]]:
        for start in range(0, 5_000_000, BATCH_ROWS):
            rows = np.arange(start, start + BATCH_ROWS)
            yield pa.array(rows % 50 * key_step), START + rows // 50 * 60 * SECOND + shift

    return layout
