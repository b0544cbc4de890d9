"""States a workload in each engine's terms, as jobs for `measure.py`.

Every engine answers with the sum of the left's `v0` and then, for each right table, the number of
matches and the sum of each value.
"""

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from . import operators, spans
from .measure import Job
from .tables import Table, key_name
from .workloads import Slice, Workload

BUILT = Path(__file__).resolve().parents[1] / "build/release/lance_group.duckdb_extension"
# Naming another file lets two builds be compared.
EXTENSION = Path(os.environ.get("LANCE_GROUP_EXTENSION", BUILT)).resolve()


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _predicate(only: Slice, margin: int, cast: str) -> str:
    start, stop = (np.datetime64(end, "ns") for end in (only.start - margin, only.stop))
    return (
        f"key = {_text(only.key)} AND timestamp >= {cast} '{start}' AND timestamp < {cast} '{stop}'"
    )


def _sums(workload: Workload, table: Table, prefix: str) -> list[str]:
    sums = [f"sum({prefix}v{value})" for value in range(table.values)]
    if table.payload_bytes and workload.select_payload:
        sums.append(f"sum(octet_length({prefix}payload))")
    return sums


def group_path(workload: Workload, folder: Path) -> Path:
    """Where the workload's group is kept."""
    return folder / "groups" / workload.name


def build_group(workload: Workload, folder: Path) -> Job:
    """Creates the group. The timed part adds the relationships, and so builds the summaries."""
    group, left = _text(group_path(workload, folder)), workload.left.name
    setup = [f"LOAD {_text(EXTENSION)}", f"CALL lance_group_create({group})"]
    for table in (workload.left, *workload.rights):
        uri = _text(table.path(folder, "lance"))
        setup.append(f"CALL lance_group_add_member({group}, '{table.name}', {uri})")
    tolerance = f", tolerance => '{workload.tolerance}ns'" if workload.tolerance else ""
    later = f", {workload.later} => 'later'" if workload.later else ""
    if workload.later == "right_end":
        later += ", right_start => 'timestamp', type => 'temporal_interval'"
    if workload.clock:
        later += ", clock => 'clock'"
        keys = f"FROM lance_group_scan({group}, '{left}')"
        rows = _text(folder / "clock.parquet")
        setup.append(f"COPY (SELECT DISTINCT key, 0.0::DOUBLE AS offset_seconds {keys}) TO {rows}")
        setup.append(f"CALL lance_group_import({group}, 'clock', {rows})")
    relationships = [
        f"CALL lance_group_add_relationship({group}, 'to_{right.name}', left => '{left}', "
        f"right => '{right.name}', by => ['key']{tolerance}{later})"
        for right in workload.rights
    ]
    if relationships:
        include = [right.name for right in workload.rights]
        relationships.append(
            f"CALL lance_group_add_view({group}, 'aligned', base => '{left}', include => {include})"
        )
    relationships += operators.views(workload, group)
    return {"kind": "sql", "setup": setup, "query": ";\n".join(relationships) or "SELECT 0"}


def ours(workload: Workload, folder: Path) -> list[Job]:
    """The group's view, through the extension."""
    if workload.window or workload.every:
        query = operators.ours(workload, _text(group_path(workload, folder)))
        return [{"kind": "sql", "setup": [f"LOAD {_text(EXTENSION)}"], "query": query}]
    totals = _sums(workload, workload.left, "")
    for right in workload.rights:
        totals += [f"count({right.name}_v0)", *_sums(workload, right, f"{right.name}_")]
    function, entry = ("view", "aligned") if workload.rights else ("scan", workload.left.name)
    arguments = [_text(group_path(workload, folder)), _text(entry)]
    extension, where = EXTENSION, ""
    if workload.only and workload.pushdown:
        extension = EXTENSION.parent / "v2" / EXTENSION.name
        where = f" WHERE {_predicate(workload.only, 0, 'TIMESTAMP')}"
    elif workload.only:
        arguments.append(f"filter => {_text(_predicate(workload.only, 0, 'TIMESTAMP'))}")
    if workload.own_rows:
        arguments.append(f"rows => {_text(workload.left.path(folder, 'parquet'))}")
    setup = [f"LOAD {_text(extension)}", *(f"SET {setting}" for setting in workload.settings)]
    query = f"SELECT {', '.join(totals)} FROM lance_group_{function}({', '.join(arguments)})"
    return [{"kind": "sql", "setup": setup, "query": query + where}]


