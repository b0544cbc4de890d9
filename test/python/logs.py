"""Writes robot logs with the `mcap`, `rosbags` and `protobuf` packages.

As a program it writes the fuzzers' seeds into a folder, or the docs' example as a `.mcap` file.
"""

import json
import sqlite3
import sys
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

START = 1_700_000_000 * 10**9
MS = 10**6

DEFINITIONS = {
    "demo/msg/Point": "float32 x\nint8 y\nstring label",
    "demo/msg/Reading": "std_msgs/Header header\nuint8 KIND=3\nfloat64 value\nfloat64[3] gain",
    "demo/msg/Image": "std_msgs/Header header\nuint32 width\nuint8[] data",
    "demo/msg/Word": "string text",
    "demo/msg/Mixed": "bool flag\nint64 timestamp\nuint16[] counts\ndemo/Point[] points\n"
    "demo/Point[2] corners\nstring[2] names\nuint8[] bytes\nfloat64[] empty\nint16 last",
}
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
for store in (ROS1, ROS2):
    for name, text in DEFINITIONS.items():
        store.register(get_types_from_msg(text, name))


class Group:
    """A group's folder, and SQL on it."""

    def __init__(self, con, folder):
        self.con, self.folder = con, folder

    def ingest(self, log, options=""):
        """The result's rows by topic. The row about a whole recording is under None."""
        call = f"CALL lance_group_ingest(?, ?{options and ', '}{options})"
        logs = [str(it) for it in log] if isinstance(log, list) else str(log)
        rows = self.con.sql(call, params=[str(self.folder), logs]).to_arrow_table().to_pylist()
        return {row["topic"]: row for row in rows}

    def select(self, columns, function, *names):
        arguments = ", ".join("?" * (1 + len(names)))
        query = f"SELECT {columns} FROM lance_group_{function}({arguments})"
        return self.con.execute(query, [str(self.folder), *names]).fetchall()

    def scan(self, member, columns):
        return self.select(columns, "scan", member)

    def version(self):
        return self.select("max(version)", "history")[0][0]


def build(store, kind, **fields):
    """A message of the type demo/`kind`. The field `stamp` becomes its header."""
    if "stamp" in fields:
        stamp = store.types["builtin_interfaces/msg/Time"](*divmod(fields.pop("stamp"), 10**9))
        sequence = {"seq": 0} if store is ROS1 else {}
        fields["header"] = store.types["std_msgs/msg/Header"](**sequence, stamp=stamp, frame_id="f")
    for name in ("points", "corners"):
        if name in fields:
            fields[name] = [store.types["demo/msg/Point"](*point) for point in fields[name]]
    return store.types[f"demo/msg/{kind}"](**fields)


def readings(topic, period, count, start=START, clock=0):
    """Entries (topic, log time, kind, fields) that are logged 1 ms after their stamps."""
    times = (start + n * period for n in range(count))
    fields = {"gain": np.array([1.0, 2.0, 3.0])}
    return [
        (topic, time + MS, "Reading", fields | {"stamp": time + clock, "value": float(n)})
        for n, time in enumerate(times)
    ]


def frames(topic, period, count, size=16):
    times = (START + n * period for n in range(count))
    return [
        (topic, time + MS, "Image", {"stamp": time, "width": n, "data": np.full(size, n, "u1")})
        for n, time in enumerate(times)
    ]


def mixed(topic="/mixed"):
    fields = {
        "flag": True,
        "timestamp": -(2**62),
        "counts": np.array([1, 65535], "u2"),
        "points": [(0.5, -1, "é")],
        "corners": [(1.0, 2, ""), (3.0, 4, "b")],
        "names": ["left", "right"],
        "bytes": np.array([0, 255], "u1"),
        "empty": np.array([], "f8"),
        "last": -2,
    }
    return [(topic, START, "Mixed", fields)]


def write_bag(path, entries, compression=None, latched=(), chunk_size=1 << 20):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    with writer:
        connections = {}
        for topic, time, kind, fields in sorted(entries, key=lambda entry: entry[1]):
            name = f"demo/msg/{kind}"
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, name, typestore=ROS1, latching=int(topic in latched)
                )
            data = ROS1.serialize_ros1(build(ROS1, kind, **fields), name)
            writer.write(connections[topic], time, data)
    return path


