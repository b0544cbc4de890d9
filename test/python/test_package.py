"""The Python package: reads, commits, errors, and how it behaves in a process."""

import io
import multiprocessing
import pickle
import re
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lance_group
from lance_group import _progress

CHECKOUT = Path(__file__).resolve().parents[2]
FRAMES = 140_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Frame n matches sample 2n, one tick earlier, and every third sample is missing."""
    frames, samples = np.arange(FRAMES), np.arange(2 * FRAMES)
    samples = samples[samples % 3 != 0]
    group = lance_group.create_group(tmp_path_factory.mktemp("large"))
    with group.edit() as edit:
        edit.write_member("camera", {"n": frames, "timestamp": 10 * frames})
        edit.write_member("imu", {"n": samples, "timestamp": 5 * samples - 1})
        edit.add_relationship("near", "camera", "imu", tolerance=1)
        edit.add_view("aligned", "camera", ["imu"])
    return group


@pytest.fixture
def group(tmp_path):
    return lance_group.create_group(tmp_path / "g").write_member("a", {"x": [1, 2]})


def matches(frames):
    return [2 * n if n % 3 else None for n in frames]


def xs(group, member="a"):
    return group.scan(member).to_table()["x"].to_pylist()


def test_rows_stream_in_order_into_each_library(large):
    rows, expected = large.view("aligned"), matches(range(FRAMES))
    assert pa.table(rows)["imu_n"].to_pylist() == expected
    assert pl.DataFrame(rows)["imu_n"].to_list() == expected
    assert rows.to_polars()["imu_n"].to_list() == expected
    assert rows.to_reader().read_all() == rows.to_table()
    assert rows.to_pandas()["imu_n"].dtype == "Int64"
    total = sum(filter(None, expected))
    assert duckdb.connect().sql("SELECT sum(imu_n) FROM rows").fetchall() == [(total,)]
    assert rows.head(4)["imu_n"].to_pylist() == expected[:4]


@pytest.mark.parametrize("output", ["left_outer", "inner"])
@pytest.mark.parametrize("condition", [None, "n % 5 = 1 AND timestamp > 70000"])
def test_take_equals_taking_from_all_rows(large, output, condition):
    rows = large.align("camera", ["imu"], output=output, filter=condition)
    whole = rows.to_table()
    assert rows.count_rows() == len(whole)
    indices = [*np.random.default_rng(1).integers(len(whole), size=50), 0, 0, len(whole) - 1]
    assert rows.take(indices) == whole.take(indices)
    assert rows.take([-1]) == whole.take([len(whole) - 1])
    assert rows.take([]) == whole.slice(0, 0)
    with pytest.raises(IndexError, match=f"there are {len(whole)} rows"):
        rows.take([len(whole)])


def test_filters_add_up_and_columns_are_checked(large):
    rows = large.view("aligned").filter("n < 3 OR n = 9 -- few").filter("n > 0").select("imu_n")
    assert rows.to_table().to_pydict() == {"imu_n": [2, 4, None]}
    with pytest.raises(lance_group.NotFoundError, match="available: imu_n"):
        rows.select("n")


def load(rows, results):
    results.put(rows.take([4, 1])["imu_n"].to_pylist())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_rows_work_after_pickling_and_in_a_forked_loader(large):
    rows = large.view("aligned").select("imu_n")
    assert pickle.loads(pickle.dumps(rows)).take([4, 1]) == rows.take([4, 1])
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=load, args=(rows, results), daemon=True).start()
    assert results.get(timeout=60) == [8, 2]


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).set_index("x"),
        lambda columns: pd.DataFrame(columns, index=[7, 3]),
        pl.DataFrame,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: iter(pa.table(columns).to_batches(1)),
        lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
    ],
)
def test_any_table_or_stream_can_be_written(group, make):
    columns = {"x": [5, 6], "s": ["a", None]}
    assert group.write_member("b", make(columns)).scan("b").to_table().to_pydict() == columns


def test_an_edit_is_one_version_or_none(group):
    with group.edit(message="both") as edit:
        edit.write_member("a", {"x": [3]}, mode="append").write_member("b", group.scan("a"))
    assert (group.version, xs(group), xs(group, "b")) == (3, [1, 2, 3], [1, 2])
    assert group.history()["message"][-1].as_py() == "both"
    with pytest.raises(lance_group.NotFoundError, match="'nope'"), group.edit() as edit:
        edit.drop("b").add_view("v", "nope")
    with pytest.raises(ZeroDivisionError), group.edit() as edit:
        edit.drop("b").drop(str(1 / 0))
    assert lance_group.open_group(group.uri).version == 3


def test_versions_stay_put(group, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other, before = lance_group.open_group("g"), group.scan("a")
    monkeypatch.chdir("/")
    lance.write_dataset(pa.table({"x": [9]}), f"{group.uri}/a.lance", mode="append")
    assert group.dataset("a").to_table()["x"].to_pylist() == [1, 2]
    group.tag("first").repin(expect_version=2)
    assert (xs(group), xs(other), before.count_rows()) == ([1, 2, 9], [1, 2], 2)
    assert lance_group.open_group(group.uri, tag="first").version == 2
    assert lance_group.open_group(group.uri, as_of=datetime.now(UTC)).version == 3
    assert group.diff(2)["name"].to_pylist() == ["a"]
    assert xs(group.restore(2)) == [1, 2]
    assert group.verify()["ok"].to_pylist() == [True]
    assert group.expire(keep_last=1, dry_run=True)["version"].to_pylist() == [2]
    assert group.apply(group.spec()).version == 4


def test_the_dataset_of_a_branch_is_that_branch(group, tmp_path):
    main = lance.write_dataset(pa.table({"x": [1]}), tmp_path / "d")
    lance.write_dataset(pa.table({"x": [2]}), main.create_branch("dev"), mode="append")
    lance.write_dataset(pa.table({"x": [3]}), tmp_path / "d", mode="append")
    group.add_member("d", tmp_path / "d", branch="dev")
    assert group.dataset("d").to_table()["x"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("tolerance", "matched"),
    [
        (timedelta(microseconds=1), None),
        (pd.Timedelta(1001, "ns"), 7),
        (np.timedelta64(1001, "ns"), 7),
        ("1001ns", 7),
    ],
)
def test_lengths_of_time_keep_their_nanoseconds(group, tolerance, matched):
    for name, time_ in [("l", 1001), ("r", 0)]:
        group.write_member(name, {"timestamp": pa.array([time_], pa.timestamp("ns")), "x": [7]})
    assert group.asof_join("l", "r", tolerance=tolerance).to_table()["r_x"].to_pylist() == [matched]


def test_to_lance(large, tmp_path):
    rows = large.view("aligned", filter="n < 5")
    assert rows.to_lance(tmp_path / "all").to_table() == rows.to_table()
    assert rows.to_lance(tmp_path / "all", mode="append").count_rows() == 10
    assert rows.select("n").to_lance(tmp_path / "some").schema.names == ["n"]
    with pytest.raises(lance_group.AlreadyExistsError, match="already exists"):
        rows.select("n").to_lance(tmp_path / "some")
    with pytest.raises(lance_group.InvalidError, match="create, append, overwrite"):
        rows.to_lance(tmp_path / "some", mode="replace")
    with pytest.raises(lance_group.LanceGroupError, match=r"writing .*some"):
        rows.to_lance(tmp_path / "some", mode="append")
    assert lance.dataset(tmp_path / "some").count_rows() == 5


def test_to_lance_keeps_blobs_and_takes_many_groups(group, tmp_path):
    frames = pa.table({"image": lance.blob_array([b"one", b"three"]), "n": [1, 3]})
    group.write_member("camera", frames)
    written = group.scan("camera").select("image").to_lance(tmp_path / "one")
    assert [it.read() for it in written.take_blobs("image", indices=[0, 1])] == [b"one", b"three"]
    rows = lance_group.open_groups([group.uri]).scan("camera")
    assert rows.to_lance(tmp_path / "many").to_table() == rows.to_table()


def test_writes_of_the_engine_count_their_rows(large, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_progress.Progress, "__enter__", lambda it: it._draw("") or it)
    rows = large.view("aligned")
    (tmp_path / "log.csv").write_text("timestamp,x\n1,2\n3,4\n")
    for write, count in [
        (lambda: rows.to_lance(tmp_path / "a"), rows.count_rows()),
        (lambda: rows.to_lance(tmp_path / "b"), rows.count_rows()),
        (
            lambda: lance_group.create_group(tmp_path / "g").import_files(
                "m", tmp_path / "log.csv"
            ),
            2,
        ),
    ]:
        write()
        assert re.search(f": {count:,} rows, \\d+ s, done\n$", capsys.readouterr().err)


def test_resampled_and_windowed_rows_can_be_taken(group):
    group.write_member("r", {"timestamp": [0, 25, 50], "x": [0.0, 50.0, 0.0]})
    ticks = group.resample("r", every=10, method="linear")
    assert ticks.to_table()["x"].to_pylist() == [0, 20, 40, 40, 20, 0]
    assert ticks.take([4, 2])["timestamp"].to_pylist() == [40, 20]
    windows = group.window("r", "r", before=25, after=0, aggregates=["count(*)"])
    assert windows.take([2, 0])["r_count"].to_pylist() == [2, 1]


def test_report_and_materialize(group):
    group.write_member("l", {"<k>$": ["$a_$"] * 2, "timestamp": [1, 9]})
    group.add_relationship("$x_$", "l", "l", by="<k>$").add_view("v", "a")
    report = group.report("$x_$")
    assert pa.table(report)["matched"].to_pylist() == [2]
    assert "&lt;k&gt;" in report._repr_html_()
    report.plot().savefig(io.BytesIO())
    assert group.materialize("v").views()["materialized_version"].to_pylist() == [1]


def test_many_groups(group, tmp_path):
    lance_group.create_group(tmp_path / "h").write_member("a", {"x": [3]})
    rows = lance_group.open_groups(tmp_path / "*").scan("a", filter="x > 1")
    expected = {"x": [2, 3], "group_name": ["g", "h"], "group_version": [2, 2]}
    assert (rows.to_table().to_pydict(), rows.count_rows()) == (expected, 2)
    assert len(lance_group.list_groups(tmp_path)) == 2


def test_names_in_a_namespace(tmp_path, monkeypatch):
    lance_group.create_group("logs.run", namespace=tmp_path).write_member("a", {"x": [1]})
    monkeypatch.setenv("LANCE_GROUP_NAMESPACE", str(tmp_path))
    assert xs(lance_group.open_group("logs.run", version=2)) == [1]
    assert len(lance_group.list_groups()) == 1


def test_errors_are_typed(group, tmp_path):
    for error, message, call in [
        (lance_group.NotFoundError, "available: a", lambda: group.scan("b")),
        (lance_group.NotFoundError, "'tolerence'", lambda: group.asof_join("a", "a", tolerence=1)),
        (lance_group.NotFoundError, "'mesage'", lambda: group.drop("a", mesage="")),
        (lance_group.AlreadyExistsError, "exists", lambda: lance_group.create_group(group.uri)),
        (lance_group.InvalidError, "expect_version", lambda: group.drop("a", expect_version=1)),
        (lance_group.InvalidError, "a int cannot be", lambda: group.write_member("b", 3)),
        (lance_group.InvalidError, "'threads'", lambda: lance_group.open_group("g", threads=0)),
        (TypeError, "'verison'", lambda: lance_group.open_group(group.uri, verison=1)),
    ]:
        with pytest.raises(error, match=message):
            call()
    rows = group.scan("a")
    next((tmp_path / "g/a.lance/data").iterdir()).unlink()
    with pytest.raises(lance_group.StorageError, match="member 'a'"):
        rows.to_table()
    with pytest.raises(pa.ArrowException, match="member 'a'"):
        pa.table(rows)


def test_a_failing_source_keeps_its_exception_and_commits_nothing(group):
    def batches():
        yield pa.record_batch({"x": [3]})
        raise KeyError("sensor")

    with pytest.raises(KeyError, match="sensor"):
        group.write_member("a", batches(), mode="append")
    assert xs(lance_group.open_group(group.uri).repin()) == [1, 2]


def test_a_long_write_shows_progress_and_stops_at_ctrl_c(group, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)

    def endless():
        shown = ""
        while not re.search(r"Writing b: \d+ rows", shown):
            yield pa.record_batch({"x": [3]})
            time.sleep(0.01)
            shown += capsys.readouterr().err
        signal.raise_signal(signal.SIGINT)
        while True:
            yield pa.record_batch({"x": [3]})
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        group.write_member("b", endless(), progress=True)
    assert lance_group.open_group(group.uri).members()["name"].to_pylist() == ["a"]


def test_names_are_escaped_and_secrets_hidden(group):
    group = lance_group.open_group(group.uri, storage_options={"aws_secret_access_key": "hush"})
    group.add_member("<b>&", "a.lance", description="<script>").write_member("c", {"<i>": [1]})
    page = group._repr_html_() + group.scan("c")._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert not re.search("<b>|<script>|<i>|hush", page + repr(group))


def test_the_manual_runs_in_a_new_process(tmp_path):
    code = "".join(re.findall(r"```python\n([^`]*)```", (CHECKOUT / "docs/python.md").read_text()))
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    (tmp_path / "lance_group").symlink_to(CHECKOUT / "python/lance_group")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_groups_are_described_and_listed_together(tmp_path):
    for name in "ab":
        group = lance_group.create_group(tmp_path / name).write_member("imu", {"v": [1]})
        group.set(description=f"Run {name}", properties={"robot": name, "site": "lab"})
    group.set(properties={"site": None})

    listed = lance_group.list_groups(tmp_path)
    assert listed["description"].to_pylist() == ["Run a", "Run b"]
    assert listed["properties"].to_pylist() == [[("robot", "a"), ("site", "lab")], [("robot", "b")]]
    members = lance_group.open_groups(tmp_path / "*").members()
    assert members["group_name"].to_pylist() == ["a", "b"]


def test_many_groups_can_be_skipped_and_told_apart(tmp_path):
    for robot in "ab":
        lance_group.create_group(tmp_path / robot / "day").write_member(robot, {"x": [1]})

    groups = lance_group.open_groups(tmp_path / "*/day", missing="skip", name_by="uri")

    folders = [str(tmp_path / robot / "day") for robot in "ab"]
    assert groups.spec()["group_name"].to_pylist() == folders
    assert groups.manifest()["group_name"].unique().to_pylist() == folders
    assert groups.checks().num_rows == 0
    assert groups.columns("b")["group_name"].to_pylist() == folders[1:]
    assert groups.scan("a").to_table()["group_name"].to_pylist() == folders[:1]
