"""Resampling, interpolation, offsets, pairing and windows against naive references."""

import math
import random
import re
import statistics
from collections import defaultdict
from fractions import Fraction

import duckdb
import pyarrow as pa
import pytest
from groups import group_of

SCHEMA = pa.schema({"id": pa.int64(), "k": pa.string(), "timestamp": pa.int64(), "x": pa.float64()})


class Case:
    """Two random members, read in many small chunks. The first seeds are large enough to prune."""

    def __init__(self, connect, folder, seed):
        self.rng = rng = random.Random(seed)
        self.large = seed < 2
        keys, self.span = (
            (rng.choice([1, 3]), rng.choice([40, 900])) if not self.large else (90, 400)
        )
        self.left = self.rows(600, keys, seed % 3)
        self.right = self.rows(17_000 if self.large else rng.choice([30, 200]), keys, seed % 3)
        tables = {"l": self.left, "r": self.right}
        tables = {name: pa.Table.from_pylist(rows, SCHEMA) for name, rows in tables.items()}
        self.group = group_of(connect(), folder, 7_000 if self.large else 170, **tables)
        self.group.con = connect(threads=1 + seed % 2, memory_limit="16MB")
        self.by_key = defaultdict(list)
        for row in sorted(filter(usable, self.right), key=order):
            self.by_key[row["k"]].append(row)
        self.latest = rng.random() < 0.5
        self.tie_break = "latest" if self.latest else "earliest"

    def rows(self, count, keys, layout):
        def maybe(value):
            return None if self.rng.random() < 0.03 else value

        rng = self.rng
        rows = [
            (
                maybe(f"k{rng.randrange(keys)}"),
                maybe(rng.randrange(self.span) - 9),
                maybe(rng.random()),
            )
            for _ in range(count)
        ]
        if layout < 2:
            rows.sort(key=lambda row: (layout or row[0] or "", row[1] or 0))
        return [dict(zip(SCHEMA.names, (at, *row), strict=True)) for at, row in enumerate(rows)]

    def call(self, function, *arguments, **options):
        return self.group.call(function, *arguments, by=["k"], **options)

    def of_left(self, function, **options):
        rows = self.call(function, left="l", right="r", **options)
        return sorted(rows, key=lambda row: row["id"])

    def match(self, key, time, direction, tolerance, exact=True):
        if time is None:
            return None
        sign = -1 if self.latest else 1
        allowed = [
            row
            for row in self.by_key.get(key, [])
            if abs(lag := time - row["timestamp"]) <= tolerance
            and (exact or lag != 0)
            and {"backward": lag >= 0, "forward": lag <= 0, "nearest": True}[direction]
        ]

        def rank(row):
            return abs(time - row["timestamp"]), sign * row["timestamp"], sign * row["id"]

        return min(allowed, key=rank, default=None)

    def values(self, key, time, direction, tolerance, linear, exact=True):
        """The matched id, and x as it is matched or interpolated."""
        found = self.match(key, time, direction, tolerance, exact) or {"id": None, "x": None}
        if not linear:
            return found["id"], found["x"]
        a, b = (self.match(key, time, side, tolerance, exact) for side in ("backward", "forward"))
        if not a or not b or a["x"] is None or b["x"] is None:
            return found["id"], None
        weight = (time - a["timestamp"]) / ((b["timestamp"] - a["timestamp"]) or 1)
        return found["id"], a["x"] + (b["x"] - a["x"]) * weight


def usable(row):
    return row["k"] is not None and row["timestamp"] is not None


def order(row):
    return row["timestamp"], row["id"]


@pytest.fixture(params=range(6))
def case(request, connect, tmp_path):
    return Case(connect, tmp_path, request.param)


