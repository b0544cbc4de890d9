"""Divides rows into episodes, and checks that they come at the data set's rate."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...errors import InvalidError
from .._common import BY_FILTER, Array, listed
from ..keys import distinct, shown

if TYPE_CHECKING:
    from ...rows import Rows

_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# How much longer or shorter an episode may be than its frames take at the stated rate.
_MAX_RATE_ERROR = 0.02


def episodes(rows: "Rows", by: list[str], time: str | None, fps: float) -> list[Array]:
    """The row numbers of each episode, in the order of time."""
    columns = listed([*by, time] if time else by)
    if not rows.count_rows():
        raise InvalidError("there are no rows to write; check the filter")
    if not columns:
        return [np.arange(rows.count_rows())]
    table = rows.select(columns).to_table()
    keys, codes = distinct(table, by)
    times = _times(time, table[time]) if time else np.arange(len(table))
    found = np.split(np.lexsort((times, codes)), np.cumsum(np.bincount(codes))[:-1])
    if time:
        steps = [np.diff(times[numbers]) for numbers in found]
        per_second = _per_second(table[time].type, np.concatenate(steps), fps)
        for key, own in zip(keys, steps, strict=True):
            _check_rate(f"episode {shown(key)}".strip(), own / per_second, fps)
    return found


def _times(name: str, values: pa.ChunkedArray) -> Array:
    kind = values.type
    if hasattr(kind, "unit") or pa.types.is_integer(kind):
        values = values.cast(pa.int64())
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        values = values.cast(pa.float64())
    else:
        raise InvalidError(f"column '{name}' has the type {kind}; name a time as 'time'")
    if np.isnan(times := values.to_numpy()).any():
        raise InvalidError(f"column '{name}' holds a NULL; leave such rows out {BY_FILTER}")
    return np.asarray(times)


def _per_second(kind: pa.DataType, steps: Array, fps: float) -> int:
    """A number has no unit. Units are a thousandfold apart, so only one can fit the rate."""
    if hasattr(kind, "unit"):
        return _UNITS[kind.unit]
    frame = float(np.median(steps)) * fps if len(steps) else 1
    return next((unit for unit in _UNITS.values() if frame < 32 * unit), _UNITS["ns"])


def _check_rate(episode: str, seconds: Array, fps: float) -> None:
    """LeRobot takes frame n to be at n / fps, so other rows would be moved in time."""
    errors = seconds * fps - 1
    if (uneven := np.flatnonzero(abs(errors) > 0.5)).size:
        problem = (
            f"has {seconds[uneven[0]]:.4g} s between its frames {uneven[0]} and {uneven[0] + 1}"
        )
    elif abs(errors.sum()) > max(1, _MAX_RATE_ERROR * len(errors)):
        problem = f"has {1 / seconds.mean():.4g} rows a second"
    else:
        return
    raise InvalidError(
        f"{episode} {problem}, which does not fit fps={fps:g}; resample the rows at that rate, or "
        "pass time=None to write them as they are"
    )
