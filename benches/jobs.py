"""States a workload for our extension and for DuckDB, as jobs for `measure.py`.

Every engine answers with the sums of the left's values and then, for each right table, the number
of matches and the sum of each value.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.parquet as pq

from . import operators, spans
from .context import Context, quoted, sql
from .measure import Job, scattered
from .tables import Table, key_name
from .workloads import Workload


def _conditions(workload: Workload, context: Context, margin: int, cast: str) -> list[str]:
    """What the left rows must meet, or with a `margin` the right rows that they can match."""
    conditions = [workload.condition] if workload.condition else []
    if not (only := workload.only):
        return conditions
    if (key := only.key_at(context.scale)) is not None:
        conditions.append(f"key = {key if workload.left.integer_keys else quoted(key_name(key))}")
    if only.times:
        start, stop = (np.datetime64(end, "ns") for end in (only.times[0] - margin, only.times[1]))
        conditions += [f"timestamp >= {cast} '{start}'", f"timestamp < {cast} '{stop}'"]
    return conditions


def _sums(workload: Workload, table: Table, prefix: str, in_parquet: bool = False) -> list[str]:
    sums = [f"sum({prefix}{field})" for field in table.fields]
    if table.payload_bytes and workload.select_payload:
        # Parquet has no payloads, but it is known how long they are.
        length = f"if({prefix}v0 IS NULL, 0, {table.payload_bytes})"
        sums.append(f"sum({length})" if in_parquet else f"sum(octet_length({prefix}payload))")
    return sums


def _matches(workload: Workload, right: Table, prefix: str, in_parquet: bool = False) -> list[str]:
    return [f"count({prefix}{right.fields[0]})", *_sums(workload, right, prefix, in_parquet)]


def _totals(workload: Workload) -> list[str]:
    totals = _sums(workload, workload.left, "")
    for right in workload.rights:
        totals += _matches(workload, right, f"{right.name}_")
    return ["count(*)"] if workload.counts else totals


def build_group(workload: Workload, context: Context, uris: Sequence[object]) -> Job:
    """Creates the group. The timed part adds the relationships, and so builds the summaries."""
    group, left = quoted(context.group(workload.name)), workload.left.name
    setup = [f"CALL lance_group_create({group})"]
    for table, uri in zip(workload.tables, uris, strict=True):
        setup.append(f"CALL lance_group_add_member({group}, '{table.name}', {quoted(uri)})")
    options = f", tolerance => '{workload.tolerance}ns'" if workload.tolerance else ""
    if workload.later:
        options += f", {workload.later} => 'later'"
    if workload.later == "right_end":
        options += ", right_start => 'timestamp', type => 'temporal_interval'"
    if workload.one_to_one:
        options += ", direction => 'nearest', one_to_one => true"
    if workload.clock:
        options += ", clock => 'clock'"
        keys = f"FROM lance_group_scan({group}, '{left}')"
        rows = quoted(context.folder / "clock.parquet")
        setup.append(f"COPY (SELECT DISTINCT key, 0.0::DOUBLE AS offset_seconds {keys}) TO {rows}")
        setup.append(f"CALL lance_group_import({group}, 'clock', {rows})")
    relationships = [
        f"CALL lance_group_add_relationship({group}, 'to_{right.name}', left => '{left}', "
        f"right => '{right.name}', by => ['key']{options})"
        for right in workload.rights
    ]
    if relationships:
        include = [right.name for right in workload.rights]
        relationships.append(
            f"CALL lance_group_add_view({group}, 'aligned', base => '{left}', include => {include})"
        )
    relationships += operators.views(workload, group)
    return context.sql(";\n".join(relationships) or "SELECT 0", *setup)


def call(workload: Workload, context: Context, function: str, *arguments: str) -> Job:
    """Calls `lance_group_<function>` on the workload's group."""
    group = quoted(context.group(workload.name))
    return context.sql(f"CALL lance_group_{function}({', '.join([group, *arguments])})")


def package(workload: Workload, context: Context, function: str) -> Job:
    """The group's view, through a function of `measure_package.py`."""
    return {
        "kind": f"package.{function}",
        "packages": str(context.packages),
        "group": str(context.group(workload.name)),
        "totals": re.findall(r"(sum|count)\((\w+)\)", " ".join(_totals(workload))),
    }


def ours(workload: Workload, context: Context, uri: str | None = None) -> Job:
    """The group's view. `uri` is another way to reach the group."""
    uri = uri or str(context.group(workload.name))
    if workload.taken:
        return package(workload, context, "take") | {"group": uri, "rows": workload.taken}
    condition = " AND ".join(_conditions(workload, context, 0, "TIMESTAMP"))
    if workload.window or workload.every:
        query = operators.ours(workload, quoted(uri))
    else:
        function, entry = ("view", "aligned") if workload.rights else ("scan", workload.left.name)
        arguments = [quoted(uri), quoted(entry)]
        if condition and not workload.pushdown:
            arguments.append(f"filter => {quoted(condition)}")
        if workload.own_rows:
            arguments.append(f"rows => {quoted(workload.left.path(context, 'parquet'))}")
        totals = ", ".join(_totals(workload))
        query = f"SELECT {totals} FROM lance_group_{function}({', '.join(arguments)})"
    if condition and workload.pushdown:
        query += f" WHERE {condition}"
    return context.sql(query, *(f"SET {it}" for it in workload.settings), v2=workload.pushdown)


def duckdb(workload: Workload, context: Context, part: int = 0, parts: int = 1) -> Job:
    """DuckDB's ASOF JOIN over Parquet, for one of some parts of the keys.

    It has no tolerance, so the aggregates apply that.
    """

    def source(table: Table, margin: int, taken: int = 0) -> str:
        path = table.path(context, "parquet")
        conditions = _conditions(workload, context, margin, "TIMESTAMP_NS")
        if parts > 1:
            conditions.append(f"hash(key) % {parts} = {part}")
        if taken:
            rows = scattered(taken, pq.read_metadata(path).num_rows)
            conditions.append(f"file_row_number IN ({', '.join(map(str, rows))})")
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"(FROM read_parquet({quoted(path)}){where})"

    left = source(workload.left, 0, workload.taken)
    rights = [source(it, workload.every or workload.tolerance or 0) for it in workload.rights]
    setup = [f"SET temp_directory = {quoted(context.folder / 'spill')}"]
    if workload.counts:
        return sql(f"SELECT count(*) FROM {left}")
    if workload.later:
        return sql(spans.duckdb(workload, left, *rights), *setup)
    if workload.window or workload.every:
        return sql(operators.duckdb(workload, left, *rights), *setup)
    totals, joins = _sums(workload, workload.left, "l.", in_parquet=True), f"{left} l"
    for right, rows in zip(workload.rights, rights, strict=True):
        r = right.name
        joins += f" ASOF LEFT JOIN {rows} {r} ON l.key = {r}.key AND l.timestamp >= {r}.timestamp"
        lag = f"epoch_ns(l.timestamp) - epoch_ns({r}.timestamp)"
        within = f" FILTER ({lag} <= {workload.tolerance})" if workload.tolerance else ""
        totals += [it + within for it in _matches(workload, right, f"{r}.", in_parquet=True)]
    if not workload.peers:
        # This run only supplies the answer, so it may spill rather than fill the machine.
        setup.append("SET memory_limit = '8GB'")
    return sql(f"SELECT {', '.join(totals)} FROM {joins}", *setup)
