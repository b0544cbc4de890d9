"""Every type that Lance stores reaches DuckDB with its values, by scan and through a join."""

import datetime as dt
import json
import struct
import uuid
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest
from lance.arrow import bfloat16_array

ROWS = 5000
HALVES = [1.5, 65504.0, 2.0**-24, None]


@pytest.fixture
def group(con, tmp_path):
    """`group(columns)` makes them the member `data`, one row a tick, and returns the group.

    The view `joined` puts them on the right of `clock`, whose first row matches nothing.
    """

    def make(columns, **write_options):
        table = columns if isinstance(columns, pa.Table) else pa.table(columns)
        ticks = pa.array(range(-1, table.num_rows), pa.int64())
        table = table.add_column(0, "timestamp", ticks[1:])
        lance.write_dataset(table, tmp_path / "data.lance", **write_options)
        lance.write_dataset(pa.table({"timestamp": ticks}), tmp_path / "clock.lance")
        spec = {
            "members": {"data": "data.lance", "clock": "clock.lance"},
            "relationships": {"tick": {"left": "clock", "right": "data"}},
            "views": {"joined": {"base": "clock", "include": ["data"]}},
        }
        con.execute("CALL lance_group_apply(?, ?)", [str(tmp_path), json.dumps(spec)])
        return str(tmp_path)

    return make


def check(con, group, sql_type, expected, expression="{}"):
    """Column `x` has this type and these values in the member, and in the view after a NULL."""
    for source, column, rows in [
        ("lance_group_scan(?, 'data')", "x", expected),
        ("lance_group_view(?, 'joined')", "data_x", [None, *expected]),
    ]:
        described = con.execute(f"DESCRIBE SELECT {column} FROM {source}", [group]).fetchone()
        assert described[1] == sql_type
        found = con.execute(f"SELECT {expression.format(column)} FROM {source}", [group])
        assert [value for (value,) in found.fetchall()] == rows


def halves(values):
    """float16 values, built from their bits so that NULL and the subnormal are exact."""
    bits = [None if v is None else struct.unpack("<H", struct.pack("<e", v))[0] for v in values]
    return pa.array(bits, pa.uint16()).view(pa.float16())


def same(values, arrow_type, sql_type):
    return pytest.param(pa.array(values, arrow_type), sql_type, values, id=str(arrow_type))


def case(name, array, sql_type, expected):
    return pytest.param(array, sql_type, expected, id=name)


WIDE = Decimal("1234567890123456789012345678901234567890.12345")
UUID = uuid.UUID(int=0x0123456789ABCDEF_FEDCBA9876543210)
TENSOR = pa.fixed_shape_tensor(pa.float32(), [2, 2])

