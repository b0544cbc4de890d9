"""The acceptance cases that every connector passes, and the group that they read."""

import json
from pathlib import Path

import pyarrow as pa

import lance_group

DATA = json.loads((Path(__file__).parents[1] / "cases" / "acceptance.json").read_text())
CASES = {case["name"]: case for case in DATA["cases"]}


def build(path):
    group = lance_group.create_group(path)
    with group.edit() as edit:
        for name, member in DATA["members"].items():
            declared = [column.split() for column in member["columns"]]
            values = zip(*member["rows"], strict=True)
            columns = zip(declared, values, strict=True)
            edit.write_member(name, {n: pa.array(v, pa.type_for_alias(t)) for (n, t), v in columns})
    return group.apply(json.dumps(DATA["spec"]))


def rows(table):
    """As the cases give them: lists, with times as nanoseconds."""
    columns = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in table.columns]
    return [list(row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]
