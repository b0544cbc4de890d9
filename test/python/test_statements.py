"""One statement reads one version of a group, and `Rows` keep to the version that they have."""

import pickle
import shutil

import duckdb
import pyarrow as pa
import pytest

import lance_group


def append(folder, *values):
    group = lance_group.create_group(folder, exist_ok=True)
    mode = "append" if len(group.members()) else "create"
    return group.write_member("a", {"v": list(values)}, mode=mode)


def values(rows):
    return rows.to_table()["v"].to_pylist()


@pytest.fixture(params=["v1", "v2", "v2 locked"])
def con(request, extension_path):
    folder = extension_path.parent / ("" if request.param == "v1" else "v2")
    with duckdb.connect(config={"allow_unsigned_extensions": True}) as connection:
        connection.load_extension(str(folder / extension_path.name))
        if "locked" in request.param:
            connection.execute("SET lock_configuration = true")
        yield connection


@pytest.mark.parametrize("second", ["g", "*"])
def test_a_commit_between_two_binds_is_seen_by_both_or_neither(con, tmp_path, second):
    append(tmp_path / "g", 0)

    def commit(path):
        append(tmp_path / "g", 1)
        return path

    con.create_function("after_commit", commit, ["VARCHAR"], "VARCHAR", side_effects=True)
    count = "(SELECT count(*) FROM lance_group_scan({}, 'a'))"
    first = count.format(f"'{tmp_path}/g'")
    later = count.format(f"after_commit('{tmp_path}/{second}')")

    before, after = con.execute(f"SELECT {first}, {later}").fetchone()

    assert before == after
    latest = lance_group.open_group(tmp_path / "g").version
    assert latest > 2
    assert con.execute(f"SELECT {first}").fetchone() == (latest - 1,)


def test_an_open_result_holds_back_no_other_connection(con, tmp_path):
    append(tmp_path, *range(300_000))
    scan = f"lance_group_scan('{tmp_path}', 'a')"
    other = con.cursor()
    other.execute(f"PREPARE size AS SELECT count(*) FROM {scan}")
    assert other.execute("EXECUTE size").fetchall() == [(300_000,)]
    assert con.execute(f"FROM {scan}").fetchone() == (0,)

    append(tmp_path, -1)

    assert other.execute("EXECUTE size").fetchall() == [(300_001,)]
    assert len(con.fetchall()) == 299_999


def test_a_recursive_query_writes_once(con, tmp_path):
    append(tmp_path / "g", 0)
    con.execute(f"COPY (SELECT 1::BIGINT AS v) TO '{tmp_path}/one.parquet'")
    write = f"lance_group_import('{tmp_path}/g', 'a', '{tmp_path}/one.parquet', mode => 'append')"
    rounds = f"SELECT 1 AS n UNION ALL SELECT n + 1 FROM r, {write} WHERE n < 4"

    assert len(con.execute(f"WITH RECURSIVE r AS ({rounds}) FROM r").fetchall()) == 4
    assert values(lance_group.open_group(tmp_path / "g").scan("a")) == [0, 1]


def copies(rows):
    return [
        lambda: rows.select("v"),
        lambda: rows.filter("v >= 0"),
        lambda: pickle.loads(pickle.dumps(rows)),
    ]


def test_rows_of_many_groups_keep_their_groups_and_versions(tmp_path):
    append(tmp_path / "b", 1)
    groups = lance_group.open_groups(tmp_path / "*")
    rows = groups.scan("a")

    append(tmp_path / "b", 2)
    append(tmp_path / "c", 3)

    assert [values(copy()) for copy in copies(rows)] == [[1]] * 3
    assert values(groups.scan("a")) == [1, 2, 3]


def test_a_folder_that_was_created_again_is_not_read_in_its_place(tmp_path):
    group = append(tmp_path / "g", 1)
    one, many = group.scan("a"), lance_group.open_groups(tmp_path / "*").scan("a")

    shutil.rmtree(tmp_path / "g")
    assert append(tmp_path / "g", 2).version == group.version

    for rows in [one, many]:
        selected, *bound_again = copies(rows)
        # A selection shares its plan, whose files are gone.
        with pytest.raises(lance_group.LanceGroupError):
            values(selected())
        for read in [*bound_again, group.members, lambda: group.scan("a")]:
            with pytest.raises(lance_group.InvalidError, match="was replaced"):
                read()


@pytest.mark.parametrize("given", [pa.table, lambda columns: pa.table(columns).to_reader(), None])
def test_own_rows_can_be_read_again(tmp_path, given):
    group = append(tmp_path, 10, 20).write_member("b", {"v": [0]})
    own = given({"v": [25, 15]}) if given else [{"v": 25}, {"v": 15}]

    rows = group.asof_join("b", "a", left_time="v", right_time="v", rows=own)

    assert [values(copy()) for copy in copies(rows)] == [[25, 15]] * 3
    assert rows.to_table()["a_v"].to_pylist() == [20, 10]
