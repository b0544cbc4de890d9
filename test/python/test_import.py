"""lance_group_import on files as loggers, spreadsheets and people write them."""

import gzip
import os
import random
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import S3, configure

import lance_group


class Importer:
    """Imports files into the member `m` of one group."""

    def __init__(self, con, folder):
        self.con, self.folder, self.group = con, folder, str(folder / "g")

    def write(self, content, name="log.txt"):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, files, **options):
        named = "".join(f", {name} => ?" for name in options)
        call = f"CALL lance_group_import(?, 'm', ?{named})"
        self.con.execute(call, [self.group, str(files), *options.values()]).fetchall()
        return self.rows()

    def __call__(self, content, name="log.txt", **options):
        return self.run(self.write(content, name), **options)

    def refusal(self, content, name="log.txt", **options):
        with pytest.raises(duckdb.Error) as error:
            self(content, name, **options)
        return str(error.value)

    def rows(self):
        scan = "SELECT COLUMNS(*)::VARCHAR FROM lance_group_scan(?, 'm')"
        return self.con.execute(scan, [self.group]).fetchall()

    def columns(self):
        rows = self.con.execute("DESCRIBE FROM lance_group_scan(?, 'm')", [self.group]).fetchall()
        return {name: sql_type for name, sql_type, *_ in rows}

    def dataset(self):
        return lance.dataset(f"{self.group}/m.lance")


@pytest.fixture
def load(con, tmp_path):
    con.execute("SET TimeZone = 'UTC'")
    return Importer(con, tmp_path)


CLEAN = "t,ax,tag\n1700000000.250001,-0.5,a#1\n1700000000.260002,12.25,b\n"
ROWS = [("1700000000.250001", "-0.5", "a#1"), ("1700000000.260002", "12.25", "b")]
SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas between blanks": CLEAN.replace(",", " ").replace(".", ","),
    "runs of blanks": "  " + CLEAN.replace(",", "  \t ").replace("\n", "  \n "),
    "padding": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.rstrip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,,\n",
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("tag,", "tag"),
    "comments": "# a log\n" + CLEAN.replace("\n", "\n\n# it's \"fine, so, far\n"),
    "comment in another encoding": b"# 20 \xb0C\n" + CLEAN.encode(),
    "commented header": "# my rig\n# file: 'a.bag'\n# " + CLEAN.replace(",", " "),
    "underlined header": "#" + CLEAN.replace("\n", "\n# ------\n", 1),
    "header with units": CLEAN.replace("t,ax", "#t [s], ax [m s^-2]"),
    "blank-separated units": CLEAN.replace(",", " ").replace("t ax", "# t (s) ax [m s^-2]"),
    "labelled header": CLEAN.replace(",", " ").replace("t ax tag", "# Columns: t, ax, tag"),
    "repeated header": CLEAN.replace("a#1\n", "a#1\nt,ax,tag\n"),
    "remark after a row": CLEAN.replace(",", " ").replace(" b\n", " b # bumped\n"),
    "announced separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted commented header": CLEAN.replace("t,ax", '"#t [s]",ax'),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "power loss": CLEAN + "\0" * 100,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_result(load, form):
    assert load(SAVED_AS[form]) == ROWS
    assert load.columns() == {"t": "DECIMAL(18,6)", "ax": "DOUBLE", "tag": "VARCHAR"}


def test_units_become_field_metadata(load):
    load("#timestamp [ns], p_x [m], q_w [], v[0]\n1700000000000000001,1.5,1,2\n")
    units = {field.name: (field.metadata or {}).get(b"unit") for field in load.dataset().schema}
    assert units == {"timestamp": b"ns", "p_x": b"m", "q_w": None, "v[0]": None}
    other_unit = "#timestamp [ns], p_x [mm], q_w, v[0]\n2,1500,1,2\n"
    assert "in [mm], but earlier rows are in [m]" in load.refusal(other_unit, mode="append")


