"""Divides rows by key, for training and validation."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import index as as_index
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
import pyarrow as pa

from .._values import Place
from ..errors import InvalidError
from ..rows import Mode, Rows
from ._common import Array, listed, log, whole
from .keys import Key, distinct

if TYPE_CHECKING:
    import lance

_MAX_BATCH_ROWS = 1 << 16
_MAX_BATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class _Rule:
    """Gives each key a point between 0 and 1, and each side a range of them."""

    by: list[str]
    # The seed, and how many splits came before. A side that is split again needs new points.
    salt: tuple[int, int]
    names: list[str]
    # Where each side but the last ends.
    ends: list[float]

    def side(self, key: Key) -> int:
        digest = hashlib.sha256(b"%d %d" % self.salt)
        for value in key:
            digest.update(b" null" if value is None else b" %d %b" % (len(value), value))
        return bisect_right(self.ends, (int.from_bytes(digest.digest()[:8]) >> 11) / 2**53)

    def ranges(self, rows: Rows) -> list[Array]:
        """For each side, the start and the length of each of its runs of rows."""
        runs, offset = [np.zeros((0, 3), np.int64)], 0
        for batch in rows._unselected().select(self.by).to_batches():
            keys, codes = distinct(pa.Table.from_batches([batch]), self.by)
            sides = np.array([self.side(key) for key in keys], np.int64)[codes]
            starts = np.flatnonzero(np.diff(sides, prepend=-1))
            lengths = np.diff(starts, append=len(sides))
            runs.append(np.stack([sides[starts], starts + offset, lengths], axis=1))
            offset += len(batch)
        found = np.concatenate(runs)
        return [found[found[:, 0] == side, 1:] for side in range(len(self.names))]


def split(
    rows: Rows, by: str | Iterable[str], fractions: Mapping[str, float], seed: int
) -> dict[str, Rows]:
    if not isinstance(fractions, Mapping):
        raise InvalidError(
            f"'fractions' is {fractions!r}; give each part a name, as in "
            "{'train': 0.8, 'validation': 0.2}"
        )
    shares = list(fractions.values())
    if not all(share >= 0 for share in shares) or not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise InvalidError(f"'fractions' are {shares}; give shares of 0 or more that add up to 1")
    salt = whole("seed", seed, 0), rows._rule.salt[1] + 1 if isinstance(rows, Part) else 0
    rule = _Rule(listed(by), salt, list(fractions), [*accumulate(shares)][:-1])
    parts: dict[str, Rows] = {}
    for side, (name, ranges) in enumerate(zip(rule.names, rule.ranges(rows), strict=True)):
        if shares[side] and not len(ranges):
            log.warning("No key fell to '%s', so it has no rows. Try another seed.", name)
        parts[name] = Part(rows, rule, side, ranges)
    return parts


class Part(Rows):
    """One side of a split: some of its parent's rows, which it takes by number."""

    def __init__(self, parent: Rows, rule: _Rule, side: int, ranges: Array) -> None:
        self._parent, self._rule, self._side, self._ranges = parent, rule, side, ranges
        self._session, self._arguments = parent._session, parent._arguments
        # It is no plain call of a function, so nothing may bind its arguments without the rule.
        self._function, self._schema = "split", parent.schema

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self._parent, self._rule, self._side, self._ranges)

    def _of(self, parent: Rows) -> Rows:
        return Part(parent, self._rule, self._side, self._ranges)

    @cached_property
    def _ends(self) -> Array:
        return np.cumsum(self._ranges[:, 1])

    def select(self, *columns: str | Iterable[str]) -> Rows:
        return self._of(self._parent.select(*columns))

    def filter(self, condition: str) -> Rows:
        parent = self._parent.filter(condition)
        return Part(parent, self._rule, self._side, self._rule.ranges(parent)[self._side])

    def count_rows(self) -> int:
        return int(self._ends[-1]) if len(self._ends) else 0

    def take(self, indices: Iterable[SupportsIndex]) -> pa.Table:
        wanted, total = [as_index(index) for index in indices], self.count_rows()
        if outside := [index for index in wanted if not -total <= index < total]:
            raise IndexError(f"row {outside[0]} is out of range; there are {total} rows")
        numbers = np.array(wanted, np.int64) % max(total, 1)
        runs = np.searchsorted(self._ends, numbers, side="right")
        return self._parent.take((self._ranges[runs].sum(1) - self._ends[runs] + numbers).tolist())

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        start, size, total = 0, 16, self.count_rows()
        while start < total:
            table = self.take(range(start, min(start + size, total)))
            yield from table.to_batches()
            start += size
            fitting = size * _MAX_BATCH_BYTES // max(1, table.nbytes)
            size = max(1, min(2 * size, fitting, _MAX_BATCH_ROWS))

    def to_lance(
        self, uri: Place, *, mode: Mode = "create", progress: bool | None = None
    ) -> "lance.LanceDataset":
        import lance

        options = self._session.storage_options or None
        return lance.write_dataset(self.to_reader(), uri, mode=mode, storage_options=options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__()

    def _unselected(self) -> Rows:
        return self._of(self._parent._unselected())

    def _member(self, name: str) -> Rows:
        return self._parent._member(name)

    def _listing(self, function: str) -> pa.Table:
        return self._parent._listing(function)

    def _describe(self) -> str:
        return f"part '{self._rule.names[self._side]}' of {self._parent._describe()}"
