"""`connect()` and `attach()`, with the extension that the package carries."""

import logging
import shutil

import duckdb
import pytest

import lance_group


@pytest.fixture
def group(tmp_path):
    group = lance_group.create_group(tmp_path / "logs" / "run")
    return group.write_member("imu", {"v": [1]}).write_member("gps", {"v": [7]})


def test_connect_loads_the_v2_build(group):
    with lance_group.connect() as con:
        con.execute(f"COPY (SELECT 2 AS v) TO '{group.uri}/imu' (FORMAT lance_group, MODE append)")
        con.execute(f"PRAGMA lance_group_attach('{group.uri}', 'run'); USE run")
        assert con.execute("SHOW TABLES").fetchall() == [("gps",), ("group_manifest",), ("imu",)]
        assert con.execute("FROM imu").fetchall() == [(1,), (2,)]


def test_the_views_follow_the_group_unless_it_is_held(con, group, tmp_path):
    group.tag("first").attach(con, "latest")
    group.attach(con, "tagged", tag="first")
    lance_group.open_group(group.uri, version=group.version).attach(con, "opened")
    lance_group.open_group("logs.run", namespace=tmp_path).attach(con, "named")

    group.write_member("imu", {"v": [2]}, mode="append")

    names = ["latest", "tagged", "opened", "named"]
    assert [len(con.execute(f"FROM {name}.imu").fetchall()) for name in names] == [2, 1, 1, 2]


def test_a_held_attachment_refuses_a_group_that_took_its_place(con, group):
    group.attach(con, "held", version=2)
    assert con.execute("FROM held.imu").fetchall() == [(1,)]

    shutil.rmtree(group.uri)
    lance_group.create_group(group.uri).write_member("imu", {"v": [5]})

    for view in ("imu", "group_manifest"):
        with pytest.raises(duckdb.Error, match=r"version 2 .* is not the one expected"):
            con.execute(f"FROM held.{view}").fetchall()


def test_the_history_gives_the_time_that_a_read_can_expect(con, group):
    history = f"lance_group_history('{group.uri}')"
    con.execute(f"SET VARIABLE t = (SELECT committed_at FROM {history} WHERE version = 2)")
    scan = f"FROM lance_group_scan('{group.uri}', 'imu', expect_committed_at => getvariable('t')"
    assert con.execute(f"{scan}, version => 2)").fetchall() == [(1,)]
    with pytest.raises(duckdb.Error, match="is not the one expected"):
        con.execute(f"{scan})")


def test_a_name_keeps_its_view_when_another_needs_a_suffix(con, group):
    group.write_member("IMU", {"v": [2]}).write_member("imu_1", {"v": [3]}).attach(con, "run")

    names = ["imu", "IMU_2", "imu_1"]
    assert [con.execute(f"FROM run.{name}").fetchone() for name in names] == [(1,), (2,), (3,)]


@pytest.mark.parametrize("read_only", [False, True])
def test_the_database_file_is_not_written(group, tmp_path, read_only):
    file = tmp_path / "own.duckdb"
    duckdb.connect(file).close()
    before = file.read_bytes()

    with duckdb.connect(file, read_only, {"allow_unsigned_extensions": True}) as con:
        group.attach(con, "run")
        assert con.execute("FROM run.gps").fetchall() == [(7,)]

    assert file.read_bytes() == before


def test_a_broken_member_is_logged_and_hides_no_other(con, group, caplog):
    shutil.rmtree(f"{group.uri}/imu.lance")

    group.attach(con, "run")

    (record,) = (it for it in caplog.records if "attached" in it.getMessage())
    assert (record.name, record.levelno) == ("lance_group", logging.WARNING)
    assert con.execute("FROM run.gps").fetchall() == [(7,)]
    with pytest.raises(duckdb.Error, match="'imu' could not be read"):
        con.execute("SELECT count(*) FROM run.imu").fetchall()