@pytest.mark.parametrize(
    ("content", "names", "count"),
    [
        ("1 2\n3 4\n", ["column0", "column1"], 2),
        ("# color images\n1 a.png\n2 b.png\n", ["column0", "column1"], 2),
        ("# ground truth trajectory\n1 2 3\n", ["column0", "column1", "column2"], 1),
        ("# time of day\n1 2 3\n", ["column0", "column1", "column2"], 1),
        ("# Recorded in Munich, Germany\n1,2\n", ["column0", "column1"], 1),
        ("# t x y\n1 2\n", ["column0", "column1"], 1),
        ("# timestamp filename\n1 a.png\n", ["timestamp", "filename"], 1),
        ("#timestamp [ns]\n1700000000000000001\n", ["timestamp"], 1),
        ("1700000000000000001\n1700000000000000002\n", ["column0"], 2),
        ("rgb/1.png\nrgb/2.png\n", ["column0"], 2),
        ("name\nleft camera\nright camera\n", ["name"], 2),
        ("x\n1,5\n2,5\n", ["x"], 2),
        ("1,5\n2,5\n", ["column0", "column1"], 2),
        ("2024-01-31 10:00:00 1.5\n2024-01-31 10:00:01 2.5\n", ["column0", "column1"], 2),
        ("time x\n2024-01-31 10:00:00 1.5\n2024-01-31 10:00:01 2.5\n", ["time", "x"], 2),
        ("date time x\n2024-01-31 10:00:00 1.5\n", ["date", "time", "x"], 1),
        (",x,X,header.stamp\n0,1,2,3\n", ["column0", "x", "X_1", "header_stamp"], 1),
        ("t,x\n", ["t", "x"], 0),
    ],
)
def test_header_detection(load, content, names, count):
    assert len(load(content)) == count
    assert list(load.columns()) == names


@pytest.mark.parametrize(
    ("values", "sql_type", "shown"),
    [
        (["1700000000000000001", "-2"], "BIGINT", None),
        (["18446744073709551615"], "UBIGINT", None),
        (["-18446744073709551615"], "DECIMAL(38,0)", None),
        (["007", "12"], "VARCHAR", None),
        (["1700000000.123456789"], "DECIMAL(38,9)", None),
        (["1700000000.9334"], "DECIMAL(18,4)", None),
        (["1.700000000528748e+09"], "DECIMAL(18,6)", ["1700000000.528748"]),
        (["1700000000.5", "nan"], "DECIMAL(18,1)", ["1700000000.5", None]),
        (["0.12345678901234567891"], "DECIMAL(38,20)", None),
        (["0.30000000000000004", "10.3899324039", "1e-300", "nan", "-inf"], "DOUBLE", None),
        (["1.000000000000000056e-01"], "DOUBLE", ["0.1"]),
        (["1", "n/a"], "BIGINT", ["1", None]),
        (["NA", "EU"], "VARCHAR", None),
        (["TRUE", "false"], "BOOLEAN", ["true", "false"]),
        (["1.234,5", "2.000"], "DOUBLE", ["1234.5", "2000.0"]),
        (["192.168.100.200"], "VARCHAR", None),
        (["20160525 13:30:00.023"], "TIMESTAMP", ["2016-05-25 13:30:00.023"]),
        (["2016-05-25 13:30:00.123456789", "2016-05-25 13:30:00"], "TIMESTAMP_NS", None),
        (["2016-05-25T13:30:00+02:00"], "TIMESTAMP WITH TIME ZONE", ["2016-05-25 11:30:00+00"]),
        (["5/25/2016 12:30 AM"], "TIMESTAMP", ["2016-05-25 00:30:00"]),
        (["01/02/2024", "13/02/2024"], "DATE", ["2024-02-01", "2024-02-13"]),
        (["01.02.2024", "Feb 3, 2024"], "DATE", ["2024-02-01", "2024-02-03"]),
        (["13:30:00.023"], "TIME", None),
    ],
)
def test_types_keep_the_values(load, values, sql_type, shown):
    rows = load("n|v\n" + "".join(f"1|{value}\n" for value in values))
    assert load.columns()["v"] == sql_type
    assert [value for _, value in rows] == (shown or values)


