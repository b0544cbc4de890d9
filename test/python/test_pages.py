"""Pages that we decode ourselves, and the reads that skip pages, against pylance."""

import shutil
import uuid
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from groups import Group, group_of

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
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
    made["holes"] = pa.array(random.normal(size=ROWS), mask=random.random(ROWS) < 0.5)
    made["gaps"] = pa.array(random.integers(1 << 30, size=ROWS), mask=np.arange(ROWS) % 9000 > 4000)
    made["clean_stamps"] = draw([10**18, -(10**17), 7], type=pa.timestamp("ns"))
    made["clean_names"] = draw(["front", "", "rückwärts"])
    runs = np.cumsum(random.random(ROWS) < 0.003)
    made["run_names"] = pa.array([f"recording {n}" for n in runs])
    for kind in ("int8", "int16", "float32", "float64"):
        made[f"run_{kind}"] = (runs * 37 % 101 - 50).astype(kind)
    made["short_names"] = draw([f"key_{n:05}" for n in range(20_000)] + [""])
    made["long_names"] = draw([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(20_000)])
    # In format 2.2, a page of one value is stored as that value, with or without NULLs.
    made["one_name"] = pa.array(["recording"] * ROWS)
    made["one_name_or_null"] = draw(["recording", None])
    made["no_name"] = pa.nulls(ROWS, pa.string())
    made["late_names"] = pa.array([f"run {max(row, 20_999) % 7}" for row in range(ROWS)])
    made["tiny_names"] = draw([f"{n:x}" for n in range(60_000)])
    return made


def vectors(random):
    """Short ones, which we decode unless an item is NULL, and long ones, which Lance does."""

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


def structs(random, flat):
    """We decode those that have only numbers."""

    def struct(*names, mask=None):
        return pa.StructArray.from_arrays([flat[it].chunk(0) for it in names], names, mask=mask)

    plain = struct("stamp", "small_int32", "unit_float64", "run_int16", "vector_float32")

    def absent(share):
        return pa.array(random.random(ROWS) < share)

    inner = struct("holes", "vector_absent", "gaps", mask=absent(0.3))
    middle = pa.StructArray.from_arrays([inner, plain], ["inner", "plain"])
    required = [pa.field("x", pa.int64(), nullable=False)]
    return {
        "struct_layers": pa.StructArray.from_arrays([middle], ["middle"], mask=absent(0.2)),
        "struct_required": pa.StructArray.from_arrays(
            [flat["row"].chunk(0)], fields=required, mask=absent(0.2)
        ),
        "struct_plain": plain,
        "struct_nested": pa.StructArray.from_arrays([plain, struct("clean_stamps")], ["a", "b"]),
        "struct_absent": struct("stamp", mask=absent(0.1)),
        "struct_holes": struct("stamp", "few_floats"),
        "struct_text": struct("stamp", "clean_names"),
    }


@pytest.fixture(params=["2.1", "2.2"])
def member(request, con, tmp_path):
    random = np.random.default_rng(1)
    flat = columns(random) | vectors(random)
    table = pa.table(flat | structs(random, pa.table(flat)))
    path = tmp_path / "m.lance"
    lance.write_dataset(table, path, data_storage_version=request.param, max_rows_per_file=21_000)
    # DuckDB has no fields that cannot be NULL.
    at = table.schema.get_field_index("struct_required")
    nullable = table.schema.field(at).with_type(pa.struct([("x", pa.int64())]))
    return member_at(con, path), table.cast(table.schema.set(at, nullable))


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
    "key", [f"{it}_names" for it in ["few", "clean", "run", "short", "long", "tiny", "late"]]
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


def test_the_nulls_of_a_struct_carry_on_from_page_to_page(con, tmp_path):
    """Only some of the pages have any, and those of the two fields end at different rows."""
    rows, random = np.arange(3_000_000), np.random.default_rng(6)
    absent = pa.array((rows % 1_000_003 < 5) & (rows > 2_000_000) | (rows == 7))
    fields = [random.normal(size=len(rows)), random.normal(size=len(rows)).astype("float32")]
    table = pa.table({"s": pa.StructArray.from_arrays(fields, ["a", "b"], mask=absent)})
    reader = table.to_reader(max_chunksize=10_000)
    lance.write_dataset(reader, tmp_path / "m.lance", max_rows_per_file=len(rows))
    assert scan(member_at(con, tmp_path / "m.lance"), None).equals(table)


