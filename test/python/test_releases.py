"""Groups that earlier releases wrote, which every later one must open. Never rewrite them."""

import shutil
from pathlib import Path

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, protected_versions, write

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def test_format_1(con, tmp_path):
    group = Group(con, shutil.copytree(FIXTURES / "format_1", tmp_path / "g"))
    assert group.column("message", "history") == ["first", "more samples"]
    assert group.column("i_x", "view", "aligned", tag="first") == [1, None]
    assert group.column("i_x", "view", "aligned") == [1, 2]
    assert group.column("protected", "members") == [True, True]
    assert group.problems() == group.problems(version=1) == []
    assert group.column("change", "apply", group.column("spec", "spec")[0]) == ["unchanged"]

    write(group.path / "imu.lance", session=["a"], header=[{"stamp": 20}], x=[3])
    group.call("repin")
    group.call("expire", keep_last=1)
    assert group.column("i_x", "view", "aligned") == [None, 3]
    assert protected_versions(group.path / "imu.lance") == [1, 3]


@pytest.fixture
def released(con, tmp_path):
    """The group that `fixtures/write_release.py` wrote with release 0.1.0."""
    return Group(con, shutil.copytree(FIXTURES / "release_0_1_0", tmp_path / "g"))


def sample(time):
    """The value of the sample that a frame at `time` is matched with."""
    return time // 2 if 0 <= time < 36_000 else None


def joined(time):
    x, is_first = sample(time), time < 20_000
    return {
        "session": "a" if is_first else "b",
        "timestamp": time,
        "samples_timestamp": None if x is None else 2 * x,
        "samples_x": x,
        "samples_pair": None if x is None else (x % 100, x % 7),
        "sessions_robot": "left" if is_first else "right",
    }


FRAMES = range(0, 9 * 4200, 9)
JOINED = [joined(time) for time in FRAMES]
IMAGES = [bytes([frame]) * 16 for frame in range(10)]


def test_0_1_0_gives_the_rows_of_each_view(released):
    assert released.problems() == []
    assert released.call("view", "joined") == JOINED
    assert released.call("view", "joined", tag="before_copy") == JOINED
    assert released.column("samples_x", "view", "shifted")[:3] == [[None, 0], [2, 4], [7, 9]]
    assert released.column("x", "view", "grid") == list(range(0, 18_000, 500))
    assert released.column("samples_sum_x", "view", "recent")[:3] == [0, 3 + 4, 7 + 8 + 9]
    assert released.column("data", "scan", "camera", tag="complete") == IMAGES
    assert released.column("imu_data_value", "view", "aligned")[7:] == [70, 79, None]
    assert released.column("change", "apply", released.column("spec", "spec")[0]) == ["unchanged"]


def test_0_1_0_copies_are_fresh_and_need_no_member(released):
    freshness = {row["name"]: row["freshness"] for row in released.call("views")}
    assert (freshness["joined"], freshness["aligned"]) == ("fresh", "fresh")
    assert released.column("change", "materialize", "joined") == ["unchanged"]
    for member in ["frames", "samples", "sessions", "camera"]:
        shutil.rmtree(released.path / f"{member}.lance/data")
    assert released.call("view", "joined") == JOINED
    assert released.column("data", "view", "aligned") == IMAGES
    copy = lance.dataset(released.path / "joined.lance").to_table()
    assert copy["samples_x"].to_pylist() == [sample(time) for time in FRAMES]


def test_0_1_0_summaries_are_used(released):
    def early_frames():
        return released.column(
            "samples_x", "asof_join", relationship="near", filter="timestamp < 20"
        )

    # Only a summary can tell that the second file holds no match.
    samples = released.path / "samples.lance"
    (samples / "data" / lance.dataset(samples).get_fragments()[1].data_files()[0].path).unlink()
    assert early_frames() == [0, 4, 9]
    shutil.rmtree(released.path / "_summaries")
    with pytest.raises(duckdb.Error, match="member 'samples'"):
        early_frames()


def test_0_1_0_takes_new_versions(released):
    samples = released.path / "samples.lance"
    last = lance.dataset(samples).take([17_999]).to_pylist()[0] | {"timestamp": 37_791, "x": -1}
    rows = pa.Table.from_pylist([last], lance.dataset(samples).schema)
    lance.write_dataset(rows, samples, mode="append")
    released.call("repin")
    released.call("materialize", "joined")
    assert released.column("samples_x", "view", "joined") == [*map(sample, FRAMES[:-1]), -1]
    assert released.call("view", "joined", tag="complete") == JOINED
    assert released.problems() == []
