"""The alignment report, against its definition written out naively."""

import math
import random
from itertools import pairwise

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, write

CAUSES = ["null", "no_key", "no_candidate", "tolerance", "taken"]


def percentile(ordered, percent, among=None):
    return ordered[math.ceil(percent * (among or len(ordered)) / 100) - 1] if ordered else None


def naive_side(side, rows):
    times = [time for _, time in rows if time is not None]
    distinct = sorted(set(times))
    gaps = [{"start": a, "length": b - a} for a, b in pairwise(distinct)]
    gaps = sorted(gaps, key=lambda gap: -gap["length"])[:10]
    figures = {
        "rows": len(rows),
        "rate": (len(distinct) - 1) / (distinct[-1] - distinct[0]) if gaps else None,
        "max_gap": gaps[0]["length"] if gaps else None,
        "gaps": gaps,
        "duplicates": len(times) - len(distinct),
        "backward_jumps": sum(b < a for a, b in pairwise(times)),
        "first": min(times, default=None),
        "last": max(times, default=None),
    }
    return {f"{side}_{name}": value for name, value in figures.items()}


def naive_key(left, right, direction, tolerance, allow_exact_match):
    """The figures of one key, and the lags of its matches."""
    theirs = [time for _, time in right if time is not None]
    missed, lags = dict.fromkeys(CAUSES, 0), []
    for _, time in left:
        if time is None or not theirs:
            missed["null" if time is None else "no_key"] += 1
            continue
        found = [time - other for other in theirs if allow_exact_match or other != time]
        sign = {"backward": 1, "forward": -1, "nearest": 0}[direction]
        found = [lag for lag in found if lag * sign >= 0]
        missed["no_candidate"] += not found
        lags += [min(found, key=lambda lag: (abs(lag), lag))] if found else []
    matched = [lag for lag in lags if tolerance is None or abs(lag) <= tolerance]
    missed["tolerance"] = len(lags) - len(matched)
    needed, distances = sorted(map(abs, lags)), sorted(map(abs, matched))
    among = len(left) if len(lags) >= 0.99 * len(left) else None
    figures = {
        "matched": len(matched),
        "match_rate": len(matched) / len(left) if left else None,
        "tolerance_99": str(percentile(needed, 99, among)) if needed else None,
        "lag_max": percentile(distances, 100),
        **{f"lag_p{percent}": percentile(distances, percent) for percent in (50, 90, 99)},
        **{f"missed_{cause}": count for cause, count in missed.items()},
        **naive_side("left", left),
        **naive_side("right", right),
    }
    return figures, matched


def random_rows(chance, keys):
    def maybe(value):
        return None if chance.random() < nulls else value

    nulls, span = chance.choice([0, 0, 0.1]), chance.choice([20, 5000])
    count = chance.choice([0, 3, 60, 300])
    rows = [(maybe(chance.choice(keys)), maybe(chance.randrange(span))) for _ in range(count)]
    return sorted(rows, key=lambda row: row[1] or 0) if chance.random() < 0.5 else rows


@pytest.mark.parametrize("seed", range(8))
def test_random_streams_give_the_naive_figures(con, tmp_path, seed):
    chance, group = random.Random(seed), Group(con, tmp_path)
    left, right = random_rows(chance, "abc"), random_rows(chance, "bcd")
    for name, rows in [("l", left), ("r", right)]:
        kind = chance.choice([pa.int32(), pa.int64(), pa.uint64(), pa.float64()])
        keys = pa.array([key for key, _ in rows], pa.string())
        table = pa.table({"k": keys, "timestamp": pa.array([time for _, time in rows], kind)})
        lance.write_dataset(table, tmp_path / f"{name}.lance", max_rows_per_file=100)
    spec = "members: {l: l.lance, r: r.lance}\nrelationships: {near: {left: l, right: r, by: [k]}}"
    group.call("apply", spec)
    for direction in ["backward", "forward", "nearest"]:
        options = {
            "direction": direction,
            "tolerance": chance.choice([None, 0, 2, 40]),
            "allow_exact_match": chance.random() < 0.5,
        }
        report = {row["k"]: row for row in group.call("report", "near", **options)}
        keys = {key for key, _ in left + right}
        assert list(report) == sorted(keys, key=lambda key: key or "z")
        for key, row in report.items():
            ours, theirs = ([it for it in rows if it[0] == key] for rows in (left, right))
            if key is None:
                assert (row["missed_null"], row["right_rows"]) == (len(ours), len(theirs))
                continue
            expected, lags = naive_key(ours, theirs, **options)
            assert {name: row[name] for name in expected} == expected
            assert (row["unit"], row["lag_error"]) == (None, 0)
            bins = row["lag_bins"]
            inside = [sum(it["low"] <= lag < it["high"] for lag in lags) for it in bins[:-1]]
            inside += [sum(it["low"] <= lag <= it["high"] for lag in lags) for it in bins[-1:]]
            assert ([it["count"] for it in bins], sum(inside)) == (inside, len(lags))


