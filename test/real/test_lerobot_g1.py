"""A published LeRobot data set, against PyAV and the statistics that come with it."""

import hashlib
import json

import av
import pytest
from numpy.testing import assert_allclose

import lance_group


@pytest.fixture
def rows(data, tmp_path):
    lance_group.ingest(tmp_path / "g", data / "lerobot_g1")
    return lance_group.open_group(tmp_path / "g").view("aligned")


def test_shuffled_frames_equal_those_decoded_in_sequence(data, rows):
    expected, found = {}, {}
    for path in data.glob("lerobot_g1/videos/*/*/*.mp4"):
        with av.open(str(path)) as container:
            for at, frame in enumerate(container.decode(video=0)):
                pixels = frame.to_ndarray(format="rgb24")
                expected[int(path.stem[-6:]), at] = hashlib.sha1(pixels.tobytes()).digest()
    columns = ["episode_index", "frame_index", "observation_images_cam_high_data"]
    for batch in rows.select(columns).samples(decode=True).batches(32):
        for episode, at, pixels in zip(*batch.values(), strict=True):
            found[episode, at] = hashlib.sha1(pixels.tobytes()).digest()
    assert len(found) == 393 + 343
    assert found == expected


def test_stats_agree_with_the_data_sets_own(data, rows):
    lines = (data / "lerobot_g1/meta/episodes_stats.jsonl").read_text().splitlines()
    assert len(lines) == 2
    for episode in map(json.loads, lines):
        found = rows.filter(f"episode_index = {episode['episode_index']}").stats()
        for feature in ("observation.state", "action", "timestamp"):
            for name, value in episode["stats"][feature].items():
                ours = found[feature.replace(".", "_")][name].ravel()
                assert_allclose(ours, value * len(ours) if name == "count" else value, atol=2e-5)
