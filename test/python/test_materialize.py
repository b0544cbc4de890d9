"""A stored copy gives its view's rows, is used only while fresh, and harms nothing else."""

import json
import shutil

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import Group, clean_up, protected_versions, write
from test_types import CASES, HALVES, halves

SPEC = """
members: {camera: camera.lance, imu: imu.lance}
relationships: {near: {left: camera, right: imu, tolerance: 3}}
views: {both: {base: camera, include: [imu]}}
"""


@pytest.fixture
def group(con, tmp_path):
    group = Group(con, tmp_path / "g")
    write(group.path / "camera.lance", timestamp=[30, 10, 20], frame=[3, 1, 2])
    write(group.path / "imu.lance", timestamp=[9, 29], x=[1, 2])
    group.call("apply", SPEC)
    return group


def rows(group, **options):
    return [(row["frame"], row["imu_x"]) for row in group.call("view", "both", **options)]


def state(group, **options):
    (view,) = group.call("views", **options)
    return view["materialized_version"], view["freshness"]


def add_sample(group):
    write(group.path / "imu.lance", "append", timestamp=[19], x=[5])
    group.call("repin")


FIRST, SECOND = [(3, 2), (1, 1), (2, None)], [(3, 2), (1, 1), (2, 5)]


def test_a_fresh_copy_is_read_in_place_of_the_members(group):
    assert state(group) == (None, None)
    (done,) = group.call("materialize", "both", message="for training")
    reason = "the view had no copy"
    assert list(done.values()) == [2, "view", "both", "materialized", 1, 3, 3, 0, reason]
    assert group.column("materialized_uri", "views") == ["both.lance"]
    assert state(group) == (1, "fresh")
    assert group.problems() == []
    assert group.column("change", "materialize", "both") == ["unchanged"]
    copy = lance.dataset(group.path / "both.lance")
    assert (group.version(), copy.version) == (2, 1)
    assert copy.to_table()["imu_x"].to_pylist() == [2, 1, None]
    lineage = json.loads(copy.read_transaction(1).transaction_properties["lance_group.lineage"])
    assert {name: pin["version"] for name, pin in lineage["members"].items()} == {
        "camera": 1,
        "imu": 1,
    }

    shutil.rmtree(group.path / "imu.lance/data")
    assert rows(group) == FIRST
    assert rows(group, filter="frame < 3") == FIRST[1:]
    with pytest.raises(duckdb.Error, match="imu_x"):
        rows(group, filter="imu_x = 1")


def test_a_filter_on_an_inner_join_means_the_base(group):
    group.call("apply", SPEC.replace("[imu]", "[imu], output: inner"))
    group.call("materialize", "both")
    assert rows(group) == FIRST[:2]
    assert rows(group, filter="frame <> 3") == [(1, 1)]


def test_a_moved_pin_makes_it_stale_and_old_versions_keep_theirs(group):
    group.call("materialize", "both")
    add_sample(group)
    assert group.column("stale_reason", "views") == ["member 'imu' moved from version 1 to 2"]
    assert (state(group), rows(group)) == ((1, "stale"), SECOND)
    group.call("materialize", "both")
    assert (state(group), rows(group)) == ((2, "fresh"), SECOND)
    assert (state(group, version=2), rows(group, version=2)) == ((1, "fresh"), FIRST)


@pytest.mark.parametrize(
    ("old", "new", "freshness", "expected"),
    [
        ("tolerance: 3", "tolerance: 11", "stale", [(3, 2), (1, 1), (2, 1)]),
        ("[imu]", "[imu], tolerance: 0", "stale", [(3, None), (1, None), (2, None)]),
        ("[imu]", "[imu], description: frames", "fresh", FIRST),
        ("members: {", "members: {spare: imu.lance, ", "fresh", FIRST),
    ],
)
def test_only_what_decides_the_rows_makes_it_stale(group, old, new, freshness, expected):
    group.call("materialize", "both")
    group.call("apply", SPEC.replace(old, new))
    assert (state(group), rows(group)) == ((1, freshness), expected)
    group.call("apply", SPEC)
    assert state(group) == (1, "fresh")


def test_a_member_made_again_at_the_same_version_makes_it_stale(group):
    group.call("materialize", "both")
    shutil.rmtree(group.path / "imu.lance")
    write(group.path / "imu.lance", timestamp=[10], x=[7])
    group.call("repin", rebind=True)
    assert (state(group), rows(group)) == ((1, "stale"), [(3, None), (1, 7), (2, None)])


def test_copies_are_protected_until_they_expire(group):
    copy = group.path / "both.lance"
    group.call("materialize", "both")
    add_sample(group)
    group.call("materialize", "both")
    clean_up(copy)
    assert (protected_versions(copy), state(group, version=2)) == ([1, 2], (1, "fresh"))
    released = group.call("expire", keep_last=1)
    assert [(row["name"], row["version"]) for row in released] == [("both", 1), ("imu", 1)]
    group.call("restore", 2)
    assert (protected_versions(copy), state(group)) == ([1, 2], (1, "fresh"))


