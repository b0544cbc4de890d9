"""Spark's filters as conditions that narrow a plan. Spark still applies each filter itself."""

import math
from typing import Any

import pyarrow as pa
from pyspark.sql import datasource as spark

from .._values import Nanoseconds

_COMPARISONS = {
    spark.EqualTo: "=",
    spark.LessThan: "<",
    spark.LessThanOrEqual: "<=",
    spark.GreaterThan: ">",
    spark.GreaterThanOrEqual: ">=",
}
_types = pa.types
_COMPARED_ALIKE = (
    *(_types.is_integer, _types.is_floating, _types.is_decimal128, _types.is_boolean),
    *(_types.is_string, _types.is_large_string),
    *(_types.is_date32, _types.is_timestamp, _types.is_duration),
)


def condition(pushed: spark.Filter, columns: dict[str, pa.DataType]) -> list[Any] | None:
    """`pushed` as the native module reads it, if it is of a simple form and on one of `columns`."""
    if isinstance(pushed, spark.Not):
        inner = condition(pushed.child, columns)
        return inner and ["not", inner]
    name, *nested = getattr(pushed, "attribute", ("",))
    if nested or name not in columns:
        return None
    if isinstance(pushed, spark.IsNull):
        return ["null", name]
    if isinstance(pushed, spark.IsNotNull):
        return ["not", ["null", name]]
    if isinstance(pushed, spark.In):
        parts = [_compare("=", name, columns[name], value) for value in pushed.value]
        return ["any", *parts] if parts and all(parts) else None
    if comparison := _COMPARISONS.get(type(pushed)):
        return _compare(comparison, name, columns[name], getattr(pushed, "value", None))
    return None


def _compare(comparison: str, name: str, source: pa.DataType, value: Any) -> list[Any] | None:
    source = source.value_type if _types.is_dictionary(source) else source
    if value is None or not any(is_kind(source) for is_kind in _COMPARED_ALIKE):
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if getattr(source, "unit", None) == "ns":
        # Anything but a count is compared with truncated values.
        if not isinstance(value, int):
            return None
        value = Nanoseconds("instant" if _types.is_timestamp(source) else "interval", value)
    return [comparison, name, value]
