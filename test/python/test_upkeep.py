"""A group over years: changing rows, transactions, checks, compaction, vacuum and export."""

import os
import random
import shutil
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import Group, write
from workers import SOAK

import lance_group
from lance_group import BrokenPinError, InvalidError


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "g"


@pytest.fixture
def group(folder):
    with lance_group.create_group(folder).edit() as edit:
        edit.write_member("camera", {"episode": [1, 2], "timestamp": [10, 10]})
        edit.write_member("imu", {"episode": [2, 1], "timestamp": [9, 9], "x": [100, 1]})
        edit.add_relationship("near", "camera", "imu", by=["episode"], tolerance=5)
        edit.add_view("both", "camera", ["imu"])
    return lance_group.open_group(folder)


def sample(episode, timestamp, x):
    return {"episode": [episode], "timestamp": [timestamp], "x": [x]}


def column(rows, name="x"):
    return rows.to_table()[name].to_pylist()


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def tidy(group):
    group.expire(keep_last=1)
    return {Path(path) for path in group.vacuum(older_than="0s")["path"].to_pylist()}


@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_random_changes_agree_with_a_list_and_spare_tagged_versions(folder, seed):
    chance, rows, tagged = random.Random(seed), [(0, 0)], {}
    group = lance_group.create_group(folder).write_member("a", {"k": [0], "x": [0]})
    for x in range(1, 120 if SOAK else 30):
        keys = chance.sample(range(12), chance.randint(1, 4))
        new, data = [(k, x) for k in keys], {"k": keys, "x": [x] * len(keys)}
        kept = [row for row in rows if row[0] not in keys]
        match chance.choice(["append", "merge", "delete", "optimize", "sort", "tag", "restore"]):
            case "append":
                group.write_member("a", data, mode="append")
                rows = rows + new
            case "merge":
                group.write_member("a", data, mode="merge", key=["k"])
                rows = kept + new
            case "delete":
                group.delete("a", f"k IN ({', '.join(map(str, keys))})")
                rows = kept
            case "optimize":
                tidy(group.optimize())
            case "sort":
                group.optimize(order_by=["k"])
                rows = sorted(rows, key=lambda row: row[0])
            case "tag":
                group.tag(f"t{x}")
                tagged[f"t{x}"] = rows
            case "restore" if tagged:
                name = chance.choice(sorted(tagged))
                group.restore(name).repin()
                rows = tagged[name]
        for name, expected in [(group.version, rows), *tagged.items()]:
            table = lance_group.open_group(folder, version=name).scan("a").to_table()
            assert [(row["k"], row["x"]) for row in table.to_pylist()] == expected
    assert all(group.verify(deep=True)["ok"].to_pylist())
    lance.dataset(folder / "a.lance").validate()


def test_a_sort_that_was_rolled_back_does_not_return(group):
    before = group.version
    assert column(group.optimize(order_by=["episode"]).scan("imu")) == [1, 100]
    assert column(group.restore(before).repin().scan("imu")) == [100, 1]


def test_a_member_elsewhere_is_not_changed(group, tmp_path):
    write(tmp_path / "theirs.lance", episode=[1])
    group.add_member("theirs", tmp_path / "theirs.lance")
    before = files(tmp_path)
    for change in (lambda: group.delete("*", "episode = 1"), lambda: group.optimize(["theirs"])):
        with pytest.raises(InvalidError, match="outside the group's folder"):
            change()
    assert files(tmp_path) == before
    assert column(group.delete("*", "episode = 2").scan("imu")) == [1]


def test_a_transaction_is_its_connections_own_and_builds_on_other_commits(group, folder, connect):
    ours, theirs = Group(connect(), folder), Group(connect(), folder)
    ours.call("begin")
    ours.call("delete", "imu", filter="x > 50")
    assert (ours.values("imu"), theirs.values("imu")) == ([1], [100, 1])
    group.write_member("imu", sample(1, 8, 2), mode="append")
    ours.call("commit")
    assert (theirs.values("imu"), theirs.version()) == ([1, 2], 4)

    ours.call("begin")
    ours.call("delete", "imu", filter="true")
    ours.con.close()
    theirs.call("repin")
    assert (theirs.values("imu"), theirs.version()) == ([1, 2], 4)


