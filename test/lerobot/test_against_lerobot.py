"""Checks against PyTorch and LeRobot themselves. `make test-lerobot` installs both."""

import io

import numpy as np
import pyarrow as pa
import pytest
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import lance_group

FPS, LENGTHS = 10, (9, 14)
CAMERA = "observation_images_top_data"


def picture(n):
    rows, columns = np.mgrid[:64, :96]
    waves = [np.sin((rows + 2 * n) / 9), np.cos((columns - 3 * n) / 7), np.sin(rows * 0 + n / 5)]
    return (np.stack(waves, axis=2) * 100 + 128).astype(np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def pixels_of(tensor):
    return (tensor.movedim(-3, -1) * 255).round().to(torch.uint8).numpy()


def ingested(group, folder):
    lance_group.ingest(group, folder)
    return lance_group.open_group(group)


@pytest.fixture
def group(tmp_path):
    numbers = range(sum(LENGTHS))
    table = {
        "session_id": np.repeat(["a", "b"], LENGTHS),
        "timestamp": pa.array([n * 100 for it in LENGTHS for n in range(it)], pa.timestamp("ms")),
        "task": np.repeat(["pick", "place"], LENGTHS),
        "action": pa.array([[n, n / 2] for n in numbers], pa.list_(pa.float32(), 2)),
        "matrix": [[[n, 1.0], [2.0, 3.0]] for n in numbers],
        "label": [f"frame {n}" for n in numbers],
        "top_data": [png(picture(n)) for n in numbers],
        "depth_data": [png(np.full((8, 8), 1000 * n, "u2")) for n in numbers],
    }
    return lance_group.create_group(tmp_path / "g").write_member("frames", table)


@pytest.mark.parametrize(
    ("video", "backend"),
    [("h264", "torchcodec"), ("h264", "pyav"), ("av1", "pyav"), (None, "pyav")],
)
def test_lerobot_opens_what_was_written(tmp_path, group, video, backend):
    root = group.scan("frames").to_lerobot(tmp_path / "out", fps=FPS, video=video)
    theirs = LeRobotDataset("local/out", root, video_backend=backend)
    assert (len(theirs), theirs.num_episodes, theirs.fps) == (sum(LENGTHS), 2, FPS)
    for n in range(len(theirs)):
        item = theirs[n]
        assert item["action"].tolist() == [n, n / 2]
        assert item["matrix"].tolist() == [[n, 1], [2, 3]]
        assert (item["label"], item["task"]) == (f"frame {n}", "pick" if n < 9 else "place")
        assert item["observation.images.depth"].unique().tolist() == [1000 * n]
        found = pixels_of(item["observation.images.top"]).astype(int)
        errors = [np.abs(found - picture(other)).mean() for other in range(len(theirs))]
        assert np.argmin(errors) == n
        assert errors[n] <= (5 if video else 0)
    assert_allclose(theirs.meta.stats["action"]["mean"], [11, 5.5])
    assert theirs.meta.stats["observation.images.top"]["std"].shape == (3, 1, 1)


def test_windows_equal_lerobots_delta_timestamps(tmp_path, group):
    root = group.scan("frames").to_lerobot(tmp_path / "out", fps=FPS)
    deltas = [-0.2, -0.1, 0, 0.1, 0.2, 0.3]
    windows = dict.fromkeys(["action", "observation.images.top"], deltas)
    theirs = LeRobotDataset("local/out", root, delta_timestamps=windows, video_backend="pyav")
    ours = ingested(tmp_path / "h", root)
    offsets = [f"{round(delta * 1000)}ms" for delta in deltas]
    options = {"by": ["session_id"], "direction": "nearest", "tolerance": "50ms", "time_unit": "s"}
    actions = ours.asof_join("frames", "frames", prefix="next_", offsets=offsets, **options)
    actions = actions.select("next_action").samples()
    frames = ours.align("frames", ["observation_images_top"], offsets=offsets)
    frames = frames.select(CAMERA).samples(decode=True)
    for n in range(len(theirs)):
        item = theirs[n]
        assert_array_equal(actions[n]["next_action"], item["action"].numpy(), strict=True)
        assert_array_equal(actions[n]["next_action_is_pad"], item["action_is_pad"])
        assert_array_equal(frames[n][CAMERA], pixels_of(item["observation.images.top"]))
        assert_array_equal(frames[n][f"{CAMERA}_is_pad"], item["observation.images.top_is_pad"])


def test_what_lerobot_recorded_is_ingested(tmp_path):
    camera = {"shape": (64, 96, 3), "names": ["height", "width", "channels"]}
    features = {
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["a", "b"]},
        "grid": {"dtype": "float32", "shape": (2, 3), "names": None},
        "observation.images.top": {"dtype": "video", **camera},
        "observation.images.wrist": {"dtype": "image", **camera},
    }
    recorder = LeRobotDataset.create("local/own", FPS, features, root=tmp_path / "own")
    for episode, length in enumerate(LENGTHS):
        for n in range(length):
            values = [
                np.array([episode, n], "f4"),
                np.full((2, 3), n, "f4"),
                picture(n + episode),
                picture(-n),
            ]
            recorder.add_frame(dict(zip(features, values, strict=True), task=f"task {episode}"))
        recorder.save_episode()
    recorder.finalize()
    theirs = LeRobotDataset("local/own", tmp_path / "own", video_backend="pyav")
    ours = ingested(tmp_path / "g", tmp_path / "own").view("aligned").samples(decode=True)
    assert len(ours) == len(theirs) == sum(LENGTHS)
    for n, sample in enumerate(ours):
        item = theirs[n]
        assert sample["task"] == item["task"]
        assert_array_equal(sample["observation_state"], item["observation.state"])
        assert_array_equal(sample["grid"], item["grid"])
        assert_array_equal(sample[CAMERA], pixels_of(item["observation.images.top"]))
        assert_array_equal(
            sample["observation_images_wrist"], pixels_of(item["observation.images.wrist"])
        )


@pytest.mark.filterwarnings("error:.*not writable")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_two_workers(tmp_path, group, method):
    root = group.scan("frames").to_lerobot(tmp_path / "out", fps=FPS)
    samples = ingested(tmp_path / "h", root).view("aligned").samples(decode=True)
    expected = samples.batch(range(len(samples)))
    loader = torch.utils.data.DataLoader(
        samples, batch_size=4, shuffle=True, num_workers=2, multiprocessing_context=method
    )
    seen = []
    for batch in loader:
        indices = batch["index"].tolist()
        seen += indices
        for key, values in expected.items():
            assert_array_equal(batch[key], values[indices])
    assert sorted(seen) == list(range(len(samples)))
