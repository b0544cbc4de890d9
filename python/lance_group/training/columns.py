"""One column on its way into samples: decoded, padded, and with its NULLs settled."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa

from ..errors import InvalidError
from ._common import BY_FILTER, Array, Map
from .arrays import (
    Leaf,
    cells,
    item_type,
    items_of,
    leaves,
    null_element,
    nulls_of,
    stack,
    steps_of,
    types_in,
)
from .decode import Decoder

if TYPE_CHECKING:
    from ..rows import Rows

Pad = Literal["edge", "zero"]
Nulls = Literal["nan", "mask"]


def from_the_start(rows: "Rows", columns: list[str]) -> Iterator[tuple[Array, pa.Table]]:
    """Row numbers and their rows, a few at first, for a search that usually ends at once."""
    rows, start, size = rows.select(columns), 0, 4
    total = rows.count_rows()
    while start < total:
        numbers = np.arange(start, min(start + size, total))
        yield numbers, rows.take(numbers.tolist())
        start, size = start + size, min(2 * size, 256)


class Column:
    """Turns one column of `rows` into the arrays of a batch."""

    def __init__(
        self, rows: "Rows", name: str, decoder: Decoder | None, pad: Pad, nulls: Nulls
    ) -> None:
        self.name, self.decoder = name, decoder
        self._rows, self._pad, self._is_masked = rows, pad, nulls == "mask"
        self._field = rows.schema.field(name)
        self._steps = steps_of(self._field)

    @property
    def needs(self) -> list[str]:
        """The columns to read."""
        return list(self.decoder.columns.values()) if self.decoder else [self.name]

    def load(self, table: pa.Table, numbers: Array, run: Map) -> dict[str, Array]:
        """The arrays of the rows in `table`, whose numbers are `numbers`."""
        found, absent = self._present(table, numbers, run)
        # For each item its position among those that are present, or -1 for the blank.
        source = np.where(absent, -1, np.cumsum(~absent) - 1)
        if self._steps:
            absent, source = absent.reshape(-1, self._steps), source.reshape(-1, self._steps)
            if self._pad == "edge":
                source = _from_the_edge(source)
        arrays, nulls = {}, np.zeros(len(table), bool)
        for key, leaf in found.items():
            holes = np.append(leaf.nulls, not self._steps)[source].reshape(len(table), -1).any(1)
            if leaf.filler is None and not self._is_masked and holes.any():
                at = int(holes.argmax())
                raise self._no_value(key, numbers[at], table.slice(at, 1))
            nulls |= holes
            values = leaf.values
            if self._is_masked and leaf.nulls.any():
                values = _zeroed(values, leaf.filler)
            if (source < 0).any():
                values = self._with_blank(key, leaf._replace(values=values))
            arrays[key] = values[source]
        if self._steps:
            arrays[f"{self.name}_is_pad"] = absent
        if self._is_masked:
            arrays[f"{self.name}_is_null"] = nulls
        return arrays

    def _present(self, table: pa.Table, numbers: Array, run: Map) -> tuple[dict[str, Leaf], Array]:
        """The leaves of the items that have a value, and for every item whether it has none."""
        if self.decoder is None:
            items = items_of(table, self.name)
            present = items.drop_null() if items.null_count else items
            return leaves(self.name, present), nulls_of(items)
        decoded = self.decoder.load(table, numbers, run)
        values = cells([cell for cell in decoded if cell is not None])
        absent = np.array([cell is None for cell in decoded], bool)
        return {self.name: Leaf(values, np.zeros(len(values), bool), None)}, absent

    def _with_blank(self, key: str, leaf: Leaf) -> Array:
        """The leaf's values, followed by the one that stands for an absent item."""
        shape, dtype = self._shapes[key]
        is_zero = (self._steps or self._is_masked) and not isinstance(leaf.filler, str | bytes)
        blank = np.full((1, *shape), 0 if is_zero else leaf.filler, dtype)
        if not len(leaf.values):
            return blank
        if leaf.values.shape[1:] == shape and leaf.values.dtype == dtype:
            return np.concatenate([leaf.values, blank])
        return cells([*leaf.values, blank[0]])

    @cached_property
    def _shapes(self) -> dict[str, tuple[tuple[int, ...], np.dtype[np.generic]]]:
        """Each leaf's shape and type. Where the schema leaves them open, the first value's."""
        kind = item_type(self._field)
        found = leaves(self.name, pa.nulls(0, kind))
        if self.decoder or any(
            isinstance(it, pa.ListType | pa.LargeListType) for it in types_in(kind)
        ):
            for numbers, table in from_the_start(self._rows, self.needs):
                first, absent = self._present(table, numbers, map)
                if not absent.all():
                    found = first
                    break
            else:
                if self.decoder:
                    raise InvalidError(
                        f"column '{self.name}' has no value that can be decoded, so its shape is "
                        "unknown; select other columns"
                    )
        values = {key: stack(leaf.values[:1]) for key, leaf in found.items()}
        return {key: (it.shape[1:], it.dtype) for key, it in values.items()}

    def _no_value(self, key: str, row: int, table: pa.Table) -> InvalidError:
        if self.decoder:
            problem = f"{self.decoder.describe(row)} {self.decoder.absence}"
        else:
            element = null_element(table, self.name, 0, key)
            problem = f"'{key}' in row {row} is NULL{element}, which its type cannot express"
        return InvalidError(
            f"{problem}; pass nulls='mask' for zeros and a mask, or leave such rows out "
            f"with output='inner', {BY_FILTER}"
        )


def _from_the_edge(source: Array) -> Array:
    """Fills each -1 from the step before it. Those at the start of a row take its first value."""
    filled = np.maximum.accumulate(source, axis=1)
    first = source[np.arange(len(source)), (source >= 0).argmax(1)]
    return np.where(filled < 0, first[:, None], filled)


def _zeroed(values: Array, filler: float | str | bytes | None) -> Array:
    """`values` with zero in place of NaN or NaT."""
    if filler is None or isinstance(filler, str | bytes):
        return values
    if values.dtype == object:
        return cells([_zeroed(cell, filler) for cell in values.flat]).reshape(values.shape)
    return np.where(np.isnan(values) | (values == filler), values.dtype.type(0), values)