def test_points_group_thousands_when_told(load):
    assert load("v\n2.500.000\n1.200\n", decimal_separator=",") == [("2500000",), ("1200",)]


def test_zoned_nanoseconds_survive(load):
    load("t\n1970-01-01T01:00:01.123456789+01:00\n")
    column = load.dataset().to_table()["t"]
    assert (column.type, column[0].value) == (pa.timestamp("ns", "UTC"), 1_123_456_789)


@pytest.mark.parametrize("template", ["{},{},{}\n", '{{"t": {}, "x": {}, "at": "{}"}}\n'])
def test_the_last_row_counts_as_much_as_the_first(load, template):
    early = [
        template.format(f"{1700000000 + n}.5", n, "2024-01-31 10:00:00") for n in range(150_000)
    ]
    late = ("1800000000.123456789", "1.5", "2024-01-31 10:00:00.000000001")
    rows = load("".join(early) + template.format(*late))
    assert rows[-1] == late
    assert [x for _, x, _ in rows[:-1]] == [f"{n}.0" for n in range(150_000)]


def test_random_decimals_keep_their_value(load):
    rng = random.Random(7)

    def number():
        digits = rng.randrange(-(10**12), 10**12) // 10 ** rng.randrange(12)
        return format(Decimal(digits).scaleb(rng.randrange(-18, 6)), rng.choice("fe"))

    values = [number() for _ in range(3000)]
    rows = load("\n".join(values), types=["DECIMAL(38,18)"])
    assert [Decimal(value) for (value,) in rows] == [Decimal(value) for value in values]


def test_quoted_text_is_unchanged(load):
    texts = ['say "hi", twice', "two\r\nlines\n# and no comment", " padded ", "nul\0", "歌 ✅"]
    lines = ['1,"' + text.replace('"', '""') + '"\n' for text in texts]
    assert [text for _, text in load("n,text\n" + "".join(lines))] == texts


@pytest.mark.parametrize(
    ("content", "said", "options", "last"),
    [
        ("d,x\n01/02/2024,1\n", "'01/02/2024'", {"date_format": "%m/%d/%Y"}, "2024-01-02"),
        (
            "d,x\n01/02/24 10:00,1\n",
            "'01/02/24 10:00'",
            {"timestamp_format": "%d/%m/%y %H:%M"},
            "2024-02-01 10:00:00",
        ),
        ("v;x\n1.234;1\n", "'1.234'", {"decimal_separator": ","}, "1234"),
        ("v;x\n1.234;1\n", "'1.234'", {"decimal_separator": "."}, "1.234"),
        ("v;x\n1.234;1,5\n", "'1.234'", {"decimal_separator": ","}, "1234"),
        ('v,x\n"1,2",1\n', "'1,2'", {"decimal_separator": ","}, "1.2"),
        ("v\nERR\n1\n2\n3\n4\n", "'ERR'", {"null_text": "ERR"}, "4"),
        ("v\nERR\n1\n2\n3\n4\n", "'ERR'", {"types": {"v": "VARCHAR"}}, "4"),
        ("\nMy export\nv,x\n1,2\n", "'My export'", {"skip": 2}, "1"),
        ("pose,pose\nv,x\n1,2\n3,4\n", "'v,x'", {"skip": 1}, "3"),
        ("\nMy export,,\n#v,x,y\n1,2,3\n", "'My export,,'", {"skip": 2}, "1"),
        ("#t,x,y\ns,m,m\n1,2,3\n", "'s,m,m'", {"skip": 2}, "1"),
        ("#t,x\n1,ERR\n2,1\n3,1\n4,1\n5,1\n", "'ERR'", {"null_text": "ERR"}, "5"),
        ("\nnm,400\n1,2\n", "'nm'", {"header": True}, "1"),
        ("colour,n\n#ff0000,1\n", "'#ff0000,1'", {"comment": ""}, "#ff0000"),
        (b"v,n\n20 \xb0C,1\n", "UTF-8", {"encoding": "windows-1252"}, "20 °C"),
    ],
)
def test_doubt_names_the_line_the_value_and_the_option(load, content, said, options, last):
    message = load.refusal(content)
    assert "line 2 of" in message
    assert said in message
    assert all(option in message for option in options)
    assert load(content, **options)[-1][0] == last


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("", {}, "has no rows"),
        ("t,x\n1,2\n3,4\n5", {}, "line 4 of"),
        ("t,x\n1,2\n3,4,5\n6,7\n", {}, "has 3 fields, not 2"),
        ('t,x\n1,2\n3,"4\n5,6\n', {}, "never closed"),
        (b"PK\x03\x04", {}, "workbook"),
        (gzip.compress(CLEAN.encode() * 50)[:-20], {}, "log.txt"),
        ("x\n1\n\n300\n", {"types": ["TINYINT"]}, "line 4 of"),
        ("x\n1e39\n", {"types": ["FLOAT"]}, "out of range"),
        ("x\n" + "1" * 39 + "\n", {"types": ["HUGEINT"]}, "column 'x'"),
        ("x\n2024-01-31 10:00:00.1234567\n", {"types": ["TIMESTAMP"]}, "would be rounded"),
        ("x\n2024-01-31 10:00:00\n", {"types": ["DATE"]}, "time of day"),
        ("x\n2024-01-31 10:00:00\n2024-01-31 10:00:00Z\n", {}, "no time zone"),
        ("x\n31|2024\n32|2024\n", {"date_format": "%d|%Y", "delim": ","}, "line 3 of"),
        ("x," * 10_001 + "\n" + "1," * 10_001, {}, "10000 columns"),
        ('{"a": 1, "a": 2}', {}, "the key 'a' twice"),
        ('{"a": 1}\n{"a": ', {}, "log.txt"),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", {}, "32 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_named(load, content, options, said):
    assert said in load.refusal(content, **options)


