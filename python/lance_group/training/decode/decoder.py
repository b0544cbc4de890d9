"""What all decoders share: finding a value's other fields, and naming a bad value."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InvalidError, LimitError
from .._common import Array, Map
from ..arrays import items_of, nulls_of, steps_of
from .origin import Origin

MAX_PIXELS = 1 << 26

# An array, or a function that decodes it when the batch is stacked.
Cell = Array | Callable[[], Array]


class BadValueError(Exception):
    """Says what is wrong with one value. The decoder adds where it is."""


class TooLargeError(BadValueError):
    """A value declares more than `MAX_PIXELS`."""


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise BadValueError(f"it declares {width} x {height} pixels")
    if width * height > MAX_PIXELS:
        raise TooLargeError(f"it declares {width} x {height} pixels; the limit is {MAX_PIXELS:,}")


class Decoder(ABC):
    """Decodes one column. `columns` names the column of each field, such as `data` or `width`."""

    gives_points = False
    # Why a row may have no value.
    absence = "is NULL"

    def __init__(self, origin: Origin, columns: dict[str, str]) -> None:
        self.origin, self.columns = origin, columns

    def load(self, table: pa.Table, numbers: Array, run: Map) -> list[Cell | None]:
        """A cell for each row of `table`, or for each of its steps. None stands for no value."""
        steps = steps_of(table.schema.field(self.columns["data"])) or 1
        rows = np.repeat(np.arange(len(table)), steps)
        fields = {field: items_of(table, name) for field, name in self.columns.items()}
        # A key has one value for all steps.
        fields = {
            name: it if len(it) == len(rows) else it.take(rows) for name, it in fields.items()
        }
        present = np.flatnonzero(~nulls_of(fields["data"]))
        values = pa.table(fields) if len(present) == len(rows) else pa.table(fields).take(present)
        found: list[Cell | None] = [None] * len(rows)
        for at, cell in zip(present, self._cells(values, numbers[rows[present]], run), strict=True):
            found[at] = cell
        return found

    @abstractmethod
    def _cells(self, values: pa.Table, numbers: Array, run: Map) -> list[Cell | None]: ...

    def describe(self, row: int) -> str:
        """Names the column's value in a row."""
        name = self.columns["data"]
        member = self.origin.member_of(name)
        source = f" (from member '{member}')" if member else ""
        return f"column '{name}'{source} in row {row} of {self.origin.rows._describe()}"

    def _failure(self, row: int, error: BadValueError) -> Exception:
        kind = LimitError if isinstance(error, TooLargeError) else InvalidError
        return kind(
            f"{self.describe(row)} cannot be decoded: {error}; leave the row out with a filter, or "
            "read its bytes with decode=False"
        )


class ValueDecoder(Decoder):
    """Decodes values that stand alone, by a function of their fields."""

    def __init__(
        self,
        origin: Origin,
        columns: dict[str, str],
        function: Callable[..., Array],
        *,
        gives_points: bool = False,
    ) -> None:
        super().__init__(origin, columns)
        self._function, self.gives_points = function, gives_points

    def _cells(self, values: pa.Table, numbers: Array, run: Map) -> list[Cell | None]:
        pairs = zip(numbers, values.to_pylist(), strict=True)
        return [partial(self._decode, row, fields) for row, fields in pairs]

    def _decode(self, row: int, fields: dict[str, Any]) -> Array:
        try:
            for name, value in fields.items():
                if value is None and name != "format":
                    raise BadValueError(f"its '{name}' is NULL")
            return self._function(**fields)
        except BadValueError as error:
            raise self._failure(row, error) from error.__cause__
