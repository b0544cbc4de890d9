"""Arrow's types as Spark can hold them, without a changed value unless the user asks for it."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InvalidError

_types = pa.types
_SUBSTITUTES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}
_MOST_DIGITS = 38


def shown(source: pa.DataType, truncate: bool) -> pa.DataType:
    """The type in which Spark gets values of `source`."""
    if isinstance(source, pa.BaseExtensionType):
        return shown(source.storage_type, truncate)
    if _types.is_dictionary(source):
        return shown(source.value_type, truncate)
    if _types.is_timestamp(source) or _types.is_duration(source):
        if source.unit == "ns" and not truncate:
            return pa.int64()
        if _types.is_duration(source):
            return pa.duration("us")
        return pa.timestamp("us", source.tz and "UTC")
    if _types.is_decimal(source):
        fits = 0 <= source.scale <= source.precision <= _MOST_DIGITS
        return pa.decimal128(source.precision, source.scale) if fits else pa.string()
    if _types.is_time(source):
        return pa.string()
    if _types.is_fixed_size_binary(source):
        return pa.binary()
    if _types.is_map(source):
        return pa.map_(shown(source.key_type, truncate), shown(source.item_type, truncate))
    if _is_list(source):
        return pa.list_(shown(source.value_type, truncate))
    if _types.is_struct(source):
        return pa.struct(fields(source, truncate))
    return _SUBSTITUTES.get(source, source)


def fields(source: Iterable[pa.Field], truncate: bool) -> list[pa.Field]:
    """The fields that Spark gets, all of which may be NULL."""
    return [pa.field(field.name, shown(field.type, truncate)) for field in source]


def convert(name: str, values: pa.Array, to: pa.DataType, truncate: bool) -> pa.Array:
    """The values of the column `name` in the type `to`."""
    if values.type == to:
        return values
    try:
        return pc.cast(values, options=pc.CastOptions(to, allow_time_truncate=truncate))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as cause:
        raise InvalidError(
            f"column '{name}' cannot be given to Spark as {to} ({cause}); "
            "leave it out with the option 'columns'"
        ) from None


def _is_list(source: pa.DataType) -> bool:
    kinds = (_types.is_list, _types.is_large_list, _types.is_fixed_size_list)
    return any(is_kind(source) for is_kind in kinds)
