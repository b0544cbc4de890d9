"""Many recordings in one group, and what the default preset says about them."""

import shutil

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest
from logs import (
    MS,
    ROS2,
    START,
    Group,
    as_cdr,
    as_json,
    by_time,
    frames,
    header,
    joint_state,
    readings,
    record,
    tf,
    write_bag,
    write_mcap,
)

import lance_group

STILL = (0, 0, 0, 1)


@pytest.fixture
def group(con, tmp_path):
    return Group(con, tmp_path / "group")


def drive(path, count=2, **options):
    entries = frames("/front", 100 * MS, count) + readings("/imu", 10 * MS, 10 * count)
    return write_mcap(path, as_cdr(entries), **options)


def test_a_member_keeps_the_columns_that_its_user_added(group, tmp_path):
    group.ingest(drive(tmp_path / "a"))
    front = lance.dataset(group.folder / "front.lance")
    front.add_columns({"label": "'cat'"})
    front.add_columns(lance.blob_field("mask"))
    group.select("*", "repin")
    result = group.ingest(drive(tmp_path / "b", 3), "mode => 'append'")

    assert result["/front"]["member"] == "front"
    assert "it lacks 'label', 'mask', so its rows are NULL there" in result["/front"]["note"]
    assert group.select("session_id, label, mask, data[1:1], imu_value", "view", "aligned") == [
        (session, label, None, bytes([n]), 10 * n)
        for session, label, count in [("a", "cat", 2), ("b", None, 3)]
        for n in range(count)
    ]


@pytest.mark.parametrize("together", [True, False])
def test_a_topic_keeps_its_member_while_fields_come_and_go(group, tmp_path, together):
    def log(name, fields, inner, data):
        text = f"{fields}\nP one\nP[] many\n===\nMSG: p/P\n{inner}"
        schema = ("p/T", "ros1msg", text.encode())
        return write_mcap(tmp_path / name, [("/t", START, "ros1", schema, bytes(data))])

    logs = [
        log("a", "int16 old", "int8 x", [1, 0, 2, 1, 0, 0, 0, 3]),
        log("b", "int8 new", "int8 y\nint8 x", [4, 5, 6, 1, 0, 0, 0, 7, 8]),
        log("c", "int8 old", "int8 y", [9, 10, 0, 0, 0, 0]),
    ]
    for batch in [logs] if together else logs:
        group.ingest(batch, "mode => 'append'")
    assert group.select("old, new, one, many", "view", "aligned") == [
        (1, None, {"x": 2, "y": None}, [{"x": 3, "y": None}]),
        (None, 4, {"x": 6, "y": 5}, [{"x": 8, "y": 7}]),
        (9, None, {"x": None, "y": 10}, []),
    ]
    assert lance.dataset(group.folder / "t.lance").to_table()["new"].to_pylist() == [None, 4, None]


def test_a_recording_that_adds_no_row_to_the_view_says_so(group, tmp_path):
    def append(name, value, topic="t"):
        log = write_mcap(tmp_path / name, as_json(topic, [{"x": value}]))
        return group.ingest(log, "mode => 'append'")

    append("a", 0.5)
    assert list(append("b", 2)) == ["t"]
    result = append("c", "text")
    assert result["t"]["member"] == "t_2"
    assert "differ from those that it has in member 't'" in result["t"]["note"]
    for result in [result, append("d", 1, "other")]:  # noqa: B020
        assert "it adds no row to the view 'aligned'" in result[None]["note"]
    assert group.select("x", "view", "aligned") == [(0.5,), (2,)]


def test_a_topic_is_the_same_with_and_without_its_slash(group, tmp_path):
    for topic in ["tank", "/tank"]:
        log = write_bag(tmp_path / f"{len(topic)}.bag", readings(topic, MS, len(topic)))
        assert group.ingest(log, "mode => 'append'")[topic]["member"] == "tank"
    assert group.select("count(*)", "view", "aligned") == [(9,)]


def test_the_parts_of_a_split_bag_are_one_recording(group, tmp_path):
    entries = frames("/front", 100 * MS, 12)
    for n, entry in enumerate(entries):
        latched = [("/map", START, "Word", {"text": "m"})] if n == 0 else []
        write_bag(tmp_path / f"run_{n}.bag", [*latched, entry], latched=["/map"])
    with pytest.raises(duckdb.Error, match="name each part of a recording only once"):
        group.ingest([tmp_path / "*.bag", tmp_path / "run_3.bag"], "session_id => 'run'")
    group.ingest(tmp_path / "*.bag", "session_id => 'run'")
    rows = group.select("session_id, width, map_text", "view", "aligned")
    assert rows == [("run", n, "m") for n in range(12)]