def test_chosen_names_types_and_formats(load):
    uuid = "0b5e1c52-6f7a-4d39-9c1e-2f4a8d7b3e60"
    rows = load(
        f"31'01'2024 00.123456789~{'9' * 38}~{uuid}~on~[1, 2.5]~90 seconds~12.0~0x1F\n",
        delimiter="~",
        header=False,
        names=["it's", 'a "b"', "id", "state", "vector", "span", "n", "mask"],
        types=[None, "HUGEINT", "UUID", "ENUM('on')", "FLOAT[2]", "INTERVAL", "INT", "UINT8"],
        timestampformat="%d'%m'%Y %S.%n",
    )
    stamp = "2024-01-31 00:00:00.123456789"
    assert rows == [(stamp, "9" * 38, uuid, "on", "[1.0, 2.5]", "00:01:30", "12", "31")]
    assert list(load.columns())[:2] == ["it's", 'a "b"']


def test_append_reads_text_in_the_members_types(load):
    load("t,x,id\n1700000000.250,0.5,a\n")
    load("ID;t;x\n12;1700000001;2\n", mode="append")
    load("1700000002.5 3 007\n", mode="append")
    rows = load('{"t": 1700000003.125}', mode="append")
    assert rows[1:] == [
        ("1700000001.000", "2.0", "12"),
        ("1700000002.500", "3.0", "007"),
        ("1700000003.125", None, None),
    ]
    for content, said in [
        ("t,x,id\n" + "1,1,a\n" * 400_000 + "1.0001,1,a\n", "line 400002 of"),
        ("t,x,id\n1,1700000000.123456789,a\n", "would lose digits"),
        ("t,x\n1,1\n", "lacks the member's column 'id'"),
        ("t,x,id,y\n1,1,a,1\n", "the column 'y'"),
    ]:
        assert said in load.refusal(content, mode="append")
    assert load.rows() == rows
    assert load.dataset().count_rows() == len(rows)


