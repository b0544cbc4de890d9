"""Python's values in the few forms that the native module reads."""

import numbers
import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa

from .errors import InvalidError

Place: TypeAlias = str | os.PathLike[str]
Option: TypeAlias = (
    "Place | float | Decimal | timedelta | date | Sequence[Option] | Mapping[str, Option] | None"
)

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Nanoseconds(NamedTuple):
    """A time after the epoch, or a length of time."""

    kind: Literal["instant", "interval"]
    nanoseconds: int


def named(values: Mapping[str, object]) -> dict[str, object]:
    """`values` without those that are None, each encoded."""
    return {name: _encode(name, value) for name, value in values.items() if value is not None}


def _encode(name: str, value: Any) -> object:
    if value is None or isinstance(value, bool) or (name == "rows" and isinstance(value, pa.Table)):
        return value
    if isinstance(value, str | os.PathLike):
        return "text", os.fspath(value)
    if isinstance(value, Nanoseconds):
        return value.kind, str(value.nanoseconds)
    if isinstance(value, Mapping) and name == "properties":
        # Here None is a value: it removes its key.
        return {key: _encode(key, item) for key, item in value.items()}
    if isinstance(value, Mapping):
        return named(value)
    numpy_kind = getattr(getattr(value, "dtype", None), "kind", None)
    if isinstance(value, timedelta | date) or numpy_kind in ("m", "M"):
        return _encode(name, _time(value))
    if isinstance(value, numbers.Real | Decimal):
        return "number", format(Decimal(str(value)), "f")
    if hasattr(value, "tolist"):
        return _encode(name, value.tolist())
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return [_encode(name, item) for item in value]
    raise InvalidError(
        f"'{name}' cannot be a {type(value).__name__}; give text, a number, a time or a list"
    )


def _time(value: Any) -> Nanoseconds:
    """pandas' and NumPy's times keep their nanoseconds. A time without a zone is in UTC."""
    scalar = pa.scalar(value.to_numpy() if hasattr(value, "to_numpy") else value)
    if pa.types.is_date(scalar.type):
        scalar = scalar.cast(pa.timestamp("s"))
    count = scalar.value * _NANOS[scalar.type.unit]
    return Nanoseconds("interval" if pa.types.is_duration(scalar.type) else "instant", count)