def test_a_transaction_keeps_its_files_from_a_vacuum_until_it_rolls_back(group, folder, con):
    sql, before = Group(con, folder), files(folder)
    (folder.parent / "rows.csv").write_text("x\n1\n")
    sql.call("begin")
    sql.call("import", "more", folder.parent / "rows.csv")
    assert tidy(group) == set()
    sql.call("rollback")
    assert files(folder) == before


@pytest.mark.parametrize(
    ("target", "rule", "problem"),
    [
        ("imu", {"condition": "x > 0"}, r"false for 1 of the rows of 'imu', such as .*x = -5"),
        ("imu", {"unique_key": ["episode", "timestamp"]}, r"1 of .* \(episode = 1, timestamp = 9"),
        ("both", {"condition": "imu_x > 0"}, r"false for 1 of the rows of 'both'.*imu_x = -5"),
        (
            "near",
            {"min_match_rate": 0.9},
            r"1 of the 3 rows of 'camera' have no match.*episode = 3",
        ),
    ],
)
def test_a_check_stops_a_bad_commit(group, folder, target, rule, problem):
    def spoil():
        edit = group.edit().write_member("imu", sample(1, 9, -5), mode="append")
        edit.write_member("camera", {"episode": [3], "timestamp": [1]}, mode="append").commit()

    group.add_check("sound", target, **rule)
    group.write_member("imu", sample(1, 7, 3), mode="append")
    assert group.apply(group.spec()).version == 4
    before = files(folder)
    with pytest.raises(InvalidError, match=f"check 'sound' fails: .*{problem}"):
        spoil()
    assert files(folder) == before

    assert group.checks()["target"].to_pylist() == [target]
    group.drop("sound")
    spoil()
    with pytest.raises(InvalidError, match=problem):
        group.add_check("sound", target, **rule)


def test_a_check_on_a_member_reads_only_the_new_rows(group, folder):
    group.drop("both").drop("near").add_check("sound", "imu", condition="x > 0")
    shutil.rmtree(folder / "imu.lance/data")
    assert group.write_member("imu", sample(1, 7, 3), mode="append").version == 6


def test_compaction_keeps_a_correction_after_a_large_fragment(group, folder):
    many = np.arange(600_000)
    group.write_member("imu", sample(1, 1, 0), mode="append")
    group.write_member("imu", {"episode": many + 9, "timestamp": many, "x": many}, mode="append")
    group.write_member("imu", sample(2, 9, 7), mode="append")
    before = group.scan("imu").to_table()
    large = lance.dataset(folder / "imu.lance").get_fragments()[2].data_files()[0].path
    version = group.optimize().version
    assert group.scan("imu").to_table() == before
    assert column(group.view("both"), "imu_x") == [1, 7]
    fragments = lance.dataset(folder / "imu.lance").get_fragments()
    assert (len(fragments), fragments[1].data_files()[0].path) == (3, large)
    assert group.optimize().version == version


def test_sorting_changes_no_match(group):
    group.write_member("imu", sample(2, 9, 7), mode="append")
    with pytest.raises(InvalidError, match="could change the matches of relationship 'near'"):
        group.optimize(["imu"], order_by=["x"])
    version = group.optimize(order_by="auto").version
    assert (column(group.scan("imu")), column(group.view("both"), "imu_x")) == ([1, 100, 7], [1, 7])
    assert group.optimize(order_by="auto").version == version


def test_a_sort_larger_than_its_memory_is_stable(folder):
    count = 30_000
    keys = np.random.default_rng(0).integers(0, 50, count)
    wide = pa.array([bytes(5000)] * count, pa.large_binary())
    group = lance_group.create_group(folder, memory_limit=128 << 20)
    group.write_member("a", {"k": keys, "x": np.arange(count), "wide": wide})
    group.optimize(order_by=["k"])
    assert column(group.scan("a").select(["x"])) == np.argsort(keys, kind="stable").tolist()