def test_globs_unite_files(load):
    load.write("t,x\n1,2\n", "a.csv")
    load.write("x;t\n4;3\n", "b.csv")
    load.write("5 6.5\n", "c.csv")
    load.write(b"\0\5\x16\7", "._a.csv")
    assert load.run(load.folder / "*.csv") == [("1", "2.0"), ("3", "4.0"), ("5", "6.5")]
    load.write("t,y\n1,2\n", "d.csv")
    with pytest.raises(duckdb.Error, match=r"d.csv' has the columns \(t, y\)"):
        load.run(load.folder / "*.csv", mode="overwrite")


@pytest.mark.parametrize("extension", ["csv", "json", "parquet"])
def test_a_path_is_only_a_path(load, extension):
    for name, value in [("it's [1]", 1), ("it's 1", 2)]:
        plain = load.folder / f"plain.{extension}"
        load.con.sql(f"COPY (SELECT {value} AS x) TO '{plain}'")
        plain.rename(load.folder / f"{name}.{extension}")
    assert load.run(load.folder / f"it's [1].{extension}") == [("1",)]


RECORDS = [
    '{"t": 1700000000.123456789, "pose": {"at": "2024-01-31T10:00:00.000000001", "v": [1, 2]}}',
    '{"t": 2, "pose": {"v": [0.5], "s": 1700000000.25}, "id": "12", "any": [1], "e": ""}',
    '{"t": null, "any": {"n": 123456789012345678901234567890}}',
]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(RECORDS),
        "[\r\n" + ",\r\n".join(RECORDS) + "]",
        "\n".join(RECORDS).encode("utf-8-sig"),
        "\n".join(RECORDS).encode("utf-16"),
        gzip.compress("\n".join(RECORDS).encode()),
    ],
    ids=["lines", "list", "bom", "utf-16", "gzip"],
)
def test_json_keeps_its_values(load, content):
    t, pose, ids, mixed, empty = zip(*load(content), strict=True)
    assert t == ("1700000000.123456789", "2.000000000", None)
    assert pose == (
        "{'at': '2024-01-31 10:00:00.000000001', 'v': [1.0, 2.0], 's': NULL}",
        "{'at': NULL, 'v': [0.5], 's': 1700000000.25}",
        None,
    )
    assert (ids, load.columns()["id"]) == ((None, "12", None), "VARCHAR")
    assert mixed == (None, "[1]", '{"n": 123456789012345678901234567890}')
    assert empty == (None, "", None)
    assert load(content, mode="append")[3:] == load.rows()[:3]
    assert "a key that the type lacks" in load.refusal('{"pose": {"w": 1}}', mode="append")


def test_parquet_is_never_rounded(load):
    def save(name, **columns):
        pq.write_table(pa.table(columns), load.folder / name)
        return load.folder / name

    save("a1.parquet", x=pa.array([1], pa.int32()))
    save("a2.parquet", y=["new"], x=[2**60 + 1])
    assert load.run(load.folder / "a?.parquet") == [("1", None), (str(2**60 + 1), "new")]
    with pytest.raises(duckdb.Error, match=r"'1\.5' would change"):
        load.run(save("a3.parquet", x=[1.5], y=["z"]), mode="append")
    with pytest.raises(duckdb.Error, match="would change"):
        load.run(load.folder / "a?.parquet", mode="overwrite")
    wide = save("wide.parquet", d=pa.array([Decimal(10**40)], pa.decimal256(50, 0)))
    assert load.run(wide, mode="overwrite") == [(str(10**40),)]


def test_parquet_variants_become_json(load):
    path = load.folder / "v.parquet"
    texts = ['{"a":1,"b":{"c":null},"z":[1,2.5,"x",{"k":[true]}]}', '{"a":"two"}', "3", None]
    load.con.execute(f"COPY (SELECT unnest(?)::JSON::VARIANT AS v) TO '{path}'", [texts])
    assert load.run(path) == [(text,) for text in texts]
    others = """[DATE '2024-01-02'::VARIANT, TIMESTAMP '2024-01-02 03:04:05.5'::VARIANT,
        TIMESTAMPTZ '2024-01-02 03:04:05+00'::VARIANT, 1.50::VARIANT, 'a\\x00'::BLOB::VARIANT,
        uuid()::VARIANT, 'nan'::DOUBLE::VARIANT, TIME '01:02:03'::VARIANT,
        repeat('x', 99)::VARIANT]"""
    load.con.sql(f"COPY (SELECT unnest({others}) AS v) TO '{path}'")
    expected = load.con.sql(f"SELECT v::JSON FROM '{path}'").fetchall()
    assert load.run(path, mode="overwrite") == expected


