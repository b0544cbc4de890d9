"""Robot logs as recorders leave them: SQLite, missing definitions, indexes and odd bytes."""

import shutil
import sqlite3
import struct
from pathlib import Path

import duckdb
import lance
import numpy as np
import pytest
import zstandard
from google.protobuf import descriptor_pb2
from logs import (
    MS,
    READING_IDL,
    START,
    Group,
    as_cdr,
    frames,
    readings,
    record,
    write_bag,
    write_db3,
    write_mcap,
)
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

STANDARD = Path(__file__).parents[2] / "robotics/src/decode/definition/standard.txt"
CDR = b"\0\1\0\0"
SEPARATOR = "=" * 80


@pytest.fixture
def group(con, tmp_path):
    return Group(con, tmp_path / "group")


def cdr(topic, kind, definition, body, time=START, language="ros2msg"):
    return (topic, time, "cdr", (kind, language, definition.encode()), CDR + body)


def sample(store, kind, counter):
    """A message in which no two numbers are alike, and its values as they are stored."""

    def value(node, detail):
        if node == Nodetype.NAME:
            return sample(store, detail, counter)
        if node == Nodetype.BASE:
            number = next(counter) % 100 + 1
            plain = {"string": str(number), "bool": True}.get(detail[0], number)
            return plain, plain
        (inner, base), length = detail
        items = [value(inner, base) for _ in range(length if node == Nodetype.ARRAY else 1)]
        given, stored = [it[0] for it in items], [it[1] for it in items]
        if inner == Nodetype.NAME or base[0] == "string":
            return given, stored
        numbers = np.array(given, {"byte": "uint8", "char": "uint8"}.get(base[0], base[0]))
        return numbers, bytes(given) if numbers.dtype == "u1" and node != Nodetype.ARRAY else stored

    values = {name: value(*node) for name, node in store.fielddefs[kind][1]}
    message = store.types[kind](*(given for given, _ in values.values()))
    if kind.startswith("builtin_interfaces"):
        return message, message.sec * 10**9 + message.nanosec
    return message, [(name, it) for name, (_, it) in values.items() if "structure_" not in name]


def plain(scalar):
    """An Arrow value in the form that `sample` gives."""
    if hasattr(scalar, "items"):
        return [(name, plain(it)) for name, it in scalar.items()]
    if hasattr(scalar, "values"):
        return [plain(it) for it in scalar.values]
    return scalar.value if hasattr(scalar.type, "unit") else scalar.as_py()


@pytest.mark.parametrize("release", ["ROS2_GALACTIC", "ROS2_JAZZY"])
def test_a_sqlite_bag_of_standard_types_needs_no_definitions(group, tmp_path, release):
    store, kinds, package = get_typestore(Stores[release]), set(), None
    for line in STANDARD.read_text().splitlines():
        if line[:1].isalpha():
            package = line if ":" not in line else package
            kinds.add(f"{package}/msg/{line.split(':')[0]}")
    kinds = {it for it in kinds & set(store.fielddefs) if not it.startswith("builtin")}
    if release == "ROS2_GALACTIC":
        kinds = {it for it in kinds if it.endswith(("Range", "Primitive", "MarkerArray"))}
    assert len(kinds) == 3 or len(kinds) > 120
    # One message type that holds them all spares a member for each.
    store.register(
        {
            "demo/msg/All": (
                [],
                [(it.replace("/", "_").lower(), (Nodetype.NAME, it)) for it in sorted(kinds)],
            )
        }
    )
    message, expected = sample(store, "demo/msg/All", iter(range(10**6)))
    (tmp_path / "All.msg").write_text(
        "".join(
            f"{it.replace('/msg', '')} {it.replace('/', '_').lower()}\n" for it in sorted(kinds)
        )
    )
    log = write_db3(tmp_path / "a.db3", [record("/all", START, message, store)], definitions=False)
    result = group.ingest(log, f"definitions => '{tmp_path}', preset => 'none'")

    assert result["/all"]["note"] is None
    table = lance.dataset(group.folder / "all.lance").to_table()
    for name, values in expected:
        assert plain(table[name][0]) == (values or True), name