def member_at(con, path):
    group = Group(con, path.parent / "g")
    group.call("create")
    group.call("add_member", "m", path)
    return group


@pytest.mark.parametrize("decoder", ["on", "off"])
@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_deleted_rows_and_blobs_of_every_format(con, tmp_path, monkeypatch, version, decoder):
    monkeypatch.setenv("LANCE_GROUP_PAGE_DECODER", decoder)
    random = np.random.default_rng(5)
    table = pa.table(columns(random) | vectors(random)).slice(0, 3000)
    nested = [{"names": ["a"] * (row % 3), "row": row} for row in range(3000)]
    table = table.append_column("nested", pa.array(nested))
    # From 2.2 on, the larger blobs have files of their own.
    sizes = {1: 0, 2: 35_000, 4: 100_000, 5: 100_001, 2000: 5_000_000}
    images = [None if row % 7 == 0 else random.bytes(sizes.get(row, 3)) for row in range(3000)]
    images = pa.array(images, pa.large_binary())
    blob = pa.field("image", images.type, metadata={"lance-encoding:blob": "true"})
    options = {"data_storage_version": version, "max_rows_per_file": 1700}
    dataset = lance.write_dataset(
        table.append_column(blob, images), tmp_path / "m.lance", **options
    )
    dataset.delete("row % 3 = 0 OR row BETWEEN 100 AND 900")
    kept = [row for row in range(3000) if row % 3 and not 100 <= row <= 900]
    expected = table.append_column("image", images).take(kept)
    assert scan(member_at(con, tmp_path / "m.lance"), None).cast(expected.schema).equals(expected)


def test_the_switch_takes_only_on_and_off(con, tmp_path, monkeypatch):
    group = group_of(con, tmp_path, m=pa.table({"x": [1]}))
    monkeypatch.setenv("LANCE_GROUP_PAGE_DECODER", "no")
    with pytest.raises(duckdb.Error, match=r"LANCE_GROUP_PAGE_DECODER.*'on' or 'off'"):
        group.values("m")


def test_lance_decides_on_a_page_that_surprises_our_decoder(con, tmp_path):
    path = shutil.copytree(FIXTURES / "pylance_8_runs.lance", tmp_path / "m.lance")
    group, expected = member_at(con, path), [row // 3 * 0.37 for row in range(3000)]
    assert group.values("m") == lance.dataset(path).to_table()["x"].to_pylist() == expected
    times = {"left_time": "x", "right_time": "x", "allow_exact_match": False}
    found = group.column("m_x", "asof_join", left="m", right="m", **times)
    assert found == [None] * 3 + expected[:-3]


@pytest.mark.parametrize("kind", [pa.int64(), pa.string(), pa.struct([("a", pa.list_(pa.int8()))])])
def test_a_dataset_whose_only_column_was_added_as_nulls(con, tmp_path, kind):
    dataset = lance.write_dataset(pa.table({"old": range(5)}), tmp_path / "m.lance")
    dataset.delete("old = 1")
    dataset.add_columns(pa.field("x", kind))
    dataset.drop_columns(["old"])
    assert member_at(con, tmp_path / "m.lance").values("m") == [None] * 4


def test_a_shallow_clone_reads_the_files_of_its_source(con, tmp_path):
    images = [b"short", None, bytes(100_000)]
    schema = pa.schema([("x", pa.string()), lance.blob_field("image")])
    table = pa.table([["a", "b", None], lance.blob_array(images)], schema=schema)
    lance.write_dataset(table, tmp_path / "source.lance").shallow_clone(tmp_path / "m.lance", 1)
    found = scan(member_at(con, tmp_path / "m.lance"), None)
    assert found.to_pydict() == {"x": ["a", "b", None], "image": images}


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
