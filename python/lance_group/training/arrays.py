"""Arrow's nested values as NumPy arrays.

A struct gives one array for each field, called a leaf. Values that cannot be stacked yet are kept
as cells: an array of objects, each of which is an array or a function that decodes one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InvalidError
from ._common import Array

_STEPS = b"lance-group:steps"
_NOT_A_TIME = np.iinfo(np.int64).min


class Leaf(NamedTuple):
    """One array, whose first axis is the rows."""

    values: Array
    # For each row, whether it holds a NULL.
    nulls: Array
    # What stands for NULL. Integers and booleans have no such value, and hold zero instead.
    filler: float | str | bytes | None


class RaggedError(Exception):
    """Two cells differ in shape. The arguments are the second's position and both shapes."""


def steps_of(field: pa.Field) -> int | None:
    """The length of the lists in a column that `steps` or `offsets` made."""
    steps = (field.metadata or {}).get(_STEPS)
    return int(steps) if steps and is_list(field.type) else None


def item_type(field: pa.Field) -> pa.DataType:
    """The type of one step, or of the column if it has no steps."""
    return field.type.value_type if steps_of(field) else field.type


def items_of(table: pa.Table, name: str) -> pa.Array:
    """A column's values, with those of all steps in a row one after the other."""
    array, steps = table[name].combine_chunks(), steps_of(table.schema.field(name))
    if steps is None:
        return array
    if pc.any(pc.not_equal(pc.list_value_length(array), steps)).as_py():
        raise InvalidError(
            f"column '{name}' is marked as having {steps} steps, but holds a list of another "
            f"length; remove '{_STEPS.decode()}' from its metadata"
        )
    return _spread(array, steps)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def types_in(kind: pa.DataType) -> list[pa.DataType]:
    """`kind` and every type inside it."""
    kind = getattr(kind, "storage_type", kind)
    return [kind, *(it for at in range(kind.num_fields) for it in types_in(kind.field(at).type))]


def nulls_of(array: pa.Array) -> Array:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return np.asarray(array.is_null().to_numpy(zero_copy_only=False))


def null_element(table: pa.Table, name: str, row: int, key: str | None = None) -> str:
    """Words for where a list in a column, or in its leaf `key`, holds a NULL, if one does."""
    # A step that is NULL is padding.
    has_steps = steps_of(table.schema.field(name))
    for leaf, path in _nulls_in(table[name][row], name, ""):
        is_element = "[" in path and not (has_steps and path[1:-1].isdigit())
        if is_element and (key is None or f"{key}.".startswith(f"{leaf}.")):
            return f" at {name}{path} (counted from 0)"
    return ""


def _nulls_in(value: pa.Scalar, leaf: str, path: str) -> Iterator[tuple[str, str]]:
    """The leaf and the path, such as `pose.x` and `[2].x`, of each NULL in `value`."""
    if not value.is_valid:
        yield leaf, path
    elif isinstance(value, pa.StructScalar):
        for field, child in value.items():
            yield from _nulls_in(child, f"{leaf}.{field}", f"{path}.{field}")
    elif isinstance(value, pa.ListScalar):
        for at, child in enumerate(value.values):
            yield from _nulls_in(child, leaf, f"{path}[{at}]")


def leaves(name: str, array: pa.Array, *, as_float: bool = False) -> dict[str, Leaf]:
    """The arrays in `array`. With `as_float`, all numbers are float64 and their NULLs are NaN."""
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        leaf = leaves(name, array.storage, as_float=as_float)[name]
        axes = [axis + 1 for axis in kind.permutation or range(len(kind.shape))]
        values = leaf.values.reshape(len(array), *kind.shape).transpose(0, *axes)
        return {name: leaf._replace(values=values)}
    if isinstance(kind, pa.BaseExtensionType):
        return leaves(name, array.storage, as_float=as_float)
    if pa.types.is_dictionary(kind):
        return leaves(name, array.dictionary_decode(), as_float=as_float)
    if pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        return leaves(name, array.cast(entries), as_float=as_float)
    if pa.types.is_struct(kind):
        return {
            key: leaf
            for field, child in zip(kind, array.flatten(), strict=True)
            for key, leaf in leaves(f"{name}.{field.name}", child, as_float=as_float).items()
        }
    if is_list(kind):
        return _lists(name, array, as_float)
    return {name: _scalars(name, array, as_float)}


def _scalars(name: str, array: pa.Array, as_float: bool) -> Leaf:
    kind, nulls = array.type, nulls_of(array)
    filler: float | str | bytes | None = None
    if is_text(kind) or is_bytes(kind) or pa.types.is_fixed_size_binary(kind):
        filler, values = "" if is_text(kind) else b"", cells(array.to_pylist())
        values[nulls] = filler
        return Leaf(values, nulls, filler)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        array = array.view(pa.int64() if kind.bit_width == 64 else pa.int32()).cast(pa.int64())
        filler = _NOT_A_TIME
    elif pa.types.is_decimal(kind) or pa.types.is_null(kind):
        as_float = True
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
        raise InvalidError(f"'{name}' has the type {kind}, which NumPy lacks; select other columns")
    if as_float:
        array = array.cast(pa.float64(), safe=False)
    if pa.types.is_floating(array.type):
        filler = np.nan
    elif array.null_count:
        array = array.fill_null(pa.scalar(filler or 0).cast(array.type))
    return Leaf(array.to_numpy(zero_copy_only=False), nulls, filler)


def _lists(name: str, array: pa.Array, as_float: bool) -> dict[str, Leaf]:
    nulls, rows = nulls_of(array), len(array)
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    size = getattr(array.type, "list_size", int(lengths.max(initial=0)))
    found = {}
    if (lengths[~nulls] == size).all():
        for key, leaf in leaves(name, _spread(array, size), as_float=as_float).items():
            values = leaf.values.reshape(rows, size, *leaf.values.shape[1:])
            found[key] = Leaf(values, nulls | leaf.nulls.reshape(rows, size).any(1), leaf.filler)
        return found
    starts = np.cumsum(lengths)[:-1]
    for key, leaf in leaves(name, array.flatten(), as_float=as_float).items():
        inside = np.array([part.any() for part in np.split(leaf.nulls, starts)])
        found[key] = Leaf(cells(np.split(leaf.values, starts)), nulls | inside, leaf.filler)
    return found


def _spread(lists: pa.Array, size: int) -> pa.Array:
    """The items of lists that have `size` each. A list that is NULL gives as many NULLs."""
    items = lists.flatten()
    if not lists.null_count:
        return items
    absent = np.repeat(nulls_of(lists), size)
    return items.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def cells(values: Sequence[Any] | Array) -> Array:
    """An array with one object for each of `values`."""
    return np.fromiter(values, object, len(values))


def stack(values: Array, *, pad_points: bool = False) -> Array:
    """`values` with its cells decoded and stacked. `pad_points` lengthens short ones with NaN."""
    if values.dtype != object or not values.size or isinstance(values.flat[0], str | bytes):
        return values
    parts = [cell() if callable(cell) else stack(cell) for cell in values.flat]
    if pad_points:
        most = max(map(len, parts))
        parts = [np.pad(it, [(0, most - len(it)), (0, 0)], constant_values=np.nan) for it in parts]
    for at, part in enumerate(parts):
        if part.shape != parts[0].shape:
            raise RaggedError(at * len(values) // values.size, parts[0].shape, part.shape)
    return np.stack(parts).reshape(*values.shape, *parts[0].shape)
