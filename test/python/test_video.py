"""Any frame of a video equals PyAV's decoding in sequence."""

import pickle
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from logs import MS, ROS2, START, write_mcap
from media import frames_of, stream_of, write_video
from numpy.testing import assert_array_equal
from rosbags.typesys import get_types_from_msg

import lance_group
from lance_group import AlreadyExistsError, InvalidError, NotFoundError
from lance_group.training.decode.packets import header

VIDEO = "foxglove_msgs/msg/CompressedVideo"
ROS2.register(
    get_types_from_msg("builtin_interfaces/Time timestamp\nuint8[] data\nstring format", VIDEO)
)


@pytest.fixture
def group(tmp_path):
    return lance_group.create_group(tmp_path / "g")


def topic(packets, format="h264", session="a"):
    """A member like that of a video topic."""
    return pa.table(
        {
            "session_id": [session] * len(packets),
            "timestamp": [n for n, _ in packets],
            "log_time": range(len(packets)),
            "format": [format] * len(packets),
            "data": [data for _, data in packets],
        }
    )


def one_by_one(samples, column="data"):
    order = np.random.default_rng(0).permutation(len(samples)).tolist()
    frames = {at: samples[at][column] for at in order}
    return np.stack([frames[at] for at in sorted(frames)])


@pytest.mark.parametrize("kind", ["h264", "h264-open", "h265", "av1", "vp9"])
def test_frames_of_a_file(tmp_path, kind):
    path = write_video(tmp_path / "drive.mp4", kind)
    assert lance_group.ingest(tmp_path / "g", path)["num_rows"].to_pylist() == [20]
    rows = lance_group.open_group(tmp_path / "g").view("aligned")
    assert 2 <= sum(rows.to_table()["keyframe"].to_pylist()) <= 3
    samples = rows.samples(decode=True)
    assert_array_equal(one_by_one(samples), frames_of(path), strict=True)
    for batch in samples.batches(6, block_size=5, buffer_size=12):
        assert_array_equal(
            batch["data"], frames_of(path)[np.rint(batch["timestamp"] * 10).astype(int)]
        )


@pytest.mark.parametrize("kind", ["h264", "h265", "av1"])
def test_frames_of_a_log(tmp_path, kind):
    packets, frames = stream_of(kind)
    schema = (VIDEO, "ros2msg", ROS2.generate_msgdef(VIDEO, ros_version=2)[0].encode())
    records = []
    for sent, (n, data) in enumerate(packets):
        stamp = ROS2.types["builtin_interfaces/msg/Time"](*divmod(START + n * 100 * MS, 10**9))
        message = ROS2.types[VIDEO](stamp, np.frombuffer(data, "u1"), kind)
        body = bytes(ROS2.serialize_cdr(message, VIDEO))
        records.append(("/front", START + (sent + 4) * 100 * MS, "cdr", schema, body))
    lance_group.ingest(tmp_path / "g", write_mcap(tmp_path / "log.mcap", records))
    rows = lance_group.open_group(tmp_path / "g").view("aligned").select("data")
    samples = pickle.loads(pickle.dumps(rows.samples(decode=True)))
    assert_array_equal(one_by_one(samples), frames[[n for n, _ in packets]])


