"""The driver fixes the group versions and cuts each plan into ranges of base rows. An executor
plans the same query again, and reads one range.
"""

import math
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, Filter, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from .. import _native
from .._values import named
from ..errors import InvalidError
from ..rows import column_index
from . import _filters, _types
from ._options import Options

# By default a partition has at most this many base rows, and a read has at least this many
# partitions unless they would be tiny.
_MOST_ROWS = 500_000
_FEWEST_PARTITIONS = 8
_FEWEST_ROWS = 4096


@dataclass(frozen=True)
class _Snapshot:
    address: str
    name: str
    version: int


@dataclass
class _Part(InputPartition):
    group: _Snapshot
    conditions: list[Any]
    # The members and versions that `positions` were counted in.
    plan: str | None
    snapshots: str
    positions: list[tuple[int, int]]


class LanceGroupSource(DataSource):
    """Spark makes one per `load`, and sends copies of it wherever it plans or reads."""

    @classmethod
    def name(cls) -> str:
        return "lance_group"

    def __init__(self, options: MutableMapping[str, str]) -> None:
        super().__init__(options)
        self.given = given = Options.of(options)
        session, at = given.session, {"group": given.groups, **given.at}
        table = session.bind(given.function, at | given.query)
        if (many := table.groups()) is not None:
            self.groups = [_Snapshot(*group) for group in many]
        else:
            uri, name, version, _ = _native.resolve(*session.prepare(at))
            self.groups = [_Snapshot(session.lasting_name(str(given.groups), uri), name, version)]
            # A commit may have come between the two calls.
            table = self.bind(self.groups[0])
        schema = pa.schema(table)
        self.fields = [schema.field(column_index(schema, n)) for n in given.columns or schema.names]

    def bind(self, group: _Snapshot, snapshots: str | None = None) -> _native.Table:
        at = {"group": group.address, "version": group.version, "snapshots": snapshots}
        return self.given.session.bind(self.given.function, at | self.given.query)

    def arrow_schema(self) -> pa.Schema:
        return pa.schema(_types.fields(self.fields, self.given.truncates_nanoseconds))

    def schema(self) -> StructType:
        return from_arrow_schema(self.arrow_schema(), prefer_timestamp_ntz=True)

    def reader(self, schema: StructType) -> DataSourceReader:
        if schema.simpleString() != self.schema().simpleString():
            raise InvalidError("a group has its own schema; choose with the option 'columns'")
        return _PushingReader(self) if self.given.pushes_filters else _Reader(self)


class _Reader(DataSourceReader):
    def __init__(self, source: LanceGroupSource) -> None:
        self.source = source
        self.filters: list[Filter] = []

    def partitions(self) -> list[InputPartition]:
        source, plans = self.source, []
        for group in source.groups:
            table = source.bind(group)
            conditions = self._conditions(pa.schema(table))
            plans.append((group, conditions, _narrowed(table, conditions)))
        total = sum(table.row_estimate() for *_, table in plans)
        if source.given.partitions:
            rows = max(math.ceil(total / source.given.partitions), 1)
        else:
            rows = min(max(math.ceil(total / _FEWEST_PARTITIONS), _FEWEST_ROWS), _MOST_ROWS)
        return [
            _Part(group, conditions, table.describe(), table.snapshots(), positions)
            for group, conditions, table in plans
            for positions in table.split(math.ceil(table.row_estimate() / rows))
        ]

    def _conditions(self, own: pa.Schema) -> list[Any]:
        united = {field.name: field.type for field in self.source.fields}
        alike = {field.name: field.type for field in own if united.get(field.name) == field.type}
        return [found for pushed in self.filters if (found := _filters.condition(pushed, alike))]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        # Where there are no partitions, Spark makes one that is None.
        if not isinstance(partition, _Part):
            return
        source, group = self.source, partition.group
        table = _narrowed(source.bind(group, partition.snapshots), partition.conditions)
        if table.describe() != partition.plan:
            raise InvalidError(
                f"group '{group.name}' was planned as {partition.plan} and is now "
                f"{table.describe()}; pin every member with repin()"
            )
        own = pa.schema(table).names
        wanted = source.arrow_schema()
        projection = [own.index(name) for name in wanted.names if name in own]
        for batch in table.within(partition.positions).batches(projection, None):
            yield self._conform(pa.record_batch(batch), group, wanted)

    def _conform(self, batch: pa.RecordBatch, group: _Snapshot, to: pa.Schema) -> pa.RecordBatch:
        added = {"group_name": group.name, "group_version": group.version}
        truncate, columns = self.source.given.truncates_nanoseconds, []
        for united, field in zip(self.source.fields, to, strict=True):
            if field.name in batch.schema.names:
                values = _types.convert(field.name, batch[field.name], united.type, False)
                columns.append(_types.convert(field.name, values, field.type, truncate))
            else:
                columns.append(pa.repeat(pa.scalar(added.get(field.name), field.type), len(batch)))
        return pa.RecordBatch.from_arrays(columns, schema=to)


class _PushingReader(_Reader):
    """Not the default: Spark keeps one set of partitions per `load`, that of the last filters
    pushed, and uses it for every scan of that DataFrame.
    """

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        self.filters = filters
        return filters


def _narrowed(table: _native.Table, conditions: list[Any]) -> _native.Table:
    return table.narrowed(named({"conditions": conditions})) if conditions else table
