"""The extension as a guest in someone else's process."""

import json
import subprocess
import sys
import textwrap

import duckdb
import lance
import pyarrow as pa
import pytest

SPEC = {
    "members": {"camera": "camera.lance", "imu": "imu.lance"},
    "relationships": {"near": {"left": "camera", "right": "imu"}},
    "views": {"aligned": {"base": "camera", "include": ["imu"]}},
}


def make_group(con, folder, rows, **write_options):
    ticks = pa.table({"timestamp": pa.arange(0, rows)})
    lance.write_dataset(ticks, folder / "camera.lance", **write_options)
    lance.write_dataset(ticks, folder / "imu.lance")
    con.execute("CALL lance_group_apply(?, ?)", [str(folder), json.dumps(SPEC)])
    return folder


@pytest.fixture
def group(con, tmp_path):
    return make_group(con, tmp_path / "run", 3)


@pytest.fixture
def elsewhere(extension_path):
    """Runs Python code in another process, which has `con` and `connect`, and gives its output."""

    def run(code, database=":memory:"):
        prelude = f"""
            import duckdb
            def connect(database=":memory:"):
                con = duckdb.connect(database, config={{"allow_unsigned_extensions": True}})
                con.load_extension({str(extension_path)!r})
                return con
            con = connect({str(database)!r})
        """
        script = textwrap.dedent(prelude) + textwrap.dedent(code)
        done = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


def test_a_closed_database_can_be_opened_by_another_process(connect, group, tmp_path, elsewhere):
    database = tmp_path / "own.duckdb"
    con = connect(database)
    con.execute(f"CREATE TABLE kept AS FROM lance_group_view('{group}', 'aligned')")
    con.execute(f"PREPARE pending AS FROM lance_group_view('{group}', 'aligned')")
    con.close()

    assert not database.with_suffix(".duckdb.wal").exists()
    assert elsewhere("print(con.sql('SELECT count(*) FROM kept').fetchall())", database) == "[(3,)]"


def test_a_prepared_statement_sees_another_process_commit(con, group, elsewhere):
    count = f"SELECT count(*) FROM lance_group_view('{group}', 'aligned'"
    con.execute(f"PREPARE latest AS {count})")
    con.execute(f"PREPARE not_yet_run AS {count})")
    con.execute(f"PREPARE first_version AS {count}, version => 1)")
    assert con.execute("EXECUTE latest").fetchall() == [(3,)]

    lance.write_dataset(pa.table({"timestamp": [9]}), group / "camera.lance", mode="append")
    elsewhere(f"con.execute(\"CALL lance_group_repin('{group}')\")")

    assert con.execute("EXECUTE latest").fetchall() == [(4,)]
    assert con.execute("EXECUTE not_yet_run").fetchall() == [(4,)]
    assert con.execute("EXECUTE first_version").fetchall() == [(3,)]


def test_a_prepared_statement_follows_a_new_column(con, group):
    con.execute(f"PREPARE first_row AS FROM lance_group_scan('{group}', 'camera') LIMIT 1")
    assert con.execute("EXECUTE first_row").fetchall() == [(0,)]

    lance.dataset(group / "camera.lance").add_columns({"next": "timestamp + 1"})
    con.execute(f"CALL lance_group_repin('{group}')")

    assert con.execute("EXECUTE first_row").fetchall() == [(0, 1)]


@pytest.mark.parametrize("verb", ["EXPLAIN", "DESCRIBE", "PREPARE later AS"])
@pytest.mark.parametrize(
    "call",
    [
        "create('{g}/new')",
        "add_member('{g}', 'again', 'imu.lance')",
        "add_relationship('{g}', 'back', left => 'imu', right => 'camera')",
        "add_view('{g}', 'plain', base => 'camera', include => ['imu'])",
        "drop('{g}', 'aligned')",
        "repin('{g}')",
        "apply('{g}', 'name: emptied')",
    ],
)
def test_only_execution_writes(con, group, verb, call):
    lance.write_dataset(pa.table({"timestamp": [9]}), group / "camera.lance", mode="append")
    query = "FROM lance_group_" + call.format(g=group)
    before = set(group.rglob("*"))

    con.execute(f"{verb} {query}").fetchall()
    assert set(group.rglob("*")) == before

    con.execute(query)
    assert set(group.rglob("*")) != before


def test_the_planner_is_told_the_number_of_rows(con, tmp_path):
    group = make_group(con, tmp_path, 4321)
    plan = con.execute(f"EXPLAIN (FORMAT json) FROM lance_group_view('{group}', 'aligned')")
    assert '"Estimated Cardinality": "4321"' in plan.fetchone()[1]