def test_offsets_and_interpolation_agree_with_the_reference(case):
    for linear, offsets in [(True, None), (False, [-7, 0, 3]), (True, [2, -30])]:
        direction = case.rng.choice(["backward", "forward", "nearest"])
        tolerance, shift = case.rng.choice([2, 1000]), case.rng.choice([0, -4, 11])
        exact = case.rng.random() < 0.7
        rows = case.of_left(
            "asof_join",
            direction=direction,
            tolerance=tolerance,
            tie_break=case.tie_break,
            allow_exact_match=exact,
            right_offset=shift,
            offsets=offsets,
            interpolate="linear" if linear else "none",
        )
        for left, row in zip(case.left, rows, strict=True):
            time = left["timestamp"]
            times = [None if time is None else time + at - shift for at in offsets or [0]]
            expected = [
                case.values(left["k"], at, direction, tolerance, linear, exact) for at in times
            ]
            ours = (
                zip(row["r_id"], row["r_x"], strict=True)
                if offsets
                else [(row["r_id"], row["r_x"])]
            )
            assert list(ours) == expected


def test_resampling_agrees_with_the_reference(case):
    directions = {
        "previous": "backward",
        "next": "forward",
        "nearest": "nearest",
        "linear": "backward",
    }
    for filtered in [False, True]:
        if filtered:
            for rows in case.by_key.values():
                rows[:] = [row for row in rows if row["x"] is not None and row["x"] < 0.3]
        method, tolerance = case.rng.choice(list(directions)), case.rng.choice([3, 1000])
        step = Fraction(case.rng.choice(["40", "33.3"] if case.large else ["1", "2.5"]))
        rows = case.call(
            "resample",
            "r",
            every=float(step),
            origin=3,
            stop=390,
            method=method,
            tolerance=tolerance,
            tie_break=case.tie_break,
            filter="x < 0.3" if filtered else None,
        )
        ticks = [math.floor(3 + k * step + Fraction(1, 2)) for k in range(-20, 400)]
        expected = [
            (key, tick, *case.values(key, tick, directions[method], tolerance, method == "linear"))
            for key, samples in sorted(case.by_key.items())
            for tick in ticks
            if samples and samples[0]["timestamp"] <= tick <= min(390, samples[-1]["timestamp"])
        ]
        assert sorted((row["k"], row["timestamp"], row["id"], row["x"]) for row in rows) == expected


def test_windows_agree_with_the_reference(case):
    calls = ["count(*)", "count(x)", "sum(x)", "avg(x)", "min(x)", "max(id)", "sum(id)", "max(k)"]
    calls += ["first(x)", "last(id)", "list(id)", "stddev(x)"]
    for closed in case.rng.sample(["both", "left", "right", "none"], 2):
        before, after = case.rng.choice([0, 2.5, 60]), case.rng.choice([0, 3])
        shift = case.rng.choice([0, 5])
        options = {"before": before, "after": after, "closed": closed, "right_offset": shift}
        rows = case.of_left("window", aggregates=calls, **options)
        for left, row in zip(case.left, rows, strict=True):
            inside = [
                it
                for it in (case.by_key.get(left["k"], []) if usable(left) else [])
                if -before <= (lag := it["timestamp"] + shift - left["timestamp"]) <= after
                and (lag != -before or closed in ("both", "left"))
                and (lag != after or closed in ("both", "right"))
            ]
            xs, ids = [it["x"] for it in inside if it["x"] is not None], [it["id"] for it in inside]
            expected = [len(ids), len(xs)]
            expected += [math.fsum(xs), math.fsum(xs) / len(xs), min(xs)] if xs else [None] * 3
            expected += (
                [max(ids), sum(ids), left["k"], inside[0]["x"], ids[-1], ids] if ids else [None] * 6
            )
            expected += [pytest.approx(statistics.stdev(xs), rel=1e-12) if xs[1:] else None]
            assert list(row.values())[4:] == expected