def test_little_memory_keeps_gaps_exact_and_lags_within_their_error(connect, tmp_path):
    chance, count = random.Random(1), 60_000
    lags = [chance.randrange(10**8) for _ in range(count)]
    order = chance.sample(range(count), count)
    right = [at * 10**9 - lags[at] for at in order]
    write(tmp_path / "l.lance", timestamp=[at * 10**9 for at in range(count)])
    write(tmp_path / "r.lance", timestamp=right + right[:7])
    reports = []
    for threads in (1, 3):
        group = Group(connect(threads=threads), tmp_path)
        group.call("apply", "members: {l: l.lance, r: r.lance}")
        group.con.execute("SET memory_limit = '6MB'")
        reports += group.call("report", None, left="l", right="r")
    row = reports[0]
    assert reports[1] == row
    expected = naive_side("right", [(None, time) for time in right + right[:7]])
    assert {name: row[name] for name in expected} == expected
    assert 0 < row["lag_error"] < 0.001
    for percent in (50, 90, 99):
        exact = percentile(sorted(lags), percent)
        assert exact <= row[f"lag_p{percent}"] <= exact * (1 + row["lag_error"])


@pytest.fixture
def robot(con, tmp_path):
    """Frames every 100 ms with a nested stamp in microseconds, and samples in float seconds."""
    stamps = pa.array([100_000 * at for at in range(1, 201)], pa.timestamp("us"))
    header = pa.StructArray.from_arrays([stamps], ["stamp"])
    write(tmp_path / "l.lance", header=header, matched=pa.array([1, 2] * 100, pa.int8()))
    seconds = [at / 10 - at * 1e-5 for at in range(1, 201)]
    write(tmp_path / "r.lance", timestamp=[*seconds, 0.0], matched=[1, 2] * 100 + [300])
    group = Group(con, tmp_path)
    group.call("apply", "members: {l: l.lance, r: r.lance}")
    options = {"left_time": "header.stamp", "right_unit": "s", "tolerance": "1ms"}
    group.call("add_relationship", "near", left="l", right="r", by=["matched"], **options)
    return group


def test_figures_are_in_seconds_and_the_suggested_tolerance_works(robot):
    first, second, third = robot.call("report", "near")
    assert [row["key_matched"] for row in (first, second, third)] == [1, 2, 300]
    assert (second["match_rate"], second["lag_max"], second["unit"]) == (0.5, 0.001, "s")
    assert (second["left_rate"], second["left_max_gap"]) == (pytest.approx(5), 0.2)
    assert second["lag_histogram"].split()[::2] == ["20us", "1ms"]
    assert second["tolerance_99"] == "1980us"
    assert robot.column("match_rate", "report", "near", tolerance="1980us")[1] == 0.99
    assert robot.column("match_rate", "report", "near", tolerance="1979us")[1] == 0.98


def test_a_filter_selects_the_left_rows_and_their_keys(robot):
    assert robot.column("left_rows", "report", "near", filter="matched = 2") == [100]


def test_a_clock_offset_moves_the_lags(robot):
    row = robot.call("report", "near", right_offset="-500ns", offsets=["-1s", "0s"])[1]
    assert (row["tolerance_99"], row["matched"]) == ("1980500ns", 49)


def test_rows_that_lose_their_match_to_another_are_counted(con, tmp_path):
    write(tmp_path / "l.lance", timestamp=[10, 13, 50])
    write(tmp_path / "r.lance", timestamp=[11])
    group = Group(con, tmp_path)
    group.call("apply", "members: {l: l.lance, r: r.lance}")
    options = {"direction": "nearest", "tolerance": 5, "one_to_one": True}
    (row,) = group.call("report", None, left="l", right="r", **options)
    figures = ["matched", "missed_taken", "missed_tolerance", "lag_max"]
    assert [row[name] for name in figures] == [1, 1, 1, 1]


def test_only_as_of_relationships_have_a_report(robot):
    robot.call("add_relationship", "fk", left="l", right="r", type="foreign_key", by=["matched"])
    with pytest.raises(duckdb.Error, match="'fk' has no alignment report"):
        robot.call("report", "fk")
    with pytest.raises(duckdb.Error, match=r"'nearr' does not exist.*near"):
        robot.call("report", "nearr")
