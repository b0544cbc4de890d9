"""The shared cases through DuckDB and Python. Spark, Rust and DataFusion have their own tests."""

import acceptance
import pytest

each_case = pytest.mark.parametrize("case", acceptance.CASES.values(), ids=list(acceptance.CASES))


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    return acceptance.build(tmp_path_factory.mktemp("cases"))


@each_case
def test_duckdb(con, group, case):
    sql = f"SELECT {', '.join(case['columns'])} FROM lance_group_view(?, ?, filter => ?)"
    found = con.sql(sql, params=[group.uri, case["view"], case.get("filter")]).to_arrow_table()
    assert acceptance.rows(found) == case["rows"]


@each_case
def test_python(group, case):
    found = group.view(case["view"], filter=case.get("filter")).select(case["columns"])
    assert acceptance.rows(found.to_table()) == case["rows"]
    assert acceptance.rows(found.take(range(found.count_rows()))) == case["rows"]