@pytest.mark.parametrize("lost", ["both.lance", "both.lance/data"])
def test_a_lost_copy_is_reported_and_written_again(group, lost):
    group.call("materialize", "both")
    shutil.rmtree(group.path / lost)
    if lost == "both.lance":
        assert (state(group), rows(group)) == ((1, "stale"), FIRST)
    assert [name for name, _ in group.problems()] == ["both"]
    assert group.column("change", "materialize", "both") == ["materialized"]
    assert (group.problems(), rows(group)) == ([], FIRST)


@pytest.mark.parametrize(
    "uri",
    ["imu.lance", "imu.lance/x", "_group.lance", ".", "theirs.lance", "other.lance", "notes.txt"],
)
def test_nothing_else_is_overwritten(group, uri):
    group.call("add_view", "other", base="imu")
    group.call("materialize", "other")
    write(group.path / "theirs.lance", x=[1])
    (group.path / "notes.txt").write_text("mine")
    before = sorted(group.path.rglob("*"))
    with pytest.raises(duckdb.Error, match=r"view 'both'.*'uri'"):
        group.call("materialize", "both", uri=uri)
    assert sorted(group.path.rglob("*")) == before


def test_an_indexed_copy_is_still_ours_and_an_edited_one_is_not(group):
    copy = group.path / "both.lance"
    group.call("materialize", "both")
    lance.dataset(copy).create_scalar_index("frame", "BTREE")
    add_sample(group)
    group.call("materialize", "both")
    lance.dataset(copy).add_columns({"label": "frame * 2"})
    assert (state(group), rows(group)) == ((3, "fresh"), SECOND)
    add_sample(group)
    with pytest.raises(duckdb.Error, match="not just the copy of view 'both'"):
        group.call("materialize", "both")
    assert "label" in lance.dataset(copy).schema.names


def test_a_copied_group_owns_only_the_copy_inside_it(group, tmp_path):
    group.call("add_view", "outside", base="imu")
    group.call("materialize", "both")
    group.call("materialize", "outside", uri=tmp_path / "outside.lance")
    twin = Group(group.con, shutil.copytree(group.path, tmp_path / "twin"))
    assert twin.column("freshness", "views") == ["fresh", "fresh"]
    add_sample(twin)
    assert twin.column("version", "materialize", "both") == [2]
    with pytest.raises(duckdb.Error, match="not just the copy of view 'outside'"):
        twin.call("materialize", "outside")


def test_a_query_that_fails_part_way_records_nothing(group):
    group.call("materialize", "both")
    add_sample(group)
    shutil.rmtree(group.path / "imu.lance/data")
    with pytest.raises(duckdb.Error, match=r"materializing view 'both'.*member 'imu'"):
        group.call("materialize", "both")
    assert (group.version(), lance.dataset(group.path / "both.lance").version) == (3, 1)


def test_a_copy_follows_its_columns_to_blobs_and_back(group):
    plain = {"timestamp": [9, 19], "x": [1, 2]}
    image = {"image": lance.blob_array([b"a", b"b"])}
    empty = pa.table(plain).slice(0, 0)
    for columns in [plain, plain | image, plain, empty]:
        shutil.rmtree(group.path / "imu.lance")
        lance.write_dataset(pa.table(columns), group.path / "imu.lance")
        group.call("repin", rebind=True)
        live = group.call("view", "both")
        group.call("materialize", "both")
        copy = lance.dataset(group.path / "both.lance")
        copy.validate()
        assert (copy.data_storage_version, group.call("view", "both")) == ("2.2", live)
        assert not copy.schema.field("imu_x").metadata


@pytest.mark.parametrize(("ordered", "writers"), [(True, 3), (False, 1)])
def test_threads_write_parts_in_order_unless_each_would_read_everything(
    con, tmp_path, ordered, writers
):
    ticks = np.arange(400_000)
    ticks = ticks if ordered else np.random.default_rng(0).permutation(ticks)
    write(tmp_path / "camera.lance", timestamp=ticks * 10)
    write(tmp_path / "imu.lance", timestamp=ticks[ticks % 7 > 0] * 10, x=ticks[ticks % 7 > 0])
    group = Group(con, tmp_path)
    group.call("apply", SPEC.replace("[imu]", "[imu], tolerance: 0"))
    con.execute("SET threads = 3")
    group.call("materialize", "both")
    copy = lance.dataset(tmp_path / "both.lance")
    # Each writer's last file is a short one.
    lengths = [fragment.count_rows() for fragment in copy.get_fragments()]
    assert sum(length < max(lengths) for length in lengths) == writers
    assert copy.to_table()["imu_x"].to_pylist() == [n if n % 7 else None for n in ticks.tolist()]


def test_an_empty_view_has_an_empty_copy(group):
    group.call("apply", SPEC.replace("[imu]", "[imu], tolerance: 0, output: inner"))
    assert group.column("num_rows", "materialize", "both") == [0]
    assert (state(group), rows(group)) == ((1, "fresh"), [])