def test_pairing_agrees_with_the_reference_whatever_the_filter(case):
    tolerance, exact = case.rng.choice([1, 6]), case.rng.random() < 0.7
    sign, pairs = -1 if case.latest else 1, []
    for left in filter(usable, case.left):
        for right in case.by_key.get(left["k"], []):
            distance = abs(left["timestamp"] - right["timestamp"])
            if distance <= tolerance and (exact or distance):
                rank = [sign * part for part in (*order(left), *order(right))]
                pairs.append((distance, rank, left["id"], right["id"]))
    expected, taken = {}, set()
    for *_, left, right in sorted(pairs):
        if left not in expected and right not in taken:
            expected[left] = right
            taken.add(right)
    options = {"direction": "nearest", "tolerance": tolerance, "tie_break": case.tie_break}
    for condition, count in [(None, 600), ("id IN (7, 100, 101, 333)", 4)]:
        rows = case.of_left(
            "asof_join", one_to_one=True, allow_exact_match=exact, filter=condition, **options
        )
        assert len(rows) == count
        assert [row["r_id"] for row in rows] == [expected.get(row["id"]) for row in rows]


def test_a_pair_depends_on_rivals_far_away(con, tmp_path):
    # Each gap is shorter than the one before, so the last pair decides all the others.
    times = [sum(1000 - step for step in range(count)) for count in range(201)]
    group = group_of(
        con, tmp_path, l=pa.table({"timestamp": times[::2]}), r=pa.table({"timestamp": times[1::2]})
    )
    options = {"direction": "nearest", "tolerance": 1000, "one_to_one": True}
    rows = group.call("asof_join", left="l", right="r", filter="timestamp < 2000", **options)
    assert [row["r_timestamp"] for row in rows] == [None, 1000]


def test_thirty_hertz_never_drifts(con, tmp_path):
    times = pa.array([0, 3600 * 10**9], pa.timestamp("ns"))
    group = group_of(con, tmp_path, m=pa.table({"timestamp": times}))
    source = f"lance_group_resample('{group.path}', 'm', rate => 30)"
    query = f"SELECT epoch_ns(timestamp) FROM {source} ORDER BY 1"
    ticks = [tick for (tick,) in con.sql(query).fetchall()]
    assert (len(ticks), ticks[2], ticks[3], ticks[108_000]) == (
        108_001,
        66_666_667,
        10**8,
        3600 * 10**9,
    )


def test_a_value_has_no_effect_once_it_has_left_the_window(con, tmp_path):
    values = [1e300, 1, 2, math.nan, 3, 4, math.inf, 5, 5]
    group = group_of(con, tmp_path, m=pa.table({"timestamp": range(9), "x": values}))
    rows = group.call("window", left="m", right="m", before=1, aggregates=["sum(x)", "stddev(x)"])
    assert (
        str([row["m_sum_x"] for row in rows])
        == "[1e+300, 1e+300, 3.0, nan, nan, 7.0, inf, inf, 10.0]"
    )
    assert [rows[at]["m_stddev_x"] for at in (2, 8)] == [math.sqrt(0.5), 0]


def test_offsets_stay_inside_their_key(con, tmp_path):
    wide = [letter * 5000 for letter in "abcd"]
    table = pa.table(
        {"e": [0, 0, 1, 1], "timestamp": [0, 1, 0, 1], "v": list("abcd"), "wide": wide}
    )
    group = group_of(con, tmp_path, m=table)
    options = {"left": "m", "right": "m", "by": ["e"], "offsets": [-1, 0]}
    assert group.column("m_v", "asof_join", **options)[2:] == [[None, "c"], ["c", "d"]]
    assert group.column("m_wide", "asof_join", output="inner", **options) == [wide[:2], wide[2:]]


