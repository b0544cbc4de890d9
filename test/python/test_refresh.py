"""A refreshed copy equals a full rebuild, and `changes` equals the difference of two versions."""

import random
from collections import Counter

import lance
import numpy as np
import pyarrow as pa
import pytest
from workers import SOAK

import lance_group
from lance_group import LanceGroupError

# Wide enough that a few hundred rows make several fragments of a copy.
WIDTH = 8192
SPEC = """
members: {frames: frames.lance, imu: imu.lance, episodes: episodes.lance}
relationships:
  near: {left: frames, right: imu, by: [k], tolerance: 6}
views:
  plain: {base: frames, include: [imu]}
  inner: {base: frames, joins: {imu: {by: [k], tolerance: 2, output: inner, direction: nearest}}}
  endless: {base: frames, joins: {imu: {by: [k], direction: forward, filter: v % 3 > 0}}}
  linear: {base: frames, joins: {imu: {by: [k], interpolate: linear}}}
  paired:
    base: frames
    joins: {imu: {by: [k], one_to_one: true, tolerance: 5, direction: nearest}}
  steps: {base: frames, joins: {imu: {by: [k], steps: [-2, 0, 1]}}}
  shifted: {base: frames, joins: {imu: {by: [k], offsets: [-40, 30], tolerance: 9}}}
  windows: {base: frames, joins: {imu: {by: [k], before: 25, aggregates: [count(*), sum(v)]}}}
  ticks: {type: temporal_resample, base: frames, by: [k], every: 13}
  known: {base: frames, joins: {imu: {by: [k], known_at: arrived, tolerance: 50}}}
  prevailing:
    base: frames
    joins: {imu: {by: [k], before: 3, aggregates: [avg(v)], prevailing: true}}
  over:
    base: plain
    joins: {episodes: {type: foreign_key, by: [k]}}
    result_filter: episodes_good
"""
VIEWS = ["plain", "inner", "endless", "linear", "paired", "steps", "shifted", "windows"]
VIEWS += ["ticks", "over", "known", "prevailing"]
CHANGES = ["episode", "late", "frame", "delete", "forget", "merge", "label", "optimize", "restore"]


def frames(key, times):
    pixels = pa.FixedSizeListArray.from_arrays(np.zeros(len(times) * WIDTH, "f4"), WIDTH)
    return pa.table({"k": [key] * len(times), "timestamp": times, "pixels": pixels})


def imu(chance, key, times):
    values = [float(chance.randrange(1000)) for _ in times]
    arrived = [time + chance.randrange(20) for time in times]
    return pa.table({"k": [key] * len(times), "timestamp": times, "v": values, "arrived": arrived})


def episode(chance, key):
    return {
        "frames": frames(key, sorted(chance.sample(range(600), 50))),
        "imu": imu(chance, key, sorted(chance.choices(range(600), k=120))),
        "episodes": pa.table({"k": [key], "good": [chance.random() < 0.8]}),
    }


def create(folder, chance, keys=5):
    group, episodes = lance_group.create_group(folder), [episode(chance, k) for k in range(keys)]
    with group.edit() as edit:
        for name in episodes[0]:
            edit.write_member(name, pa.concat_tables(it[name] for it in episodes))
    return group.apply(SPEC)


def change(group, chance, step):
    key, times = chance.randrange(5), chance.sample(range(-20, 620), 2)
    start = chance.randrange(600)
    span = f"k = {key} AND timestamp BETWEEN {start} AND {start + 30}"
    match chance.choice(
        ["episode", "late", "frame", "delete", "forget", "merge", "label", "optimize", "restore"]
    ):
        case "episode":
            with group.edit() as edit:
                for name, rows in episode(chance, 100 + step).items():
                    edit.write_member(name, rows, mode="append")
        case "late":
            group.write_member("imu", imu(chance, key, times), mode="append")
        case "frame":
            group.write_member("frames", frames(key, times), mode="append")
        case "delete":
            group.delete([chance.choice(["frames", "imu"])], span)
        case "forget":
            group.delete("*", f"k = {key}")
        case "merge":
            rows = imu(chance, key, list(range(start, start + 9)))
            group.write_member("imu", rows, mode="merge", key=["k", "timestamp"])
        case "label":
            rows = {"k": [key], "good": [chance.random() < 0.5]}
            group.write_member("episodes", rows, mode="merge", key=["k"])
        case "optimize":
            group.optimize()
        case "restore":
            group.restore(chance.randint(3, group.version))


