"""Reads and decodes batches ahead of their consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from ._common import Array
from .order import Order

if TYPE_CHECKING:
    from .samples import Samples

# A read has a fixed cost, so narrow batches are read several at a time, up to these limits.
_MAX_READ_ROWS = 4096
_MAX_READ_BYTES = 16 << 20

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Batch = dict[str, Array]


class Batches(Iterator[_Batch]):
    """One rank's batches of one epoch. `len` counts those from `start` on."""

    def __init__(self, samples: "Samples", order: Order, start: int, threads: int) -> None:
        self._count = max(0, len(order) - start)
        self._batches = _produce(samples, order, start, threads)

    def __len__(self) -> int:
        return self._count

    def __next__(self) -> _Batch:
        return next(self._batches)

    def close(self) -> None:
        """Stops the threads, as dropping the iterator does."""
        self._batches = iter(())


def _produce(samples: "Samples", order: Order, start: int, threads: int) -> Iterator[_Batch]:
    if start >= len(order):
        return
    # Readers wait for decoders, so the two cannot share a pool.
    readers = ThreadPoolExecutor(threads, "lance-group-read")
    decoders = ThreadPoolExecutor(threads, "lance-group-decode")
    size = order.batch_size

    def read(span: tuple[int, int]) -> list[tuple[Array, _Batch]]:
        numbers = order.samples(*span)
        loaded = samples._load(numbers, decoders.map)
        parts = (slice(at, at + size) for at in range(0, len(numbers), size))
        return [(numbers[it], {key: loaded[key][it].copy() for key in loaded}) for it in parts]

    try:
        if order.block_size:
            step, depth = order.buffer_batches, 1
            stop = start - start % step + step
        else:
            step, depth, stop = 1, threads, start + 1
        first = read((start, stop))
        if not order.block_size and not samples._has_bytes:
            batch_bytes = max(1, sum(values.nbytes for values in first[0][1].values()))
            step = max(1, min(_MAX_READ_ROWS // size, _MAX_READ_BYTES // batch_bytes))
        spans = ((at, at + step) for at in range(stop, len(order), step))
        reads = _ahead(readers, read, spans, depth)
        loaded = chain(_drain(first), chain.from_iterable(map(_drain, reads)))
        if samples._has_bytes:
            yield from _ahead(decoders, lambda batch: samples._stack(*batch), loaded, threads)
        else:
            yield from (samples._stack(*batch) for batch in loaded)
    finally:
        # The garbage collector may run this on one of the pools' own threads, so it cannot wait.
        readers.shutdown(wait=False, cancel_futures=True)
        decoders.shutdown(wait=False, cancel_futures=True)


def _drain(items: list[_Item]) -> Iterator[_Item]:
    """The items in order. The list lets go of each, so that its memory is freed once it is used."""
    items.reverse()
    while items:
        yield items.pop()


def _ahead(
    pool: Executor, work: Callable[[_Item], _Result], items: Iterable[_Item], depth: int
) -> Iterator[_Result]:
    """Like `map`, but `pool` starts at once and stays `depth` items ahead."""
    items = iter(items)
    pending: deque[Future[_Result]] = deque(pool.submit(work, it) for it in islice(items, depth))

    def results() -> Iterator[_Result]:
        while pending:
            pending[0].result()
            pending.extend(pool.submit(work, item) for item in islice(items, 1))
            yield pending.popleft().result()

    return results()
