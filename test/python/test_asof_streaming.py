"""What a join costs: LIMIT stops the work, and more members do not mean more sorts."""

import subprocess
import sys
import time
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads counters from /proc")


def write(path, rows):
    """Writes times 0, 2, 4..., and values that do not compress."""
    values = np.random.default_rng(0).random(rows, dtype=np.float32)
    lance.write_dataset(pa.table({"timestamp": np.arange(rows) * 2, "v": values}), path)


def make_group(con, folder, rows, members):
    """A group whose views `first_N` align a base with N members. All are the same dataset."""
    group, data = folder / "group", folder / "data.lance"
    write(data, rows)
    con.execute(f"CALL lance_group_create('{group}')")
    con.execute(f"CALL lance_group_add_member('{group}', 'base', '{data}')")
    names = [f"m{n}" for n in range(members)]
    for count, name in enumerate(names, start=1):
        con.execute(f"""
            CALL lance_group_add_member('{group}', '{name}', '{data}');
            CALL lance_group_add_relationship('{group}', 'to_{name}', left => 'base',
                right => '{name}', allow_exact_match => false);
            CALL lance_group_add_view('{group}', 'first_{count}', base => 'base',
                include => {names[:count]})""")
    return group


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("rows", [63, 64, 2048, 2049])
def test_limit_at_the_edges_of_a_vector(con, tmp_path, rows):
    view = f"lance_group_view('{make_group(con, tmp_path, rows, 1)}', 'first_1')"
    first = con.execute(f"SELECT m0_timestamp FROM {view} LIMIT 5").fetchall()
    assert first == [(None,), (0,), (2,), (4,), (6,)]
    last = con.execute(f"SELECT m0_timestamp FROM {view} LIMIT 5 OFFSET {rows - 1}").fetchall()
    assert last == [(2 * rows - 4,)]


@linux_only
def test_limit_reads_little_of_twenty_million_rows_and_leaves_no_work(connect, tmp_path):
    con = connect(threads=2)
    view = f"lance_group_view('{make_group(con, tmp_path, 20_000_000, 1)}', 'first_1')"
    size = sum(file.stat().st_size for file in (tmp_path / "data.lance" / "data").iterdir())
    before = bytes_read()
    rows = con.execute(f"FROM {view} LIMIT 5").fetchall()
    assert [row[2] for row in rows] == [None, 0, 2, 4, 6]
    # Work that outlived the query would go on reading meanwhile.
    time.sleep(1)
    assert bytes_read() - before < size / 4


PEAK_OF_QUERY = """
import sys, duckdb
con = duckdb.connect(config={"allow_unsigned_extensions": True, "threads": 2})
con.load_extension(sys.argv[1])
con.execute("SET enable_progress_bar = false")
print(*set(con.execute(sys.argv[2]).fetchone()))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@linux_only
def test_eight_members_need_about_the_memory_of_one(con, extension_path, tmp_path):
    rows = 4_000_000
    group = make_group(con, tmp_path, rows, 8)

    def peak(view):
        query = f"SELECT count(COLUMNS('m._.*')) FROM lance_group_view('{group}', '{view}')"
        command = [sys.executable, "-c", PEAK_OF_QUERY, extension_path, query]
        matches, kilobytes = subprocess.check_output(command, text=True).splitlines()
        assert int(matches) == rows - 1
        return int(kilobytes)

    assert peak("first_8") < 2 * peak("first_1")
