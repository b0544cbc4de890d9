"""Pages that we decode or encode ourselves, and the reads that skip pages, against pylance."""

import uuid
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from groups import Group, group_of

ROWS = 30_000


def columns(random):
    """Columns that Lance writes flat, bit-packed, as runs, as dictionaries and with FSST."""

    def draw(values, **options):
        return pa.array(values, **options).take(random.integers(len(values), size=ROWS))

    made = {"row": np.arange(ROWS)}
    for kind in ("int8", "uint16", "int32", "int64", "uint64"):
        limits = np.iinfo(kind)
        made[f"full_{kind}"] = random.integers(limits.min, limits.max, ROWS, kind)
        made[f"small_{kind}"] = random.integers(100, size=ROWS).astype(kind)
    for kind in ("float32", "float64"):
        made[f"signed_{kind}"] = random.normal(size=ROWS).astype(kind)
        made[f"unit_{kind}"] = random.random(ROWS).astype(kind)
    # Whole blocks of zeros are packed to no bits at all.
    made["bursts"] = random.integers(1 << 40, size=ROWS) * (np.arange(ROWS) // 3000 % 2)
    made["stamp"] = pa.array(np.arange(ROWS) * 5_000_011 + 10**18, pa.timestamp("ns"))
    made["few_stamps"] = draw([10**18, None, -(10**17), 7], type=pa.timestamp("ns"))
    made["few_floats"] = draw([0.1, -2.5, None, 1e300])
    made["few_names"] = draw(["front", "", None, "rückwärts"])
    # Without NULLs, dictionaries and runs are ours to decode too.
    made["clean_stamps"] = draw([10**18, -(10**17), 7], type=pa.timestamp("ns"))
    made["clean_names"] = draw(["front", "", "rückwärts"])
    runs = np.cumsum(random.random(ROWS) < 0.003)
    made["run_names"] = pa.array([f"recording {n}" for n in runs])
    for kind in ("int8", "int16", "float32", "float64"):
        made[f"run_{kind}"] = (runs * 37 % 101 - 50).astype(kind)
    made["short_names"] = draw([f"key_{n:05}" for n in range(20_000)] + [""])
    made["long_names"] = draw([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(20_000)])
    made["tiny_names"] = draw([f"{n:x}" for n in range(60_000)])
    return made


def vectors(random):
    """Short ones, of which we decode those without NULLs, and long ones, which Lance does."""

    def vector(kind, size, absent=0.0, holes=0.0):
        items = (random.normal(size=ROWS * size) * 50).astype(kind)
        items = pa.array(items, mask=random.random(len(items)) < holes)
        mask = pa.array(random.random(ROWS) < absent) if absent else None
        return pa.FixedSizeListArray.from_arrays(items, size, mask=mask)

    return {
        "vector_int8": vector("int8", 3),
        "vector_float32": vector("float32", 6),
        "vector_float64": vector("float64", 31),
        "vector_single": vector("float32", 1),
        "vector_absent": vector("float32", 4, absent=0.1),
        "vector_holes": vector("float32", 4, holes=0.1),
        "vector_long": vector("float32", 64),
    }


@pytest.fixture(params=["2.1", "2.2"])
def member(request, con, tmp_path):
    random = np.random.default_rng(1)
    table = pa.table(columns(random) | vectors(random))
    path = tmp_path / "m.lance"
    lance.write_dataset(table, path, data_storage_version=request.param, max_rows_per_file=21_000)
    group = Group(con, tmp_path / "g")
    group.call("create")
    group.call("add_member", "m", path)
    return group, table


def scan(group, condition):
    sql = "FROM lance_group_scan(?, 'm', filter => ?)"
    return group.con.sql(sql, params=[str(group.path), condition]).to_arrow_table()


def test_any_rows_of_every_encoding(member):
    group, table = member
    picked = sorted(np.random.default_rng(2).choice(ROWS, 12, replace=False).tolist())
    edges = [0, 1023, 1024, 4097, 20_999, 21_000, ROWS - 1]
    assert scan(group, None).equals(table)
    assert scan(group, "row BETWEEN 1000 AND 23000").equals(table.slice(1000, 22_001))
    for rows in (picked, edges):
        assert scan(group, f"row IN ({', '.join(map(str, rows))})").equals(table.take(rows))


@pytest.mark.parametrize(
    "key", [f"{it}_names" for it in ["few", "clean", "run", "short", "long", "tiny"]]
)
def test_text_keys_are_told_apart_while_compressed(member, key):
    group, table = member
    last, expected = {}, []
    for row, name in enumerate(table[key].to_pylist()):
        expected.append(None if name is None else last.get(name))
        last[name] = row
    sql = """SELECT m_row FROM lance_group_asof_join(?, left => 'm', right => 'm', by => ?,
        left_time => 'row', right_time => 'row', allow_exact_match => false)"""
    found = group.con.sql(sql, params=[str(group.path), key]).to_arrow_table()
    assert found["m_row"].to_pylist() == expected
    name = table[key].drop_null()[5].as_py()
    assert scan(group, f"{key} = '{name}'").equals(table.filter(pc.field(key) == name))


def test_matched_values_of_every_encoding(member):
    group, table = member
    sql = """FROM lance_group_asof_join(?, left => 'm', right => 'm', left_time => 'row',
        right_time => 'row', right_offset => 5, filter => 'row % 3 = 0')"""
    found = group.con.sql(sql, params=[str(group.path)]).to_arrow_table()
    expected = table.take([row - 5 if row >= 5 else None for row in range(0, ROWS, 3)])
    for name in table.column_names:
        assert found[f"m_{name}"].cast(table[name].type).equals(expected[name]), name


def folder_bytes(path):
    return sum(file.stat().st_size for file in (path / "data").iterdir())


def copied(con, folder, table, ticks):
    """The copy of a view that has the rows `ticks` of `table`, and NULLs for those it lacks."""
    group = group_of(con, folder, l=pa.table({"row": ticks}), m=table)
    times = {"left_time": "row", "right_time": "row", "tolerance": 0}
    group.call("add_relationship", "near", left="l", right="m", **times)
    group.call("add_view", "v", base="l", include=["m"])
    group.call("materialize", "v")
    copy = lance.dataset(group.path / "v.lance")
    copy.validate()
    return group, copy


@pytest.mark.parametrize("unmatched", [0, 0.02, 0.7])
def test_pylance_reads_a_copy_of_every_encoding(con, tmp_path, unmatched):
    random = np.random.default_rng(3)
    table = pa.table(columns(random) | vectors(random) | {"flag": random.random(ROWS) < 0.5})
    # Enough rows for several pages of the wider columns.
    rows = np.arange(3 * ROWS + 64) % ROWS
    missing = random.random(len(rows)) < unmatched
    group, copy = copied(con, tmp_path, table, np.where(missing, -1, rows))
    expected = table.take(pa.array(rows, mask=missing))
    expected = expected.rename_columns([f"m_{name}" for name in table.column_names])
    names, picked = expected.column_names, [0, 1023, 1024, 65_535, 65_536, len(rows) - 1]

    assert copy.to_table(names).equals(expected)
    assert copy.take(picked, names).equals(expected.take(picked))
    assert copy.to_table(names, offset=1000, limit=70_000).equals(expected.slice(1000, 70_000))
    assert group.column("freshness", "views") == ["fresh"]
    view = con.sql("FROM lance_group_view(?, 'v')", params=[str(group.path)]).to_arrow_table()
    assert view.select(names).cast(expected.schema).equals(expected)

    lance.write_dataset(copy.to_table(), tmp_path / "plain.lance", data_storage_version="2.1")
    assert folder_bytes(group.path / "v.lance") < 1.1 * folder_bytes(tmp_path / "plain.lance")


def test_a_long_copy_has_files_of_lance_s_size_and_takes_lance_s_edits(con, tmp_path):
    con.execute("SET threads = 1")
    rows = np.arange((1 << 20) + 5000)
    kept = rows[rows % 11 > 0]
    _, copy = copied(con, tmp_path, pa.table({"row": kept, "x": kept / 2}), rows)
    assert [it.count_rows() for it in copy.get_fragments()] == [1 << 20, 5000]
    expected = pa.chunked_array([pa.array(rows / 2, mask=rows % 11 == 0)])
    assert copy.to_table()["m_x"].equals(expected)
    copy.optimize.compact_files(target_rows_per_fragment=1 << 21)
    assert len(copy.get_fragments()) == 1 and copy.to_table()["m_x"].equals(expected)


def test_a_column_keeps_the_compression_that_it_asks_for(con, tmp_path):
    field = pa.field("x", pa.float64(), metadata={"lance-encoding:compression": "zstd"})
    rows = np.arange(ROWS)
    table = pa.table([rows, rows + 0.5], schema=pa.schema([("row", pa.int64()), field]))
    group, copy = copied(con, tmp_path, table, rows)
    assert copy.to_table()["m_x"].equals(table["x"])
    assert folder_bytes(group.path / "v.lance") < 6 * ROWS


def bytes_read(work):
    def total():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = total()
    result = work()
    return result, total() - before


@pytest.mark.parametrize("blob", [False, True])
def test_only_matched_wide_values_are_read(con, tmp_path, blob):
    random = np.random.default_rng(3)
    images = [random.bytes(100_000) for _ in range(200)]
    field = lance.blob_field("image") if blob else pa.field("image", pa.binary())
    values = lance.blob_array(images) if blob else pa.array(images)
    schema = pa.schema([("timestamp", pa.int64()), field])
    right = pa.table([pa.array(range(200)), values], schema=schema)
    lance.write_dataset(right, tmp_path / "r.lance", data_storage_version="2.2")
    lance.write_dataset(pa.table({"timestamp": [150, 7, 7]}), tmp_path / "l.lance")
    group = Group(con, tmp_path / "g")
    group.call("create")
    for name in "lr":
        group.call("add_member", name, tmp_path / f"{name}.lance")

    def select(column):
        sql = f"SELECT {column} FROM lance_group_asof_join(?, left => 'l', right => 'r')"
        return lambda: [value for (value,) in con.execute(sql, [str(group.path)]).fetchall()]

    times, read = bytes_read(select("r_timestamp"))
    assert times == [150, 7, 7] and read < 100_000
    found, read = bytes_read(select("r_image"))
    assert found == [images[150], images[7], images[7]] and read < 400_000


def test_a_filter_uses_the_scalar_index_of_the_pin(con, tmp_path):
    serials = np.random.default_rng(4).permutation(400_000) * 1_000_003
    path = tmp_path / "m.lance"
    dataset = lance.write_dataset(pa.table({"serial": serials}), path, max_rows_per_file=150_000)
    dataset.delete(f"serial = {serials[3]}")
    group = Group(con, tmp_path / "g")
    group.call("create")
    group.call("add_member", "m", path)
    condition = f"serial IN ({serials[3]}, {serials[200_000]}, {serials[9]})"
    plain, scanned = bytes_read(lambda: scan(group, condition))
    lance.dataset(path).create_scalar_index("serial", "BTREE")
    group.call("repin")
    indexed, searched = bytes_read(lambda: scan(group, condition))
    assert plain["serial"].to_pylist() == indexed["serial"].to_pylist() == [*serials[[9, 200_000]]]
    assert searched < scanned / 4