@pytest.fixture
def poses(con, tmp_path):
    """A quarter turn about z in one second, the second quaternion with its sign flipped."""
    turn = [[0.0, 0.0, 0.0, 1.0], [0.0, 0.0, -math.sqrt(0.5), -math.sqrt(0.5)]]
    table = {
        "header": [{"stamp": 0.0, "frame": "a"}, {"stamp": 1.0, "frame": "b"}],
        "pose": [
            {"at": {"x": 2.0 * x}, "q": dict(zip("xyzw", q, strict=True)), "seq": 7}
            for x, q in enumerate(turn)
        ],
        "v": pa.array([[0, 4], [8, 0]], pa.list_(pa.float32(), 2)),
        "joints": [[1.0], [3.0]],
        "q": pa.array(turn, pa.list_(pa.float64(), 4)),
    }
    return group_of(
        con, tmp_path, m=pa.table(table), n=pa.table({"timestamp": [0, 10**12], "k": ["a", "a"]})
    )


def test_vectors_structs_and_quaternions_are_interpolated(poses):
    options = {
        "time": "header.stamp",
        "every": 0.25,
        "method": "linear",
        "quaternions": ["q", "pose.q"],
    }
    row = poses.call("resample", "m", **options)[1]
    turned = pytest.approx([0, 0, math.sin(math.pi / 16), math.cos(math.pi / 16)])
    assert (list(row["q"]), list(row["pose"].pop("q").values())) == (turned, turned)
    assert row["pose"] == {"at": {"x": 0.5}, "seq": 7}
    assert (row["header"], list(row["v"]), row["joints"]) == (
        {"stamp": 0.25, "frame": "a"},
        [2, 3],
        [1.5],
    )
    unmatched = poses.call("resample", "m", tolerance=0.1, **options)[1]
    assert (unmatched["header"], unmatched["v"]) == ({"stamp": 0.25, "frame": None}, None)


def test_views_keep_their_options_in_the_spec(poses):
    grid = {
        "time": "header.stamp",
        "time_unit": "s",
        "rate": "30000/1001",
        "start": "1970-01-01 00:00:00.5",
    }
    window = {"before": 5, "closed": "left", "aggregates": ['max("k") AS "the k"']}
    poses.call("add_view", "grid", type="temporal_resample", base="m", **grid)
    poses.call("add_relationship", "self", left="n", right="n", offsets=[-1, 0], right_offset=-2)
    poses.call("add_view", "near", type="temporal_window", base="n", include=["n"], **window)
    version = poses.version()
    poses.call("apply", poses.column("spec", "spec")[0])
    assert poses.version() == version
    assert poses.call("view", "grid") == poses.call("resample", "m", **grid) != []
    assert poses.column("the k", "view", "near") == ["a", "a"]


JOIN = {"left": "n", "right": "n"}
LINEAR = {"time": "header.stamp", "every": 1, "method": "linear"}


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        ("resample", ["n"], {"every": 0}, "a step must be positive"),
        ("resample", ["n"], {"rate": -30}, "expected a positive number"),
        ("resample", ["n"], {}, "either 'every' or 'rate'"),
        ("resample", ["n"], {"rate": 30}, "time_unit"),
        ("resample", ["n"], {"every": 0.5}, "choose a longer step"),
        ("resample", ["n"], {"every": 1, "by": ["k"]}, "key 'a' runs from 0 to 1000000000000"),
        ("resample", ["m"], LINEAR | {"quaternions": ["v"]}, "four floats"),
        ("asof_join", [], JOIN | {"interpolate": "linear"}, "nothing to interpolate"),
        ("asof_join", [], JOIN | {"one_to_one": True}, "'nearest' and a tolerance"),
        ("window", [], JOIN | {"before": 1, "aggregates": ["mode(k)"]}, "unknown aggregate"),
        ("window", [], JOIN | {"before": 1, "aggregates": ["avg(k)"]}, "cannot take"),
        ("window", [], JOIN | {"before": -1}, "cannot be negative"),
        ("add_view", ["v"], {"base": "n", "every": 1}, "set type => 'temporal_resample'"),
    ],
)
def test_bad_input_says_why(poses, function, arguments, options, message):
    with pytest.raises(duckdb.Error, match=re.escape(message)):
        poses.call(function, *arguments, **options)
