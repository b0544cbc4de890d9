"""How data files are read from an object store, as its server sees it."""

import re
import threading
import time

import boto3
import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import Group
from servers import S3, configure
from werkzeug import Response

import lance_group


@pytest.fixture
def s3(serve):
    return serve(S3)


@pytest.fixture
def member(con, s3):
    """`member(table, **options)` makes a group on S3 whose member `m` has those rows."""
    configure(con, storage_options=s3.options())
    con.execute("SET threads = 2")

    def make(table, **options):
        lance.write_dataset(table, f"{s3.root}/g/m.lance", storage_options=s3.options(), **options)
        group = Group(con, f"{s3.root}/g")
        group.call("create")
        group.call("add_member", "m", "m.lance")
        s3.requests.clear()
        return group

    return make


def noise(rows):
    return pa.table({"row": np.arange(rows), "x": np.random.default_rng(1).random(rows)})


def query(group, select, rest=""):
    sql = f"SELECT {select} FROM lance_group_scan(?, 'm') {rest}"
    return group.con.execute(sql, [group.path]).fetchall()


def is_data(request):
    return "/m.lance/data/" in request.path


def downloads(s3):
    """The size of each request for the member's data files."""
    ranges = [request.headers["Range"] for request in s3.requests if is_data(request)]
    ends = [map(int, re.findall(r"\d+", text)) for text in ranges]
    return [last - first + 1 for first, last in ends]


def meeting(s3, parties):
    """Holds the first requests for data until `parties` of them are waiting at once."""
    line, waiting = threading.Barrier(parties), iter(range(parties))

    def meet(request):
        if is_data(request) and next(waiting, None) is not None:
            line.wait(20)

    s3.fault = meet
    return line


def test_a_scan_reads_ahead_in_few_requests_and_a_limit_does_not(member, s3):
    rows = 3_000_000
    group = member(noise(rows))
    assert query(group, "row, x", "LIMIT 1") == [(0, noise(1)["x"][0].as_py())]
    time.sleep(0.3)
    assert sum(downloads(s3)) < 8 * rows / 4

    s3.requests.clear()
    assert query(group, "count(x)") == [(rows,)]
    # The scan has 46 blocks of rows.
    assert len(downloads(s3)) < 25 and sum(downloads(s3)) < 1.1 * 8 * rows


def test_small_files_take_one_request_each_and_are_read_side_by_side(member, s3):
    table = noise(400_000)
    group = member(table, max_rows_per_file=5000)
    line = meeting(s3, 12)
    assert query(group, "sum(row), max(x)") == [(sum(range(400_000)), max(table["x"].to_numpy()))]
    assert len(downloads(s3)) == 80 and not line.broken


def test_scattered_blobs_are_requested_side_by_side(member, s3):
    images = [np.random.default_rng(row).bytes(35_000) for row in range(200)]
    schema = pa.schema([("row", pa.int64()), lance.blob_field("image")])
    group = member(pa.table([range(200), lance.blob_array(images)], schema=schema))
    line = threading.Barrier(10)

    def meet(request):
        if is_data(request):
            first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
            if last - first + 1 == 35_000:
                line.wait(20)

    s3.fault = meet
    assert group.column("image", "scan", "m", filter="row % 20 = 0") == images[::20]
    assert sum(downloads(s3)) < 15 * 35_000 and not line.broken


def test_footers_are_remembered_for_one_pin_and_one_caller(member, s3):
    group = member(noise(200_000))

    def requests(**options):
        s3.requests.clear()
        assert group.column("row", "scan", "m", filter="row = 7", **options) == [7]
        return len(downloads(s3))

    first = requests()
    assert requests() < first
    s3.accounts["AKIASECONDDUMMYKEY"] = ("second", None)
    other = s3.options(aws_access_key_id="AKIASECONDDUMMYKEY", aws_secret_access_key="second")
    assert requests(storage_options=other) == first

    keys = {"aws_access_key_id": s3.key, "aws_secret_access_key": s3.secret}
    client = boto3.client("s3", endpoint_url=s3.url, region_name="us-east-1", **keys)
    for key in filter(lambda key: key.startswith("g/m.lance/"), s3.keys()):
        client.delete_object(Bucket=s3.bucket, Key=key)
    with pytest.raises(duckdb.Error, match="the dataset does not exist"):
        requests()


def test_a_summary_is_downloaded_once(member, s3):
    group = member(noise(50_000))
    group.call("add_relationship", "same", left="m", right="m", left_time="row", right_time="row")

    def summaries():
        s3.requests.clear()
        assert group.column("m_row", "asof_join", relationship="same", filter="row = 7") == [7]
        return sum("/_summaries/" in request.path for request in s3.requests)

    assert summaries() > 0
    assert summaries() == 0


def test_the_index_and_the_blocks_of_a_page_are_requested_together(member, s3):
    table = noise(200_000)
    rows = lance_group.open_group(member(table).path, storage_options=s3.options()).scan("m")
    # This reads the footer, which has to come first.
    rows.select("row").take([0])
    line = meeting(s3, 2)
    assert rows.select("x").take([100_000]).equals(table.select(["x"]).take([100_000]))
    assert not line.broken


def test_a_failed_download_fails_one_read_and_not_the_next(member, s3):
    table = noise(200_000)
    rows = lance_group.open_group(member(table).path, storage_options=s3.options()).scan("m")
    assert rows.take([0]).equals(table.take([0]))
    s3.fault = lambda request: is_data(request) and Response("", 403)
    with pytest.raises(lance_group.LanceGroupError, match="member 'm'"):
        rows.take([100_000])
    s3.fault = None
    assert rows.take([100_000]).equals(table.take([100_000]))
