"""Known-at joins, intervals, lists and `skip_nulls`: types, pruning, storage and bad input."""

import re
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import group_of

JOIN = {"left": "l", "right": "r", "by": ["k"]}
SPAN = {"right_start": "timestamp", "right_end": "later"}


@pytest.fixture
def group(con, tmp_path):
    left = pa.table({"k": ["a"] * 3, "timestamp": [10, 20, 30], "seen": [25, 20, None]})
    right = {
        "k": ["a"] * 3,
        "timestamp": [5, 8, 8],
        "later": [5, 25, 25],
        "revision": [0, 2, 1],
        "x": [1.0, 2.0, None],
    }
    return group_of(con, tmp_path, l=left, r=pa.table(right))


def test_known_at_has_its_own_unit(con, tmp_path):
    noon = datetime(2026, 3, 1, 12)
    left = pa.table({"k": [1], "timestamp": pa.array([noon], pa.timestamp("s"))})
    created = [noon, noon + timedelta(microseconds=1)]
    right = {
        "k": [1, 1],
        "timestamp": [noon.date()] * 2,
        "created": pa.array(created, pa.timestamp("ns")),
        "x": [1, 2],
    }
    group = group_of(con, tmp_path, l=left, r=pa.table(right))
    assert group.column("r_x", "asof_join", **JOIN, known_at="created") == [1]


def test_decimals_are_interpolated(con, tmp_path):
    large = 10**30
    right = {
        "k": [1, 1],
        "timestamp": [0, 4],
        "x": [Decimal("12950000.125"), Decimal("12950002.125")],
        "large": [Decimal(f"{large}.4"), Decimal(f"{large}.0")],
        "whole": pa.array([Decimal(0), Decimal(8)], pa.decimal128(38, 0)),
    }
    left = pa.table({"k": [1] * 3, "timestamp": [2, 3, 5]})
    group = group_of(con, tmp_path, l=left, r=pa.table(right))
    rows = group.call("asof_join", **JOIN, interpolate="linear")
    assert [(row["r_x"], row["r_large"], row["r_whole"]) for row in rows] == [
        (Decimal("12950001.125"), Decimal(f"{large}.2"), 0),
        (Decimal("12950001.625"), Decimal(f"{large}.1"), 0),
        (None, None, 8),
    ]
    resampled = group.column("x", "resample", "r", every=2, method="linear")
    assert resampled == [Decimal(f"1295000{digit}.125") for digit in range(3)]


def test_stored_options_follow_renames(group, tmp_path):
    known = {"known_at": "later", "left_known_at": "seen", "tie_by": "revision"}
    group.call("add_relationship", "known", **JOIN, **known)
    group.call("add_relationship", "span", type="temporal_interval", **JOIN, **SPAN, closed="both")
    joins = {
        "known": {"relationship": "known"},
        "span": {"relationship": "span", "matches": "list"},
        "open": {"source": "r", "by": ["k"], **SPAN, "closed": "none", "right_offset": 2},
        "sparse": {"source": "r", "relationship": "known", "tie_by": "later", "skip_nulls": True},
        "all": {"source": "r", "type": "foreign_key", "by": ["k"], "matches": "list"},
    }
    group.call("add_view", "v", base="l", joins=joins)
    columns = ["known_x", "span_x", "open_timestamp", "sparse_x", "all_x"]
    expected = [
        [2.0, [2.0, None], None, 2.0, [1.0, 2.0, None]],
        [1.0, [2.0, None], 8, 1.0, [1.0, 2.0, None]],
        [None, None, None, None, [1.0, 2.0, None]],
    ]
    assert [[row[name] for name in columns] for row in group.call("view", "v")] == expected

    for member, names in {"l": ["seen"], "r": ["later", "revision"]}.items():
        renames = [{"path": name, "name": f"new_{name}"} for name in names]
        lance.dataset(tmp_path / f"{member}.lance").alter_columns(*renames)
    group.call("repin")
    assert [[row[name] for name in columns] for row in group.call("view", "v")] == expected


def passes(con, folder, left_times, **options):
    """How often a join reads its 400,000 right rows."""
    times = np.arange(400_000)
    right = pa.table({"k": times * 0, "timestamp": times, "later": times + 5, "x": times})
    left = pa.table({"k": [0] * len(left_times), "timestamp": left_times})
    group = group_of(con, folder, l=left, r=right)
    group.call("add_relationship", "link", **JOIN, **options)
    group.call("add_view", "v", base="l", include=["r"])
    details = " ".join(group.column("detail", "explain", "v", measure=True))
    return float(re.findall(r"([\d.]+) passes", details)[0])


@pytest.mark.parametrize("options", [{}, {"direction": "nearest"}, {"steps": [-3, 0, 1]}])
def test_a_few_left_rows_read_a_few_right_rows(con, tmp_path, options):
    assert passes(con, tmp_path, [200_000, 200_100], known_at="later", **options) < 0.1


def test_spans_that_are_over_are_not_read_again(connect, tmp_path):
    con, times = connect(memory_limit="32MB"), np.arange(0, 400_000, 2)
    assert passes(con, tmp_path, times, type="temporal_interval", **SPAN) < 1.5


def test_an_interval_join_needs_no_relationship(group):
    group.call("add_relationship", "link", **JOIN)
    assert group.column("r_revision", "asof_join", **JOIN, **SPAN) == [1, 1, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_at": "nope"}, "in 'known_at'"),
        ({"known_at": "k"}, "which is not a time"),
        ({"left_known_at": "seen"}, "it needs 'known_at'"),
        ({"tie_by": "k"}, "cannot order ties"),
        (
            {"known_at": "later", "one_to_one": True, "direction": "nearest", "tolerance": 3},
            "cannot be combined with 'known_at'",
        ),
        (SPAN, "set type => 'temporal_interval'"),
        ({"matches": "list"}, "cannot take 'matches'"),
        ({"type": "temporal_interval", "right_start": "timestamp"}, "does not say where a span is"),
        ({"type": "temporal_interval", **SPAN, "tolerance": 3}, "cannot take 'tolerance'"),
        ({"type": "temporal_interval", **SPAN, "known_at": "later"}, "cannot take 'known_at'"),
        ({"type": "foreign_key", "known_at": "later"}, "cannot take 'known_at'"),
    ],
)
def test_bad_input_says_why(group, options, message):
    with pytest.raises(duckdb.Error, match=re.escape(message)):
        group.call("add_relationship", "link", **JOIN, **options)
