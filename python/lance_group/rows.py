"""The lazy result of a read."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

import pyarrow as pa

from . import _html, _native
from ._feed import as_table
from ._progress import Progress
from ._session import Session
from ._values import Place
from .errors import InvalidError, NotFoundError

if TYPE_CHECKING:
    import lance
    import pandas
    import polars

Mode = Literal["create", "append", "overwrite"]


class Rows:
    """Rows that are read when asked for, any number of times, always with the same result.

    They can be pickled, and used in a forked process.
    """

    def __init__(
        self,
        session: Session,
        function: str,
        arguments: Mapping[str, object],
        columns: list[str] | None = None,
    ) -> None:
        self._session, self._function, self._arguments = session, function, dict(arguments)
        self._columns = columns
        if not isinstance(own := arguments.get("rows"), str | os.PathLike | None):
            # A stream can be read only once.
            self._arguments["rows"] = as_table(own)
        # A plan holds connections that a forked process must neither use nor close.
        self._tables: dict[int, _native.Table] = {}
        # Whatever binds the call again must find these groups, at these commits.
        self._arguments["snapshots"] = self._table.snapshots()
        if groups := self._table.groups():
            self._arguments["group"] = [address for address, _, _ in groups]
        schema = pa.schema(self._table)
        self._projection = [column_index(schema, name) for name in columns or schema.names]
        self._schema = pa.schema([schema.field(at) for at in self._projection])

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self._session, self._function, self._arguments, self._columns)

    @property
    def _table(self) -> _native.Table:
        if os.getpid() not in self._tables:
            self._tables[os.getpid()] = self._session.bind(self._function, self._arguments)
        return self._tables[os.getpid()]

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._schema

    def select(self, *columns: str | Iterable[str]) -> "Rows":
        """Only these columns. No other is read."""
        names = [
            name for given in columns for name in ([given] if isinstance(given, str) else given)
        ]
        if not names:
            raise InvalidError("select() has no columns; name one at least")
        for name in names:
            column_index(self.schema, name)
        return Rows(self._session, self._function, self._arguments, names)

    def filter(self, condition: str) -> "Rows":
        """Only the rows whose base row meets a SQL condition, as well as any earlier one."""
        if earlier := self._arguments.get("filter"):
            # Either may end in a comment.
            condition = f"({earlier}\n) AND ({condition}\n)"
        arguments = self._arguments | {"filter": condition}
        return Rows(self._session, self._function, arguments, self._columns)

    def count_rows(self) -> int:
        """The number of rows. With a filter or an inner join, the first call runs those."""
        if self._table.groups() is None:
            return self._table.count()
        return sum(len(pa.record_batch(batch)) for batch in self._table.batches([], None))

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in the base member's order."""
        return map(pa.record_batch, self._table.batches(self._projection, None))

    def to_reader(self) -> pa.RecordBatchReader:
        """The rows as a stream that can be read once."""
        return pa.RecordBatchReader.from_batches(self.schema, self.to_batches())

    def to_table(self) -> pa.Table:
        """All rows, in memory."""
        return pa.Table.from_batches(self.to_batches(), self.schema)

    def to_pandas(self) -> "pandas.DataFrame":
        """All rows. 64-bit integers with NULLs get pandas' nullable type; floats would round."""
        import pandas

        table = self.to_table()
        exact = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and column.type in exact:
                frame[name] = column.to_pandas(types_mapper=exact.get)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        """All rows."""
        import polars

        return polars.DataFrame(self.to_table())

    def to_lance(
        self, uri: Place, *, mode: Mode = "create", progress: bool | None = None
    ) -> "lance.LanceDataset":
        """Writes the rows as a Lance dataset, of which the group records nothing."""
        import lance

        uri, table = os.fspath(uri), self._table
        with Progress(f"Writing {uri.partition('?')[0].rpartition('/')[2]}", progress) as shown:
            shown.follow(table.rows_written)
            uri, version, options = table.write(uri, mode, self._projection, shown.tick)
        return lance.dataset(uri, version=version, storage_options=options or None)

    def head(self, rows: int = 10) -> pa.Table:
        """The first rows. Little more than them is read."""
        batches, reading = [], self.to_batches()
        while rows > 0 and (batch := next(reading, None)) is not None:
            batches.append(batch.slice(0, rows))
            rows -= len(batch)
        return pa.Table.from_batches(batches, self.schema)

    def take(self, indices: Iterable[SupportsIndex]) -> pa.Table:
        """The rows with these numbers, in the order given. Only they and their matches are read."""
        if isinstance(indices, pa.Array | pa.ChunkedArray):
            indices = indices.to_pylist()
        wanted, total = [operator.index(index) for index in indices], self._table.count()
        if outside := [index for index in wanted if not -total <= index < total]:
            raise IndexError(f"row {outside[0]} is out of range; there are {total} rows")
        wanted = [index % total for index in wanted]
        places = {row: place for place, row in enumerate(sorted(set(wanted)))}
        batches = self._table.at(list(places)).batches(self._projection, None)
        found = pa.Table.from_batches(map(pa.record_batch, batches), self.schema)
        return found.take(pa.array([places[row] for row in wanted], pa.int64()))

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.stream(self._projection)

    def __repr__(self) -> str:
        source = self._table.describe() or f"{len(self._table.groups() or ())} groups"
        return f"<Rows of {source}: {', '.join(self.schema.names)}>"

    def _repr_html_(self) -> str:
        columns = {"column": self.schema.names, "type": list(map(str, self.schema.types))}
        return _html.table(f"Rows of {self._table.describe() or 'many groups'}", pa.table(columns))


def column_index(schema: pa.Schema, name: str) -> int:
    """Where in `schema` the column `name` is."""
    if name not in schema.names:
        raise NotFoundError(f"column '{name}' does not exist; available: {', '.join(schema.names)}")
    return int(schema.get_field_index(name))