def as_cdr(entries, little_endian=True):
    """The entries as records (topic, log time, encoding, schema, bytes)."""
    records = []
    for topic, time, kind, fields in sorted(entries, key=lambda entry: entry[1]):
        name = f"demo/msg/{kind}"
        schema = (name, "ros2msg", ROS2.generate_msgdef(name, ros_version=2)[0].encode())
        message = build(ROS2, kind, **fields)
        data = ROS2.serialize_cdr(message, name, little_endian=little_endian)
        records.append((topic, time, "cdr", schema, bytes(data)))
    return records


def as_json(topic, messages, schema=None):
    schema = schema and ("Sample", "jsonschema", json.dumps(schema).encode())
    return [
        (topic, START + n * MS, "json", schema, json.dumps(message).encode())
        for n, message in enumerate(messages)
    ]


def write_mcap(path, records, compression="zstd", latched=(), metadata=(), **options):
    """Each message is published 2 ms before it is logged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = Writer(file, compression=CompressionType[compression.upper()], **options)
        writer.start()
        channels = {}
        for topic, time, encoding, schema, data in records:
            if (topic, schema) not in channels:
                policy = "transient_local" if topic in latched else "volatile"
                profiles = {"offered_qos_profiles": f"- depth: 1\n  durability: {policy}\n"}
                schema_id = writer.register_schema(*schema) if schema else 0
                channel = writer.register_channel(topic, encoding, schema_id, profiles)
                channels[topic, schema] = channel
            writer.add_message(channels[topic, schema], time, data, max(time - 2 * MS, 0))
        for name, entries in metadata:
            writer.add_metadata(name, entries)
        writer.finish()
    return path


def write_db3(path, records, definitions=True, latched=(), page_size=4096):
    """A SQLite bag. Without `definitions` it is as ROS 2 Humble writes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path)
    db.executescript(f"""
        PRAGMA page_size = {page_size};
        CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT,
            serialization_format TEXT, offered_qos_profiles TEXT);
        CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER,
            data BLOB)""")
    topics = dict.fromkeys((topic, encoding, schema) for topic, _, encoding, schema, _ in records)
    if definitions:
        columns = "topic_type, encoding, encoded_message_definition"
        db.execute(f"CREATE TABLE message_definitions({columns})")
        rows = [(name, language, text.decode()) for *_, (name, language, text) in topics]
        db.executemany("INSERT INTO message_definitions VALUES (?, ?, ?)", rows)
    ids = {}
    for topic, encoding, schema in topics:
        ids[topic], policy = len(ids) + 1, f"- durability: {1 if topic in latched else 2}"
        row = (ids[topic], topic, schema[0], encoding, policy)
        db.execute("INSERT INTO topics VALUES (?, ?, ?, ?, ?)", row)
    rows = [(ids[topic], time, data) for topic, time, *_, data in records]
    db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    db.commit()
    db.close()
    return path


def record(topic, time, message, store=ROS2):
    """A message that `store` has the type of, as a record."""
    name = message.__msgtype__
    schema = (name, "ros2msg", store.generate_msgdef(name, ros_version=2)[0].encode())
    return (topic, time, "cdr", schema, bytes(store.serialize_cdr(message, name)))


def header(stamp, frame="f"):
    time = ROS2.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    return ROS2.types["std_msgs/msg/Header"](time, frame)


def joint_state(time, positions, delay=MS):
    """A record with the `positions`, which are a dictionary by joint."""
    values, none = np.array(list(positions.values()), "f8"), np.array([], "f8")
    kind = ROS2.types["sensor_msgs/msg/JointState"]
    message = kind(header(time), list(positions), values, none, none)
    return record("/joint_states", time + delay, message)


def tf(topic, time, edges):
    """A record with the `edges`, each (parent, child, translation, rotation)."""

    def kind(name):
        return ROS2.types[f"geometry_msgs/msg/{name}"]

    transforms = [
        kind("TransformStamped")(
            header(time, parent),
            child,
            kind("Transform")(kind("Vector3")(*translation), kind("Quaternion")(*rotation)),
        )
        for parent, child, translation, rotation in edges
    ]
    return record(topic, time + MS, ROS2.types["tf2_msgs/msg/TFMessage"](transforms))