def test_recordings_that_are_there_can_be_skipped(group, tmp_path):
    def again():
        result = lance_group.ingest(group.folder, tmp_path / "*.mcap", if_exists="skip")
        return {row["session_id"]: row["note"] for row in result.to_pylist()}

    drive(tmp_path / "a.mcap")
    assert again() == {"a": None}
    shutil.copy(tmp_path / "a.mcap", tmp_path / "copy.mcap")
    drive(tmp_path / "b.mcap", 3)
    skipped = "skipped: the group has it already, as session 'a'"
    assert again() == {"a": skipped, "copy": skipped, "b": None}
    assert all(note.startswith("skipped") for note in again().values())
    assert (group.version(), group.scan("front", "count(*)")) == (2, [(5,)])

    drive(tmp_path / "b.mcap", 4)
    with pytest.raises(lance_group.AlreadyExistsError, match="have another size"):
        again()


def test_episodes_have_the_times_and_the_metadata(group, tmp_path):
    group.ingest(
        drive(tmp_path / "a", metadata=[("episode", {"task": "stack", "Success": "true"})])
    )
    metadata = [("arm", {"id": "1", "start_time": "noon"}), ("hand", {"id": "2", "task": "pour"})]
    group.ingest(drive(tmp_path / "b", 3, metadata=metadata), "mode => 'append'")

    times = "session_id, epoch_ns(start_time), epoch_ns(end_time), num_messages"
    assert group.scan("episodes", times) == [
        ("a", START + MS, START + 191 * MS, 22),
        ("b", START + MS, START + 291 * MS, 33),
    ]
    assert group.scan("episodes", "task, success, arm_id, hand_id, arm_start_time") == [
        ("stack", "true", None, None, None),
        ("pour", None, "1", "2", "noon"),
    ]
    assert group.scan("episodes", "metadata[2]")[0] == (
        {"name": "episode", "key": "task", "value": "stack"},
    )


def test_a_group_from_before_episodes_gets_them_beside_its_own(group, tmp_path):
    group.ingest(drive(tmp_path / "a"))
    handle = lance_group.open_group(group.folder)
    ledger = handle.scan("_recordings").to_table().drop_columns(["file_bytes", "topic_fingerprint"])
    handle.write_member("_recordings", ledger, mode="overwrite")
    handle.write_member("episodes", pa.table({"session_id": ["a"]}), mode="overwrite")
    drive(tmp_path / "b", 3)
    for name in ["[ab]", "c"]:
        group.ingest(
            drive(tmp_path / "c", 4) if name == "c" else tmp_path / name, "if_exists => 'skip'"
        )

    assert group.scan("episodes", "*") == [("a",)]
    assert group.scan("episodes_2", "session_id, num_messages") == [
        ("a", None),
        ("b", 33),
        ("c", 44),
    ]


