"""The transform join, against SciPy."""

from bisect import bisect_right
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from logs import MS, START, as_cdr, by_time, frames, tf, write_mcap
from scipy.spatial.transform import Rotation, Slerp

import lance_group

FRAMES = ["map", "odom", "base", "camera", "table", "cup"]
STILL = (0, 0, 0, 1)


def generate(random, session):
    """A robot with a fixed camera drives about, and takes a cup from a fixed table."""

    def edges(parent, child, times, is_static=False):
        return [
            {
                "session_id": session,
                "timestamp": int(time),
                "parent_frame": parent if isinstance(parent, str) else parent(time),
                "child_frame": child,
                "is_static": is_static,
                "translation": random.normal(size=3).tolist(),
                "rotation": Rotation.random(rng=random).as_quat().tolist(),
            }
            for time in times
        ]

    def times(start, stop):
        return np.sort(random.choice(np.arange(start, stop), 30, replace=False))

    return [
        *edges("map", "odom", times(200, 800)),
        *edges("odom", "base", times(0, 1000)),
        *edges("base", "camera", [2000, 5], is_static=True),
        *edges("map", "table", [500], is_static=True),
        *edges(lambda time: "table" if time < 500 else "base", "cup", times(100, 900)),
    ]


def matrix(rotation, translation):
    return np.block([[rotation.as_matrix(), np.c_[translation]], [np.zeros(3), 1]])


def edge_at(rows, time):
    """The parent and the pose in it that the rows of one child frame give, if any."""
    at = bisect_right([row["timestamp"] for row in rows], time)
    if rows and rows[-1]["is_static"]:
        first = second = rows[-1]
    elif at and rows[at - 1]["timestamp"] == time:
        first = second = rows[at - 1]
    elif 0 < at < len(rows):
        first, second = rows[at - 1], rows[at]
    else:
        return None
    rotations = Rotation.from_quat([first["rotation"], second["rotation"]])
    weight = 0
    if first is not second and first["parent_frame"] == second["parent_frame"]:
        weight = (time - first["timestamp"]) / (second["timestamp"] - first["timestamp"])
    translation = np.dot([1 - weight, weight], [first["translation"], second["translation"]])
    return first["parent_frame"], matrix(Slerp([0, 1], rotations)(weight), translation)


def poses_above(edges, frame):
    """The pose of `frame` in itself and in each frame above it, from the nearest on."""
    poses = {frame: np.eye(4)}
    while edge := edges[frame]:
        poses[edge[0]], frame = edge[1] @ poses[frame], edge[0]
    return poses


def test_every_pair_of_frames_agrees_with_scipy(tmp_path):
    random = np.random.default_rng(0)
    rows = generate(random, "a") + generate(random, "b")
    times = [*random.integers(-50, 1050, 30).tolist(), *(row["timestamp"] for row in rows[::20])]
    left = [{"session_id": key, "timestamp": time} for time in times for key in "ab"]
    group = lance_group.create_group(tmp_path / "group")
    group.write_member("left", pa.Table.from_pylist(left))
    group.write_member("transforms", pa.Table.from_pylist(rows))

    def edges_at(session_id, timestamp):
        own = [row for row in rows if row["session_id"] == session_id]
        return {it: edge_at([r for r in own if r["child_frame"] == it], timestamp) for it in FRAMES}

    trees, found = [edges_at(**row) for row in left], 0
    for target, source in product(FRAMES, FRAMES):
        result = group.transform("left", target_frame=target, source_frame=source).to_table()
        for row, edges in zip(result.to_pylist(), trees, strict=True):
            above_source, above_target = poses_above(edges, source), poses_above(edges, target)
            common = next((it for it in above_source if it in above_target), None)
            if common is None:
                assert (row["translation"], row["rotation"]) == (None, None)
                continue
            expected = np.linalg.inv(above_target[common]) @ above_source[common]
            given = matrix(Rotation.from_quat(row["rotation"]), row["translation"])
            np.testing.assert_allclose(given, expected, rtol=0, atol=1e-9)
            found += 1
    assert 0.5 < found / (36 * len(left)) < 0.95


def test_a_view_joins_the_transforms_of_a_log(tmp_path):
    records = [
        tf("/tf_static", START + 900 * MS, [("base", "camera", (0, 0, 1), STILL)]),
        tf("/tf_static", START, [("moon", "crater", (0, 0, 0), STILL)]),
        *(tf("/tf", START + n * 200 * MS, [("map", "base", (n, 0, 0), STILL)]) for n in range(2)),
    ]
    log = write_mcap(tmp_path / "a", by_time(records + as_cdr(frames("/front", 100 * MS, 4))))
    lance_group.ingest(tmp_path / "group", log)
    group = lance_group.open_group(tmp_path / "group")
    pose = {"type": "transform", "target_frame": "map", "source_frame": "/camera"}
    group.add_view("posed", base="front", include=["pose"], joins={"pose": pose})

    expected = [[0, 0, 1], [0.5, 0, 1], [1, 0, 1], None]
    posed = lance_group.open_group(tmp_path / "group").view("posed")
    assert posed.to_table()["pose_translation"].to_pylist() == expected
    near = group.transform(
        "front", target_frame="map", source_frame="camera", tolerance="50ms", output="inner"
    )
    assert near.to_table()["width"].to_pylist() == [0, 2]

    for source, message in [("lidar", "'lidar' does not exist"), ("crater", "are not connected")]:
        with pytest.raises(
            lance_group.LanceGroupError, match=f"{message}.*base, camera, crater, map, moon"
        ):
            group.transform("front", target_frame="map", source_frame=source).to_table()
    with pytest.raises(lance_group.LanceGroupError, match="cannot take this 'direction'"):
        joins = {"pose": pose | {"direction": "forward"}}
        group.add_view("other", base="front", include=["pose"], joins=joins)


def test_many_rows_are_looked_up_in_chunks(tmp_path):
    count = 100_000
    steps = np.arange(count)

    def vectors(*parts):
        return pa.FixedSizeListArray.from_arrays(np.column_stack(parts).ravel(), len(parts))

    zeros = np.zeros(count)
    edges = {
        "timestamp": steps // 2 * 4,
        "parent_frame": np.where(steps % 2, "odom", "map"),
        "child_frame": np.where(steps % 2, "base", "odom"),
        "translation": vectors(steps // 2 * 4.0, zeros, zeros),
        "rotation": vectors(zeros, zeros, zeros, zeros + 1),
    }
    group = lance_group.create_group(tmp_path / "group")
    group.write_member("left", pa.table({"timestamp": steps}))
    group.write_member("edges", pa.table(edges))
    poses = group.transform("left", source="edges", target_frame="base", source_frame="map")
    translations = poses.to_table()["translation"].combine_chunks().flatten().to_numpy()
    np.testing.assert_array_equal(translations[::3], -2.0 * steps)
