"""Robot logs: formats, types, presets, commits and damage."""

import math
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from random import Random

import duckdb
import lance
import pytest
import zstandard
from logs import (
    MS,
    START,
    Group,
    as_cdr,
    as_json,
    frames,
    mixed,
    protobuf_type,
    readings,
    write_bag,
    write_db3,
    write_mcap,
)

import lance_group


@pytest.fixture
def group(con, tmp_path):
    return Group(con, tmp_path / "group")


WRITERS = {
    "bag": write_bag,
    "bag bz2": lambda path, entries: write_bag(path, entries, "bz2"),
    "bag lz4": lambda path, entries: write_bag(path, entries, "lz4"),
    "mcap zstd": lambda path, entries: write_mcap(path, as_cdr(entries)),
    "mcap lz4, big-endian": lambda path, entries: write_mcap(path, as_cdr(entries, False), "lz4"),
    "bag sqlite": lambda path, entries: write_db3(path, as_cdr(entries)),
    "mcap unchunked": lambda path, entries: write_mcap(path, as_cdr(entries), use_chunking=False),
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_typed_values(group, tmp_path, form):
    log = WRITERS[form](tmp_path / "drive.mcap", mixed() + readings("/imu/data", 10 * MS, 3))
    result = group.ingest(log, "preset => 'none'")

    assert (result["/imu/data"]["num_rows"], result["/imu/data"]["rate_hz"]) == (3, 100)
    columns = "session_id, epoch_ns(timestamp), epoch_ns(log_time), epoch_ns(publish_time), gain"
    published = None if "bag" in form else START - MS
    assert group.scan("imu_data", columns)[0] == ("drive", START, START + MS, published, (1, 2, 3))
    assert group.scan("mixed", "* EXCLUDE (session_id, timestamp, log_time, publish_time)") == [
        (
            True,
            -(2**62),
            [1, 65535],
            [{"x": 0.5, "y": -1, "label": "é"}],
            ({"x": 1, "y": 2, "label": ""}, {"x": 3, "y": 4, "label": "b"}),
            ["left", "right"],
            b"\x00\xff",
            [],
            -2,
        )
    ]


def test_protobuf_defaults_merging_and_recursion(group, tmp_path):
    kind, schema = protobuf_type()
    first = kind(timestamp={"seconds": START // 10**9, "nanos": 7}, signed=-5, negative=-1)
    first.MergeFrom(kind(packed=[1, 2], part={"x": 1}, child={"flag": True}))
    second = kind(signed=9, packed=[3], part={"name": "n"}, parts=[{}, {"x": 2}], flag=True)
    messages = [first.SerializeToString() + second.SerializeToString(), b""]
    group.ingest(
        write_mcap(tmp_path / "a", [("p", START, "protobuf", schema, m) for m in messages])
    )

    columns = "epoch_ns(timestamp), signed, negative, packed, part, parts, child, flag"
    parts = [{"x": 0, "name": ""}, {"x": 2, "name": ""}]
    child = kind(flag=True).SerializeToString()
    assert group.scan("p", columns) == [
        (START + 7, 9, -1, [1, 2, 3], {"x": 1, "name": "n"}, parts, child, True),
        (START, 0, 0, [], None, [], None, False),
    ]


def test_json_keeps_what_its_schema_leaves_out(group, tmp_path):
    declared = {"n": {"type": "integer"}, "b": {"type": "string", "contentEncoding": "base64"}}
    messages = [{"n": 1, "b": "AP8=", "odd": 1, "a.b": [1]}, {"n": 2.5, "odd": "x", "big": 2**63}]
    records = as_json("j", messages, {"type": "object", "properties": declared})
    group.ingest(write_mcap(tmp_path / "a", records + as_json("bare", [3])))

    assert group.scan("j", "n, b, odd, a_b, big") == [
        (1, b"\x00\xff", "1", [1], None),
        (2.5, None, '"x"', None, 2**63),
    ]
    assert group.scan("bare", "value") == [(3,)]


def test_json_floats_and_strings_are_exact(group, tmp_path):
    random = Random(1)
    numbers = [random.uniform(-1, 1) * 10.0 ** random.randint(-30, 30) for _ in range(500)]
    text = 'a "b" \\ \n é 🤖\\'
    message = {"x": numbers, "odd": [math.nan, -math.inf], "text": text, "huge": 10**25}
    group.ingest(write_mcap(tmp_path / "a", as_json("j", [message])))
    rows = group.scan("j", "x, odd::VARCHAR, text, huge")
    assert rows == [(numbers, "[nan, -inf]", text, str(10**25))]


def test_the_default_preset_aligns_to_the_camera(group, tmp_path):
    entries = frames("/camera", 100 * MS, 10) + frames("/camera/depth", 100 * MS, 12)
    entries += readings("/imu", 10 * MS, 50, start=START + 2 * MS)
    entries += [("/map", START + n * 450 * MS, "Word", {"text": f"m{n}"}) for n in range(2)]
    result = group.ingest(write_mcap(tmp_path / "a", as_cdr(entries), latched=["/map"]))

    assert {topic: row["alignment"] for topic, row in result.items()} == {
        "/camera": "base",
        "/camera/depth": "nearest timestamp within 100ms",
        "/imu": "nearest timestamp within 10ms",
        "/map": "backward log_time, until replaced",
    }
    assert group.select("data, imu_value, map_text", "view", "aligned") == [
        (bytes([n] * 16), [0, 10, 20, 30, 40, 49][n] if n < 6 else None, "m0" if n < 5 else "m1")
        for n in range(10)
    ]
    blobs = lance.dataset(group.folder / "camera.lance").take_blobs("data", indices=[3])
    assert blobs[0].read() == bytes([3] * 16)
    assert group.version() == 1


def test_without_a_camera_the_slowest_regular_sensor_is_the_base(group, tmp_path):
    rare = [("/note", START + n**3 * 90 * MS, "Word", {"text": "x"}) for n in range(5)]
    entries = readings("/imu", 10 * MS, 50) + readings("/gps", 100 * MS, 5) + rare
    result = group.ingest(write_bag(tmp_path / "a.bag", entries))
    assert result["/gps"]["alignment"] == "base"
    assert result["/note"]["alignment"].startswith("backward timestamp within")


def test_different_clocks_are_reported_and_the_view_uses_one(group, tmp_path):
    entries = readings("/sim", 100 * MS, 5, clock=-START + 10**10) + readings("/wall", 10 * MS, 50)
    entries += [(*it[:3], it[3] | {"stamp": 0}) for it in readings("/zero", 10 * MS, 50)]
    result = group.ingest(write_bag(tmp_path / "a.bag", entries))

    assert "different clocks, so the view 'aligned' joins on log_time" in result[None]["note"]
    assert "behind the log time" in result["/sim"]["note"]
    assert "all zero" in result["/zero"]["note"]
    assert group.select("epoch_ns(timestamp), wall_value, zero_value", "view", "aligned") == [
        (10**10 + n * 100 * MS, n * 10, n * 10) for n in range(5)
    ]


@pytest.mark.parametrize(("source", "shift"), [("log", MS), ("publish", -MS)])
def test_options_choose_topics_session_and_time(group, tmp_path, source, shift):
    log = write_mcap(tmp_path / "a", as_cdr(readings("/imu/a", MS, 1) + mixed()))
    with pytest.raises(duckdb.Error, match=r"topic '/im' does not exist.*/imu/a, /mixed"):
        group.ingest(log, "topics => ['/im']")
    result = group.ingest(log, f"topics => 'imu/*', session_id => 's', time_source => '{source}'")
    assert list(result) == ["/imu/a"]
    assert group.scan("imu_a", "session_id, epoch_ns(timestamp)") == [("s", START + shift)]


def test_topic_names_stay_apart_and_inside_the_folder(group, tmp_path):
    topics = ["../../out", "/a/b", "/a_b", "/A/B", "/", "aligned", "_group", "x" * 300]
    records = [record for topic in topics for record in as_json(topic, [{"of": topic}])]
    result = group.ingest(write_mcap(tmp_path / "a", records))

    members = [result[topic]["member"] for topic in topics]
    assert members == ["out", "a_b_2", "a_b_3", "A_B", "topic", "aligned_2", "group", "x" * 100]
    assert [group.scan(member, "of")[0][0] for member in members] == topics
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "group"]


def test_what_cannot_be_decoded_is_kept_as_bytes(group, tmp_path):
    def ros(topic, definition, data):
        return (topic, START, "ros1", ("p/T", "ros1msg", definition.encode()), data)

    wide = "".join(f"T{n + 1} a\nT{n + 1} b\n===\nMSG: p/T{n + 1}\n" for n in range(25))
    editions = ("T", "protobuf", b"\x0a\x0a\x62\x08editions")
    cases = [
        (("cbor", START, "cbor", None, b"\x01"), "messages in 'cbor' are not read"),
        (("editions", START, "protobuf", editions, b""), "neither proto2 nor proto3"),
        (ros("short", "float64[] a", b"\xff\xff\xff\xff"), "shorter than its definition"),
        (ros("long", "int8 a", b"12"), "1 bytes longer"),
        (ros("cycle", "T a", b"1"), "32 nested levels"),
        (ros("wide", wide, b"1"), "10000 fields"),
        (ros("many", "E[] a\n===\nMSG: p/E", b"\xff\xff\xff\xff"), "limit on the values"),
    ]
    result = group.ingest(write_mcap(tmp_path / "a", [it for it, _ in cases]), "preset => 'none'")
    for (topic, *_, data), note in cases:
        assert note in result[topic]["note"]
        assert group.scan(topic, "data") == [(data,)]
    assert (False, b"int8 a") in group.scan("_recordings", "decoded, schema")


def test_globs_appends_and_overwrites(group, tmp_path):
    for n, name in enumerate(["a.mcap", "b.mcap", "c.log"]):
        entries = frames("/camera", 100 * MS, 4 + n) + readings("/imu", 10 * MS, 60)
        write_mcap(tmp_path / name, as_cdr(entries))
    group.ingest(tmp_path / "*.mcap")
    shutil.copy(tmp_path / "a.mcap", tmp_path / "renamed.bin")
    for name, options, message in [
        ("c.log", "", "use mode => 'append'"),
        ("a.mcap", "mode => 'append'", "session 'a'.* already exists"),
        ("renamed.bin", "mode => 'append'", "same messages as session 'a'"),
        ("c.log", "mode => 'append', base => '/imu'", "has the base 'camera' and not '/imu'"),
        ("c.log", "mode => 'append', expect_version => 7", "expect_version is 7"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            group.ingest(tmp_path / name, options)
    assert group.version() == 1

    group.ingest(tmp_path / "c.log", "mode => 'append', session_id => 'c'")
    assert group.select("session_id, data[1:1], imu_value", "view", "aligned") == [
        (session, bytes([n]), n * 10) for at, session in enumerate("abc") for n in range(4 + at)
    ]

    other = write_bag(tmp_path / "d.bag", readings("/imu", MS, 2))
    result = group.ingest(other, "mode => 'append'")["/imu"]
    assert result["member"] == "imu"
    assert "it adds 'header.seq', so earlier rows are NULL there" in result["note"]

    group.ingest(other, "mode => 'overwrite'")
    assert sorted(group.select("name", "members")) == [("_recordings",), ("episodes",), ("imu",)]
    assert group.select("session_id", "view", "aligned") == [("d",), ("d",)]
    assert group.version() == 4


def test_a_deleted_episode_can_be_ingested_again(group, tmp_path):
    for n, name in enumerate("ab"):
        entries = frames("/camera", 100 * MS, 4 + n) + readings("/imu", 10 * MS, 60)
        write_mcap(tmp_path / f"{name}.mcap", as_cdr(entries))
    group.ingest(tmp_path / "*.mcap")
    delete = "CALL lance_group_delete(?, '*', filter => ?)"
    group.con.execute(delete, [str(group.folder), "session_id = 'a'"])
    assert group.select("DISTINCT session_id", "view", "aligned") == [("b",)]
    group.ingest(tmp_path / "a.mcap", "mode => 'append'")
    assert group.select("session_id", "view", "aligned") == [("b",)] * 5 + [("a",)] * 4


def test_a_failure_late_in_the_commit_leaves_the_group_as_it_was(group, tmp_path):
    group.ingest(write_bag(tmp_path / "a.bag", readings("/a", MS, 2)))
    lance.write_dataset(duckdb.sql("SELECT 1 AS x").to_arrow_table(), group.folder / "z.lance")
    log = write_bag(tmp_path / "b.bag", readings("/a", MS, 3) + readings("/z", MS, 3))
    with pytest.raises(duckdb.Error, match="not member 'z'"):
        group.ingest(log, "mode => 'append'")
    assert group.version() == 1
    group.ingest(log, "mode => 'append', topics => '/a'")
    assert group.scan("a", "count(*)") == [(5,)]


@pytest.mark.parametrize("form", ["bag", "mcap"])
def test_a_cut_log_names_the_offset_and_recovers_every_whole_message(group, tmp_path, form):
    entries = readings("/imu", MS, 100)
    if form == "bag":
        log = write_bag(tmp_path / "a", entries, chunk_size=2000)
    else:
        log = write_mcap(tmp_path / "a", as_cdr(entries), "none", chunk_size=2000)
    whole = log.read_bytes()
    log.write_bytes(whole[: whole.index(struct.pack("<d", 70.0))])

    with pytest.raises(duckdb.Error, match=r"damaged at offset \d+.*recover => true"):
        group.ingest(log)
    assert not group.folder.exists()
    result = group.ingest(log, "recover => true")
    assert group.scan("imu", "value") == [(n,) for n in range(70)]
    assert 0 < result[None]["lost_bytes"] < 100


def test_a_chunk_with_changed_bytes_is_left_out_whole(group, tmp_path):
    log = write_mcap(tmp_path / "a", as_cdr(readings("/imu", MS, 100)), "none", chunk_size=1000)
    log.write_bytes(log.read_bytes().replace(struct.pack("<d", 50.0), struct.pack("<d", 1e9)))
    with pytest.raises(duckdb.Error, match="fails its checksum"):
        group.ingest(log)
    group.ingest(log, "recover => true")
    values = {value for (value,) in group.scan("imu", "value")}
    assert set(range(35)) | set(range(65, 100)) < values < set(range(100))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"SQLite format 3\0", "is damaged: the file ends inside a page"),
        (b"timestamp,x\n1,2\n", "neither an MCAP file nor a ROS 1 bag"),
        (b"", "offset 0: the file ends before its first record"),
        (b"\x89MCAP0\r\n\x05" + struct.pack("<Q", 2**40), "offset 8.*over the limit"),
        (b"\x89MCAP0\r\n\x06" + struct.pack("<4QII2Q", 48, 0, 0, 2**50, 0, 0, 8, 0), "limit"),
    ],
)
def test_other_files_are_refused(group, tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(duckdb.Error, match=message):
        group.ingest(tmp_path / "a")


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE", None])
def test_a_split_rosbag2_folder_is_one_recording(group, tmp_path, mode):
    bag, names = tmp_path / "drive", []
    for n, (*record, data) in enumerate(as_cdr(readings("/imu", MS, 12))):
        data = zstandard.compress(data) if mode == "MESSAGE" else data
        part = write_mcap(bag / f"drive_{n}.mcap", [(*record, data)])
        if mode == "FILE":
            part.write_bytes(zstandard.compress(part.read_bytes()))
            part = part.rename(f"{part}.zstd")
        names.append(part.name)
    if mode:
        lines = ["info:", f"  compression_mode: {mode}", f"  relative_file_paths: {names}"]
        (bag / "metadata.yaml").write_text("\n".join(lines))
    group.ingest(bag)
    assert group.scan("imu", "session_id, value") == [("drive", n) for n in range(12)]


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_euroc_folder(group, tmp_path):
    imu = "".join(f"{START + n * 5 * MS},{n}\r\n" for n in range(12))
    files = {
        "mav0/cam0/data.csv": f"#timestamp [ns],filename\n{START},a.png\n{START + 50 * MS},b.png",
        "mav0/cam0/data/a.png": "A",
        "mav0/cam0/data/b.png": "B",
        "mav0/imu0/data.csv": f"#timestamp [ns],w_RS_S_x [rad s^-1]\r\n{imu}",
    }
    folder = write_files(tmp_path / "MH_01", files)
    with pytest.raises(duckdb.Error, match=r"not a folder with rgb\.txt"):
        group.ingest(folder, "preset => 'tum_rgbd'")
    group.ingest(folder, "preset => 'euroc'")
    rows = group.select("session_id, data, imu0_w_RS_S_x", "view", "aligned")
    assert rows == [("MH_01", b"A", 0), ("MH_01", b"B", 10)]


def test_a_tum_rgbd_folder(group, tmp_path):
    files = {
        "rgb.txt": "# color images\n1305031229.528748 rgb/a.png\n1305031229.6 rgb/b.png\n",
        "depth.txt": "1305031229.53 depth/a.png\n1305031229.63 depth/b.png\n",
        "rgb/a.png": "A",
        "rgb/b.png": "B",
    }
    result = group.ingest(write_files(tmp_path / "fr1", files), "preset => 'tum_rgbd'")
    assert "images of 'depth' are not there" in result[None]["note"]
    assert group.select("epoch_ns(timestamp), data, depth_filename", "view", "aligned") == [
        (1305031229_528748000, b"A", "depth/a.png"),
        (1305031229_600000000, b"B", None),
    ]
    (tmp_path / "fr1/rgb.txt").write_text("1.0 ../elsewhere.png")
    with pytest.raises(duckdb.Error, match=r"line 1 of .* names a file outside its folder"):
        group.ingest(tmp_path / "fr1", "mode => 'overwrite'")


def test_file_access_rules_hold(group, tmp_path):
    log = write_bag(tmp_path / "a.bag", mixed())
    group.con.execute(f"SET allowed_directories = ['{group.folder}']")
    group.con.execute("SET enable_external_access = false")
    with pytest.raises(duckdb.Error, match="is not allowed"):
        group.ingest(log)


def test_the_python_package_ingests(tmp_path):
    logs = [write_bag(tmp_path / f"{n}.bag", readings("/imu", MS, n) + mixed()) for n in (2, 3)]
    topics = lance_group.ingest(tmp_path / "group", logs, topics=["/imu"], message="first")
    assert topics["num_rows"].to_pylist() == [2, 3]
    assert lance_group.open_group(tmp_path / "group").view("aligned").count_rows() == 5
    with pytest.raises(lance_group.AlreadyExistsError):
        lance_group.ingest(tmp_path / "group", logs[0], mode="append")


def test_ingests_that_race_all_land(connect, tmp_path):
    def ingest(count):
        log = write_bag(tmp_path / f"{count}.bag", readings("/imu", MS, count))
        Group(connect(), tmp_path / "group").ingest(log, "mode => 'append'")

    with ThreadPoolExecutor() as pool:
        list(pool.map(ingest, [2, 3, 4]))
    group = Group(connect(), tmp_path / "group")
    assert group.scan("imu", "histogram(session_id)") == [({"2": 2, "3": 3, "4": 4},)]
    assert group.scan("_recordings", "sum(num_rows)") == [(9,)]
