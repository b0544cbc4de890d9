"""Images and point clouds in samples and in notebooks."""

import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from logs import MS, ROS2, START, write_mcap
from media import encoded, picture, with_steps
from numpy.testing import assert_allclose, assert_array_equal

import lance_group
from lance_group import InvalidError, LimitError
from lance_group.training.decode import clouds, images
from lance_group.training.decode.decoder import BadValueError

RGB = picture(0, 4, 6)
DEPTH = np.arange(24, dtype="u2").reshape(4, 6, 1) * 2000


@pytest.fixture
def group(tmp_path):
    return lance_group.create_group(tmp_path / "g")


def padded(pixels):
    """The fields of an image with three spare bytes after each row."""
    data = b"".join(row.tobytes() + b"pad" for row in pixels)
    return {"data": data, "height": 4, "width": 6, "step": len(data) // 4}


@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("bgra8", RGB[..., [2, 1, 0, 0]], RGB[..., [0, 1, 2, 0]]),
        ("mono8", RGB[..., :1], RGB[..., :1]),
        ("bayer_rggb8", RGB[..., :1], RGB[..., :1]),
        ("16UC1", DEPTH, DEPTH),
        ("mono16", DEPTH.astype(">u2"), DEPTH),
        ("32FC1", DEPTH.astype(">f4"), DEPTH.astype("f4")),
    ],
)
def test_raw_images(encoding, stored, expected):
    found = images.raw(
        encoding=encoding, is_bigendian=stored.dtype.byteorder == ">", **padded(stored)
    )
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("encoding", "data", "step"),
    [
        ("yuv422", [90, 81, 240, 81] * 2, 4),
        ("yuv422_yuy2", [81, 90, 81, 240] * 2, 4),
        ("nv12", [81] * 4 + [90, 240], 2),
        ("nv21", [81] * 4 + [240, 90], 2),
    ],
)
def test_red_in_yuv(encoding, data, step):
    assert_allclose(images.raw(bytes(data), encoding, 2, 2, step), [[[255, 0, 0]] * 2] * 2, atol=4)


def test_compressed_depth():
    png = encoded(DEPTH[..., 0])
    assert_array_equal(images.compressed(png), DEPTH, strict=True)
    data = struct.pack("<iff", 0, 4000, -2000) + png
    assert_array_equal(images.compressed(data, "16UC1; compressedDepth png"), DEPTH, strict=True)
    metres = images.compressed(data, "32FC1; compressedDepth png")
    assert_array_equal(metres[0, :2, 0], np.array([np.nan, 1], "f4"), strict=True)


def test_sizes_that_the_bytes_do_not_hold_are_refused():
    image = {"encoding": "rgb8", **padded(RGB)}
    for change in ({"height": 5}, {"step": 17}, {"width": 0}, {"width": 2**31}, {"encoding": "?"}):
        with pytest.raises(BadValueError):
            images.raw(**image | change)
    x = {"name": "x", "offset": 0, "datatype": 7, "count": 1}
    cloud = {
        "data": bytes(8),
        "fields": [x],
        "width": 2,
        "height": 1,
        "point_step": 4,
        "row_step": 8,
    }
    assert clouds.ros(**cloud).shape == (2, 1)
    fields = [{"fields": [x | it]} for it in ({"offset": 1}, {"count": 2**31}, {"datatype": 99})]
    for change in ({"width": 2**31}, {"height": 2**31, "row_step": 0}, {"point_step": 0}, *fields):
        with pytest.raises(BadValueError):
            clouds.ros(**cloud | change)


def test_a_foxglove_cloud_is_float64_where_a_field_needs_it():
    fields = [{"name": "t", "offset": 4, "type": 5}, {"name": "x", "offset": 0, "type": 7}]
    found = clouds.foxglove(struct.pack("<fI", 0.5, 2**32 - 1), fields, 8)
    assert found.tolist() == [[2**32 - 1, 0.5]]


def ros_record(topic, n, kind, **fields):
    name, time = f"sensor_msgs/msg/{kind}", START + n * 100 * MS
    stamp = ROS2.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
    fields["data"] = np.frombuffer(fields["data"], "u1")
    message = ROS2.types[name](header=ROS2.types["std_msgs/msg/Header"](stamp, "f"), **fields)
    schema = (name, "ros2msg", ROS2.generate_msgdef(name, ros_version=2)[0].encode())
    return topic, time, "cdr", schema, bytes(ROS2.serialize_cdr(message, name))


