"""The index of a member whose rows are video packets."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from .._common import Array, listed
from ..keys import distinct
from .decoder import BadValueError, TooLargeError
from .packets import DECODERS, header

if TYPE_CHECKING:
    from ...rows import Rows

# The columns that tell one video in a member from another.
STREAM_COLUMNS = ("group_name", "session_id")
# The columns that give the order of decoding, the better one first. Without them, the rows' does.
ORDER_COLUMNS = ("packet_index", "log_time")
MAX_KEYFRAME_DISTANCE = 10_000

_UNKNOWN, _DELTA, _KEYFRAME = range(3)
_MAX_SEARCH_STEP = 8

# Packets by position, each with its format.
Packets = dict[int, tuple[str, bytes]]


def stamps_of(values: pa.ChunkedArray) -> Array:
    """Numbers that are equal where times, counters or packets are."""
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int64())
    if pa.types.is_integer(values.type):
        return np.asarray(values.cast(pa.int64()).fill_null(-1).to_numpy())
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return np.asarray(values.cast(pa.float64()).to_numpy())
    digests = (hashlib.blake2b(it or b"", digest_size=8).digest() for it in values.to_pylist())
    return np.frombuffer(b"".join(digests), np.int64)


class PacketIndex:
    """Numbers a member's packets in the order of decoding, and knows which are keyframes.

    A packet is looked up by `keys` and by the column `stamp`. Where the member has no column
    `keyframe`, keyframes are recognized as packets are read, and remembered.
    """

    def __init__(self, name: str, member: "Rows", keys: list[str], stamp: str) -> None:
        self.name, self._packets = name, member.select("format", "data")
        has = member.schema.names
        streams = [it for it in STREAM_COLUMNS if it in has]
        order = next((it for it in ORDER_COLUMNS if it in has), None)
        narrow = [it for it in (*streams, order, "keyframe") if it and it in has]
        parts = [(member.schema.empty_table().select(narrow), np.zeros(0, np.int64))]
        for batch in member.select(listed([*narrow, stamp])).to_batches():
            part = pa.Table.from_batches([batch])
            parts.append((part.select(narrow), stamps_of(part[stamp])))
        stamps = np.concatenate([stamps for _, stamps in parts])
        table = pa.concat_tables(part for part, _ in parts) if narrow else pa.table({"_": stamps})

        stream = distinct(table, streams)[1]
        sequence = stamps_of(table[order]) if order else np.arange(len(table))
        self.rows = np.lexsort((sequence, stream))
        is_start = np.diff(stream[self.rows], prepend=-1) != 0
        if order == "packet_index":
            # Nothing can be decoded across a packet that was deleted.
            is_start |= np.diff(sequence[self.rows], prepend=-1) != 1
        self._starts = np.flatnonzero(is_start)
        self._kinds = np.full(len(table), _UNKNOWN, np.int8)
        if "keyframe" in has and table["keyframe"].type == pa.bool_():
            kinds = table["keyframe"].cast(pa.int8()).fill_null(-1).to_numpy() + _DELTA
            self._kinds = kinds[self.rows].astype(np.int8)
        self._parameters: dict[int, bytes] = {}

        found, codes = distinct(table, keys)
        self._by_stamp = np.lexsort((stamps[self.rows], codes[self.rows]))
        self._stamps = stamps[self.rows][self._by_stamp]
        ends = np.cumsum(np.bincount(codes)).tolist()
        self._spans = {
            key: (it, end) for key, it, end in zip(found, [0, *ends], ends, strict=False)
        }

    def find(self, key: tuple[bytes | None, ...], stamp: float) -> list[int]:
        """The positions of the packets with this key and stamp."""
        start, end = self._spans.get(key, (0, 0))
        stamps = self._stamps[start:end]
        low, high = stamps.searchsorted(stamp, "left"), stamps.searchsorted(stamp, "right")
        return list(self._by_stamp[start + low : start + high].tolist())

    def read(self, positions: Iterable[int], packets: Packets) -> None:
        """Adds to `packets` those of `positions` that it lacks."""
        missing = sorted(set(positions) - packets.keys())
        if not missing:
            return
        rows = self._packets.take(self.rows[missing].tolist()).to_pylist()
        for position, row in zip(missing, rows, strict=True):
            format, data = packets[position] = str(row["format"]).lower(), row["data"] or b""
            if self._kinds[position] == _UNKNOWN:
                is_keyframe = format in DECODERS and header(format, data).is_keyframe
                self._kinds[position] = _KEYFRAME if is_keyframe else _DELTA

    def first(self, position: int) -> int:
        """Where the video that holds `position` starts."""
        return int(self._starts[self._starts.searchsorted(position, "right") - 1])

    def keyframes(self, positions: Iterable[int], packets: Packets) -> dict[int, int]:
        """For each position that has one, the last keyframe at or before it."""
        found, pending, step = {}, set(positions), 1
        while pending:
            unknown: set[int] = set()
            for position in sorted(pending):
                first = self.first(position)
                low = max(first, position - MAX_KEYFRAME_DISTANCE)
                others = np.flatnonzero(self._kinds[low : position + 1] != _DELTA)
                if len(others):
                    last = low + int(others[-1])
                    if self._kinds[last] != _KEYFRAME:
                        unknown.update(range(max(low, last - step + 1), last + 1))
                        continue
                    found[position] = last
                elif low > first:
                    raise TooLargeError(
                        f"{self.describe(position)} has no keyframe within the limit of "
                        f"{MAX_KEYFRAME_DISTANCE:,} packets"
                    )
                pending.remove(position)
            self.read(unknown, packets)
            step = min(2 * step, _MAX_SEARCH_STEP)
        return found

    def parameters(self, keyframe: int, packets: Packets) -> bytes:
        """The parameter sets that a keyframe lacks. Some encoders send them only once."""
        format, data = packets[keyframe]
        if format not in DECODERS:
            raise BadValueError(f"{self.describe(keyframe)} has the unknown format '{format}'")
        if format == "vp9" or header(format, data).parameters:
            return b""
        first, earlier, passed = self.first(keyframe), Packets(), []
        found = b""
        for position in range(keyframe, first - 1, -1):
            if position in self._parameters:
                found = self._parameters[position]
                break
            if position not in earlier:
                earlier = {}
                self.read(range(max(first, position - 63), position + 1), earlier)
            seen = header(format, earlier[position][1])
            found = seen.parameters + found
            # The sets may come in a packet each, so the search goes on to the picture before them.
            if found and seen.has_picture:
                break
            if seen.is_keyframe:
                passed.append(position)
        self._parameters.update(dict.fromkeys(passed, found))
        return found

    def describe(self, position: int) -> str:
        return f"the packet in row {self.rows[position]} of member '{self.name}'"
