"""Public robot logs, compared value by value with the `mcap` and `rosbags` readers."""

import dataclasses
import json
import re
from collections import defaultdict

import lance
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.message import Message
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

TIMES = {
    "builtin_interfaces/msg/Time",
    "builtin_interfaces/msg/Duration",
    "google.protobuf.Timestamp",
    "google.protobuf.Duration",
}
BAGS = [
    *(f"ros1/example-{name}.bag" for name in ("bz2", "lz4", "unsorted-chunks")),
    "ros1/husky_test1.bag",
    "ros1/no-messages.bag",
    "ros1/padded_index.bag",
    *(f"rosbag2/{name}" for name in ("file_zstd", "cdr_test_db3", "imu_pose_db3", "velodyne_db3")),
]
MCAPS = [
    *(f"mcap/{name}.mcap" for name in ("MovingHostWithStopLine", "example_logs")),
    *(f"mcap/husky_{name}_lz4.mcap" for name in ("protobuf", "ros1")),
    *(f"rosbag2/{name}" for name in ("cdr_test", "husky_ros2_mcap", "talker", "wbag")),
    "rosbag2/bag_with_topics_and_service_events",
]
# What ROS 2 wraps around a service's request and response.
EVENT = """service_msgs/ServiceEventInfo info\n{0}/Request[] request\n{0}/Response[] response"""

# The one type that is neither standard nor defined in its log.
VELODYNE = {
    "VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
    "VelodyneScan": "std_msgs/Header header\nVelodynePacket[] packets",
}


def plain(value):
    """A reader's message as dictionaries and lists, with times in nanoseconds."""
    if isinstance(value, Message):
        if value.DESCRIPTOR.full_name in TIMES:
            return value.ToNanoseconds()
        fields = value.DESCRIPTOR.fields
        absent = [it for it in fields if it.has_presence and not value.HasField(it.name)]
        absent = {it.name for it in absent if not it.has_default_value}
        return {
            it.name: None if it.name in absent else plain(getattr(value, it.name)) for it in fields
        }
    if dataclasses.is_dataclass(value):
        if value.__msgtype__ in TIMES:
            return value.sec * 10**9 + value.nanosec
        names = [it.name for it in dataclasses.fields(value)]
        names = [it for it in names if it.islower() and not it.startswith(("__", "structure_"))]
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, str | int | float | dict):
        return value
    return [plain(item) for item in value]


def is_same(ours, theirs):
    if isinstance(theirs, dict):
        if not theirs:
            return ours is True
        return ours.keys() == theirs.keys() and all(is_same(ours[n], theirs[n]) for n in theirs)
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    return ours == theirs or (ours != ours and theirs != theirs)


def read_bag(path):
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in VELODYNE.items():
        store.register(get_types_from_msg(text, f"velodyne_msgs/msg/{name}"))
    with AnyReader([path], default_typestore=store) as reader:
        for connection in reader.connections if path.name == "cdr_test_db3" else []:
            text = re.sub(r"(?m)^byte\b", "uint8", connection.msgdef.data)
            store.register(get_types_from_msg(text, connection.msgtype))
            reader.typestore = store
        for connection, time, data in reader.messages():
            yield connection.topic, time, reader.deserialize(data, connection.msgtype)


def decoder(channel, schema):
    if channel.message_encoding == "json":
        return json.loads
    if channel.message_encoding == "protobuf":
        return DecoderFactory().decoder_for("protobuf", schema)
    package, name, text = schema.name.split("/")[0], schema.name, schema.data.decode()
    store, kind = get_typestore(Stores.EMPTY), f"{package}/msg/{name.split('/')[-1]}"
    if channel.message_encoding == "cdr":
        # In ROS 2 a byte is unsigned, as the default [0, 1, 255] in cdr_test shows. In rosbags not.
        text = re.sub(r"(?m)^byte\b", "uint8", text)
    if name.endswith("_Event"):
        store = get_typestore(Stores.ROS2_JAZZY)
        for part, lines in zip(("Request", "Response"), text.split("---"), strict=True):
            store.register(get_types_from_msg(lines, f"{package}/msg/{part}"))
        text = EVENT.format(package)
    store.register(get_types_from_msg(text, kind))
    read = store.deserialize_ros1 if channel.message_encoding == "ros1" else store.deserialize_cdr
    return lambda data: read(data, kind)