@pytest.mark.parametrize(
    "options",
    [
        {"type": "temporal_resample", "base": "camera", "every": 4},
        {"type": "temporal_window", "before": 25, "aggregates": ["count(*)", "list(x)"]},
        {"offsets": [-20, 0]},
        {"direction": "nearest", "tolerance": 11, "one_to_one": True},
        {"interpolate": "linear", "tolerance": 20, "right_offset": 1},
    ],
    ids=["resample", "window", "offsets", "one to one", "interpolate"],
)
def test_every_operator_materializes(group, options):
    write(group.path / "imu.lance", timestamp=[9, 29], x=[1.0, 2.0])
    group.call("repin")
    joined = {} if "base" in options else {"base": "camera", "include": ["imu"]}
    group.call("add_view", "v", **joined, **options)
    live = [group.call("view", "v", filter=it) for it in (None, "frame > 1")]
    assert group.column("num_rows", "materialize", "v") == [len(live[0])]
    assert group.column("freshness", "views") == [None, "fresh"]
    assert [group.call("view", "v", filter=it) for it in (None, "frame > 1")] == live


def materialized(con, folder, table, ticks, **options):
    """Puts `table` on the right of `ticks`, checks the copy against the live view, and opens it."""
    table = table.add_column(0, "timestamp", pa.array(range(table.num_rows), pa.int64()))
    lance.write_dataset(table, folder / "imu.lance", **options)
    write(folder / "camera.lance", timestamp=list(ticks))
    group = Group(con, folder)
    group.call("apply", SPEC.replace("tolerance: 3", "tolerance: 0"))
    view = f"lance_group_view('{folder}', 'both')"

    def read():
        text = con.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {view}").fetchall()
        return con.execute(f"DESCRIBE FROM {view}").fetchall(), text

    live = read()
    group.call("materialize", "both")
    assert state(group) == (1, "fresh")
    assert read() == live
    return lance.dataset(folder / "both.lance")


@pytest.mark.parametrize("ticks", [range(-1, 6), [-1] * 3], ids=["some match", "none match"])
def test_every_type_is_kept(con, tmp_path, ticks):
    arrays = {f"c{at}": case.values[0] for at, case in enumerate(CASES)}
    arrays["json"] = pa.array(['{"a": 1}', None], pa.json_())
    arrays["required"] = pa.array([{"i": 1}], pa.struct([pa.field("i", pa.int8(), False)]))
    table = pa.table(
        {name: it.take([n % len(it) for n in range(4)]) for name, it in arrays.items()}
    )
    copy = materialized(con, tmp_path, table, ticks)
    member = lance.dataset(tmp_path / "imu.lance")
    assert copy.schema.types[1:] == member.schema.types
    assert copy.to_table().num_rows == len(ticks)


def test_float16_stays_float16(con, tmp_path):
    copy = materialized(con, tmp_path, pa.table({"x": halves(HALVES)}), range(4))
    assert copy.to_table()["imu_x"].combine_chunks().equals(halves(HALVES))


def test_small_dictionaries_of_many_fragments_unite(con, tmp_path):
    kind = pa.dictionary(pa.int8(), pa.string())
    words = [[f"{part}-{n}" for n in range(100)] for part in range(3)]
    column = pa.chunked_array([pa.array(part).dictionary_encode().cast(kind) for part in words])
    copy = materialized(con, tmp_path, pa.table({"x": column}), range(300), max_rows_per_file=100)
    assert copy.to_table()["imu_x"].to_pylist() == [word for part in words for word in part]


def test_a_primary_key_does_not_become_the_copy_s(con, tmp_path):
    key = pa.field("x", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    copy = materialized(con, tmp_path, pa.table([[7]], pa.schema([key])), [-1, 0, 0])
    assert copy.to_table()["imu_x"].to_pylist() == [None, 7, 7]


@pytest.mark.parametrize("kind", ["legacy", "v2"])
def test_blobs_stay_blobs(con, tmp_path, kind):
    blobs = [bytes(range(256)) * 4, b"", None]
    if kind == "legacy":
        field = pa.field("x", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        table, version = pa.table([blobs], pa.schema([field])), "2.1"
    else:
        field, array = lance.blob_field("x"), lance.blob_array(blobs)
        nested = pa.StructArray.from_arrays([array], fields=[field])
        schema = pa.schema([field, pa.field("nested", nested.type)])
        table, version = pa.table([array, nested], schema), "2.2"
    copy = materialized(con, tmp_path, table, range(-1, 3), data_storage_version=version)
    assert copy.schema.field("imu_x").type.extension_name == "lance.blob.v2"
    assert copy.take_blobs("imu_x", indices=[1])[0].read() == blobs[0]
    if kind == "v2":
        assert copy.schema.types[1:] == lance.dataset(tmp_path / "imu.lance").schema.types
    sizes = f"SELECT octet_length(imu_x) FROM lance_group_view('{tmp_path}', 'both')"
    assert con.execute(sizes).fetchall() == [(None,), (1024,), (0,), (None,)]
