"""Clocks: applying them, estimating them, and finding a bad one in the report."""

import io
import random

import numpy as np
import pyarrow as pa
import pytest

import lance_group

MILLISECOND = 10**6


def grouped(path, left, right, **options):
    group = lance_group.create_group(path)
    group.write_member("camera", pa.table(left))
    group.write_member("arm", pa.table(right))
    options = {"by": ["k"], "time_unit": "ns"} | options
    return group.add_relationship("link", "camera", "arm", **options)


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_a_clock_moves_each_key_by_its_own_row(tmp_path, direction):
    draw = random.Random(direction)
    left, right = (
        {
            "k": [draw.choice("abc") for _ in range(200)],
            "timestamp": draw.sample(range(1000), 200),
        }
        for _ in range(2)
    )
    group = grouped(tmp_path / "g", left, right, time_unit="ms", direction=direction)
    clock = {
        "k": ["a", "b"],
        "offset_seconds": [0.0205, -0.04],
        "drift_ppm": [None, 125_000.0],
        "origin": [None, 500],
    }
    group.write_member("arm_clock", pa.table(clock))
    moved = {"a": lambda t: t + 20.5, "b": lambda t: t - 40 + (t - 500) / 8, "c": lambda t: t}
    found = group.asof_join(relationship="link", clock="arm_clock", tolerance=15).to_table()
    assert found.column_names == ["k", "timestamp", "arm_timestamp"]
    sign = 1 if direction == "backward" else -1
    for row in found.to_pylist():
        own = [t for k, t in zip(right["k"], right["timestamp"], strict=True) if k == row["k"]]
        lags = [(sign * (row["timestamp"] - moved[row["k"]](t)), t) for t in own]
        near = [it for it in lags if 0 <= it[0] <= 15]
        assert row["arm_timestamp"] == min(near, default=(0, None))[1]


def test_a_stored_clock_uses_the_summary_and_can_be_switched_off(tmp_path):
    times = np.tile(np.arange(20_000) * 10, 3)
    rows = {"k": np.repeat(np.arange(3), 20_000), "timestamp": times}
    group = grouped(tmp_path / "g", rows, rows, time_unit="ms")
    group.write_member("c", pa.table({"k": [1, 2], "offset_seconds": [50.0, -50.0]}))
    group.add_relationship("moved", "camera", "arm", by=["k"], time_unit="ms", clock="c")
    options = {"relationship": "moved", "filter": "timestamp = 100000"}
    assert group.asof_join(**options).to_table()["arm_timestamp"].to_pylist() == [
        100_000,
        50_000,
        150_000,
    ]
    unmoved = group.asof_join(**options, clock="").to_table()
    assert unmoved["arm_timestamp"].to_pylist() == [100_000] * 3


def test_a_clock_moves_both_ends_of_a_span(tmp_path):
    group = lance_group.create_group(tmp_path / "g")
    group.write_member("camera", pa.table({"k": [1] * 3, "timestamp": [5, 15, 25]}))
    group.write_member("spans", pa.table({"k": [1], "start": [0], "stop": [10]}))
    group.write_member("c", pa.table({"k": [1], "offset_seconds": [10.0]}))
    span = {"by": ["k"], "right_start": "start", "right_end": "stop", "time_unit": "s"}
    found = group.asof_join("camera", "spans", clock="c", **span).to_table()
    assert found["spans_start"].to_pylist() == [None, 0, None]


@pytest.mark.parametrize(
    ("clock", "message"),
    [
        ({"k": ["a", "a"], "offset_seconds": [0.0, 1.0]}, "key 'a' is given more than once"),
        ({"k": ["a"], "offset_seconds": [0.0], "drift_ppm": [-2e6]}, "key 'a'.*reverses time"),
        ({"k": ["a"], "offset_seconds": [float("nan")]}, "key 'a' is not a finite"),
        ({"k": ["a"], "offset": [0.0]}, "offset_seconds"),
    ],
)
def test_a_bad_clock_is_refused(tmp_path, clock, message):
    rows = {"k": ["a"], "timestamp": [1]}
    group = grouped(tmp_path / "g", rows, rows).write_member("c", pa.table(clock))
    with pytest.raises(lance_group.LanceGroupError, match=message):
        group.asof_join(relationship="link", clock="c").to_table()


