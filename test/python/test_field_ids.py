"""Relationships and views stay on their columns, whatever a member's schema goes through."""

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, clean_up, write

SPEC = """
members: {camera: camera.lance, imu: {uri: imu.lance, protect: %s}}
relationships: {near: {left: camera, right: imu, by: [key], right_time: header.stamp}}
views: {aligned: {base: camera, include: [imu]}}
"""
IMU = {"header": [{"stamp": 9, "seq": 50}, {"stamp": 19, "seq": 5}], "x": [1, 2], "key": [7, 7]}


class Robot(Group):
    """A group whose `imu` the tests alter, in either of Lance's modes."""

    def __init__(self, con, path, stable, protect=True):
        super().__init__(con, path)
        self.stable, self.imu_path = stable, path / "imu.lance"
        write(path / "camera.lance", timestamp=[10, 20], key=[7, 7])
        write(self.imu_path, **IMU)
        self.call("apply", SPEC % protect)
        if stable:
            self.call("migrate_field_ids", "imu")

    @property
    def imu(self):
        return lance.dataset(self.imu_path)

    def rename(self, path, name):
        self.imu.alter_columns({"path": path, "name": name})

    def replace_key(self):
        # Without stable ids, compaction frees the id for the next column.
        self.imu.drop_columns(["key"])
        self.compact()
        self.imu.add_columns({"key": "cast(8 as bigint)"})

    def compact(self):
        lance.write_dataset(self.imu.to_table(), self.imu_path, mode="append")
        self.imu.optimize.compact_files()

    def matches(self, **options):
        return self.column("imu_x", "view", "aligned", **options)

    def refuses(self, message):
        version = self.version()
        with pytest.raises(duckdb.Error, match=message):
            self.call("repin")
        assert (self.version(), self.column("name", "members")) == (version, ["camera", "imu"])


@pytest.fixture(params=[False, True], ids=["legacy", "stable"])
def robot(con, tmp_path, request):
    return Robot(con, tmp_path, request.param)


def test_columns_show_ids_and_mode(robot):
    columns = [tuple(it.values()) for it in robot.call("columns", "imu")]
    assert columns == [
        (name, field_id, kind, robot.stable)
        for field_id, (name, kind) in enumerate(
            [("header", "struct")]
            + [(name, "int64") for name in ("header.stamp", "header.seq", "x", "key")]
        )
    ]


def test_migrating_is_done_once_and_only_at_the_latest_version(con, tmp_path):
    robot = Robot(con, tmp_path, stable=False)
    write(robot.imu_path, "append", **IMU)
    with pytest.raises(duckdb.Error, match="re-pin it first"):
        robot.call("migrate_field_ids", "imu")
    robot.call("repin")
    assert robot.column("change", "migrate_field_ids", "imu") == ["repinned"]
    assert robot.column("change", "migrate_field_ids", "imu") == ["unchanged"]


@pytest.mark.parametrize("compact", [False, True])
def test_renames_are_followed(robot, compact):
    before = robot.version()
    robot.rename("key", "session")
    robot.rename("header.stamp", "t")
    robot.rename("header.seq", "stamp")
    robot.rename("header", "head")
    if compact:
        robot.compact()
    robot.call("repin")
    (near,) = robot.call("relationships")
    assert (near["by"], near["right_by"], near["right_time"]) == (["key"], ["session"], "head.t")
    assert robot.matches() == robot.matches(version=before) == [1, 2]
    renamed = {it["before"]: it["after"] for it in robot.call("diff", before, before + 1)}
    assert renamed["header.seq int64"] == "head.stamp int64"


def test_the_columns_that_a_view_names_are_followed(robot):
    robot.call("add_view", "by_seq", base="camera", include=["imu"], right_time="header.seq")
    robot.rename("header.seq", "count")
    robot.call("repin")
    assert robot.column("imu_x", "view", "by_seq") == [2, 2]


def test_aggregated_columns_are_followed(robot):
    window = {"type": "temporal_window", "base": "camera", "include": ["imu"], "before": 5}
    robot.call("add_view", "near_by", aggregates=["sum(x) AS total", "max(header.seq)"], **window)
    robot.rename("x", "a x")
    robot.rename("header.seq", "x")
    robot.call("repin")
    assert robot.column("total", "view", "near_by") == [1, 2]
    assert robot.column("imu_max_header_x", "view", "near_by") == [50, 5]

    robot.imu.drop_columns(["a x"])
    robot.imu.add_columns({"a x": "cast(8 as bigint)"})
    robot.refuses("column 'a x' of member 'imu', which view 'near_by' uses.*dropped and re-added")