def by_time(records):
    return sorted(records, key=lambda record: record[1])


# The type demo/Reading, as ROS 2 turns it into IDL.
READING_IDL = b"""================================================================================
IDL: demo/msg/Reading
// generated from rosidl_adapter/resource/msg.idl.em
#include "std_msgs/msg/Header.idl"
module demo { module msg {
  typedef double double__3[3];
  module Reading_Constants { const uint8 KIND = 3; const string WHAT = "a; \\" }"; };
  @verbatim (language="comment", text="A reading (of anything);" "\\n" "in SI units.")
  struct Reading {
    std_msgs::msg::Header header; /* when */
    @default (value=0.5)
    double value;
    double__3 gain;
  };
}; };
================================================================================
IDL: std_msgs/msg/Header
module std_msgs { module msg {
  struct Header { builtin_interfaces::msg::Time stamp; string<80> frame_id; };
}; };
"""


def protobuf_type():
    """The class of a message with most sorts of field, and its schema."""
    field = descriptor_pb2.FieldDescriptorProto
    files = descriptor_pb2.FileDescriptorSet()
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    file = files.file.add(name="demo.proto", package="demo", syntax="proto3")
    file.dependency.append("google/protobuf/timestamp.proto")
    part = file.message_type.add(name="Part")
    part.field.add(name="x", number=1, type=field.TYPE_FLOAT)
    part.field.add(name="name", number=2, type=field.TYPE_STRING)
    sample = file.message_type.add(name="Sample")
    for name, number, kind, repeated in [
        ("timestamp", 9, ".google.protobuf.Timestamp", False),
        ("signed", 1, field.TYPE_SINT64, False),
        ("negative", 2, field.TYPE_INT32, False),
        ("packed", 3, field.TYPE_DOUBLE, True),
        ("part", 4, ".demo.Part", False),
        ("parts", 5, ".demo.Part", True),
        ("child", 6, ".demo.Sample", False),
        ("flag", 700, field.TYPE_BOOL, False),
    ]:
        is_message = isinstance(kind, str)
        typed = {"type": field.TYPE_MESSAGE, "type_name": kind} if is_message else {"type": kind}
        label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
        sample.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    for each in files.file:
        pool.Add(each)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("demo.Sample"))
    return kind, ("demo.Sample", "protobuf", files.SerializeToString())


def write_seeds(folder):
    """Checksums are left out, so that a changed byte reaches the decoders."""
    entries = readings("/imu", MS, 4) + frames("/camera", MS, 2) + mixed()
    kind, schema = protobuf_type()
    sample = kind(timestamp={"seconds": 5}, packed=[1], parts=[{"name": "a"}], child={"signed": -1})
    records = [
        *as_cdr(entries),
        *as_json("/json", [{"a": [1, {"b": None}], "c": {"d": 0.5}}], {"type": "object"}),
        ("/proto", START, "protobuf", schema, sample.SerializeToString()),
    ]
    for compression in ("none", "lz4", "zstd"):
        path = folder / f"{compression}.mcap"
        repeats = {"repeat_channels": False, "repeat_schemas": False}
        write_mcap(path, records, compression, enable_crcs=False, **repeats)
    idl = ("demo/msg/Reading", "ros2idl", READING_IDL)
    records = [(*it[:3], idl, it[4]) if it[0] == "/imu" else it for it in as_cdr(entries)]
    metadata = [("episode", {"task": "stack"})]
    write_mcap(
        folder / "indexed.mcap", records, "none", (), metadata, chunk_size=200, enable_crcs=False
    )
    (folder / "iron.db3").unlink(missing_ok=True)
    write_db3(folder / "iron.db3", records, page_size=512)
    for compression in (None, "bz2"):
        path = folder / f"{compression or 'none'}.bag"
        path.unlink(missing_ok=True)
        write_bag(path, entries, compression)


def write_example(path):
    entries = frames("/camera", 100 * MS, 10) + readings("/imu/data", 10 * MS, 80)
    entries.append(("/status", START, "Word", {"text": "driving"}))
    write_mcap(path, as_cdr(entries), latched=["/status"])


if __name__ == "__main__":
    target = Path(sys.argv[1])
    (write_example if target.suffix == ".mcap" else write_seeds)(target)
