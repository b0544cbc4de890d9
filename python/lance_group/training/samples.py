"""Rows as dictionaries of NumPy arrays."""

import operator
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex, get_args

import numpy as np
import pyarrow as pa

from ..errors import InvalidError
from ._common import Array, Map, listed, log, one_of, whole
from .arrays import RaggedError, is_bytes, item_type, stack, types_in
from .batches import Batches
from .columns import Column, Nulls, Pad, from_the_start
from .decode import Decoder, Origin, decoder_for
from .order import Order

if TYPE_CHECKING:
    from ..rows import Rows

_MAX_DEFAULT_THREADS = 8


class Samples:
    """From `Rows.samples`. It is a map-style data set, as PyTorch's `DataLoader` takes one.

    It can be pickled, and used in a forked process.
    """

    def __init__(self, rows: "Rows", decode: bool | Iterable[str], pad: Pad, nulls: Nulls) -> None:
        one_of("pad", pad, get_args(Pad))
        one_of("nulls", nulls, get_args(Nulls))
        names, everything = listed(rows.schema.names), rows._unselected()
        decoders = _decoders(rows, decode)
        self._columns = [Column(everything, it, decoders.get(it), pad, nulls) for it in names]
        self._rows = everything.select(listed(it for col in self._columns for it in col.needs))
        self._count = self._rows.count_rows()
        self._clouds = {name for name, decoder in decoders.items() if decoder.gives_points}
        self._has_bytes = any(is_bytes(it) for kind in rows.schema.types for it in types_in(kind))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[dict[str, Any]]:
        """Several samples from one read. `DataLoader` calls it with each batch's indices."""
        numbers = self._numbers(indices)
        if not len(numbers):
            return []
        columns = []
        loaded = self._load(numbers, map)
        for key, values in loaded.items():
            if values.dtype != object:
                columns.append([values[at, ...] for at in range(len(values))])
                continue
            rows = (slice(at, at + 1) for at in range(len(values)))
            stacked = (self._stack(numbers[at], {key: values[at]})[key] for at in rows)
            # PyTorch collates text and lists of it, but no array of objects.
            columns.append([it.tolist()[0] if it.dtype == object else it[0] for it in stacked])
        return [dict(zip(loaded, sample, strict=True)) for sample in zip(*columns, strict=True)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        step = 16 if self._has_bytes else 256
        for start in range(0, len(self), step):
            yield from self.__getitems__(range(start, min(start + step, len(self))))

    def batch(self, indices: Iterable[SupportsIndex]) -> dict[str, Array]:
        """The samples with these numbers, stacked."""
        numbers = self._numbers(indices)
        if not len(numbers):
            raise InvalidError("batch() has no indices; give one at least")
        return self._stack(numbers, self._load(numbers, map))

    def batches(
        self,
        batch_size: int,
        *,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        shuffle: bool = True,
        drop_last: bool = False,
        block_size: int | None = None,
        buffer_size: int = 1024,
        threads: int | None = None,
    ) -> Batches:
        """One epoch of stacked samples, which `threads` read and decode ahead.

        Each of `world_size` ranks gets the same number of batches, and no sample comes twice.
        `start` passes over that many of this rank's batches without reading them. With
        `block_size`, runs of that many rows are shuffled, read `buffer_size` samples at a time,
        and shuffled again inside that buffer.
        """
        batch_size = whole("batch_size", batch_size, 1)
        if whole("rank", rank, 0) >= whole("world_size", world_size, 1):
            raise InvalidError(f"'rank' is {rank}; give one below 'world_size', {world_size}")
        key = f"{whole('seed', seed, 0)} {whole('epoch', epoch, 0)}"
        order = Order(
            total=len(self),
            batch_size=batch_size,
            key=key if shuffle else None,
            rank=int(rank),
            world_size=int(world_size),
            drop_last=drop_last,
            block_size=None if block_size is None else whole("block_size", block_size, 1),
            buffer_batches=-(-whole("buffer_size", buffer_size, 1) // batch_size),
        )
        if threads is None:
            threads = min(os.cpu_count() or 1, _MAX_DEFAULT_THREADS)
        return Batches(self, order, whole("start", start, 0), whole("threads", threads, 1))

    def _numbers(self, indices: Iterable[SupportsIndex]) -> Array:
        wanted, total = [_number(index) for index in indices], len(self)
        if outside := [index for index in wanted if not -total <= index < total]:
            raise IndexError(f"sample {outside[0]} is out of range; there are {total} samples")
        return np.array([index % total for index in wanted], np.int64)

    def _load(self, numbers: Array, run: Map) -> dict[str, Array]:
        """Reads rows. Video is decoded by `run`; images stay compressed until they are stacked."""
        table, loaded = self._rows.take(numbers.tolist()), dict[str, Array]()
        for column in self._columns:
            arrays = column.load(table, numbers, run)
            if twice := arrays.keys() & loaded.keys():
                raise InvalidError(
                    f"two columns give a sample's '{min(twice)}'; select one of them, or rename one"
                )
            loaded |= arrays
        return loaded

    def _stack(self, numbers: Array, loaded: dict[str, Array]) -> dict[str, Array]:
        batch = {}
        for key, values in loaded.items():
            try:
                batch[key] = stack(values, pad_points=key in self._clouds)
            except RaggedError as error:
                at, first, other = error.args
                raise InvalidError(
                    f"'{key}' cannot be stacked: it has the shapes {first} and {other} in rows "
                    f"{numbers[0]} and {numbers[min(at, len(numbers) - 1)]}; select other columns, "
                    "or filter for rows of one shape"
                ) from None
        return batch

    def __repr__(self) -> str:
        return f"<{len(self):,} samples: {', '.join(column.name for column in self._columns)}>"


def _number(index: SupportsIndex) -> int:
    if isinstance(index, bool | np.bool_):
        raise InvalidError("samples are taken by number, not by a mask; pass np.flatnonzero(mask)")
    if not hasattr(index, "__index__"):
        raise InvalidError(
            f"{index!r} is not a sample's number; give a whole number, or call "
            "batch(range(start, stop)) for several samples"
        )
    return operator.index(index)


def _decoders(rows: "Rows", decode: bool | Iterable[str]) -> dict[str, Decoder]:
    if isinstance(decode, bool):
        names = [field.name for field in rows.schema if decode and is_bytes(item_type(field))]
    else:
        names = listed(decode)
    origin, found = Origin(rows._unselected()), {}

    def read(columns: list[str]) -> Iterator[pa.Table]:
        return (table for _, table in from_the_start(origin.rows, columns))

    for name in names:
        field = rows.select(name).schema.field(0)
        if not is_bytes(item_type(field)):
            raise InvalidError(f"column '{name}' has the type {field.type}; only bytes are decoded")
        if decoder := decoder_for(origin, name, read):
            found[name] = decoder
            continue
        problem = (
            f"column '{name}' holds no known kind of image, video or point cloud; a raw image or "
            "a point cloud needs its message's other fields in the view, under the same prefix"
        )
        if decode is not True:
            raise InvalidError(problem)
        log.warning("%s. It stays as bytes.", problem)
    return found
