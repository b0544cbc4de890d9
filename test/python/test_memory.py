"""Memory follows the decoded size of values, however little room they take in their files."""

import json
import subprocess
import sys

import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import Group

import lance_group

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

MASK = 64 << 10
# Masks of 640 MB in all, which is more than the peak that is allowed.
ROWS, BATCH = 10_000, 1000
MAX_PEAK = 600 << 20

MEASURE = """
import json, sys, duckdb
settings = {"allow_unsigned_extensions": True, "threads": 2, "memory_limit": "256MB"}
con = duckdb.connect(config=settings)
con.load_extension(sys.argv[1])
con.execute("SET enable_progress_bar = false")
for query in sys.argv[2:]:
    answer = con.execute(query).fetchone()[0]
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(json.dumps([answer, int(peak.split()[1]) * 1024]))
"""


def measured(extension_path, *queries):
    """Each query's answer, and the peak so far, in a new process."""
    command = [sys.executable, "-c", MEASURE, extension_path, *queries]
    return map(json.loads, subprocess.check_output(command, text=True).splitlines())


def masks(distinct, kind=None, size=MASK):
    """A batch of values that are blank but for their first bytes."""
    values = [f"{row % distinct:08}".ljust(size) for row in range(BATCH)]
    return pa.array(values).cast(kind or pa.binary())


def in_lists(items, length):
    return pa.ListArray.from_arrays(np.arange(0, len(items) + 1, length, dtype="int32"), items)


def zeros():
    """Lists of 64 KB. Their runs take next to no room."""
    return in_lists(pa.array(np.arange(BATCH * MASK // 8) >> 20), MASK // 8)


def after_short_lines(batches=3):
    return pa.concat_arrays([masks(BATCH, size=8)] * batches + [masks(BATCH)])


ZSTD = {"lance-encoding:compression": "zstd"}
BLOCKS = {"lance-encoding:structural-encoding": "miniblock"}
BYTES, NUMBERS = "octet_length(v)", "8 * len(v)"
# The values of one batch, their size in SQL, their field's metadata and the file format.
SHAPES = {
    "compressed": (lambda: masks(BATCH), BYTES, None, "2.2"),
    "zstd": (lambda: masks(BATCH), BYTES, ZSTD, "2.1"),
    "dictionary": (lambda: masks(3, pa.string()), "strlen(v)", None, "2.2"),
    "constant": (lambda: masks(1, pa.string()), "strlen(v)", None, "2.2"),
    "skewed": (after_short_lines, BYTES, None, "2.2"),
    "runs in lists": (zeros, NUMBERS, None, "2.2"),
    "lists": (lambda: in_lists(masks(BATCH), 1), "octet_length(v[1])", None, "2.1"),
    "structs": (
        lambda: pa.StructArray.from_arrays([masks(3)], "m"),
        "octet_length(v.m)",
        None,
        "2.2",
    ),
    "2.0 dictionary": (lambda: masks(3, pa.string()), "strlen(v)", None, "2.0"),
    "2.0 zstd": (lambda: masks(BATCH), BYTES, ZSTD, "2.0"),
}


def member(con, folder, values, metadata=None, version="2.2", batches=ROWS // BATCH):
    schema = pa.schema([("timestamp", pa.int64()), pa.field("v", values.type, metadata=metadata)])
    starts = range(0, batches * len(values), len(values))
    rows = (pa.record_batch([np.arange(len(values)) + at, values], schema) for at in starts)
    lance.write_dataset(rows, folder / "m.lance", schema, data_storage_version=version)
    group = Group(con, folder)
    group.call("create")
    group.call("add_member", "m", "m.lance")
    return group


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_of_values_that_shrink(con, extension_path, tmp_path, shape):
    values, size, metadata, version = SHAPES[shape]
    member(con, tmp_path, values(), metadata, version)
    scan = f"lance_group_scan('{tmp_path}', 'm')"
    first, whole = measured(
        extension_path,
        f"SELECT {size} FROM {scan} LIMIT 1",
        f"SELECT count(*) FILTER ({size} = {MASK}) FROM {scan}",
    )
    assert first[0] == (8 if shape == "skewed" else MASK) and first[1] < MAX_PEAK / 2
    assert whole[0] == ROWS and whole[1] < MAX_PEAK


def test_deleted_values_are_not_decoded(con, extension_path, tmp_path):
    group = member(con, tmp_path, masks(BATCH))
    lance.dataset(tmp_path / "m.lance").delete("timestamp % 100 > 0")
    group.call("repin")
    query = f"SELECT sum({BYTES})::BIGINT FROM lance_group_scan('{tmp_path}', 'm')"
    ((total, peak),) = measured(extension_path, query)
    assert total == MASK * ROWS // 100 and peak < MAX_PEAK / 2


def vectors_of_structs(items):
    return pa.FixedSizeListArray.from_arrays(pa.StructArray.from_arrays([items], "m"), 2)


def mixed():
    """Enough noise for a page too large to be measured whole, among masks and NULLs."""
    random = np.random.default_rng(1)
    noise = [[random.bytes(8000), None, bytes([row % 256]) * MASK] for row in range(BATCH // 3)]
    return pa.array([value for three in noise for value in three])


@pytest.mark.parametrize(
    ("values", "metadata", "version"),
    [
        (lambda: masks(BATCH, pa.string(), 30_000), None, "2.2"),
        (lambda: masks(BATCH, size=10_000), ZSTD | BLOCKS, "2.2"),
        (lambda: in_lists(masks(1), 4), None, "2.2"),
        (lambda: in_lists(masks(3), 4), None, "2.2"),
        (lambda: in_lists(masks(3, pa.string()), 4), None, "2.0"),
        (lambda: vectors_of_structs(masks(BATCH)), None, "2.2"),
        (lambda: after_short_lines(30), None, "legacy"),
        (zeros, None, "legacy"),
        (mixed, None, "2.2"),
        (lambda: in_lists(mixed(), 3), None, "2.2"),
    ],
    ids=[
        "fsst",
        "forced into blocks",
        "lists of a constant",
        "lists of a dictionary",
        "2.0 lists",
        "vectors of structs",
        "first format",
        "first format lists",
        "sampled",
        "sampled lists",
    ],
)
def test_batches_follow_decoded_bytes(con, tmp_path, values, metadata, version):
    values = values()
    member(con, tmp_path, values, metadata, version, batches=1)
    rows = lance_group.open_group(tmp_path, threads=2, memory_limit=24 << 20).scan("m")
    batches = [batch["v"] for batch in rows.to_batches()]
    assert max(batch.nbytes for batch in batches) < values.nbytes / 2
    assert pa.chunked_array(batches).equals(pa.chunked_array([values]))
