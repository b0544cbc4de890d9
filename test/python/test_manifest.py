"""The manifest is an ordinary Lance table, which other tools read, write and extend."""

import json
import shutil
from datetime import datetime

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, write


def base_schema(text=None, time=None, required=True):
    text, time = text or pa.string(), time or pa.timestamp("us")

    def need(name, kind):
        return pa.field(name, kind, nullable=not required)

    member = [need("kind", text), need("uri", text), ("namespace", text)]
    member += [("version", pa.uint64()), ("tag", text), ("branch", text)]
    relationship = [need(name, text) for name in ("type", "left", "right")]
    relationship += [need("by", pa.list_(text))]
    relationship += [(name, text) for name in ("left_time", "right_time", "direction")]
    relationship += [("tolerance_ns", pa.int64()), ("allow_exact_match", pa.bool_())]
    relationship += [("tie_break", text)]
    view = [need("type", text), need("base", text), need("include", pa.list_(text))]
    view += [("relationship", text), ("materialized_uri", text)]
    view += [("materialized_version", pa.uint64())]
    return pa.schema(
        [
            need("entry_type", text),
            need("name", text),
            ("description", text),
            ("member", pa.struct(member)),
            ("relationship", pa.struct(relationship)),
            ("view", pa.struct(view)),
            need("created_at", time),
            need("updated_at", time),
        ]
    )


def row(entry_type, name, **fields):
    now = datetime(2024, 5, 1)
    return {"entry_type": entry_type, "name": name, "created_at": now, "updated_at": now} | fields


def member(name, **fields):
    pin = {"kind": "lance_dataset", "uri": f"{name}.lance", "version": 1} | fields
    return row("member", name, member=pin)


def robot_rows():
    near = {"type": "temporal_asof", "left": "camera", "right": "imu", "by": [], "tolerance_ns": 2}
    aligned = {"type": "temporal_align", "base": "camera", "include": ["imu"]}
    return [
        member("camera"),
        member("imu"),
        row("relationship", "near", relationship=near),
        row("view", "aligned", view=aligned | {"relationship": "near"}),
    ]


@pytest.fixture
def group(con, tmp_path):
    write(tmp_path / "g/camera.lance", timestamp=[10, 20])
    write(tmp_path / "g/imu.lance", timestamp=[9, 15], x=[1, 2])
    return Group(con, tmp_path / "g")


def write_manifest(group, rows, schema=None):
    table = pa.Table.from_pylist(rows, schema or base_schema())
    lance.write_dataset(table, group.path / "_group.lance", mode="overwrite")


def stored(group):
    return lance.dataset(group.path / "_group.lance").to_table()


def test_pylance_reads_our_manifest(group):
    group.call("create", message="first")
    group.call("add_member", "camera", "camera.lance")
    group.call("add_member", "imu", group.path / "imu.lance")
    options = {"left": "camera", "right": "imu", "tolerance": "5ms", "time_unit": "ms"}
    group.call("add_relationship", "near", **options)

    table = lance.dataset(group.path / "_group.lance")
    assert table.version == 4
    assert list(table.schema)[:8] == list(base_schema())
    assert table.schema.metadata[b"lance_group.format"] == b"1"
    assert table.read_transaction(1).transaction_properties["__lance_commit_message"] == "first"
    header, _, imu, near = table.to_table().to_pylist()
    assert (header["entry_type"], header["name"]) == ("group", "g")
    assert (imu["member"]["uri"], imu["member"]["version"], imu["view"]) == ("imu.lance", 1, None)
    assert near["relationship"]["tolerance_ns"] == 5_000_000
    assert json.loads(near["lance_group_options"]) == {"time_unit": "ms"}
    columns = json.loads(near["lance_group_state"])["columns"]
    assert [(it["member"], it["field_id"]) for it in columns] == [("camera", 0), ("imu", 0)]


@pytest.mark.parametrize(
    "schema",
    [
        base_schema(),
        base_schema(pa.large_string(), pa.timestamp("ns", "UTC"), required=False),
        base_schema(time=pa.timestamp("s"), required=False),
    ],
)
def test_a_manifest_with_only_the_base_columns_works(group, schema):
    write_manifest(group, robot_rows(), schema)
    assert group.column("imu_x", "view", "aligned") == [1, None]
    assert list(group.call("manifest")[0]) == schema.names
    assert group.column("change", "apply", group.column("spec", "spec")[0]) == ["unchanged"]

    write(group.path / "imu.lance", "append", timestamp=[19], x=[3])
    lance.dataset(group.path / "imu.lance").alter_columns({"path": "timestamp", "name": "t"})
    group.call("repin")
    assert group.column("imu_x", "view", "aligned") == [1, 3]
    assert group.column("imu_x", "view", "aligned", version=1) == [1, None]
    assert stored(group)["created_at"][1].as_py() == datetime(2024, 5, 1)


def test_a_row_without_a_version_is_resolved_at_each_read(group):
    write_manifest(group, [member("imu", version=None)])
    assert group.column("pinned", "members") == [False]
    write(group.path / "imu.lance", x=[7])
    assert group.values("imu") == [7]