def materialize(workload: Workload, folder: Path) -> Job:
    """Writes the group's view as a Lance dataset."""
    query = f"CALL lance_group_materialize({_text(group_path(workload, folder))}, 'aligned')"
    return {"kind": "sql", "setup": [f"LOAD {_text(EXTENSION)}"], "query": query}


def duckdb(workload: Workload, folder: Path, keys: range | None = None) -> list[Job]:
    """DuckDB's ASOF JOIN over Parquet. It has no tolerance, so the aggregates apply that."""

    def source(table: Table, margin: int) -> str:
        only = workload.only
        where = f" WHERE {_predicate(only, margin, 'TIMESTAMP_NS')}" if only else ""
        if keys:
            where = f" WHERE key BETWEEN '{key_name(keys[0])}' AND '{key_name(keys[-1])}'"
        return f"(FROM read_parquet({_text(table.path(folder, 'parquet'))}){where})"

    totals, joins = _sums(workload, workload.left, "l."), f"{source(workload.left, 0)} l"
    for right in workload.rights:
        r = right.name
        joins += f" ASOF LEFT JOIN {source(right, workload.tolerance or 0)} {r}"
        joins += f" ON l.key = {r}.key AND l.timestamp >= {r}.timestamp"
        lag = f"epoch_ns(l.timestamp) - epoch_ns({r}.timestamp)"
        within = f" FILTER ({lag} <= {workload.tolerance})" if workload.tolerance else ""
        totals += [total + within for total in [f"count({r}.v0)", *_sums(workload, right, f"{r}.")]]
    setup = [f"SET temp_directory = {_text(folder / 'spill')}"]
    if workload.window or workload.every or workload.later:
        paths = (
            _text(table.path(folder, "parquet")) for table in (workload.left, *workload.rights)
        )
        query = (spans.duckdb if workload.later else operators.duckdb)(workload, *paths)
        return [{"kind": "sql", "setup": setup, "query": query}]
    if not workload.peers:
        # This run only supplies the answer, so it may spill rather than fill the machine.
        setup.append("SET memory_limit = '8GB'")
    return [{"kind": "sql", "setup": setup, "query": f"SELECT {', '.join(totals)} FROM {joins}"}]


def polars(workload: Workload, folder: Path) -> list[Job]:
    """Polars' `join_asof` over Parquet, with either engine and string or categorical keys."""

    def describe(table: Table) -> Job:
        path = str(table.path(folder, "parquet"))
        return {"name": table.name, "path": path, "values": table.values, "ordered": table.ordered}

    job = {
        "kind": "polars",
        "left": describe(workload.left),
        "rights": [describe(right) for right in workload.rights],
        "tolerance": workload.tolerance,
        "window": workload.window,
        "every": workload.every,
        "bars": workload.bars,
        "intervals": workload.later == "right_end",
        "only": asdict(workload.only) if workload.only else None,
    }
    return [
        job | {"engine": engine, "categorical": categorical}
        for engine in ("in-memory", "streaming")
        for categorical in (False, True)
    ]


def scan(workload: Workload, folder: Path) -> list[Job]:
    """A plain pylance scan of the members: what it costs just to read them."""
    paths = [str(table.path(folder, "lance")) for table in (workload.left, *workload.rights)]
    return [{"kind": "scan", "paths": paths}]


# Each engine gives the formulations worth trying. The fastest one is measured.
ENGINES = {"ours": ours, "polars": polars, "duckdb": duckdb, "scan": scan}
