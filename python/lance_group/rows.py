"""The lazy result of a read."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, SupportsIndex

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

    from .training import Samples
    from .training.stats import Stats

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
        return self._with_columns(names)

    def filter(self, condition: str) -> "Rows":
        """Only the rows whose base row meets a SQL condition, as well as any earlier one."""
        if earlier := self._arguments.get("filter"):
            # Either may end in a comment.
            condition = f"({earlier}\n) AND ({condition}\n)"
        arguments = self._arguments | {"filter": condition}
        return Rows(self._session, self._function, arguments, self._columns)

    def count_rows(self) -> int:
        """The number of rows. With a filter or an inner join, the first call runs those."""
        return self._table.count()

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
        batches = self._table.take([index % total for index in wanted], self._projection)
        return pa.Table.from_batches(map(pa.record_batch, batches), self.schema)

    def nearest(
        self,
        column: str,
        query: Iterable[SupportsFloat],
        k: int = 10,
        *,
        metric: Literal["l2", "cosine", "dot"] | None = None,
    ) -> pa.Table:
        """The `k` rows whose base vectors are nearest to `query`, with their `_distance`."""
        name = {"view": "view", "scan": "member"}.get(self._function)
        if name is None:
            raise InvalidError("these rows cannot be searched; call nearest() on a view or a scan")
        arguments = {key: value for key, value in self._arguments.items() if key != name}
        search = {"vector_column": column, "query": list(map(float, query)), "k": k}
        arguments |= {"view": self._arguments[name], "metric": metric, **search}
        found = self._session.fetch("search", arguments)
        return found.select([*self._projection, found.num_columns - 1])

    def samples(
        self,
        *,
        decode: bool | Iterable[str] = False,
        pad: Literal["edge", "zero"] = "edge",
        nulls: Literal["nan", "mask"] = "nan",
    ) -> "Samples":
        """The rows as dictionaries of NumPy arrays, by number or in shuffled batches.

        `decode` turns images, video and point clouds into arrays, in all columns or the named
        ones. `pad` fills the steps that have no match. With `nulls="mask"`, a NULL is zero and
        each column has a boolean `<column>_is_null`.
        """
        from .training import Samples

        return Samples(self, decode, pad, nulls)

    def stats(self, columns: str | Iterable[str] | None = None) -> "dict[str, Stats]":
        """Each column's mean, std, min, max, q01, q50, q99 and count, element by element."""
        from .training.stats import stats

        return stats(self, columns)

    def split(
        self, by: str | Iterable[str], fractions: Mapping[str, float], seed: int = 0
    ) -> "dict[str, Rows]":
        """Divides the rows by key. A key's side depends only on the key, `fractions` and `seed`."""
        from .training.split import split

        return split(self, by, fractions, seed)

    def to_lerobot(
        self,
        path: Place,
        *,
        fps: float,
        by: str | Iterable[str] | None = None,
        time: str | None = "timestamp",
        features: Mapping[str, str | Sequence[str]] | None = None,
        task: str | None = None,
        robot_type: str | None = None,
        video: Literal["h264", "av1"] | None = "h264",
        progress: bool | None = None,
    ) -> Path:
        """Writes the rows as a LeRobot v3 data set, with an episode for each key of `by`.

        `features` gives the column or columns of each feature. With `video=None`, cameras are
        stored as images.
        """
        from .training.lerobot.write import to_lerobot

        return to_lerobot(self, path, fps, by, time, features, task, robot_type, video, progress)

    def _with_columns(self, names: list[str] | None) -> "Rows":
        """Other columns of the same plan, which is neither bound nor counted again."""
        rows, schema = object.__new__(Rows), pa.schema(self._table)
        rows.__dict__.update(self.__dict__, _columns=names)
        rows._projection = [column_index(schema, name) for name in names or schema.names]
        rows._schema = pa.schema([schema.field(at) for at in rows._projection])
        return rows

    def _unselected(self) -> "Rows":
        return self._with_columns(None)

    def _at_version(self) -> dict[str, object]:
        names = ("group", "version", "tag", "as_of", "name_by", "snapshots")
        return {name: value for name, value in self._arguments.items() if name in names}

    def _member(self, name: str) -> "Rows":
        arguments = {"member": name, "missing": "skip" if self._table.groups() else None}
        return Rows(self._session, "scan", self._at_version() | arguments)

    def _listing(self, function: str) -> pa.Table:
        return self._session.fetch(function, self._at_version())

    def _describe(self) -> str:
        return self._table.describe() or f"{len(self._table.groups() or ())} groups"

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.stream(self._projection)

    def __repr__(self) -> str:
        return f"<Rows of {self._describe()}: {', '.join(self.schema.names)}>"

    def _repr_html_(self) -> str:
        from .training.thumbnails import thumbnails

        first = self.head(_html.PREVIEW_ROWS)
        return _html.preview(f"Rows of {self._describe()}", first, thumbnails(self, len(first)))


def column_index(schema: pa.Schema, name: str) -> int:
    """Where in `schema` the column `name` is."""
    if name not in schema.names:
        raise NotFoundError(f"column '{name}' does not exist; available: {', '.join(schema.names)}")
    return int(schema.get_field_index(name))
