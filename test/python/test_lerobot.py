"""LeRobot folders in and out. The tests in test/lerobot check them against LeRobot itself."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from media import encoded, frames_of, picture, write_video
from numpy.testing import assert_allclose, assert_array_equal

import lance_group
from lance_group import AlreadyExistsError, InvalidError, NotFoundError
from lance_group.training import video_files
from lance_group.training.lerobot import files, read

CAMERA = "observation_images_top_data"


def write_v2(root, lengths=(11, 6)):
    scalars = ["frame_index", "episode_index", "task_index"]
    features = {name: {"dtype": "int64", "shape": [1]} for name in scalars}
    features["timestamp"] = {"dtype": "float32", "shape": [1]}
    features["observation.state"] = {"dtype": "float32", "shape": [2], "names": ["a", "b"]}
    features["observation.images.top"] = {"dtype": "video", "shape": [64, 64, 3]}
    info = {"codebase_version": "v2.1", "fps": 10, "chunks_size": 1000, "features": features}
    info["data_path"] = "data/{episode_chunk}-{episode_index}.parquet"
    info["video_path"] = "videos/{video_key}/{episode_index}.mp4"
    (root / "meta").mkdir(parents=True)
    (root / "data").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    tasks = [{"task_index": 0, "task": "pick"}, {"task_index": 1, "task": "place"}]
    episodes = [
        {"episode_index": at, "tasks": [tasks[at]["task"]], "length": it}
        for at, it in enumerate(lengths)
    ]
    for name, rows in {"tasks": tasks, "episodes": episodes}.items():
        (root / f"meta/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for at, length in enumerate(lengths):
        table = dict(zip(scalars, [range(length), [at] * length, [at] * length], strict=True))
        table["timestamp"] = np.arange(length, dtype="f4") / 10
        table["observation.state"] = [np.array([at, n], "f4") for n in range(length)]
        pq.write_table(pa.table(table), root / f"data/0-{at}.parquet")
        write_video(root / f"videos/observation.images.top/{at}.mp4", count=length, first=20 * at)
    return root


def ingested(group, folder, **options):
    lance_group.ingest(group, folder, **options)
    return lance_group.open_group(group).view("aligned")


def everything(rows):
    samples = rows.samples(decode=True)
    return samples.batch(range(len(samples)))


@pytest.mark.parametrize("video_file_mb", [0, 200])
def test_from_version_2_through_version_3_and_back(tmp_path, monkeypatch, video_file_mb):
    monkeypatch.setattr(files, "VIDEO_FILE_MB", video_file_mb)
    monkeypatch.setattr(files, "DATA_FILE_MB", video_file_mb)
    rows = ingested(tmp_path / "g", write_v2(tmp_path / "old"))
    first = everything(rows)
    frames = np.concatenate([frames_of(it) for it in sorted(tmp_path.glob("old/videos/*/*"))])
    assert_array_equal(first[CAMERA], frames)
    assert first["task"].tolist() == ["pick"] * 11 + ["place"] * 6
    assert first["session_id"][-1] == "old/000001"

    out = rows.to_lerobot(tmp_path / "new", fps=10)
    assert len(list(out.glob("data/*/*"))) == (1 if video_file_mb else 2)
    info, stats = (json.loads((out / f"meta/{it}.json").read_text()) for it in ("info", "stats"))
    assert list(info["features"])[:3] == [
        "observation.state",
        "observation.images.top",
        "timestamp",
    ]
    assert info["features"]["observation.state"] == {
        "dtype": "float32",
        "shape": [2],
        "names": ["a", "b"],
    }
    assert_allclose(stats["observation.state"]["std"], first["observation_state"].std(0), 1e-6)
    assert_allclose(
        stats["observation.images.top"]["mean"], frames.mean((0, 1, 2))[:, None, None] / 255
    )
    assert pd.read_parquet(out / "meta/tasks.parquet")["task_index"].to_dict() == {
        "pick": 0,
        "place": 1,
    }

    second = everything(ingested(tmp_path / "h", out))
    for name in ("observation_state", "timestamp", "episode_index", "frame_index", "task"):
        assert_array_equal(second[name], first[name], strict=True)
    assert_array_equal(
        second[CAMERA], np.concatenate([*map(frames_of, sorted(out.glob("videos/*/*/*")))])
    )
    assert np.abs(second[CAMERA].astype(int) - frames).mean() < 5


@pytest.mark.parametrize("kind", ["h264", "h264-open", "h265"])
def test_episodes_that_start_between_keyframes_stand_alone(tmp_path, kind):
    path = write_video(tmp_path / "all.mp4", kind)
    packets, held = video_files.packets_in(path), []
    batches = [
        batch
        for start, stop in [(0, 6), (6, 11), (11, 20)]
        for batch in video_files.as_batches(
            str(start), read._cut(packets, held, start / 10 - 0.05, stop / 10 - 0.05)
        )
    ]
    group = lance_group.create_group(tmp_path / "g").write_member("top", batches)
    assert_array_equal(
        everything(group.scan("top", filter="timestamp IS NOT NULL"))["data"], frames_of(path)
    )


def test_data_sets_are_appended_once_and_overwritten(tmp_path):
    folder, group = write_v2(tmp_path / "a"), tmp_path / "g"
    ingested(group, folder)
    with pytest.raises(AlreadyExistsError):
        ingested(group, folder)
    with pytest.raises(AlreadyExistsError, match="'a/000000' would be in the group twice"):
        ingested(group, folder, mode="append")
    both = everything(ingested(group, folder, mode="append", session_id="b"))[CAMERA]
    assert_array_equal(both[:17], both[17:])
    assert ingested(group, write_v2(tmp_path / "c", [3]), mode="overwrite").count_rows() == 3


@pytest.mark.parametrize(
    ("file", "old", "new", "kind", "problem"),
    [
        ("info.json", "v2.1", "v1.6", InvalidError, "has the format v1.6"),
        ("info.json", '"fps"', '"rate"', InvalidError, "lacks 'fps'"),
        ("info.json", "data/", "../", InvalidError, "outside its folder"),
        ("info.json", "data/", "gone/", NotFoundError, "lacks a file"),
        ("info.json", "[2]", "[3]", InvalidError, "cannot be read"),
        ("episodes.jsonl", "11", "12", InvalidError, "has 11 frames, but its metadata says 12"),
        ("tasks.jsonl", "1", "5", InvalidError, "task_index 1"),
    ],
)
def test_a_broken_data_set_is_refused(tmp_path, file, old, new, kind, problem):
    path = write_v2(tmp_path / "a") / "meta" / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(kind, match=problem):
        lance_group.ingest(tmp_path / "g", tmp_path / "a")
    with pytest.raises(NotFoundError):
        lance_group.open_group(tmp_path / "g")


@pytest.fixture
def log(tmp_path):
    """Two interleaved recordings at 10 Hz."""
    table = {
        "session_id": ["b", "a"] * 4,
        "timestamp": pa.array([n // 2 * 100 + n % 3 for n in range(8)], pa.timestamp("ms")),
        "front_data": [encoded(picture(n, 33, 47), "JPEG") for n in range(8)],
        "front_format": ["jpeg"] * 8,
        "depth_data": [encoded(np.full((4, 6), 1000 * n, "u2")) for n in range(8)],
        "position": [[n, -n] for n in range(8)],
        "twist": [{"x": 0.5, "y": float(n)} for n in range(8)],
        "names": [["left", "right"]] * 8,
        "sparse": [1.0] * 7 + [None],
    }
    return lance_group.create_group(tmp_path / "g").write_member("log", table).scan("log")


def test_features_are_named_and_joined_and_images_keep_their_bytes(tmp_path, log):
    features = {"observation.state": ["position", "twist"], "action": "twist.y"}
    features |= {"observation.images.front": "front_data", "observation.depth": "depth_data"}
    out = log.to_lerobot(tmp_path / "out", fps=10, features=features, task="drive", video=None)
    rows, order = ingested(tmp_path / "h", out), [0, 2, 4, 6, 1, 3, 5, 7]
    assert rows.to_table()["observation_images_front"] == log.take(order)["front_data"].cast(
        pa.large_binary()
    )
    found = everything(rows)
    assert found["observation_state"].tolist() == [[n, -n, 0.5, n] for n in order]
    assert found["observation_depth"][:, 0, 0, 0].tolist() == [1000 * n for n in order]
    assert found["episode_index"].tolist() == [0] * 4 + [1] * 4
    assert set(found["task"]) == {"drive"}


def test_by_default_every_column_that_fits_is_a_feature(tmp_path, log, caplog):
    out = log.select(set(log.schema.names) - {"sparse"}).to_lerobot(tmp_path / "out", fps=10)
    features = json.loads((out / "meta/info.json").read_text())["features"]
    assert {name: it["dtype"] for name, it in features.items() if "index" not in name} == {
        "observation.images.front": "video",
        "observation.images.depth": "image",
        "position": "int64",
        "twist.x": "float64",
        "twist.y": "float64",
        "timestamp": "float32",
    }
    assert "'names' is not written" in caplog.text
    assert frames_of(next(out.glob("videos/*/*/*"))).shape == (8, 33, 47, 3)


def test_what_lerobot_would_misread_is_refused_and_leaves_nothing(tmp_path, log):
    out = tmp_path / "out" / "set"
    for rows, options, problem in [
        (log, {"fps": 10}, "'sparse' has no value in row 7"),
        (log, {"fps": 30}, r"episode 'b' has 0\.102 s between its frames 0 and 1"),
        (log, {"fps": 14}, "rows a second"),
        (log, {"fps": 10, "features": {"../x": "position"}}, "does not allow"),
        (log.filter("session_id = 'c'"), {"fps": 10}, "no rows"),
    ]:
        with pytest.raises(InvalidError, match=problem):
            rows.to_lerobot(out, **options)
        assert list(out.parent.iterdir()) == []
    log.select("position").to_lerobot(out, fps=30, time=None)
    with pytest.raises(AlreadyExistsError):
        log.select("position").to_lerobot(out, fps=10)


def test_a_null_element_and_an_overflow_are_named(tmp_path):
    table = {"v": [[1.0, 2.0], [3.0, None]], "big": [1.0, 1e300], "endless": [1.0, np.inf]}
    rows = (
        lance_group.create_group(tmp_path / "g").write_member("m", table | {"n": [1, 2]}).scan("m")
    )
    out = tmp_path / "out"
    with pytest.raises(InvalidError, match=r"in row 1 at v\[1\] .*result_filter"):
        rows.to_lerobot(out, fps=10, time=None)
    with pytest.raises(InvalidError, match=r"'big' holds 1e\+300, .*float32"):
        rows.to_lerobot(out, fps=10, time=None, features={"state": ["n", "big"]})
    rows.to_lerobot(out, fps=10, time=None, features={"state": ["n", "endless"], "big": "big"})
    written = pq.read_table(next(out.glob("data/*/*"))).to_pydict()
    assert (written["state"], written["big"]) == ([[1, 1], [2, np.inf]], [1, 1e300])