CASES = [
    same([True, None, False], pa.bool_(), "BOOLEAN"),
    same([-128, None, 127], pa.int8(), "TINYINT"),
    same([0, None, 2**64 - 1], pa.uint64(), "UBIGINT"),
    same([0.1, None, float("inf")], pa.float64(), "DOUBLE"),
    same(["", None, "é" * 20], pa.string(), "VARCHAR"),
    same(["", None, "é" * 20], pa.large_string(), "VARCHAR"),
    same([b"", None, b"\0\xff"], pa.binary(), "BLOB"),
    same([b"ab", None], pa.binary(2), "BLOB"),
    same([dt.date(1969, 12, 31), None], pa.date32(), "DATE"),
    same([dt.date(1969, 12, 31), None], pa.date64(), "DATE"),
    same([dt.time(1, 2, 3), None], pa.time32("s"), "TIME"),
    same([dt.datetime(2024, 1, 2, 3, 4, 5), None], pa.timestamp("s"), "TIMESTAMP_S"),
    same([dt.timedelta(microseconds=5), None], pa.duration("us"), "INTERVAL"),
    same([Decimal("-1.25"), None], pa.decimal128(5, 2), "DECIMAL(5,2)"),
    same([Decimal("-1.25"), None], pa.decimal256(20, 2), "DECIMAL(20,2)"),
    same([Decimal(12300), None], pa.decimal128(3, -2), "DECIMAL(5,0)"),
    same([[1, None], None, []], pa.list_(pa.int32()), "INTEGER[]"),
    same([["a"], None, []], pa.large_list(pa.string()), "VARCHAR[]"),
    case("decimal256", pa.array([WIDE, None], pa.decimal256(50, 5)), "VARCHAR", [str(WIDE), None]),
    case("duration[ns]", pa.array([-999, None], pa.duration("ns")), "BIGINT", [-999, None]),
    case("null", pa.nulls(3), "INTEGER", [None] * 3),
    case("uuid", pa.array([UUID.bytes, None], pa.uuid()), "UUID", [UUID, None]),
    case("float16", halves(HALVES), "FLOAT", HALVES),
    case(
        "float16 vector",
        pa.FixedSizeListArray.from_arrays(halves(HALVES), 2),
        "FLOAT[2]",
        [tuple(HALVES[:2]), tuple(HALVES[2:])],
    ),
    case(
        "float16 in a struct",
        pa.StructArray.from_arrays([halves(HALVES)], ["h"]),
        "STRUCT(h FLOAT)",
        [{"h": value} for value in HALVES],
    ),
    case(
        "float16 in a map",
        pa.MapArray.from_arrays([0, 1, 4], pa.array(list("abcd")), halves(HALVES)),
        "MAP(VARCHAR, FLOAT)",
        [{"a": 1.5}, dict(zip("bcd", HALVES[1:], strict=True))],
    ),
    case("bfloat16", bfloat16_array([1.5, None, -(2.0**100)]), "FLOAT", [1.5, None, -(2.0**100)]),
    case(
        "bfloat16 vector",
        pa.FixedSizeListArray.from_arrays(bfloat16_array([1.5, -2.0, 0.25, 8.0]), 2),
        "FLOAT[2]",
        [(1.5, -2.0), (0.25, 8.0)],
    ),
    case("dictionary", pa.array(["b", None, "a"]).dictionary_encode(), "VARCHAR", ["b", None, "a"]),
    case("dictionary of NULL", pa.nulls(3, pa.string()).dictionary_encode(), "VARCHAR", [None] * 3),
    case(
        "dictionary in a list",
        pa.ListArray.from_arrays([0, 0, 2], pa.array(["b", None]).dictionary_encode()),
        "VARCHAR[]",
        [[], ["b", None]],
    ),
    case(
        "null in a struct",
        pa.array([{"n": None, "i": 1}], pa.struct([("n", pa.null()), ("i", pa.int8())])),
        "STRUCT(n INTEGER, i TINYINT)",
        [{"n": None, "i": 1}],
    ),
    case(
        "fields that differ in case",
        pa.array([{"a": 1, "A": 2}], pa.struct([("a", pa.int8()), ("A", pa.int8())])),
        "STRUCT(a TINYINT, A_1 TINYINT)",
        [{"a": 1, "A_1": 2}],
    ),
    case(
        "tensor",
        pa.ExtensionArray.from_storage(TENSOR, pa.array([[1, 2, 3, 4]], TENSOR.storage_type)),
        "FLOAT[4]",
        [(1.0, 2.0, 3.0, 4.0)],
    ),
]


@pytest.mark.parametrize(("array", "sql_type", "expected"), CASES)
def test_values_arrive(con, group, array, sql_type, expected):
    check(con, group({"x": array}), sql_type, expected)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
@pytest.mark.parametrize(("tz", "sql_type"), [(None, "TIMESTAMP_NS"), ("UTC", "TIMESTAMPTZ_NS")])
def test_nanoseconds_survive(con, group, zone, tz, sql_type):
    nanos = [1_700_000_000_000_000_100, None, -1]
    con.execute(f"SET TimeZone = '{zone}'")
    path = group({"x": pa.array(nanos, pa.timestamp("ns", tz))})
    check(con, path, sql_type, nanos, "epoch_ns({})")


