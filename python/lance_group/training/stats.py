"""Statistics of columns, in one pass and in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..errors import InvalidError
from ._common import Array, listed
from .arrays import is_bytes, item_type, leaves

if TYPE_CHECKING:
    from ..rows import Rows

# How many numbers of a column are kept before its quantiles become estimates.
_EXACT_VALUES = 1 << 21
_MIN_EXACT_ROWS = 128

Stats = dict[str, Array]


class Summary:
    """Collects rows of one shape. NaN counts as no value.

    Quantiles come from levels of rows, where a row of level n stands for 2**n rows. A level that is
    full is sorted, and every second row moves up, as in the sketch of Manku, Rajagopalan and
    Lindsay. The error is one of rank, so outliers do not widen it.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, width = shape, int(np.prod(shape))
        self._count = np.zeros(width, np.int64)
        self._mean, self._squares = np.zeros(width), np.zeros(width)
        self._min, self._max = np.full(width, np.nan), np.full(width, np.nan)
        self._capacity = 2 * max(_MIN_EXACT_ROWS // 2, _EXACT_VALUES // max(1, 2 * width))
        self._levels: list[list[Array]] = []
        self._sizes: list[int] = []
        self._halvings: list[int] = []

    def add(self, values: Array) -> None:
        if not values.size:
            return
        values = values.reshape(len(values), -1).astype(np.float64)
        count = (~np.isnan(values)).sum(0)
        total = np.maximum(self._count + count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = np.nansum(values, 0) / np.maximum(count, 1)
            shift = mean - self._mean
            self._squares += np.nansum((values - mean) ** 2, 0)
            self._squares += shift**2 * (self._count / total * count)
            self._mean += shift * (count / total)
        self._count += count
        self._min = np.fmin(self._min, np.fmin.reduce(values))
        self._max = np.fmax(self._max, np.fmax.reduce(values))
        self._keep(0, values)

    def _keep(self, level: int, values: Array) -> None:
        if level == len(self._levels):
            self._levels.append([])
            self._sizes.append(0)
            self._halvings.append(0)
        self._levels[level].append(values)
        self._sizes[level] += len(values)
        if self._sizes[level] <= self._capacity:
            return
        rest = np.concatenate(self._levels[level])
        while len(rest) > self._capacity:
            full, rest = np.sort(rest[: self._capacity], axis=0), rest[self._capacity :]
            # Odd and even rows take turns, so that their errors cancel.
            self._halvings[level] += 1
            self._keep(level + 1, full[self._halvings[level] % 2 :: 2].copy())
        self._levels[level], self._sizes[level] = [rest.copy()], len(rest)

    def result(self, percents: Sequence[int]) -> Stats:
        count = np.where(self._count > 0, self._count, np.nan)
        found = {
            "mean": np.where(self._count > 0, self._mean, np.nan),
            "std": np.sqrt(self._squares / count),
            "min": self._min,
            "max": self._max,
        }
        quantiles = np.full((len(percents), len(count)), np.nan)
        if self._levels:
            kept = np.concatenate([part for level in self._levels for part in level])
            weights = np.repeat(2 ** np.arange(len(self._sizes)), self._sizes)
            for at in range(len(count)):
                order = np.argsort(kept[:, at])[: (~np.isnan(kept[:, at])).sum()]
                if len(order):
                    ranks = np.cumsum(weights[order]) - (weights[order] + 1) / 2
                    wanted = np.array(percents) / 100 * (weights[order].sum() - 1)
                    quantiles[:, at] = np.interp(wanted, ranks, kept[order, at])
        found |= {f"q{percent:02}": it for percent, it in zip(percents, quantiles, strict=True)}
        found["count"] = self._count
        return {name: values.reshape(self.shape) for name, values in found.items()}


class Histogram:
    """Like `Summary` for the channels of 8-bit and 16-bit pixels, but exact and much faster."""

    def __init__(self, channels: int, dtype: np.dtype[np.generic]) -> None:
        self.shape = (channels,)
        self.counts = np.zeros((channels, 256**dtype.itemsize), np.int64)

    def add(self, values: Array) -> None:
        for channel, counts in enumerate(self.counts):
            counts += np.bincount(values[:, channel], minlength=len(counts))

    def result(self, percents: Sequence[int]) -> Stats:
        levels, count = np.arange(self.counts.shape[1]), self.counts.sum(1)
        mean, below = self.counts @ levels / count, np.cumsum(self.counts, axis=1)

        def quantile(share: float) -> Array:
            rank = share * (count - 1)
            low, high = ((below <= it(rank)[:, None]).sum(1) for it in (np.floor, np.ceil))
            return np.asarray(low + (high - low) * (rank % 1))

        return {
            "mean": mean,
            "std": np.sqrt((self.counts * (levels - mean[:, None]) ** 2).sum(1) / count),
            "min": quantile(0.0),
            "max": quantile(1.0),
            **{f"q{percent:02}": quantile(percent / 100) for percent in percents},
            "count": count,
        }


def for_channels(value: Array) -> Summary | Histogram:
    """What collects the pixels of images like `value`, or the points of such clouds."""
    if value.dtype in (np.uint8, np.uint16):
        return Histogram(value.shape[-1], value.dtype)
    return Summary(value.shape[-1:])


def stats(rows: "Rows", columns: str | Iterable[str] | None) -> dict[str, Stats]:
    if columns is None:
        names = [field.name for field in rows.schema if _numbers(field.name, _none(field))]
    else:
        names = listed(columns)
    schema = rows.select(names).schema
    encoded = [field.name for field in schema if is_bytes(item_type(field))]
    found: dict[str, Summary | Histogram] = {}
    for field in schema:
        if field.name not in encoded:
            empty = _numbers(field.name, _none(field))
            if not empty:
                raise InvalidError(f"column '{field.name}' holds no numbers; name other columns")
            found |= {key: Summary(values.shape[1:]) for key, values in empty.items()}
    if plain := [name for name in names if name not in encoded]:
        for batch in rows.select(plain).to_batches():
            for name in plain:
                for key, values in _numbers(name, batch[name]).items():
                    _add(found, key, values)
    for name in encoded:
        samples = rows.select(name).samples(decode=[name], nulls="mask")
        for sample in samples:
            absent = sample.get(f"{name}_is_pad", sample[f"{name}_is_null"])
            for value in sample[name][~absent]:
                if name not in found:
                    found[name] = for_channels(value)
                _add(found, name, value.reshape(-1, value.shape[-1]))
        found.setdefault(name, Summary((0,)))
    return {key: summary.result([1, 50, 99]) for key, summary in found.items()}


def _none(field: pa.Field) -> pa.Array:
    return pa.nulls(0, field.type)


def _numbers(name: str, array: pa.Array) -> dict[str, Array]:
    found = leaves(name, array, as_float=True)
    return {key: leaf.values for key, leaf in found.items() if isinstance(leaf.filler, float)}


def _add(found: dict[str, Summary | Histogram], key: str, values: Array) -> None:
    if not values.size:
        return
    # The length of a list is known only once it has a value.
    if 0 in found[key].shape:
        found[key] = Summary(values.shape[1:])
    if values.dtype == object or values.shape[1:] != found[key].shape:
        raise InvalidError(
            f"'{key}' has values of several shapes, so its elements cannot be compared; name other "
            "columns, or filter for rows of one shape"
        )
    found[key].add(values)
