"""The data source on a real local Spark with two worker processes."""

import re
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import acceptance
import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import SparkSession
from pyspark.sql.datasource import CaseInsensitiveDict, EqualTo, GreaterThanOrEqual, In, LessThan

import lance_group
import lance_group.spark
from lance_group.spark._source import LanceGroupSource

CHECKOUT = Path(__file__).resolve().parents[2]
FRAMES = 60_000


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(CHECKOUT / "python"))
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.local.dir": str(scratch),
            "spark.python.authenticate.socketTimeout": "120s",
            "spark.sql.warehouse.dir": str(scratch / "warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        # Two tasks at a time, and two attempts at each.
        session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
        lance_group.spark.register(session)
        yield session
        session.stop()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return acceptance.build(tmp_path_factory.mktemp("cases"))


@pytest.fixture
def skewed(tmp_path):
    """One key has nearly all rows, and its samples pause while two partitions end."""
    frames = np.arange(FRAMES)
    samples = frames[(frames < 14_000) | (frames > 31_000)]

    def member(n, shift):
        times = pa.array(n * 1000 + shift, pa.timestamp("ns"))
        return {"n": n, "key": np.where(n < 59_000, "hot", "cold"), "timestamp": times}

    group = lance_group.create_group(tmp_path / "skewed")
    with group.edit() as edit:
        edit.write_member("camera", member(frames, 0)).write_member("imu", member(samples, -1))
        edit.add_relationship("near", "camera", "imu", by="key").add_view("v", "camera", ["imu"])
    return group


def read(spark, path, **options):
    return spark.read.format("lance_group").options(**options).load(path)


def reader_of(path, **options):
    source = LanceGroupSource(CaseInsensitiveDict(path=str(path), **options))
    return source.reader(source.schema())


def read_here(reader):
    return pa.Table.from_batches([b for part in reader.partitions() for b in reader.read(part)])


@pytest.mark.parametrize("case", acceptance.CASES.values(), ids=list(acceptance.CASES))
def test_acceptance(spark, cases, case):
    frame = read(spark, cases.uri, view=case["view"], partitions=2, pushdown="filter" in case)
    found = frame.where(case.get("filter", "true").replace("''", "\\'")).select(case["columns"])
    assert [list(row) for row in found.collect()] == case["rows"]


def test_a_hot_key_across_partitions_through_a_commit_and_a_retry(spark, skewed):
    frame = read(spark, skewed.uri, view="v", partitions=4, columns="n, imu_n")
    skewed.write_member("imu", skewed.scan("imu").head(1), mode="overwrite")

    def fail_once(batches):
        import os

        from pyspark import TaskContext

        task = TaskContext.get()
        for batch in batches:
            if (task.partitionId(), task.attemptNumber()) == (1, 0):
                raise RuntimeError("this attempt fails on purpose")
            for name, value in [("part", task.partitionId()), ("worker", os.getpid())]:
                batch = batch.append_column(name, pa.repeat(value, len(batch)))
            yield batch

    found = frame.mapInArrow(fail_once, "n long, imu_n long, part long, worker long").toArrow()
    assert found["n"].to_pylist() == list(range(FRAMES))
    expected = [13_999 if 14_000 <= n <= 31_000 else n for n in range(FRAMES)]
    assert found["imu_n"].to_pylist() == expected
    assert np.bincount(found["part"]).tolist() == [15_000] * 4
    assert len(found["worker"].unique()) >= 2


def test_a_filter_does_not_stick_to_the_frame(spark, skewed):
    frame = read(spark, skewed.uri, view="v", partitions=2)
    one = frame.where("timestamp = 20000000")
    assert [row.imu_n for row in one.collect()] == [13_999]
    assert frame.count() == FRAMES


def test_pushdown_leaves_out_partitions(spark, skewed):
    frame = read(spark, skewed.uri, view="v", pushdown=True)
    one = frame.where("timestamp = 20000000")
    assert [row.imu_n for row in one.collect()] == [13_999]
    assert one.rdd.getNumPartitions() == 1


def test_many_groups_and_every_type(spark, tmp_path):
    instant = datetime(2025, 3, 1, 9, tzinfo=UTC)
    columns = {
        "small": (255, pa.uint8(), 255),
        "large": (2**64 - 1, pa.uint64(), Decimal(2**64 - 1)),
        "half": (np.float16(1.5), pa.float16(), 1.5),
        "nanos": (1_000_000_001, pa.timestamp("ns", "Asia/Tokyo"), 1_000_000_001),
        "zoned": (instant, pa.timestamp("ms", "Asia/Tokyo"), instant),
        "vector": ([1, 2**32 - 1], pa.list_(pa.uint32(), 2), [1, 2**32 - 1]),
        "header": ({"stamp": 7}, pa.struct([("stamp", pa.timestamp("ns"))]), {"stamp": 7}),
        "label": ("x", pa.dictionary(pa.int8(), pa.string()), "x"),
        "clock": (1, pa.time64("ns"), "00:00:00.000000001"),
        "bytes": (b"\0", pa.large_binary(), b"\0"),
    }
    full = {name: pa.array([value, None], kind) for name, (value, kind, _) in columns.items()}
    lance_group.create_group(tmp_path / "a").write_member("m", full)
    lance_group.create_group(tmp_path / "b").write_member("m", {"small": pa.array([-1], pa.int8())})
    found = read(spark, [str(tmp_path / "a"), str(tmp_path / "b")], member="m").toArrow()
    nothing = dict.fromkeys(columns) | {"group_name": "a", "group_version": 2}
    assert found.to_pylist() == [
        nothing | {name: shown for name, (*_, shown) in columns.items()},
        nothing,
        nothing | {"small": -1, "group_name": "b"},
    ]


def test_the_manual(spark, tmp_path):
    group = lance_group.create_group(tmp_path)
    for name in ("camera", "imu"):
        group.import_files(name, CHECKOUT / f"examples/{name}.csv")
    group.add_relationship("near", "camera", "imu", tolerance="5ms")
    group.add_view("camera_with_imu", "camera", ["imu"])
    (code,) = re.findall(r"```python\n([^`]*)```", (CHECKOUT / "docs/spark.md").read_text())
    names = {"spark": spark}
    exec(code.replace("runs/001", str(tmp_path)), names)
    assert names["late"] == [(2, 0.47), (3, None)]


def test_filters_narrow_the_base_and_change_no_match(skewed):
    reader = reader_of(skewed.uri, view="v", pushdown="true")
    bounds = [GreaterThanOrEqual(("timestamp",), 30_999_000), LessThan(("timestamp",), 31_001_001)]
    filters = [*bounds, In(("key",), ("hot", "it's")), EqualTo(("imu_n",), 5)]
    assert reader.pushFilters(filters) == filters
    assert len(reader.partitions()) <= 2
    assert read_here(reader)["imu_n"].to_pylist() == [13_999, 13_999, 31_001]


def test_nanoseconds_are_cut_only_on_request(cases):
    reader = reader_of(cases.uri, member="imu", nanoseconds="truncate", pushdown="true")
    second = datetime(2023, 11, 14, 22, 13, 20)
    reader.pushFilters([EqualTo(("timestamp",), second)])
    assert read_here(reader)["timestamp"].to_pylist() == [second] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of the options 'view' and 'member'"),
        ({"veiw": "v"}, "option 'veiw' does not exist"),
        ({"member": "imu", "partitions": "0"}, "'partitions' is '0'"),
        ({"member": "imu", "columns": "ay"}, "column 'ay' does not exist"),
    ],
)
def test_bad_options(cases, options, message):
    with pytest.raises(lance_group.LanceGroupError, match=message):
        reader_of(cases.uri, **options)