def test_from_a_ros_log_to_arrays(tmp_path):
    field, records = ROS2.types["sensor_msgs/msg/PointField"], []
    for n in range(3):
        points = b"".join(struct.pack("<f2xH", n + 0.5, ring) for ring in range(n + 1))
        cloud = {"height": 1, "width": n + 1, "point_step": 8, "row_step": len(points)}
        cloud |= {"fields": [field("x", 0, 7, 1), field("ring", 6, 4, 1)], "data": points}
        records += [
            ros_record(
                "/front", n, "CompressedImage", format="jpeg", data=encoded(picture(n), "JPEG")
            ),
            ros_record("/depth", n, "Image", encoding="16UC1", is_bigendian=0, **padded(DEPTH + n)),
            ros_record("/lidar", n, "PointCloud2", is_bigendian=False, is_dense=True, **cloud),
        ]
    lance_group.ingest(tmp_path / "g", write_mcap(tmp_path / "log.mcap", records))
    rows = lance_group.open_group(tmp_path / "g").view("aligned")
    samples = rows.select("data", "depth_data", "lidar_data").samples(decode=True)
    sample = samples[1]
    assert list(sample) == ["data", "depth_data", "lidar_data"]
    assert np.abs(sample["data"].astype(int) - picture(1)).mean() < 4
    assert_array_equal(sample["depth_data"], DEPTH + 1, strict=True)
    assert_array_equal(sample["lidar_data"], np.array([[1.5, 0], [1.5, 1]], "f4"), strict=True)
    batch = next(rows.samples(decode=True).batches(3, shuffle=False))
    assert batch["data"].shape == (3, 64, 64, 3)
    assert np.isnan(batch["lidar_data"][..., 0]).sum(1).tolist() == [2, 1, 0]
    page = rows._repr_html_()
    assert page.count("<img") == 6
    assert "<td>24 bytes</td>" in page
    found = rows.stats(["depth_data", "lidar_data"])
    depths = np.stack([DEPTH + n for n in range(3)])
    for name, value in {
        "mean": depths.mean(),
        "std": depths.std(),
        "q99": np.percentile(depths, 99),
    }.items():
        assert_allclose(found["depth_data"][name], [value])
    assert found["lidar_data"]["max"].tolist() == [2.5, 2]


def test_a_bad_image_names_its_member_and_row(group):
    good = encoded(picture(0))
    size = b"IHDR" + struct.pack(">II", 9000, 9000) + good[24:29]
    huge = good[:12] + size + struct.pack(">I", zlib.crc32(size)) + good[33:]
    group.write_member(
        "front", {"timestamp": range(5), "data": [good, good[:99], b"?", huge, None]}
    )
    group.write_member("ticks", {"timestamp": range(5)})
    rows = group.asof_join("ticks", "front").select("front_data")
    samples = rows.samples(decode=True)
    for row, (kind, cause) in enumerate(
        [
            (InvalidError, "damaged"),
            (InvalidError, "no JPEG"),
            (LimitError, "9000 x 9000"),
            (InvalidError, "is NULL"),
        ],
        start=1,
    ):
        with pytest.raises(kind, match=rf"member 'front'\) in row {row} .*{cause}"):
            samples[row]
    with pytest.raises(InvalidError, match="in row 1"):
        list(samples.batches(2, shuffle=False))
    masked = rows.samples(decode=True, nulls="mask")[4]
    assert masked["front_data_is_null"]
    assert_array_equal(masked["front_data"], np.zeros((64, 64, 3), "u1"), strict=True)
    assert rows._repr_html_().count("not decoded") == 3
    joins = {"eye": {"source": "front", "by": []}}
    group.add_view("renamed", "ticks", joins=joins, columns=["eye_data AS image"])
    with pytest.raises(InvalidError, match=r"'image' \(from member 'front'\) in row 1"):
        group.view("renamed").samples(decode=True)[1]


def test_steps_of_images_are_padded(group):
    a, b = (encoded(picture(n)) for n in (1, 2))
    table = with_steps(pa.table({"image": [[None, None], [None, a], [a, b]]}), 2, "image")
    rows = group.write_member("m", table).scan("m")
    batch = rows.samples(decode=True).batch([0, 1, 2])
    assert_array_equal(
        batch["image"], [[picture(0) * 0] * 2, [picture(1)] * 2, [picture(1), picture(2)]]
    )
    assert not rows.samples(decode=True, pad="zero")[1]["image"][0].any()
    assert rows.stats("image")["image"]["count"].tolist() == [3 * 64 * 64] * 3


def test_other_bytes_stay_bytes_and_say_so(group, caplog):
    rows = group.write_member("m", {"note": [b"<b>"], "text": ["<script>"]}).scan("m")
    assert rows.samples(decode=True)[0]["note"] == b"<b>"
    assert "'note' holds no known kind" in caplog.text
    with pytest.raises(InvalidError, match="no known kind"):
        rows.samples(decode=["note"])
    assert "<td>3 bytes</td><td>&lt;script&gt;</td>" in rows._repr_html_()