def test_a_frame_reads_only_the_packets_from_its_keyframe(group, tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", "h264-low-delay")
    group.write_member("front", lance_group.read_video(path, start=datetime(2025, 1, 1)))
    assert group.scan("front").take([11])["timestamp"][0].as_py() == datetime(
        2025, 1, 1, 0, 0, 1, 100_000
    )
    samples = group.scan("front").samples(decode=True)
    read, take = set(), lance_group.Rows.take
    monkeypatch.setattr(lance_group.Rows, "take", lambda it, n: read.update(n) or take(it, n))
    assert_array_equal(samples[11]["data"], frames_of(path)[11])
    assert read == {8, 9, 10, 11}


def test_joined_cameras_of_interleaved_recordings(group):
    streams = {
        (camera, key): stream_of("h264", first=at * 7)
        for at, (camera, key) in enumerate(["la", "lb", "ra", "rb"])
    }
    for camera in "lr":
        tables = [topic(streams[camera, key][0], session=key) for key in "ab"]
        group.write_member(camera, pa.concat_tables(tables).sort_by("log_time"))
    group.write_member("ticks", {"session_id": ["b", "a", "b"], "timestamp": [13, 5, 2]})
    rows = group.asof_join("ticks", "r", by=["session_id"], prefix="other_")
    expected = [streams["r", key][1][n] for key, n in [("b", 13), ("a", 5), ("b", 2)]]
    assert_array_equal(rows.samples(decode=True).batch([0, 1, 2])["other_data"], expected)
    assert rows._repr_html_().count("<img") == 3


def test_a_recording_that_starts_between_keyframes(group):
    packets, frames = stream_of("h264-low-delay")
    group.write_member("front", pa.concat_tables([topic(packets), topic(packets[5:], session="b")]))
    rows = group.scan("front", filter="session_id = 'b'")
    with pytest.raises(InvalidError, match=r"member 'front'\) in row 2 .* no keyframe before it"):
        rows.samples(decode=True)[2]
    batch = rows.samples(decode=True, nulls="mask").batch([2, 3])
    assert batch["data_is_null"].tolist() == [True, False]
    assert_array_equal(batch["data"], [frames[0] * 0, frames[8]])


def test_parameter_sets_that_are_sent_once(group):
    packets, frames = stream_of("h264-low-delay")
    sets = header("h264", packets[0][1]).parameters
    bare = [(n, data[data.find(b"\0\0\1\x65") :] if n % 8 == 0 else data) for n, data in packets]
    group.write_member("front", topic([(-1, sets), *bare]))
    assert_array_equal(
        one_by_one(group.scan("front", filter="timestamp >= 0").samples(decode=True)), frames
    )


def test_a_damaged_packet_spoils_only_the_frames_that_need_it(group):
    packets, frames = stream_of("h264-low-delay")
    packets[10] = (10, packets[10][1][:6] + b"\xff" * 9)
    samples = group.write_member("front", topic(packets)).scan("front").samples(decode=True)
    with pytest.raises(InvalidError, match=r"in row 12 .* row 10 of member 'front' is damaged"):
        samples.batch([9, 12])
    assert_array_equal(samples.batch([9, 17])["data"], frames[[9, 17]])


def test_files_that_cannot_be_ingested_leave_the_group_as_it_was(group, tmp_path):
    whole = write_video(tmp_path / "a.mp4", movflags="faststart")
    lance_group.ingest(group.uri, tmp_path / "*.mp4")
    (tmp_path / "cut.mp4").write_bytes(whole.read_bytes()[:-300])
    (tmp_path / "text.mp4").write_text("no video")
    for name, kind, problem in [
        ("a", AlreadyExistsError, "twice"),
        ("cut", InvalidError, "cut.mp4"),
        ("text", InvalidError, "cannot be read"),
        ("absent", NotFoundError, "does not exist"),
    ]:
        with pytest.raises(kind, match=problem):
            lance_group.ingest(group.uri, tmp_path / f"{name}.mp4", mode="append")
    with pytest.raises(InvalidError, match="'topics' is only for robot logs"):
        lance_group.ingest(group.uri, whole, topics="/front")
    done = lance_group.ingest(group.uri, whole, mode="append", session_id="again")
    assert done["group_version"].to_pylist() == [group.version + 2]


def test_steps_of_a_renamed_camera_in_many_groups(tmp_path):
    expected = []
    for name, first in [("a", 0), ("b", 30)]:
        path = write_video(tmp_path / f"{name}.mp4", first=first)
        expected += [frames_of(path)[steps] for steps in ([0, 0, 1], [12, 13, 14])]
        group = lance_group.create_group(tmp_path / "runs" / name)
        group.write_member("camera", lance_group.read_video(path, session_id="same"))
        group.write_member("ticks", {"session_id": ["same"] * 2, "timestamp": [0.01, 1.31]})
        front = {"source": "camera", "by": ["session_id"], "steps": [-1, 0, 1]}
        group.add_view("whole", "ticks", joins={"front": front})
        group.add_view("renamed", "whole", columns=["front_data AS image"])
    for view, column in [("whole", "front_data"), ("renamed", "image")]:
        rows = lance_group.open_groups(tmp_path / "runs/*").view(view).select(column)
        batch = rows.samples(decode=True).batch([0, 1, 2, 3])
        assert_array_equal(batch[column], expected)
        assert batch[f"{column}_is_pad"][:, 0].tolist() == [True, False] * 2