def test_the_base_can_be_chosen(group, tmp_path):
    log = drive(tmp_path / "a")
    for options, message in [
        ("base => '/gps'", "base '/gps' does not exist.*/front, /imu"),
        ("base => '/imu', preset => 'none'", "adds no view"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            group.ingest(log, options)
    assert group.ingest(log, "base => 'imu'")["/imu"]["alignment"] == "base"
    assert group.select("count(*), count(front_width)", "view", "aligned") == [(20, 20)]


@pytest.mark.parametrize(("burst", "count"), [(8, 400), (2, 400), (8, 40_000)])
def test_a_topic_that_arrives_in_bursts_matches_every_frame(group, tmp_path, burst, count):
    times = [START + (n // burst * burst * 5 + 3) * MS + n % burst * 24_000 for n in range(count)]
    schema = ("p/T", "ros1msg", b"int8 x")
    records = [("/raw", time, "ros1", schema, b"1") for time in times]
    group.ingest(write_mcap(tmp_path / "a", as_cdr(frames("/front", 100 * MS, 19)) + records))
    assert group.select("count(raw_x)", "view", "aligned") == [(19,)]


def test_a_clock_that_jumps_is_noted_and_left_aside(group, tmp_path):
    early = readings("/imu", 10 * MS, 100, clock=MS - START)[:40]
    entries = frames("/front", 100 * MS, 10) + early + readings("/imu", 10 * MS, 100)[40:]
    result = group.ingest(write_bag(tmp_path / "a", entries))
    assert "jumps by 1699999999 s at message 41" in result["/imu"]["note"]
    assert "joins on log_time" in result[None]["note"]
    assert group.select("imu_value", "view", "aligned") == [(10 * n,) for n in range(10)]


def test_few_matches_and_video_packets_are_noted(group, tmp_path):
    schema = ("sensor_msgs/CompressedImage", "ros1msg", b"string format")
    video = [("/video", START + n * 100 * MS, "ros1", schema, b"\4\0\0\0h264") for n in range(10)]
    result = group.ingest(
        write_mcap(tmp_path / "it's", video + as_cdr(readings("/imu", 10 * MS, 25)))
    )
    assert "cannot be decoded alone" in result["/video"]["note"]
    assert result["/imu"]["note"] == "only 3 of the base's 10 rows have a match in it"


def test_joints_get_one_order_by_name(group, tmp_path):
    messages = [{"wrist": 1, "elbow": 2}, {"grip": 3}, {"elbow": 4, "wrist": 5}]
    records = [joint_state(START + n * MS, it) for n, it in enumerate(messages)]
    result = group.ingest(write_mcap(tmp_path / "a", records))["/joint_states"]
    assert "member 'joint_states_by_name' has them in one order" in result["note"]
    assert result["derived_members"] == ["joint_states_by_name"]
    log = write_mcap(tmp_path / "b", [joint_state(START, {"base": 6, "grip": 7})])
    note = group.ingest(log, "mode => 'append'")["/joint_states"]["note"]
    assert "list different joints" in note
    assert "lacks the joints 'elbow', 'wrist'" in note

    order = ["elbow", "grip", "wrist"]
    assert group.scan("joint_states_by_name", "name, position, velocity") == [
        (order, [2, None, 1], None),
        (order, [2, 3, 1], None),
        (order, [4, 3, 5], None),
        ([*order, "base"], [None, 7, None, 6], None),
    ]
    assert group.scan("joint_states", "position")[:2] == [([1, 2],), ([3],)]


def test_transforms_become_edges_and_static_ones_add_up(group, tmp_path):
    records = [
        tf("/tf_static", START - 2 * MS, [("base", "camera", (1, 0, 0), STILL)]),
        tf("/tf_static", START - MS, [("/base", "/lidar", (2, 0, 0), STILL)]),
        tf("/tf", START, [("map", "odom", (3, 0, 0), STILL), ("odom", "base", (4, 0, 0), STILL)]),
        tf("/tf_static", START + 50 * MS, [("base", "camera", (5, 0, 0), STILL)]),
    ]
    records += as_cdr(frames("/front", 100 * MS, 2))
    result = group.ingest(write_mcap(tmp_path / "a", by_time(records)))

    assert result["/tf_static"]["alignment"] == "backward log_time, until replaced"
    moves = "[edge.transform.translation.x FOR edge IN tf_static_transforms]"
    assert group.select(moves, "view", "aligned") == [([1, 2],), ([5, 2],)]
    assert group.scan("tf_static", "len(transforms)") == [(1,)] * 3
    columns = f"epoch_ns(timestamp) - {START}, parent_frame, child_frame, is_static, translation"
    assert group.scan("transforms", f"{columns}, rotation") == [
        (0, "map", "odom", False, (3, 0, 0), STILL),
        (0, "odom", "base", False, (4, 0, 0), STILL),
        (-2 * MS, "base", "camera", True, (1, 0, 0), STILL),
        (-MS, "base", "lidar", True, (2, 0, 0), STILL),
        (50 * MS, "base", "camera", True, (5, 0, 0), STILL),
    ]
    group.ingest(drive(tmp_path / "b"), "mode => 'overwrite'")
    assert sorted(group.select("name", "members")) == [
        (it,) for it in ["_recordings", "episodes", "front", "imu"]
    ]


def camera_info(time, width):
    region = ROS2.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    numbers = [np.ones(size) for size in (5, 9, 9, 12)]
    kind = ROS2.types["sensor_msgs/msg/CameraInfo"]
    return record("/info", time + 5 * MS, kind(header(time), 1, width, "m", *numbers, 0, 0, region))


def test_the_training_view_has_what_had_arrived_and_calibration_from_the_start(group, tmp_path):
    def log(name, count):
        # The IMU arrives 25 ms after its stamps, and the frames 1 ms after theirs.
        late = readings("/imu", 10 * MS, 10 * count, start=START + 24 * MS, clock=-24 * MS)
        records = as_cdr(frames("/front", 100 * MS, count) + late)
        records += [camera_info(START + n * 100 * MS, 640 if n < 2 else 320) for n in range(count)]
        for n in range(5 * count):
            records.append(joint_state(START + n * 20 * MS, {"wrist": n, "elbow": -n}))
            records.append(joint_state(START + (n * 20 + 10) * MS, {"grip": 100 + n}))
        for n, child in enumerate(["camera", "lidar"], 1):
            records.append(
                tf("/tf_static", START + n * 9 * MS, [("base", child, (n, 0, 0), STILL)])
            )
        return write_mcap(tmp_path / name, by_time([*records, ("/raw", START, "cbor", None, b"1")]))

    result = group.ingest(log("a", 4), "preset => 'training'")
    assert result["/imu"]["alignment"] == "backward log_time within 20ms"
    group.ingest(log("b", 5), "mode => 'append'")

    columns = "imu_value, joint_states_position, info_width, len(tf_static_transforms)"
    rows = [
        (None, [0, None, 0], 640, 2),
        (7, [-5, 104, 5], 640, 2),
        (17, [-10, 109, 10], 640, 2),
        (27, [-15, 114, 15], 320, 2),
        (37, [-20, 119, 20], 320, 2),
    ]
    assert group.select(columns, "view", "aligned") == rows[:4] + rows
    names = lance_group.open_group(group.folder).view("aligned").schema.names
    assert names[:5] == ["session_id", "timestamp", "log_time", "width", "data"]
    assert not [it for it in names[5:] if it.endswith(("header", "_time", "velocity", "raw_data"))]

    group.ingest(log("c", 2), "mode => 'overwrite'")
    assert ("info_from_start",) not in group.select("name", "members")
    with pytest.raises(duckdb.Error, match="is not that of the preset 'training'"):
        group.ingest(log("d", 3), "mode => 'append', preset => 'training'")