def read_mcaps(path):
    for part in sorted(path.glob("*.mcap")) if path.is_dir() else [path]:
        decoders = {}
        with part.open("rb") as file:
            for schema, channel, message in make_reader(file).iter_messages(log_time_order=False):
                if channel.id not in decoders:
                    decoders[channel.id] = decoder(channel, schema)
                yield channel.topic, message.log_time, decoders[channel.id](message.data)


def with_integer_times(kind):
    if pa.types.is_temporal(kind):
        return pa.int64()
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, with_integer_times(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(with_integer_times(kind.value_type))
    return kind


def ingest(con, group, log, definitions=None):
    call = "CALL lance_group_ingest(?, ?, definitions => ?)"
    folder = definitions and str(definitions)
    return con.sql(call, params=[str(group), str(log), folder]).to_arrow_table()


@pytest.fixture
def definitions(tmp_path):
    folder = tmp_path / "velodyne_msgs/msg"
    folder.mkdir(parents=True)
    for name, text in VELODYNE.items():
        (folder / f"{name}.msg").write_text(text)
    return folder.parent


@pytest.mark.parametrize("name", BAGS + MCAPS)
def test_counts_and_values(con, data, tmp_path, definitions, name):
    log, expected = data / "logs" / name, defaultdict(list)
    for topic, time, message in (read_bag if name in BAGS else read_mcaps)(log):
        expected[topic].append((time, plain(message)))
    result = ingest(con, tmp_path / "group", log, definitions)
    topics = [row for row in result.to_pylist() if row["num_rows"]]
    assert {row["topic"]: row["num_rows"] for row in topics} == {
        topic: len(messages) for topic, messages in expected.items()
    }
    for row in topics:
        table = lance.dataset(tmp_path / f"group/{row['member']}.lance").to_table()
        table = table.cast(pa.schema(with_integer_times(pa.struct(table.schema))))
        if name in BAGS:
            table = table.sort_by("log_time")
        times = table["log_time"].to_pylist()
        table = table.drop_columns(["session_id", "timestamp", "log_time", "publish_time"])
        table = table.rename_columns(
            ["timestamp" if it == "message_timestamp" else it for it in table.column_names]
        )
        assert times == [time for time, _ in expected[row["topic"]]]
        for ours, (_, theirs) in zip(table.to_pylist(), expected[row["topic"]], strict=True):
            assert is_same(ours, theirs), (row["topic"], ours, theirs)


def test_a_type_without_a_definition_stays_raw(con, data, tmp_path):
    (row,) = ingest(con, tmp_path, data / "logs/rosbag2/velodyne_db3").to_pylist()
    assert row["num_rows"] == 4
    assert "'velodyne_msgs/VelodyneScan' is not defined; pass definitions =>" in row["note"]


def test_the_three_forms_of_the_husky_drive_align_alike(con, data, tmp_path):
    # ROS 2 headers have no sequence number, and bags no publish time.
    columns = "COLUMNS(lambda c: NOT regexp_matches(c, 'session_id|header|publish_time'))"
    forms = ["ros1/husky_test1.bag", "mcap/husky_ros1_lz4.mcap", "rosbag2/husky_ros2_mcap"]
    tables = []
    for number, form in enumerate(forms):
        ingest(con, tmp_path / str(number), data / "logs" / form)
        query = f"SELECT {columns} FROM lance_group_view(?, 'aligned')"
        tables.append(con.sql(query, params=[str(tmp_path / str(number))]).to_arrow_table())
    assert tables[0].num_rows == 989
    assert tables[0]["imu_data_timestamp"].null_count < 5
    assert tables[0] == tables[1] == tables[2]


def test_the_tum_rgbd_preset_gives_the_published_pairs(con, data, tmp_path):
    ingest(con, tmp_path, data / "tum_rgbd_fr1_rpy")
    query = "SELECT filename, depth_filename FROM lance_group_view(?, 'aligned')"
    pairs = con.execute(f"{query} WHERE depth_filename IS NOT NULL", [str(tmp_path)]).fetchall()
    published = (data / "tum_rgbd_fr1_rpy/rgbd_assoc.txt").read_text().splitlines()
    assert pairs == [tuple(line.split()[1::2]) for line in published]