@pytest.mark.parametrize("rows", [63, 64, 2048, 2049])
def test_limit_gives_the_first_rows(con, tmp_path, rows):
    group = make_group(con, tmp_path, rows)
    found = con.execute(f"FROM lance_group_view('{group}', 'aligned') LIMIT 5").fetchall()
    assert found == [(i, i) for i in range(5)]


def test_limit_never_reaches_the_end_of_a_large_member(con, tmp_path):
    group = make_group(con, tmp_path, 20_000_000)
    last = lance.dataset(group / "camera.lance").get_fragments()[-1].data_files()[0]
    (group / "camera.lance" / "data" / last.path).unlink()
    view = f"lance_group_view('{group}', 'aligned')"

    assert con.execute(f"FROM {view} LIMIT 5").fetchall() == [(i, i) for i in range(5)]
    with pytest.raises(duckdb.Error, match=last.path):
        con.execute(f"SELECT max(timestamp) FROM {view}").fetchall()


def test_a_column_that_is_not_selected_is_not_read(con, group):
    camera = lance.dataset(group / "camera.lance")
    camera.add_columns({"extra": "timestamp + 1"})
    con.execute(f"CALL lance_group_repin('{group}')")
    extra = camera.get_fragments()[0].data_files()[-1].path
    (group / "camera.lance" / "data" / extra).unlink()
    view = f"lance_group_view('{group}', 'aligned')"

    assert con.execute(f"SELECT sum(imu_timestamp) FROM {view}").fetchall() == [(3,)]
    with pytest.raises(duckdb.Error, match=extra):
        con.execute(f"SELECT sum(extra) FROM {view}").fetchall()


def test_an_interrupt_stops_a_running_query(con, tmp_path):
    group = make_group(con, tmp_path, 1_000_000)

    def interrupt(value):
        con.interrupt()
        return value

    con.create_function("interrupt", interrupt, ["BIGINT"], "BIGINT", type="arrow")
    view = f"lance_group_view('{group}', 'aligned')"
    with pytest.raises(duckdb.Error, match=r"(?i)interrupt"):
        con.execute(f"SELECT sum(interrupt(imu_timestamp)) FROM {view}").fetchall()
    assert con.execute(f"SELECT count(imu_timestamp) FROM {view}").fetchall() == [(1_000_000,)]


def test_an_interrupt_ends_a_wait_for_a_silent_server(con, interrupted_read):
    with pytest.raises(duckdb.Error, match="the query was cancelled"):
        interrupted_read(con)

    # The request is given up, and not left running: reading reaches the end of the stream.
    with interrupted_read.callers[0] as caller:
        caller.settimeout(20)
        assert caller.makefile("rb").read().startswith((b"GET", b"HEAD"))
    assert con.execute("SELECT 1").fetchall() == [(1,)]


def test_a_forked_child_can_query(group, elsewhere):
    code = f"""
        import os, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        query = "SELECT sum(imu_timestamp) FROM lance_group_view('{group}', 'aligned')"
        assert con.execute(query).fetchall() == [(3,)]
        if os.fork() == 0:
            signal.alarm(60)
            print(connect().execute(query).fetchall(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert elsewhere(code) == "[(3,)]"


def test_a_thread_with_a_small_stack_can_query(group, elsewhere):
    code = f"""
        import threading
        threading.stack_size(512 * 1024)
        con.execute("SET threads = 1")
        query = "FROM lance_group_view('{group}', 'aligned', filter => 'timestamp % 2 = 1')"
        threading.Thread(target=lambda: print(con.execute(query).fetchall())).start()
    """
    assert elsewhere(code) == "[(1, 1)]"


def test_damaged_data_gives_errors_and_nothing_on_stderr(group, elsewhere):
    (file,) = (group / "camera.lance" / "data").iterdir()
    code = f"""
        import pathlib
        file = pathlib.Path({str(file)!r})
        whole, errors = file.read_bytes(), 0
        for length in range(0, len(whole), 16):
            file.write_bytes(whole[:length] + bytes(len(whole) - length - 8) + whole[-8:]
                             if length < len(whole) - 8 else b"")
            try:
                con.execute("FROM lance_group_scan('{group}', 'camera')").fetchall()
            except duckdb.Error:
                errors += 1
        file.write_bytes(whole)
        print(errors > 0, con.execute("FROM lance_group_scan('{group}', 'camera')").fetchall())
    """
    assert elsewhere(code) == "True [(0,), (1,), (2,)]"