def test_what_we_do_not_know_survives_our_commits(group):
    schema = base_schema(required=False)
    pin = pa.struct([*schema.field("member").type, pa.field("shard", pa.int32())])
    schema = schema.set(3, pa.field("member", pin)).with_metadata({"owner": "lab"})
    schema = schema.append(pa.field("score", pa.float64(), nullable=False))
    schema = schema.append(pa.field("labels", pa.list_(pa.struct([("k", pa.string())]))))
    schema = schema.append(pa.field("notes", pa.json_()))
    schema = schema.append(pa.field("lance_group_options", pa.string()))
    overlap = {"type": "spatial_overlap", "left": "imu", "right": "camera", "by": []}
    sideways = overlap | {"type": "temporal_asof", "direction": "sideways"}
    rows = [
        member("camera"),
        member("imu", shard=7) | {"labels": [{"k": "a"}]},
        row("annotation", "note", description="kept"),
        row("relationship", "overlap", relationship=overlap, lance_group_options='{"iou":0.5}'),
        row("relationship", "sideways", relationship=sideways),
        row("view", "cloud", view={"type": "point_cloud", "base": "imu", "include": []}),
    ]
    table = pa.Table.from_pylist([it | {"score": 0.5} for it in rows], schema)
    notes = pa.array(['{"a":1}'] * len(rows), pa.json_())
    table = table.set_column(schema.get_field_index("notes"), schema.field("notes"), notes)
    lance.write_dataset(table, group.path / "_group.lance")
    before = stored(group).to_pylist()

    write(group.path / "imu.lance", "append", timestamp=[19], x=[3])
    group.call("repin", members=["imu"])
    group.call("add_member", "again", "imu.lance")
    assert group.column("change", "apply", group.column("spec", "spec")[0]) == ["unchanged"]

    assert stored(group).schema.metadata[b"owner"] == b"lab"
    after = {it["name"]: it for it in stored(group).to_pylist()}
    for old in before:
        changed = ("member", "updated_at") if old["name"] == "imu" else ()
        assert all(after[old["name"]][key] == old[key] for key in old if key not in changed)
    assert (after["imu"]["member"]["version"], after["imu"]["member"]["shard"]) == (2, 7)
    assert after["again"]["score"] is None
    assert "annotation" in group.column("entry_type", "manifest")
    assert group.column("type", "relationships") == ["spatial_overlap", "temporal_asof"]
    with pytest.raises(duckdb.Error, match="sideways"):
        group.call("asof_join", relationship="sideways")
    with pytest.raises(duckdb.Error, match="point_cloud"):
        group.call("view", "cloud")


def test_another_tool_can_edit_a_manifest_of_ours(group):
    group.call("apply", "members: {imu: imu.lance, camera: camera.lance}")
    write(group.path / "imu.lance", x=[7])
    table = stored(group)
    rows = table.to_pylist()
    rows[1]["member"]["version"] = 2
    write_manifest(group, rows, table.schema)
    lance.dataset(group.path / "_group.lance").delete("name = 'camera'")
    assert (group.column("name", "members"), group.values("imu")) == (["imu"], [7])
    assert group.column("changes", "history")[1:] == [
        ["repinned member imu"],
        ["removed member camera"],
    ]


@pytest.mark.parametrize(
    ("rows", "schema", "message"),
    [
        ([{"x": 1}], pa.schema([("x", pa.int64())]), "is not a Lance Group manifest"),
        ([member("imu"), member("imu")], None, "duplicate name 'imu'"),
        ([], base_schema().with_metadata({"lance_group.format": "2"}), "format 2, which is newer"),
        ([row("note", "n")] * 100_001, None, "over the limit of 100,000 entries"),
    ],
    ids=["other table", "duplicate", "newer", "too large"],
)
def test_a_bad_manifest_is_named_and_left_alone(group, rows, schema, message):
    write_manifest(group, rows, schema)
    for call in (["members"], ["add_member", "a", "imu.lance"], ["apply", "{}"]):
        with pytest.raises(duckdb.Error, match=message):
            group.call(*call)
    assert lance.dataset(group.path / "_group.lance").version == 1


def test_credentials_in_a_foreign_row_are_never_shown(group):
    write_manifest(group, [member("far", uri="s3://key:hunter2@bucket/far.lance")])
    shown = [group.call(it) for it in ("members", "manifest", "spec", "verify", "history")]
    with pytest.raises(duckdb.Error, match="carries credentials") as error:
        group.values("far")
    assert "hunter2" not in f"{shown} {error.value}"


def test_a_moved_group_opens_under_any_spelling(group, con, tmp_path, monkeypatch):
    group.call("apply", "members: {imu: imu.lance}")
    moved = shutil.move(group.path, tmp_path / "moved here")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("moved here/", "~/moved here", moved.as_uri(), moved / "_group.lance"):
        assert Group(con, name).values("imu") == [1, 2]


def test_a_pin_through_a_tag_keeps_its_branch_and_version(group):
    dataset = write(group.path / "a.lance", x=[1])
    dev = lance.write_dataset(pa.table({"x": [20]}), dataset.create_branch("dev"), mode="append")
    dataset = write(group.path / "a.lance", "append", x=[2])
    assert (dataset.version, dev.version) == (2, 2)
    dataset.tags.create("gold", ("dev", 2))
    group.call("create")
    group.call("add_member", "tagged", "a.lance", tag="gold")
    group.call("add_member", "dev", "a.lance", branch="dev")
    group.call("add_member", "main", "a.lance", branch="main")

    dataset.tags.update("gold", ("main", 2))
    assert [group.values(name) for name in ("tagged", "dev", "main")] == [[1, 20], [1, 20], [1, 2]]
    pins = [(it["tag"], it["branch"], it["version"]) for it in group.call("members")]
    assert pins == [("gold", "dev", 2), (None, "dev", 2), (None, None, 2)]
    assert group.column("change", "apply", group.column("spec", "spec")[0]) == ["unchanged"]
    assert group.problems() == []
