"""The distinct keys of some rows."""

import numpy as np
import pyarrow as pa

from ..errors import InvalidError
from ._common import Array
from .arrays import is_bytes

# Each column's value as text, so that the width of its type makes no difference.
Key = tuple[bytes | None, ...]


def distinct(table: pa.Table, columns: list[str]) -> tuple[list[Key], Array]:
    """The keys in the order of their first rows, and for each row the position of its key."""
    if not len(table):
        return [], np.zeros(0, np.int64)
    codes, texts = np.zeros(len(table), np.int64), []
    for name in columns:
        texts.append(_as_text(name, table[name].combine_chunks()))
        encoded = texts[-1].dictionary_encode(null_encoding="encode")
        pairs = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
        codes = pa.array(pairs).dictionary_encode().indices.to_numpy().astype(np.int64)
    firsts = np.unique(codes, return_index=True)[1]
    values = [text.take(firsts).to_pylist() for text in texts]
    return list(zip(*values, strict=True)) if values else [()], codes


def _as_text(name: str, array: pa.Array) -> pa.Array:
    array = getattr(array, "storage", array)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise InvalidError(f"column '{name}' has the type {array.type}; a key needs plain values")
    if not is_bytes(array.type) and not pa.types.is_fixed_size_binary(array.type):
        array = array.cast(pa.large_string())
    return array.cast(pa.large_binary())


def shown(key: Key) -> str:
    """A key for a message."""
    return ", ".join("NULL" if it is None else repr(it.decode(errors="replace")) for it in key)