@pytest.mark.parametrize("source", ["package", "idl", "ament"])
def test_other_types_are_taken_from_files(group, tmp_path, monkeypatch, source):
    log = write_db3(tmp_path / "a.db3", as_cdr(readings("/imu", MS, 2)), definitions=False)
    note = group.ingest(log)["/imu"]["note"]
    assert "the type 'demo/Reading' is not defined; pass definitions => 'folder'" in note

    folder = tmp_path / "install/share/demo/msg"
    folder.mkdir(parents=True)
    option = f"mode => 'overwrite', definitions => '{tmp_path / 'install'}'"
    with pytest.raises(duckdb.Error, match="has no definitions"):
        group.ingest(log, option)
    if source == "idl":
        (folder / "Reading.idl").write_bytes(READING_IDL)
    else:
        (folder / "Reading.msg").write_text(
            "std_msgs/Header header\nfloat64 value\nfloat64[3] gain"
        )
    if source == "ament":
        monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'none'}:{tmp_path / 'install'}")
        option = "mode => 'overwrite'"
    group.ingest(log, option)
    assert group.scan("imu", "session_id, value, gain")[1] == ("a", 1, (1, 2, 3))
    assert b"MSG: std_msgs/Header" in group.scan("_recordings", "schema")[0][0]


def test_definitions_that_are_blank_incomplete_or_unusual(group, tmp_path):
    half, event = struct.pack("<f", 0.5), struct.pack("<BxxxiI16s4xq", 1, 2, 0, b"", 3)
    *_, reading = as_cdr(readings("/idl", MS, 1))[0]
    service = f"{SEPARATOR}\nSRV: p/srv/Add\nint32 a\n---\nint32 sum\n"
    records = [
        cdr("/blank", "std_msgs/msg/Float32", "", half),
        cdr("/unknown", "p/msg/Unknown", "", half),
        cdr("/nothing", "p/msg/Nothing", "", b"\0"),
        cdr("/whole", "p/msg/Inner", "float32 x", half),
        cdr("/missing", "p/msg/Inner", "", half),
        cdr("/incomplete", "p/msg/Outer", "Inner inner", half),
        cdr("/joined", "p/msg/J", f"K k{SEPARATOR}\nMSG: p/K\nfloat32 x", half),
        cdr("/idl", "demo/msg/Reading", READING_IDL.decode(), reading[4:], language="ros2idl"),
        cdr("/add", "p/srv/Add_Event", service, event + struct.pack("<IiI", 1, 7, 0)),
    ]
    result = group.ingest(write_mcap(tmp_path / "a", records), "preset => 'none'")

    assert [topic for topic, row in result.items() if row["note"]] == ["/unknown"]
    assert group.scan("unknown", "data") == [(CDR + half,)]
    paths = {"blank": "data", "missing": "x", "incomplete": '"inner".x', "joined": "k.x"}
    assert [group.scan(*it) for it in paths.items()] == [[(0.5,)]] * 4
    assert group.scan("idl", "header.frame_id, gain") == [("f", (1, 2, 3))]
    assert group.scan("add", "info.sequence_number, request, response") == [(3, [{"a": 7}], [])]


def test_recovery_decodes_a_topic_around_its_bad_messages(group, tmp_path):
    def word(n, text):
        body = struct.pack("<II", n, len(text) + 1) + text + b"\0"
        return cdr(
            "/w", "p/msg/W", "uint32 n\nstring text", body[: 6 if n == 7 else None], START + n
        )

    records = [word(n, b"caf\xe9" if n == 5 else b"ok") for n in range(100)]
    log = write_mcap(tmp_path / "a", records)
    assert "kept as raw bytes: message 6 " in group.ingest(log)["/w"]["note"]
    note = group.ingest(log, "recover => true, mode => 'overwrite'")["/w"]["note"]

    assert "1 of its messages have strings that are not UTF-8" in note
    assert "1 of its messages could not be decoded" in note
    expected = [(n, "ok", None) for n in range(100)]
    expected[5], expected[7] = (5, "café", records[5][4]), (None, None, records[7][4])
    assert group.scan("w", "n, text, undecoded") == expected


