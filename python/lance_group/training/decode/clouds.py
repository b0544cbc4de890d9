"""Point clouds, as arrays with a row for each point and a column for each field."""

from typing import Any

import numpy as np

from .._common import Array
from .decoder import BadValueError

_ROS_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))
_FOXGLOVE_TYPES = dict(enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"], 1))


def ros(
    data: bytes,
    fields: list[dict[str, Any]],
    width: int,
    height: int,
    point_step: int,
    row_step: int,
    is_bigendian: bool = False,
) -> Array:
    """A `PointCloud2`. It is float32, unless a field needs float64."""
    layout = [(it, _ROS_TYPES.get(it["datatype"]), it["count"] or 1) for it in fields]
    return _points(data, layout, (height, width), (row_step, point_step), is_bigendian)


def foxglove(data: bytes, fields: list[dict[str, Any]], point_stride: int) -> Array:
    """A Foxglove `PointCloud`."""
    if point_stride <= 0 or len(data) % point_stride:
        raise BadValueError(f"its {len(data):,} bytes are no whole points of {point_stride} bytes")
    layout = [(it, _FOXGLOVE_TYPES.get(it["type"]), 1) for it in fields]
    return _points(data, layout, (1, len(data) // point_stride), (0, point_stride), False)


def _points(
    data: bytes,
    layout: list[tuple[dict[str, Any], str | None, int]],
    shape: tuple[int, int],
    strides: tuple[int, int],
    is_bigendian: bool,
) -> Array:
    (height, width), (row_step, point_step) = shape, strides
    points, values = height * width, sum(count for _, _, count in layout)
    if min(*shape, *strides) < 0 or not 0 < values <= point_step:
        raise BadValueError(f"it declares {values} values in points of {point_step} bytes")
    if height > 1 and row_step < width * point_step:
        raise BadValueError(f"its rows are {row_step} bytes, but need {width * point_step}")
    if points and len(data) < (needed := (height - 1) * row_step + width * point_step):
        raise BadValueError(f"it has {len(data):,} bytes, but its size needs {needed:,}")
    columns: list[Array] = []
    for field, code, count in layout:
        if code is None:
            raise BadValueError(f"its field '{field['name']}' has an unknown type")
        dtype, offset = np.dtype((">" if is_bigendian else "<") + code), field["offset"]
        if count < 0 or not 0 <= offset <= point_step - count * dtype.itemsize:
            raise BadValueError(f"its field '{field['name']}' lies outside the point")
        column = np.zeros((0, count), dtype)
        if points:
            column = np.ndarray((*shape, count), dtype, data, offset, (*strides, dtype.itemsize))
        columns.append(column.reshape(points, count))
    return np.concatenate(columns, axis=1, dtype=np.result_type(np.float32, *columns))