def test_parquet_keeps_the_types_that_pyarrow_reads(load):
    nanos = [1_700_000_000_123_456_789, None]
    columns = {
        "span": pa.array([1_500_000_001, None], pa.duration("ns")),
        "vector": pa.array([[1.5, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "zoned": pa.array(nanos, pa.timestamp("ns", "Europe/Berlin")),
        "offset": pa.array(nanos, pa.timestamp("ns", "+02:00")),
        "coarse": pa.array([1, 2], pa.timestamp("ms")),
        "half": pa.array([1.5, None], pa.float16()),
        "digest": pa.array([b"ab", None], pa.binary(2)),
        "nested": pa.array([{"at": [7]}, None], pa.struct({"at": pa.list_(pa.duration("ms"))})),
    }
    pq.write_table(pa.table(columns), path := load.folder / "a.parquet")
    load.run(path)
    load.run(path, mode="append")
    assert load.dataset().to_table() == pa.concat_tables([pa.table(columns)] * 2)


@pytest.mark.parametrize(("unit", "value"), [("ns", 123_456_789), ("us", 253_402_214_400_000_001)])
def test_legacy_timestamps_neither_round_nor_overflow(load, unit, value):
    table = pa.table({"t": pa.array([value, None, -1], pa.timestamp(unit))})
    pq.write_table(table, load.folder / "a.parquet", use_deprecated_int96_timestamps=True)
    load.run(load.folder / "a.parquet")
    assert load.dataset().to_table() == table


def test_folders_add_columns_and_replace_none(load):
    for day, robot in [("2024-05-01", "a%20b"), ("2024-05-02", "c")]:
        (folder := load.folder / f"timestamp={day}/robot={robot}/day={day}/n=7").mkdir(parents=True)
        pq.write_table(pa.table({"timestamp": [5]}), folder / "part.parquet")
    rows = load.run(load.folder / "**/*.parquet")
    assert rows == [("5", "2024-05-01", "7", "a b"), ("5", "2024-05-02", "7", "c")]
    assert list(load.columns().values()) == ["BIGINT", "DATE", "BIGINT", "VARCHAR"]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("t,ax\n1,\n", "t,ax\n2,10.25\n3,9.0\n"),
        ("t,ax\n1,NA\n", "t,ax\n2,2024-05-01\n"),
        ('{"t": 1, "ax": {"v": []}}', '{"t": 2, "ax": {"v": [10.25]}}'),
    ],
)
def test_values_are_not_appended_as_text_to_a_column_that_had_none(load, first, later):
    before = load(first)
    message = load.refusal(later, mode="append")
    assert load.rows() == before
    typed, as_text = re.findall(r"types => \{'ax': '(.*?)'\}", message)
    assert len(load(later, mode="append", types={"ax": as_text})) > 1
    assert len(load(later, mode="append")) > 2
    load(first, mode="overwrite", types={"ax": typed})
    assert len(load(later, mode="append")) > 1
    assert "VARCHAR" not in load.columns()["ax"]


def test_a_cut_file_is_recovered_when_asked(load, caplog):
    assert "recover => true" in load.refusal("t,x\n1,2\n3,4\n5")
    assert load("t,x\n1,2\n3,4\n5", recover=True) == [("1", "2"), ("3", "4")]
    caplog.clear()
    lance_group.open_group(load.group).import_files("n", load.folder / "log.txt", recover=True)
    assert caplog.text.count("log.txt' is left out") == 1


def test_reserved_names_get_a_suffix(load):
    assert load("_rowid,_rowaddr\n1,2\n") == [("1", "2")]
    assert list(load.columns()) == ["_rowid_1", "_rowaddr_1"]


def test_files_come_from_s3(load, serve):
    s3 = serve(S3)
    options, parquet = s3.options(), pa.BufferOutputStream()
    pq.write_table(pa.table({"x": [4]}), parquet)
    files = {"a 1.csv": "x\n1\n", "b.csv": "x\n2\n", "old/c.csv": "x\n3\n"}
    for name, data in [*files.items(), ("day=7/d.parquet", parquet.getvalue().to_pybytes())]:
        assert S3.moto.test_client().put(f"/{s3.bucket}/in/{name}", data=data).status_code == 200
    assert load.run(f"{s3.root}/in/*.csv", storage_options=options) == [("1",), ("2",)]
    configure(load.con, storage_options=options)
    assert load.run(f"{s3.root}/in/**/*.parquet", mode="overwrite") == [("4", "7")]
    for path, said in [("none.csv", "does not exist"), ("*.json", "matches no file")]:
        with pytest.raises(duckdb.Error, match=said):
            load.run(f"{s3.root}/in/{path}", mode="overwrite")
    load.con.execute(f"SET allowed_directories = ['{load.folder}', '{s3.root}/in/old']")
    load.con.execute("SET enable_external_access = false")
    assert load.run(f"{s3.root}/in/old/c.csv", mode="overwrite") == [("3",)]
    for path in ["b.csv", "*/c.csv", "old/../b.csv"]:
        with pytest.raises(duckdb.Error, match="is not allowed"):
            load.run(f"{s3.root}/in/{path}", mode="overwrite")


def test_python_imports_without_duckdb(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    script = """
import sys
sys.modules["duckdb"] = None
import lance_group
print(lance_group.create_group("g").import_files("m", "a.csv").scan("m").count_rows())
"""
    environment = os.environ | {"PYTHONPATH": str(Path(lance_group.__file__).parents[1])}
    run = [sys.executable, "-c", script]
    assert subprocess.check_output(run, cwd=tmp_path, env=environment) == b"2\n"


def test_write_member_takes_dotted_names_and_matrices(tmp_path):
    state = np.arange(12, dtype=np.float32).reshape(2, 6)
    columns = {"observation.state": state[:, ::2], "_rowid": [1, 2], "pose": state.reshape(2, 2, 3)}
    group = lance_group.create_group(tmp_path / "g").write_member("m", columns)
    table = group.write_member("m", columns, mode="append").scan("m").to_table()
    assert table.column_names == ["observation_state", "_rowid_1", "pose"]
    assert table["observation_state"].type == pa.list_(pa.float32(), 3)
    assert table["observation_state"].to_pylist() == [[0, 2, 4], [6, 8, 10]] * 2
    assert table["pose"].to_pylist() == columns["pose"].tolist() * 2


def test_scanned_blobs_can_be_appended(tmp_path):
    blobs = [b"frame", None, b""]
    schema = pa.schema([lance.blob_field("x")])
    group = lance_group.create_group(tmp_path / "g")
    group = group.write_member("m", pa.table([lance.blob_array(blobs)], schema=schema))
    group = group.write_member("m", group.scan("m").to_table(), mode="append")
    assert group.scan("m").to_table()["x"].to_pylist() == blobs * 2


def test_access_rules_cover_every_file(con, tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    (tmp_path / "outside.csv").write_text("x\n2\n")
    (inside / "link.csv").symlink_to(tmp_path / "outside.csv")
    con.execute(f"SET allowed_directories = ['{inside}']; SET enable_external_access = false")
    load = Importer(con, inside)
    assert load("x\n1\n", "a.csv") == [("1",)]
    for path in ["../outside.csv", "../missing.csv", "../*.csv", "link.csv", "*.csv"]:
        with pytest.raises(duckdb.Error, match="is not allowed"):
            load.run(inside / path, mode="append")
    assert load.rows() == [("1",)]