def test_protobuf_oneofs_maps_and_extensions(group, tmp_path):
    files = descriptor_pb2.FileDescriptorSet()
    kind = files.file.add(name="t.proto", syntax="proto2").message_type.add(name="T")
    kind.oneof_decl.add(name="choice")
    kind.extension_range.add(start=9, end=10)
    entry = kind.nested_type.add(name="MEntry", options={"map_entry": True})
    integer = {"type": "TYPE_INT32", "label": "LABEL_OPTIONAL"}
    for number, (outer, inner) in enumerate([("a", "key"), ("b", "value")], 1):
        kind.field.add(name=outer, number=number, oneof_index=0, **integer)
        entry.field.add(name=inner, number=number, **integer)
    kind.field.add(name="m", number=3, type_name=".T.MEntry", type=11, label="LABEL_REPEATED")
    pairs = b"".join(bytes([0x1A, 4, 8, key, 16, value]) for key, value in [(1, 1), (2, 2), (1, 3)])
    data = bytes([8, 5, 16, 6]) + pairs + bytes([9 << 3, 1])
    schema = ("T", "protobuf", files.SerializeToString())
    log = write_mcap(tmp_path / "a", [("p", START, "protobuf", schema, data)])

    assert "1 of its messages have extensions" in group.ingest(log)["p"]["note"]
    assert group.scan("p", "a, b, m") == [
        (None, 6, [{"key": 2, "value": 2}, {"key": 1, "value": 3}])
    ]
    group.ingest(log, "recover => true, mode => 'overwrite'")
    assert group.scan("p", "b, undecoded") == [(6, data)]


def test_the_checksum_of_the_data_section_is_checked(group, tmp_path):
    records = as_cdr(readings("/imu", MS, 9))
    log = write_mcap(tmp_path / "a", records, use_chunking=False, enable_data_crcs=True)
    assert list(group.ingest(log)) == ["/imu"]
    log.write_bytes(log.read_bytes().replace(struct.pack("<d", 5.0), struct.pack("<d", 1e9)))
    with pytest.raises(duckdb.Error, match="fails its checksum"):
        group.ingest(log, "mode => 'overwrite'")
    result = group.ingest(log, "mode => 'overwrite', recover => true")
    assert "any value may be wrong" in result[None]["note"]


@pytest.mark.parametrize("padding", [3, 49])
def test_zeros_before_a_bags_index_are_no_damage_but_a_wiped_chunk_is(group, tmp_path, padding):
    log = write_bag(tmp_path / "a", readings("/imu", MS, 30), chunk_size=2000)
    whole = log.read_bytes()
    at = whole.index(b"index_pos=") + 10
    (start,) = struct.unpack_from("<Q", whole, at)
    front = whole[:at] + struct.pack("<Q", start + padding) + whole[at + 8 : start]
    log.write_bytes(front + bytes(padding) + whole[start:])
    assert group.ingest(log)["/imu"]["num_rows"] == 30

    last = whole.rindex(b"op=\x05") - 8
    log.write_bytes(whole[:last] + bytes(start - last) + whole[start:])
    with pytest.raises(duckdb.Error, match="is damaged"):
        group.ingest(log, "mode => 'overwrite'")


