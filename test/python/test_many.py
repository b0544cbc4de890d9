"""Many groups as one table: how their columns unite, and what reading them may cost."""

import datetime as dt
import os
import resource
import shutil
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest


@pytest.fixture
def scan(con, tmp_path):
    """`scan(table, ...)` makes a group g0, g1, ... of each, and returns the call that reads all."""

    def make(*tables):
        for number, columns in enumerate(tables):
            folder = tmp_path / f"g{number}"
            lance.write_dataset(pa.table(columns), folder / "m.lance")
            con.execute("CALL lance_group_apply(?, 'members: {m: m.lance}')", [str(folder)])
        return f"lance_group_scan('{tmp_path}/*', 'm')"

    return make


def test_columns_unite_by_name(con, scan):
    found = con.execute("FROM " + scan({"a": [1], "b": ["x"]}, {"c": [True], "a": [2]}))
    assert [column[0] for column in found.description] == [*"abc", "group_name", "group_version"]
    assert found.fetchall() == [(1, "x", None, "g0", 1), (2, None, True, "g1", 1)]


def test_a_group_with_none_of_the_selected_columns_keeps_its_rows(con, scan):
    source = scan({"a": [1, 2]}, {"b": [3]})
    assert con.execute(f"SELECT b FROM {source}").fetchall() == [(None,), (None,), (3,)]


NOON = dt.datetime(2024, 1, 1, 12)
XY = pa.struct([("x", pa.int8()), ("y", pa.string())])
ZX = pa.struct([("z", pa.bool_()), ("x", pa.int32())])


@pytest.mark.parametrize("order", [1, -1], ids=["forward", "reversed"])
@pytest.mark.parametrize(
    ("first", "second", "sql_type"),
    [
        ((-1, pa.int8()), (2**40, pa.int64()), "BIGINT"),
        ((-1, pa.int8()), (2**32 - 1, pa.uint32()), "BIGINT"),
        ((-1, pa.int64()), (2**64 - 1, pa.uint64()), "DECIMAL(20,0)"),
        ((0.5, pa.float32()), (0.1, pa.float64()), "DOUBLE"),
        ((0.5, pa.float32()), (2**31 - 1, pa.int32()), "DOUBLE"),
        ((Decimal("0.125"), pa.decimal128(4, 3)), (30000, pa.int16()), "DECIMAL(8,3)"),
        (("a", pa.large_string()), ("b", pa.dictionary(pa.int8(), pa.string())), "VARCHAR"),
        ((b"ab", pa.binary(2)), (b"abc", pa.binary()), "BLOB"),
        ((None, pa.null()), ("b", pa.string()), "VARCHAR"),
        ((NOON, pa.timestamp("s")), (NOON.replace(microsecond=1), pa.timestamp("us")), "TIMESTAMP"),
        (([1, 2], pa.list_(pa.int8(), 2)), ([300], pa.large_list(pa.int16())), "SMALLINT[]"),
        (((1, 2), pa.list_(pa.int8(), 2)), ((3, 400), pa.list_(pa.int16(), 2)), "SMALLINT[2]"),
        (
            ({"a": 1}, pa.map_(pa.string(), pa.int8())),
            ({"b": 300}, pa.map_(pa.string(), pa.int16())),
            "MAP(VARCHAR, SMALLINT)",
        ),
    ],
    ids=lambda case: case if isinstance(case, str) else str(case[1]),
)
def test_types_widen_without_loss(con, scan, first, second, sql_type, order):
    sides = [first, second][::order]
    source = scan(*({"x": pa.array([value], arrow_type)} for value, arrow_type in sides))
    assert con.execute(f"DESCRIBE SELECT x FROM {source}").fetchone()[1] == sql_type
    assert con.execute(f"SELECT x FROM {source}").fetchall() == [(value,) for value, _ in sides]


def test_struct_fields_unite_by_name(con, scan):
    first = pa.array([[{"x": 1, "y": "a"}]], pa.list_(XY))
    second = pa.array([[{"z": True, "x": 300}, None]], pa.list_(ZX))
    assert con.execute("SELECT s FROM " + scan({"s": first}, {"s": second})).fetchall() == [
        ([{"x": 1, "y": "a", "z": None}],),
        ([{"x": 300, "y": None, "z": True}, None],),
    ]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (pa.int64(), pa.float64(), ("Int64", "Float64")),
        (pa.int32(), pa.string(), ("Int32", "Utf8")),
        (pa.timestamp("us"), pa.timestamp("us", "UTC"), ("Timestamp", "UTC")),
        (pa.list_(pa.float32(), 3), pa.list_(pa.float32(), 4), ("3 x", "4 x")),
        (pa.json_(), pa.string(), ("arrow.json", "Utf8")),
    ],
)
def test_a_clash_names_the_column_both_groups_and_both_types(con, scan, first, second, names):
    source = scan({"x": pa.nulls(1, first)}, {"y": [1]}, {"x": pa.nulls(1, second)})
    with pytest.raises(duckdb.Error, match=r"column 'x' is .*{}.*g0' but .*{}.*g2'".format(*names)):
        con.execute(f"FROM {source}")


def test_a_time_that_a_finer_unit_cannot_hold_is_an_error(con, scan):
    far = pa.array([dt.datetime(9000, 1, 1)], pa.timestamp("s"))
    source = scan({"t": far}, {"t": pa.array([NOON], pa.timestamp("ns"))})
    with pytest.raises(duckdb.Error, match=r"g0': widening column 't'"):
        con.execute(f"FROM {source}").fetchall()


def test_a_column_called_like_an_added_one_is_refused(con, scan):
    with pytest.raises(duckdb.Error, match=r"column 'group_name' of group .*g0"):
        con.execute("FROM " + scan({"group_name": ["mine"]}))


def test_threads_share_a_few_large_groups(connect, scan):
    rows = 1_200_000
    source = scan({"i": pa.arange(0, rows)}, {"i": pa.arange(rows, 2 * rows)})
    con = connect(threads=8)
    total = con.execute(f"SELECT count(*), sum(i) FROM {source}").fetchone()
    assert total == (2 * rows, sum(range(2 * rows)))
    con.execute(f"CREATE TABLE copied AS FROM {source}")
    assert con.execute("SELECT bool_and(i = rowid) FROM copied").fetchone() == (True,)


def test_more_groups_than_file_handles_or_kept_plans(con, scan, tmp_path):
    source = scan({"i": [1, 2]})
    for number in range(1, 1100):
        shutil.copytree(tmp_path / "g0", tmp_path / f"g{number}")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 128, limits[1]))
    try:
        assert con.execute(f"SELECT sum(i) FROM {source}").fetchone() == (3300,)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_list_reports_a_broken_group_and_survives_a_link_loop(con, scan, tmp_path):
    scan({"i": [1]})
    (tmp_path / "broken" / "_group.lance").mkdir(parents=True)
    (tmp_path / "g0" / "up").symlink_to(tmp_path)
    query = "SELECT name, version, problem IS NULL FROM lance_group_list(?)"
    listed = con.execute(query, [str(tmp_path)]).fetchall()
    assert listed == [("broken", None, False), ("g0", 1, True)]
