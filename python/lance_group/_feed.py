"""A user's table or stream on its way into a write."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import pyarrow as pa

from ._progress import Progress
from .errors import InvalidError

# A table that is one piece is handed over in slices, between which a write can be stopped.
_SLICE_ROWS = 1 << 16

# The names that Lance keeps for columns of its own.
_RESERVED = (
    "_rowid",
    "_rowaddr",
    "_rowoffset",
    "_row_created_at_version",
    "_row_last_updated_at_version",
)


class Feed:
    """Counts the rows, and keeps the source's own exception, which a C stream would flatten."""

    def __init__(self, data: Any, progress: Progress) -> None:
        self.failure: BaseException | None = None
        self._stopped = False
        self._progress = progress
        data = _as_arrow(data)
        if isinstance(data, pa.Table):
            progress.total = (progress.total or 0) + len(data)
        source = _with_storable_names(_reader(data))
        self.reader = pa.RecordBatchReader.from_batches(source.schema, self._pull(source))

    def stop(self) -> None:
        """Takes no more from the source."""
        self._stopped = True

    def _pull(self, source: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            for batch in source:
                for start in range(0, len(batch), _SLICE_ROWS):
                    if self._stopped:
                        raise InterruptedError("the write was stopped")
                    yield (piece := batch.slice(start, _SLICE_ROWS))
                    self._progress.rows += len(piece)
                    self._progress.tick()
        except Exception as failure:
            self.failure = failure
            raise


def as_table(data: Any) -> pa.Table:
    """All rows of what a write takes, or of a list of dictionaries."""
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return pa.Table.from_struct_array(pa.array(data))
    return _reader(_as_arrow(data)).read_all()


def _as_arrow(data: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        # An index with a name, such as a time, is a column. Row numbers are not.
        is_named = any(name is not None for name in data.index.names)
        data = pa.Table.from_pandas(data.reset_index() if is_named else data, preserve_index=False)
        data = data.replace_schema_metadata()
    elif isinstance(data, Mapping):
        data = pa.table({name: _as_column(values) for name, values in data.items()})
    elif hasattr(data, "scanner"):
        data = data.scanner().to_reader()
    return data


def _as_column(values: Any) -> Any:
    """An array with several dimensions holds one vector, or one nest of vectors, in each row."""
    if not hasattr(values, "__array__") or getattr(values, "ndim", 1) < 2:
        return values
    values = values.__array__()
    column = pa.array(values.reshape(-1))
    for length in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return column


def _with_storable_names(source: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Renames the columns that Lance would refuse, as an import does."""
    names, taken = source.schema.names, {*source.schema.names, *_RESERVED}
    for position, name in enumerate(names):
        if "." in name or name in _RESERVED:
            base = name.replace(".", "_")
            candidates = chain([base], (f"{base}_{suffix}" for suffix in count(1)))
            names[position] = next(it for it in candidates if it not in taken)
            taken.add(names[position])
    if names == source.schema.names:
        return source
    fields = [field.with_name(name) for field, name in zip(source.schema, names, strict=True)]
    schema = pa.schema(fields, source.schema.metadata)
    batches = (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in source)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _reader(data: Any) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    batches = iter(data if isinstance(data, Iterable) else ())
    if isinstance(first := next(batches, None), pa.RecordBatch):
        return pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    raise InvalidError(
        f"a {type(data).__name__} cannot be written as a member; give a DataFrame, an Arrow table "
        "or stream, a dictionary of columns, or at least one record batch"
    )