@pytest.fixture
def fleet(tmp_path):
    """Five episodes. In the third, the arm's clock is 80 ms ahead and gains 50 ppm."""
    draw = np.random.default_rng(3)

    def side(period, is_arm):
        true = np.tile(np.arange(0, 20_000, period), 5) * MILLISECOND
        keys = np.repeat(np.arange(5), len(true) // 5)
        ahead = (80 * MILLISECOND + true // 20_000) * (keys == 2) * is_arm
        arrival = true + draw.exponential(MILLISECOND, len(true)).astype(int)
        order = draw.permutation(len(true))
        return {"k": keys[order], "timestamp": (true + ahead)[order], "log_time": arrival[order]}

    return grouped(tmp_path / "g", side(100, False), side(10, True), direction="nearest")


def test_a_bad_clock_is_found_and_fixed(fleet):
    fleet.add_view("aligned", "camera", ["arm"]).materialize("aligned")
    report = fleet.report("aligned", arrival="log_time")
    assert report.table["delay_stands_out"].to_pylist() == [False, False, True, False, False]
    assert report.table["right_delay"][2].as_py() == pytest.approx(-0.08, abs=0.001)
    assert "stands out for k = 2" in repr(report)
    report.plot().savefig(io.BytesIO())

    found = fleet.clocks("link", reference="log_time").to_pydict()
    assert found["confident"] == [True] * 5
    assert found["offset_seconds"] == pytest.approx([0, 0, -0.08, 0, 0], abs=2e-5)
    assert found["drift_ppm"] == pytest.approx([0, 0, -50, 0, 0], abs=1)

    def lags():
        rows = fleet.view("aligned", filter="k = 2").to_table()
        return np.abs(rows["arm_log_time"].to_numpy() - rows["timestamp"].to_numpy())

    assert np.median(lags()) > 70 * MILLISECOND
    before = fleet.version
    assert fleet.calibrate("link", reference="log_time").version == before + 1
    assert np.median(lags()) < 2 * MILLISECOND
    assert not any(fleet.report("link", arrival="log_time").table["delay_stands_out"].to_pylist())

    fleet.calibrate("link", reference="log_time", drift=False).materialize("aligned")
    with pytest.raises(lance_group.LanceGroupError, match="would break"):
        fleet.drop("arm_clock")
    unmoved = pa.table({"k": [2], "offset_seconds": [0.0]})
    fleet.write_member("arm_clock", unmoved, mode="overwrite")
    assert np.median(lags()) > 70 * MILLISECOND


def test_the_report_counts_rows_from_the_future_and_rows_not_yet_known(fleet):
    rows = fleet.asof_join(relationship="link").to_table().to_pylist()
    for found in fleet.report("link", arrival="log_time").table.to_pylist():
        own = [row for row in rows if row["k"] == found["k"]]
        assert found["future_rows"] == sum(it["arm_timestamp"] > it["timestamp"] for it in own)
        assert found["unknown_rows"] == sum(it["arm_log_time"] > it["log_time"] for it in own)
        delays = sorted(it["log_time"] - it["timestamp"] for it in own)
        assert found["left_delay"] == pytest.approx(delays[(len(own) - 1) // 2] / 1e9)


def test_only_signals_that_show_one_offset_are_trusted(tmp_path):
    draw = np.random.default_rng(5)

    def motion():
        rates, phases = draw.uniform(1, 12, 12), draw.uniform(0, 7, 12)
        return lambda t: np.sin(np.outer(t, rates) + phases).sum(axis=1)

    moving, wave = motion(), lambda t: np.sin(9 * t)
    signals = {
        "moving": (moving, lambda t: 2 * moving(t) + 5),
        "periodic": (wave, wave),
        "still": (np.zeros_like, np.zeros_like),
        "unrelated": (motion(), motion()),
    }

    def side(at, hertz, ahead):
        t = np.arange(20 * hertz) / hertz
        values = np.concatenate([pair[at](t) for pair in signals.values()])
        return {
            "k": np.repeat(list(signals), len(t)),
            "timestamp": np.tile(t + ahead, 4),
            "x": values + draw.normal(0, 0.01, len(values)),
        }

    group = grouped(tmp_path / "g", side(0, 50, 0), side(1, 80, 0.3137), time_unit="s")
    options = {"left_signal": "x", "right_signal": "x / 2", "max_offset": "500ms"}
    found = group.clocks("link", **options).to_pydict()
    assert found["k"] == list(signals)
    assert found["confident"] == [True, False, False, False]
    assert found["offset_seconds"][0] == pytest.approx(-0.3137, abs=2e-4)
    with pytest.raises(lance_group.LanceGroupError, match="no key whose clock is certain"):
        group.calibrate("link", **options | {"max_offset": "100ms"})
    stored = group.calibrate("link", **options).scan("arm_clock").to_table()
    assert stored["k"].to_pylist() == ["moving"]
