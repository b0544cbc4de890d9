"""The operators over every kind of time, key and value, and over members that change."""

import datetime as dt
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import group_of

SECONDS = [0, 2, 4]


@pytest.mark.parametrize(
    "times",
    [
        pa.array(SECONDS, pa.timestamp("s")),
        pa.array([s * 10**9 for s in SECONDS], pa.timestamp("ns", "UTC")),
        pa.array([s * 1000 for s in SECONDS], pa.duration("ms")),
        pa.array(SECONDS, pa.uint8()),
        pa.array(SECONDS, pa.uint64()),
        pa.array(SECONDS, pa.float32()),
        pa.array(SECONDS, pa.float64()),
        pa.array(map(Decimal, SECONDS), pa.decimal128(20, 6)),
    ],
    ids=lambda times: str(times.type),
)
def test_every_time_type(con, tmp_path, times):
    keys = pa.array(["a"] * 3).dictionary_encode()
    table = pa.table({"timestamp": times, "k": keys, "x": np.array([0, 4, 12], np.float16)})
    group, common = group_of(con, tmp_path, m=table), {"by": ["k"], "time_unit": "s"}
    linear = group.call("resample", "m", every="1s", method="linear", **common)
    assert [(row["k"], row["x"]) for row in linear] == [("a", x) for x in (0, 2, 4, 8, 12)]
    assert [row["timestamp"] for row in linear[::2]] == group.column("timestamp", "scan", "m")

    common |= {"left": "m", "right": "m"}
    aggregates = ["sum(x)", "max(x)", "min(timestamp)", "first(timestamp)", "min(k)"]
    rows = group.call("window", before="2500ms", aggregates=aggregates, **common)
    assert [(row["m_sum_x"], row["m_max_x"], row["m_min_k"]) for row in rows] == [
        (0, 0, "a"),
        (4, 4, "a"),
        (16, 12, "a"),
    ]
    assert all(row["m_min_timestamp"] == row["m_first_timestamp"] for row in rows)
    lists = group.column(
        "m_x", "asof_join", offsets=["-500ms", "0s"], interpolate="linear", **common
    )
    assert lists == [[None, 0], [3, 4], [10, 12]]
    pairing = {"direction": "nearest", "tolerance": "3s", "one_to_one": True}
    assert group.column("m_x", "asof_join", right_offset="1500ms", **pairing, **common) == [
        None,
        0,
        4,
    ]


def test_floats_without_a_unit(con, tmp_path):
    group = group_of(con, tmp_path, m=pa.table({"timestamp": [0.1, 0.3, 0.75], "x": [1, 2, 3]}))
    assert group.column("timestamp", "resample", "m", every=0.1) == [k / 10 for k in range(1, 8)]
    both = {"left": "m", "right": "m"}
    assert group.column("m_count", "window", before=0.25, **both) == [1, 2, 1]
    assert group.column("m_x", "asof_join", offsets=[0.25], **both) == [[2], [2], [3]]
    pairing = {"direction": "nearest", "tolerance": 0.3, "one_to_one": True}
    assert group.column("m_x", "asof_join", right_offset=0.15, **pairing, **both) == [None, 1, 3]


def test_bounds_can_be_timestamps(con, tmp_path):
    days = [dt.datetime(2026, 1, day) for day in (1, 9)]
    group = group_of(con, tmp_path, m=pa.table({"timestamp": days}))
    bounds = {
        "origin": "2026-01-01 06:00",
        "start": dt.date(2026, 1, 2),
        "stop": dt.datetime(2026, 1, 5, 6),
    }
    ticks = group.column("timestamp", "resample", "m", every=dt.timedelta(days=2), **bounds)
    assert ticks == [dt.datetime(2026, 1, day, 6) for day in (3, 5)]


def test_blobs_and_vectors_come_in_lists(con, tmp_path):
    blob = pa.field("image", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    schema = pa.schema([("timestamp", pa.int64()), blob, ("v", pa.list_(pa.float32(), 128))])
    table = pa.table([[0, 2], [b"a" * 999, b"b"], [[0] * 128, [2] * 128]], schema=schema)
    group, both = group_of(con, tmp_path, m=table), {"left": "m", "right": "m"}
    row = group.call("asof_join", offsets=[-9, -1, 0], interpolate="linear", **both)[1]
    assert row["m_image"] == [None, b"a" * 999, b"b"]
    assert [vector and vector[127] for vector in row["m_v"]] == [None, 1, 2]
    row = group.call(
        "window", before=2, aggregates=["list(image)", "last(image)", "count(image)"], **both
    )[1]
    assert list(row.values())[3:] == [[b"a" * 999, b"b"], b"b", 2]


def test_an_empty_member(con, tmp_path):
    table = pa.table({"timestamp": [1], "k": ["a"], "x": [1.0]})
    group = group_of(con, tmp_path, m=table, none=table.slice(0, 0))
    assert group.call("resample", "none", by=["k"], every=1, method="linear") == []
    both = {"left": "m", "right": "none", "by": ["k"]}
    (row,) = group.call(
        "window", before=1, aggregates=["count(*)", "avg(x)", "list(x)", "last(x)"], **both
    )
    assert list(row.values())[3:] == [0, None, None, None]
    assert group.column("none_x", "asof_join", offsets=[0], interpolate="linear", **both) == [
        [None]
    ]
    assert group.column(
        "none_x", "asof_join", direction="nearest", tolerance=1, one_to_one=True, **both
    ) == [None]


def test_keys_that_hardly_repeat_are_resampled(con, tmp_path):
    rows = np.arange(20_000)
    group = group_of(
        con, tmp_path, m=pa.table({"k": rows % 10_000, "timestamp": rows // 10_000 * 2})
    )
    query = (
        f"SELECT count(*), sum(k), sum(timestamp) FROM lance_group_resample('{group.path}', 'm', "
    )
    assert con.sql(query + "by => ['k'], every => 1)").fetchall() == [(30_000, 149_985_000, 30_000)]


def test_a_resampled_view_follows_its_renamed_time(con, tmp_path):
    group = group_of(con, tmp_path, m=pa.table({"t": [0, 2], "x": [1, 2]}))
    group.call("add_view", "v", type="temporal_resample", base="m", time="t", every=1)
    lance.dataset(tmp_path / "m.lance").alter_columns({"path": "t", "name": "stamp"})
    group.call("repin")
    assert group.column("stamp", "view", "v") == [0, 1, 2]