def test_fixed_size_lists_keep_their_nulls_across_chunks(con, group):
    rows = [None if i % 7 == 0 else (i, i + 1) for i in range(ROWS)]
    check(con, group({"x": pa.array(rows, pa.list_(pa.int32(), 2))}), "INTEGER[2]", rows)


def test_nested_values_keep_their_places_across_chunks(con, group):
    def point(i):
        tags = None if i % 5 == 0 else [f"tag number {i + k}" for k in range(i % 3)]
        return None if i % 11 == 0 else {"ok": i % 3 == 0, "ns": i, "tags": tags, "xy": (i, -i)}

    fields = {
        "ok": pa.bool_(),
        "ns": pa.duration("ns"),
        "tags": pa.list_(pa.string()),
        "xy": pa.list_(pa.int32(), 2),
    }
    rows = [None if i % 13 == 0 else [point(i + k) for k in range(i % 4)] for i in range(ROWS)]
    sql_type = "STRUCT(ok BOOLEAN, ns BIGINT, tags VARCHAR[], xy INTEGER[2])[]"
    check(con, group({"x": pa.array(rows, pa.list_(pa.struct(fields)))}), sql_type, rows)


def test_maps_keep_their_places_across_chunks(con, group):
    rows = [None if i % 7 == 0 else {f"k{k}": i for k in range(i % 3)} for i in range(ROWS)]
    array = pa.array(rows, pa.map_(pa.string(), pa.int32()))
    check(con, group({"x": array}), "MAP(VARCHAR, INTEGER)", rows)


def test_an_image_too_long_for_an_array_is_a_list(con, group):
    length = 224 * 224 * 3
    rows = [[7] * length, None, [k % 251 for k in range(length)]]
    check(con, group({"x": pa.array(rows, pa.list_(pa.uint8(), length))}), "UTINYINT[]", rows)


@pytest.mark.parametrize("kind", ["legacy", "v2"])
def test_blobs_are_bytes(con, group, kind):
    blobs = [bytes(range(256)) * 4, b"", None]
    if kind == "legacy":
        field = pa.field("x", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        array, version = pa.array(blobs, pa.large_binary()), "2.1"
    else:
        field, array, version = lance.blob_field("x"), lance.blob_array(blobs), "2.2"
    table = pa.table([array], schema=pa.schema([field]))
    check(con, group(table, data_storage_version=version), "BLOB", blobs)


def test_json_is_json(con, group):
    array = pa.array(['{"a": {"b": 1}}', None, '{"a": {"b": "two"}}'], pa.json_())
    check(con, group({"x": array}), "JSON", ["1", None, "two"], "{} ->> '$.a.b'")


def test_columns_that_differ_in_case_are_all_there(con, group):
    path = group({"a": [1], "A": [2], "a_1": [3]})
    found = con.execute("SELECT * EXCLUDE (timestamp) FROM lance_group_scan(?, 'data')", [path])
    assert [column[0] for column in found.description] == ["a", "A_2", "a_1"]
    assert found.fetchall() == [(1, 2, 3)]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array([{}], pa.struct([])), r"column 'x' .* cannot be shown .* EXCLUDE"),
        (
            pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())),
            "column 'x'.*duplicate",
        ),
        (pa.array([1234], pa.int64()).view(pa.date64()), "column 'x'.*1234 is not a whole day"),
    ],
    ids=["empty struct", "duplicate map keys", "date64 with a time"],
)
def test_a_column_that_cannot_be_shown_blocks_no_other(con, group, array, message):
    path = group({"x": array, "y": [5]})
    others = con.execute("SELECT * EXCLUDE (x) FROM lance_group_scan(?, 'data')", [path])
    assert others.fetchall() == [(0, 5)]
    with pytest.raises(duckdb.Error, match=message):
        con.execute("SELECT x FROM lance_group_scan(?, 'data')", [path]).fetchall()