@pytest.mark.parametrize("form", ["bag", "mcap"])
def test_the_chunks_of_other_topics_are_not_read(group, tmp_path, form):
    entries = frames("/camera", MS, 20, size=3000) + readings("/imu", MS, 5, start=START + 10**9)
    if form == "bag":
        log = write_bag(tmp_path / "a", entries, "lz4", chunk_size=1000)
    else:
        log = write_mcap(tmp_path / "a", as_cdr(entries), "lz4", chunk_size=1000)
    shutil.copy(log, tmp_path / "intact")
    # The first chunk, which declares the camera, can no longer be decompressed.
    log.write_bytes(log.read_bytes().replace(b"\x04\x22\x4d\x18", bytes(4), 1))
    with pytest.raises(duckdb.Error, match="cannot be decompressed"):
        group.ingest(log)
    with pytest.raises(duckdb.Error, match="available: /camera, /imu"):
        group.ingest(log, "topics => '/gps'")

    assert list(group.ingest(log, "topics => '/imu'")) == ["/imu"]
    assert group.scan("imu", "value") == [(n,) for n in range(5)]
    with pytest.raises(duckdb.Error, match="same messages as session 'a'"):
        group.ingest(tmp_path / "intact", "mode => 'append'")


def test_a_sqlite_bag_is_read_with_its_journal_and_left_as_it_is(group, tmp_path):
    *records, last = as_cdr([*readings("/imu", MS, 3), ("/map", START, "Word", {"text": "m"})])
    recorder = sqlite3.connect(write_db3(tmp_path / "live/a_0.db3", records, latched=["/map"]))
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute("INSERT INTO messages VALUES (NULL, 2, ?, ?)", [last[1], last[4]])
    recorder.commit()
    shutil.copytree(tmp_path / "live", tmp_path / "killed #1?")
    recorder.close()

    for name in ["killed #1?", "live"]:
        before = {path: path.read_bytes() for path in (tmp_path / name).iterdir()}
        group.ingest(tmp_path / name, "mode => 'overwrite'")
        assert group.scan("imu", "session_id, value") == [(name, n) for n in range(3)]
        assert group.scan("_recordings", "topic, latched") == [("/imu", False), ("/map", True)]
        assert {path: path.read_bytes() for path in (tmp_path / name).iterdir()} == before


def test_a_cut_sqlite_bag_is_refused_and_recovers_its_first_messages(group, tmp_path):
    log = write_db3(tmp_path / "a.db3", as_cdr(readings("/imu", MS, 500)))
    log.write_bytes(log.read_bytes()[:-5000])
    with pytest.raises(duckdb.Error, match=r"is damaged.*recover => true"):
        group.ingest(log)
    assert "is damaged" in group.ingest(log, "recover => true")[None]["note"]
    values = [value for (value,) in group.scan("imu", "value")]
    assert 350 < len(values) < 500
    assert values == list(range(len(values)))


def test_parts_are_read_in_numeric_order_however_each_is_stored(group, tmp_path):
    bag = tmp_path / "drive"
    for n, (*rest, data) in enumerate(as_cdr(readings("/imu", MS, 12))):
        records = [(*rest, zstandard.compress(data) if n == 4 else data)]
        write = write_db3 if n % 3 == 0 else write_mcap
        part = write(bag / f"drive_{n}.{'db3' if n % 3 == 0 else 'mcap'}", records)
        if n % 2:
            Path(f"{part}.zstd").write_bytes(zstandard.compress(part.read_bytes()))
            part.unlink()
    expected = [("drive", n) for n in range(12)]
    for log, options in [(bag, ""), (bag / "*", ", session_id => 'drive'")]:
        group.ingest(log, f"mode => 'overwrite'{options}")
        assert group.scan("imu", "session_id, value") == expected

    lines = ["info:", "  relative_file_paths: [drive_2.mcap.zstd]", "  custom_data: {task: park}"]
    (bag / "metadata.yaml").write_text("\n".join(lines))
    group.ingest(bag, "mode => 'overwrite'")
    assert group.scan("imu", "value") == [(2,)]
    assert group.scan("episodes", "task") == [("park",)]
