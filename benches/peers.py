"""States a workload for Polars and for ClickHouse, and loads the storage that suits each best.

Each gives the formulations that are worth trying, of which the fastest is measured.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from .context import CACHE, Context, quoted
from .files import generated, warm
from .measure import Job
from .processes import BenchmarkError, run_job
from .tables import NULLABLE, Table, key_name
from .workloads import Workload

CLICKHOUSE_PYTHON = CACHE / "clickhouse/bin/python"


def has_own_storage(workload: Workload) -> bool:
    """Whether ClickHouse and Polars on IPC take part: in plain as-of joins, and in bars."""
    return workload.bars or not (workload.window or workload.every or workload.later)


def suits_polars(workload: Workload) -> bool:
    """Whether `polars` can state the workload, over all rows."""
    is_partial = workload.only or workload.condition or workload.taken or workload.counts
    has_payload = any(table.payload_bytes for table in workload.tables)
    return bool(workload.rights) and not (is_partial or has_payload or workload.later)


def _ipc(table: Table, context: Context, keys: int) -> Path:
    """Uncompressed Arrow IPC in time order. Both sides of a join need the same Enum of `keys`."""
    source = table.path(context, "parquet")

    def write(path: Path) -> None:
        import polars as pl

        rows = pl.scan_parquet(source)
        if keys:
            rows = rows.cast({"key": pl.Enum(map(key_name, range(keys)))})
        rows.sort("timestamp").collect().write_ipc(path, compression="uncompressed")

    return generated(source.with_suffix(f".{keys}.arrow"), write)


def _named_keys(table: Table, context: Context) -> int:
    """One more than the highest number in the name of a key."""
    if table.integer_keys:
        return 0
    file = pq.read_metadata(table.path(context, "parquet"))
    names = (file.row_group(at).column(0).statistics.max for at in range(file.num_row_groups))
    return int(max(names).removeprefix("key_")) + 1


def polars(workload: Workload, context: Context, ipc: bool = False) -> list[Job]:
    """`join_asof` with either engine. Keys in Parquet are tried as strings and as categories."""
    paths = [table.path(context, "parquet") for table in workload.tables]
    if ipc:
        keys = max(_named_keys(table, context) for table in workload.tables)
        paths = [_ipc(table, context, keys) for table in workload.tables]
    warm(paths)
    left, *rights = (
        {"name": table.name, "path": str(path), "fields": table.fields, "ordered": table.ordered}
        for table, path in zip(workload.tables, paths, strict=True)
    )
    job = {
        "kind": "polars.join",
        "ipc": ipc,
        "left": left,
        "rights": rights,
        "tolerance": workload.tolerance,
        "window": workload.window,
        "every": workload.every,
        "bars": workload.bars,
        "intervals": workload.later == "right_end",
        "only": None,
    }
    if only := _slice(workload, context):
        job["only"] = {"key": key_name(only[0]), "start": only[1], "stop": only[2]}
    # The likeliest winners come first, since a formulation is cut off once it has lost.
    choices: dict[str, Sequence[object]] = {
        "engine": ["in-memory", "streaming"],
        "categorical": [False] if ipc or workload.left.integer_keys else [True, False],
        # Only rows in time order can be searched.
        "prune": ["search", "buckets", None][not ipc :] if workload.prunable else [None],
    }
    return [
        job | dict(zip(choices, it, strict=True)) for it in itertools.product(*choices.values())
    ]


def _slice(workload: Workload, context: Context) -> tuple[int, int, int] | None:
    """The key, the start and the stop. A slice that peers take part in has all three."""
    if not (only := workload.only):
        return None
    key = only.key_at(context.scale)
    assert key is not None and only.times
    return key, *only.times


def _in_clickhouse(context: Context, query: str, *setup: str) -> Job:
    place = {"python": str(CLICKHOUSE_PYTHON), "database": str(context.folder / "clickhouse")}
    return {"kind": "clickhouse.sql", "setup": list(setup), "query": query, **place}


def _load(table: Table, context: Context) -> None:
    """One uncompressed part ordered by (key, time), with integer keys and a column per value."""
    key = ("UInt32", "key") if table.integer_keys else ("UInt16", "substring(key, 5)")
    columns = {"key": key, "t": ("Int64", "toUnixTimestamp64Nano(timestamp)")}
    for number, field in enumerate(table.fields):
        kind = "Float64" if table.nested else "Float32"
        if "[" in field:
            kind = f"Array({kind})"
        elif field.partition(".")[0] in NULLABLE:
            kind = f"Nullable({kind})"
        columns[f"v{number}"] = kind, field.partition("[")[0]
    types = ", ".join(f"{column} {kind} CODEC(NONE)" for column, (kind, _) in columns.items())
    values = ", ".join(value for _, value in columns.values())
    statements = [
        f"DROP TABLE IF EXISTS {table.name} SYNC",
        f"CREATE TABLE {table.name} ({types}) ENGINE = MergeTree ORDER BY (key, t)",
        # One block makes one part, which spares the merge.
        f"SET min_insert_block_size_rows = {2**40}, min_insert_block_size_bytes = 0",
        f"INSERT INTO {table.name} SELECT {values} "
        f"FROM file({quoted(table.path(context, 'parquet'))}, Parquet)",
    ]
    parts = f"SELECT count() FROM system.parts WHERE active AND table = '{table.name}'"
    if run_job(_in_clickhouse(context, parts, *statements))[1] != [1]:
        run_job(_in_clickhouse(context, parts, f"OPTIMIZE TABLE {table.name} FINAL"))


def _loaded(table: Table, context: Context) -> Path:
    """The folder of the table in ClickHouse, which is loaded on first use."""

    def load(note: Path) -> None:
        _load(table, context)
        note.touch()

    database = context.folder / "clickhouse"
    generated(database / f"{table.name}.loaded", load)
    return database / "data/default" / table.name


def clickhouse(workload: Workload, context: Context) -> list[Job]:
    """ASOF JOIN with each algorithm that has one. A row without a match has the right time 0."""
    if not CLICKHOUSE_PYTHON.exists():
        raise BenchmarkError("ClickHouse is not installed; run `make env-clickhouse`")
    tables = workload.rights if workload.bars else workload.tables
    warm(_loaded(table, context) for table in tables)
    # Opening a table is part of loading it.
    opened = [f"SELECT count() FROM {table.name}" for table in tables]
    if workload.bars:
        query = f"""
            SELECT count(), sum(open), sum(high), sum(low), sum(close), sum(floor(turnover / size))
            FROM (SELECT argMin(v0, t) AS open, argMax(v0, t) AS close, max(v0) AS high,
                    min(v0) AS low, sum(v0 * v1) AS turnover, sum(v1 + 1) AS size
                FROM {tables[0].name} GROUP BY key, intDiv(t, {workload.every}))"""
        settings = [f"optimize_aggregation_in_order = {it}" for it in (0, 1)]
        return [_in_clickhouse(context, query, *opened, f"SET {it}") for it in settings]
    return [
        _in_clickhouse(
            context, _asof(workload, context, prune), *opened, f"SET join_algorithm = '{algorithm}'"
        )
        for prune in ([True, False] if workload.prunable else [False])
        for algorithm in ("hash", "parallel_hash", "full_sorting_merge")
    ]


def _asof(workload: Workload, context: Context, prune: bool) -> str:
    tolerance, left = workload.tolerance, workload.left

    def source(table: Table, margin: int, condition: str = "true") -> str:
        if only := _slice(workload, context):
            condition = f"key = {only[0]} AND t >= {only[1] - margin} AND t < {only[2]}"
        values = ", ".join(
            f"v{number}{''.join(field.partition('[')[1:])} AS x{number}"
            for number, field in enumerate(table.fields)
        )
        return f"(SELECT key, t, {values} FROM {table.name} WHERE {condition})"

    bucket = f"intDiv(t, {tolerance})"
    near = f"{bucket} IN (SELECT arrayJoin([{bucket} - 1, {bucket}]) FROM {left.name})"
    totals, joins = ["sum(l.x0)"], f"{source(left, 0)} l"
    for number, right in enumerate(workload.rights):
        r, rows = f"r{number}", source(right, tolerance or 0, near if prune else "true")
        joins += f" ASOF LEFT JOIN {rows} {r} ON l.key = {r}.key AND l.t >= {r}.t"
        found = f"l.t - {r}.t <= {tolerance}" if tolerance else f"{r}.t != 0"
        totals.append(f"countIf({found})")
        totals += [f"sumIf({r}.x{value}, {found})" for value in range(len(right.fields))]
    return f"SELECT {', '.join(totals)} FROM {joins}"