def test_rewritten_rows_keep_their_types(folder, tmp_path):
    columns = {
        "k": pa.array([2, 1]),
        "image": lance.blob_array([b"a" * 100_000, None]),
        "json": pa.array(['{"a":1}', None], pa.json_()),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "word": pa.array(["b", "a"]).dictionary_encode(),
        "header": pa.array([{"stamp": 2}, {"stamp": 1}]),
    }
    group = lance_group.create_group(folder)
    for _ in range(2):
        group.write_member("a", pa.table(columns), mode="append")
    rows, schema = group.scan("a").to_table().to_pylist(), group.dataset("a").schema
    assert group.optimize().scan("a").to_table().to_pylist() == rows
    group.optimize(order_by=["header.stamp"])
    tidy(group)
    for it in (group, group.export(tmp_path / "out")):
        assert it.scan("a").to_table().to_pylist() == sorted(rows, key=lambda row: row["k"])
        assert it.dataset("a").schema.types == schema.types


def test_vacuum_takes_only_what_the_group_wrote_and_nothing_needs(group, folder):
    group.tag("first")
    for x in (2, 3, 4):
        group.write_member("imu", sample(1, 9, x), mode="overwrite")
    lance.dataset(folder / "imu.lance").tags.create("theirs", 3)
    for x in (1, 2):
        write(folder / "owned.lance", x=[x])
    group.add_member("owned", "owned.lance")
    strays = [folder / f"{name}.lance/data/{'a' * 50}.lance" for name in ("imu", "killed")]
    for path in [*strays, folder / "imu.lance/data/mine.lance", folder / "notes.txt"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
        os.utime(path, (path.stat().st_mtime - 60,) * 2)

    before = files(folder)
    assert group.vacuum().num_rows == 0
    assert group.vacuum(older_than="0s", dry_run=True)["path"].to_pylist() == list(map(str, strays))
    assert files(folder) == before
    group.expire(keep_last=1)
    before = files(folder)
    gone = tidy(group)
    assert gone == before - files(folder)
    kinds = sorted(path.suffix for path in gone - set(strays))
    assert kinds == [".json", ".lance", ".manifest", ".txn"]
    assert group.history()["readable"].to_pylist() == [True, True, False, True, True, True]
    with pytest.raises(BrokenPinError):
        column(lance_group.open_group(folder, version=3).scan("imu"))
    assert column(lance_group.open_group(folder, version="first").scan("imu")) == [100, 1]


def test_vacuum_follows_no_link_out_of_the_folder(group, folder, tmp_path):
    group.write_member("imu", sample(1, 9, 2), mode="overwrite").expire(keep_last=1)
    shutil.move(folder / "imu.lance", tmp_path / "moved")
    (folder / "imu.lance").symlink_to(tmp_path / "moved")
    before = files(tmp_path / "moved")
    group.vacuum(older_than="0s")
    assert files(tmp_path / "moved") == before


def test_an_export_stands_alone(group, folder, tmp_path):
    write(tmp_path / "lenses.lance", lens=["wide"])
    group.add_member("lenses", tmp_path / "lenses.lance", description="all of them")
    group.add_check("sound", "imu", condition="x > 0").materialize("both")
    part = group.export(tmp_path / "part", filter="episode = 2")
    with pytest.raises(lance_group.AlreadyExistsError):
        group.export(tmp_path / "part")
    shutil.rmtree(folder)
    shutil.rmtree(tmp_path / "lenses.lance")
    assert column(part.view("both"), "imu_x") == [100]
    assert column(part.scan("lenses"), "lens") == ["wide"]
    assert part.members()["description"].to_pylist() == [None, None, "all of them"]
    assert part.verify(deep=True)["ok"].to_pylist() == [True] * 6


def test_a_check_follows_a_renamed_column(tmp_path):
    group = lance_group.create_group(tmp_path / "g").write_member("m", {"x": [1]})
    group.add_check("sane", "m", condition="x < 100", unique_key=["x"])
    dataset = lance.dataset(tmp_path / "g" / "m.lance")
    dataset.alter_columns({"path": "x", "name": "y"})
    dataset.add_columns({"x": "0"})
    assert group.repin().checks()["unique_key"].to_pylist() == [["y"]]
    with pytest.raises(lance_group.InvalidError, match="check 'sane' fails"):
        group.write_member("m", {"y": [500], "x": [0]}, mode="append")