@pytest.mark.parametrize("entry", ["relationship", "resampling"])
def test_quaternions_are_followed(con, tmp_path, entry):
    half = 0.5**0.5
    turn = {"qx": [0.0, 0.0], "qy": [0.0, 0.0], "qz": [0.0, 1.0], "qw": [1.0, 0.0]}
    write(tmp_path / "camera.lance", timestamp=[5])
    write(tmp_path / "pose.lance", timestamp=[0, 10], **turn)
    slerp = "quaternions: ['qx, qy, qz, qw']"
    entries = {
        "relationship": "views: {turned: {base: camera, include: [pose]}}\nrelationships: "
        f"{{near: {{left: camera, right: pose, interpolate: linear, prefix: p, {slerp}}}}}",
        "resampling": "views: {turned: {type: temporal_resample, base: pose, every: 10, "
        f"origin: 5, method: linear, {slerp}}}}}",
    }
    group = Group(con, tmp_path)
    group.call("apply", "members: {camera: camera.lance, pose: pose.lance}\n" + entries[entry])
    lance.dataset(tmp_path / "pose.lance").alter_columns({"path": "qz", "name": "z"})
    group.call("repin")
    name = "pz" if entry == "relationship" else "z"
    assert group.column(name, "view", "turned") == [pytest.approx(half)]


def test_a_column_that_was_dropped_and_added_is_refused(robot):
    robot.replace_key()
    if not robot.stable:
        assert robot.imu.lance_schema.field("key").id() == 4
    robot.refuses("column 'key' of member 'imu'.*dropped and re-added.*rebind => true")
    robot.call("repin", rebind=True)
    assert robot.matches() == [None, None]
    assert "replaced" in robot.column("change", "diff", robot.version() - 1, robot.version())


def test_a_cast_is_refused(robot):
    robot.imu.alter_columns({"path": "key", "data_type": pa.int32()})
    robot.refuses("column 'key'.*cast from int64 to int32")
    robot.call("repin", rebind=True)
    assert robot.matches() == [1, 2]


def test_a_dropped_column_cannot_be_rebound(robot):
    robot.imu.drop_columns(["header.stamp"])
    robot.refuses("column 'header.stamp'.*was dropped")
    with pytest.raises(duckdb.Error, match="would break relationship 'near'"):
        robot.call("repin", rebind=True)


@pytest.mark.parametrize("cleaned", [False, True])
def test_an_overwrite_is_matched_by_name_and_type(robot, cleaned):
    for x in ([3, 4], [5, 6]):
        write(robot.imu_path, key=[7, 7], x=x, header=IMU["header"])
    if cleaned:
        clean_up(robot.imu_path)
    robot.call("repin")
    assert robot.matches() == [5, 6]
    write(robot.imu_path, **IMU | {"key": pa.array([7, 7], pa.int8())})
    robot.refuses("cast from int64 to int8")


def test_a_restore_brings_the_column_back(robot):
    robot.compact()
    intact = robot.imu
    robot.replace_key()
    intact.restore()
    robot.call("repin")
    assert robot.matches() == [1, 2]


def test_a_restore_to_before_the_column_was_replaced_is_refused(robot):
    original = robot.imu
    robot.replace_key()
    robot.call("repin", rebind=True)
    original.restore()
    robot.refuses("column 'key'.*dropped and re-added")


def test_a_move_to_a_branch_is_followed(robot):
    robot.compact()
    robot.imu.create_branch("dev").alter_columns({"path": "key", "name": "session"})
    robot.call("apply", SPEC % "true, branch: dev")
    assert robot.column("right_by", "relationships") == [["session"]]


@pytest.mark.parametrize("protect", [False, True])
@pytest.mark.parametrize("stable", [False, True])
def test_cleanup_takes_the_proof_unless_ids_are_stable(con, tmp_path, stable, protect):
    robot = Robot(con, tmp_path, stable, protect)
    for _ in range(2):
        write(robot.imu_path, "append", **IMU)
    clean_up(robot.imu_path)
    assert robot.column("change", "repin") == ["repinned"]

    robot.compact()
    clean_up(robot.imu_path)
    if not stable:
        robot.refuses("column .* unproven identity")
    robot.call("repin", rebind=not stable)
    assert robot.matches() == [1, 2]

    robot.replace_key()
    clean_up(robot.imu_path)
    robot.refuses("dropped and re-added" if stable else "unproven identity")