def tuples(rows):
    table = rows.select(name for name in rows.schema.names if name != "pixels").to_table()
    return [repr(tuple(row.values())) for row in table.to_pylist()]


def refresh(con, group, view):
    call = "SELECT rows_written, rows_reused, rewrite_reason FROM lance_group_materialize(?, ?)"
    return con.execute(call, [group.uri, view]).fetchone()


@pytest.mark.parametrize("seed", range(20 if SOAK else 2))
def test_random_histories(con, tmp_path, seed):
    chance, reused = random.Random(seed), Counter()
    group, views, past = create(tmp_path / "g", chance), VIEWS[seed % 2 :: 2], []
    for step in range(25 if SOAK else 9):
        # A view is joined from its members while its copy is stale.
        now = {name: tuples(group.view(name)) for name in views}
        now["imu"] = tuples(group.scan("imu"))
        for version, then in past[-1:] + chance.sample(past, min(len(past), 1)):
            for name in now:
                found, (old, new) = (
                    group.changes(name, version),
                    map(Counter, (then[name], now[name])),
                )
                kinds = found.select("change").to_table()["change"].to_pylist()
                rows = Counter(
                    zip(kinds, tuples(found.select(found.schema.names[1:])), strict=True)
                )
                expected = {("insert", row): count for row, count in (new - old).items()}
                expected |= {("delete", row): count for row, count in (old - new).items()}
                assert rows == expected, (step, name, version)
        for name in views:
            written, kept, _ = refresh(con, group, name)
            reused[name] += kept * (written > 0)
            assert written + kept == len(now[name]), (step, name)
        group = lance_group.open_group(group.uri)
        assert set(group.views()["freshness"].drop_null().to_pylist()) == {"fresh"}
        assert {name: tuples(group.view(name)) for name in views} | {"imu": now["imu"]} == now
        past.append((group.version, now))
        change(group, chance, step)

    assert all(reused[name] for name in views), reused
    for version, then in past:
        earlier = lance_group.open_group(group.uri, version=version)
        assert all(tuples(earlier.view(name)) == then[name] for name in views), version
    group.materialize(views[0]).expire(keep_last=1)
    expected = tuples(group.view(views[0]))
    group.vacuum(older_than="0s")
    assert tuples(group.view(views[0])) == expected
    assert all(group.verify(deep=True)["ok"].to_pylist())


def test_a_late_row_rewrites_little_and_is_shown_as_an_update(con, tmp_path):
    chance = random.Random(0)
    group = create(tmp_path / "g", chance, keys=12)
    assert refresh(con, group, "plain") == (600, 0, "the view had no copy")
    assert refresh(con, group, "plain") == (0, 600, None)
    frame = group.scan("frames", filter="k = 3").select("k", "timestamp").take([49])
    late = frame.append_column("v", [[-1.0]]).append_column("arrived", [[0]])
    group.tag("before").write_member("imu", late, mode="append")

    changes = group.changes("plain", "before", key=["k", "timestamp"]).to_table()
    assert changes["change"].to_pylist() == ["update_before", "update_after"]
    assert changes["timestamp"].to_pylist() == frame["timestamp"].to_pylist() * 2
    assert changes["imu_v"][1].as_py() == -1
    written, kept, reason = refresh(con, group, "plain")
    assert (0 < written < 100, written + kept, reason) == (True, 600, None)
    copy = lance.dataset(tmp_path / "g" / "plain.lance").to_table(columns=["imu_v"])
    assert copy["imu_v"][199].as_py() == -1

    group.apply(SPEC.replace("tolerance: 6", "tolerance: 7"))
    written, kept, reason = refresh(con, group, "plain")
    assert (written, kept, reason) == (600, 0, "a relationship that the view uses changed")


def test_changes_of_what_only_one_version_has(tmp_path):
    group = lance_group.create_group(tmp_path / "g").write_member("a", {"x": [1, 1]})
    assert group.changes("a", 1).to_table().to_pydict() == {"change": ["insert"] * 2, "x": [1, 1]}
    group.write_member("a", {"x": [1], "change": ["yes"]}, mode="overwrite")
    found = group.changes("a", 2).to_table().to_pydict()
    assert found["_change"] == ["delete", "delete", "insert"]
    assert found["change"] == [None, None, "yes"]
    with pytest.raises(LanceGroupError, match="'b' does not exist"):
        group.changes("b", 1)
    with pytest.raises(LanceGroupError, match="'y' does not exist"):
        group.changes("a", 2, key="y")
