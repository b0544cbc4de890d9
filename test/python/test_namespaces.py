"""Groups by name: directory namespaces that pylance shares, and Lance's REST adapter."""

import re
import threading
import time
from pathlib import Path

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, write
from lance.namespace import DirectoryNamespace
from lance_namespace import CreateNamespaceRequest, DropTableRequest
from servers import KEY, S3, SECRET, Catalog, configure, refusal
from werkzeug import Response

CHECKOUT = Path(__file__).resolve().parents[2]
IMU = CHECKOUT / "examples/imu.csv"


@pytest.fixture
def catalog(con, serve, tmp_path):
    catalog = serve(Catalog, tmp_path / "root")
    catalog.use(con)
    return catalog


def names(con):
    return [name for (name,) in con.execute("SELECT name FROM lance_group_list(NULL)").fetchall()]


def count(con, name):
    return con.execute(f"SELECT count(*) FROM '{name}'").fetchone()[0]


def create_table(client, name, table):
    lance.write_dataset(table, namespace_client=client, table_id=name.split("."))


def vending(serve, s3):
    """A catalog of the bucket that hands out its keys."""
    storage = {f"storage.{name}": value for name, value in s3.options().items()}
    return serve(Catalog, s3.root, vend_input_storage_options="true", **storage)


@pytest.mark.parametrize("kind", ["directory", "rest", "managed"])
def test_groups_and_tables_are_shared_with_pylance(con, serve, tmp_path, kind):
    if kind == "directory":
        configure(con, namespace=tmp_path)
    else:
        managed = str(kind == "managed").lower()
        catalog = serve(Catalog, tmp_path, table_version_tracking_enabled=managed)
        catalog.use(con)
    client = DirectoryNamespace(root=str(tmp_path)) if kind == "directory" else catalog.client()
    client.create_namespace(CreateNamespaceRequest(id=["sensors"]))
    create_table(client, "sensors.gps", pa.table({"x": [1]}))

    group = Group(con, "robot_logs.run_001")
    group.call("import", "imu", IMU)
    group.call("add_member", "gps", "sensors.gps")
    assert group.column("namespace", "members") == [None, "sensors.gps"]
    assert (count(con, "robot_logs.run_001.imu"), group.values("gps")) == (7, [1])
    assert lance.dataset(namespace_client=client, table_id=["robot_logs", "run_001"]).version == 2
    assert names(con) == ["robot_logs.run_001"]
    with pytest.raises(duckdb.CatalogException, match=r"sensors\.gps.* does not exist"):
        count(con, "sensors.gps")
    with pytest.raises(duckdb.Error, match="manifest"):
        Group(con, "sensors.gps").call("import", "imu", IMU)

    # The table comes back in another place, and a re-pin follows its id.
    client.drop_table(DropTableRequest(id=["sensors", "gps"]))
    create_table(client, "sensors.gps", pa.table({"x": [2]}))
    with pytest.raises(duckdb.Error, match="deleted or moved"):
        group.values("gps")
    group.call("repin")
    assert (group.values("gps"), group.version(), group.problems()) == ([2], 3, [])

    (uri,) = con.execute("SELECT uri FROM lance_group_list(NULL)").fetchone()
    group.call("tag", "last")
    assert Group(con, uri).values("gps") == Group(con, uri).values("gps", tag="last") == [2]
    if kind == "managed":
        commits = [it for it in catalog.requests if it.path.endswith("run_001/version/create")]
        assert len(commits) == 3


def test_a_namespace_with_a_group_table_is_a_group(con, catalog, tmp_path):
    write(tmp_path / "imu.lance", x=[1, 2])
    member = {"kind": "lance_dataset", "uri": str(tmp_path / "imu.lance"), "version": 1}
    catalog.client().create_namespace(CreateNamespaceRequest(id=["run"]))
    manifest = pa.Table.from_pylist([{"entry_type": "member", "name": "imu", "member": member}])
    create_table(catalog.client(), "run._group", manifest)
    assert (names(con), count(con, "run.imu")) == (["run"], 2)


@pytest.mark.parametrize("folder", ["root/old/run", "elsewhere"])
def test_a_folder_is_registered_over_rest(con, catalog, tmp_path, folder):
    Group(con, tmp_path / folder).call("import", "imu", IMU)
    for _ in range(2):
        assert Group(con, "logs.run").column("uri", "register", tmp_path / folder) == [
            str(tmp_path / folder)
        ]
    assert (names(con), count(con, "logs.run.imu")) == (["logs.run"], 7)


def test_listings_follow_every_page(con, catalog):
    expected = [f"a.run_{number}" for number in range(3)] + ["b.run", "c.deep.run"]
    for name in expected:
        Group(con, name).call("create")
    assert names(con) == expected
    paged = {it.path.split("/")[-2] for it in catalog.requests if "page_token" in it.args}
    assert paged == {"table", "$"}

    catalog.rewrite = lambda request, body: body | {"page_token": "again"}
    with pytest.raises(duckdb.Error, match="repeats a page"):
        names(con)


def test_only_executing_a_write_changes_the_catalog(con, catalog):
    con.execute("EXPLAIN CALL lance_group_create('logs.run')")
    with pytest.raises(duckdb.Error, match=r"group 'logs\.run' does not exist in namespace"):
        Group(con, "logs.run").call("drop", "imu")
    assert all(it.path.endswith(("/describe", "/list")) for it in catalog.requests)

    with pytest.raises(duckdb.Error, match="does not exist"):
        Group(con, "logs.run").call("apply", "members: {imu: missing.lance}")
    assert names(con) == []
    assert Group(con, "logs.run").column("group_version", "create") == [1]


def test_a_wrong_token_is_refused_and_not_shown(con, catalog):
    catalog.use(con, **{"header.Authorization": "Bearer wrong-dummy-token"})
    with pytest.raises(duckdb.Error, match=r"401 Unauthorized: who is Bearer \*\*\*"):
        names(con)


def test_the_environment_names_a_catalog_and_keeps_its_token(con, serve, tmp_path, monkeypatch):
    first, second = (serve(Catalog, tmp_path / name) for name in "ab")
    monkeypatch.setenv("LANCE_GROUP_NAMESPACE", first.url)
    options = f'{{"header.Authorization": "Bearer {Catalog.TOKEN}"}}'
    monkeypatch.setenv("LANCE_GROUP_NAMESPACE_OPTIONS", options)
    Group(con, "logs.run").call("import", "imu", IMU)
    assert count(con, "logs.run.imu") == 7

    configure(con, namespace=second.url)
    with pytest.raises(duckdb.Error, match="401"):
        names(con)
    assert Catalog.TOKEN not in second.headers_seen()


@pytest.mark.parametrize("status", [404, 500, 503])
def test_a_failing_catalog_is_not_taken_for_a_missing_group(con, catalog, status):
    catalog.fault = lambda request: Response("out of order", status)
    for query in ["CALL lance_group_create('a.b')", "FROM 'a.b.c'", "FROM lance_group_list(NULL)"]:
        with pytest.raises(duckdb.Error, match=f"{catalog.url}.*HTTP {status}.*out of order"):
            con.execute(query)


def test_a_passing_failure_is_retried(con, catalog):
    Group(con, "logs.run").call("create")
    failures = [Response("", 503), Response('{"code": 18, "error": "oops"}', 500)]
    catalog.fault = lambda request: failures and failures.pop()
    assert Group(con, "logs.run").call("members") == [] == failures


def test_a_silent_catalog_times_out(con, catalog):
    over = threading.Event()
    catalog.fault = lambda request: over.wait(60) and Response("", 503)
    catalog.use(con, timeout="200ms")
    with pytest.raises(duckdb.Error, match="timed out after 200ms"):
        Group(con, "logs.run").call("members")
    over.set()


def test_names_that_cannot_be_ours_cost_no_request(con, catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.unknown").touch()
    for name in ["plain", "a/b.c", "imu.lance", "notes.unknown"]:
        with pytest.raises(duckdb.Error) as raised:
            count(con, name)
        assert "lance_group" not in str(raised.value)
    Group(con, tmp_path / "run").call("import", "imu", IMU)
    con.execute("SET enable_external_access = false")
    with pytest.raises(duckdb.Error, match="is not allowed"):
        names(con)
    assert catalog.requests == []


def test_a_bare_word_is_a_name_first_and_else_a_folder(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Group(con, "run").call("import", "local", IMU)
    configure(con, namespace=tmp_path / "root")
    assert Group(con, "run").column("name", "members") == ["local"]
    assert not (tmp_path / "root").exists()
    Group(con, "root/run").call("import", "named", IMU)
    assert Group(con, "run").column("name", "members") == ["named"]
    assert Group(con, "./run").column("name", "members") == ["local"]


def test_vended_credentials_reach_groups_and_members(con, serve, tmp_path):
    s3 = serve(S3)
    catalog = vending(serve, s3)
    catalog.use(con)
    configure(con, storage_options=s3.options(aws_access_key_id="NONE", aws_session_token="none"))
    Group(con, "logs.run").call("import", "imu", IMU)
    create_table(catalog.client(), "logs.gps", pa.table({"x": [1]}))
    local = Group(con, tmp_path / "run")
    local.call("apply", "members: {gps: logs.gps, imu: logs.run.imu}")
    assert (local.values("gps"), len(local.call("scan", "imu")), local.problems()) == ([1], 7, [])
    assert len(Group(con, "logs.*").call("scan", "imu")) == 7
    shown = str(
        [
            local.call("members"),
            local.call("manifest"),
            con.sql("FROM lance_group_list(NULL)").fetchall(),
        ]
    )
    assert SECRET not in shown and KEY not in shown and SECRET.encode() not in s3.contents()

    # A manifest that gives the id of one table and the place of another gets nothing vended.
    rows = lance.dataset(tmp_path / "run/_group.lance").to_table().to_pylist()
    for row in (row for row in rows if row["name"] == "imu"):
        member = {name: row["member"][name] for name in ["kind", "uri", "version"]}
        row = {"entry_type": "member", "name": "imu", "member": member | {"namespace": "logs.gps"}}
        lance.write_dataset(pa.Table.from_pylist([row]), tmp_path / "copy/_group.lance")
    s3.requests.clear()
    with pytest.raises(duckdb.Error, match="403 Forbidden"):
        Group(con, tmp_path / "copy").call("scan", "imu")
    # The catalog's own requests, for its list of tables, do carry the key.
    signed = [it.headers["Authorization"] for it in s3.requests if "__manifest" not in it.full_path]
    assert signed and all("Credential=NONE/" in signature for signature in signed)


def test_vended_credentials_are_renewed(con, serve):
    s3 = serve(S3)
    catalog = vending(serve, s3)
    catalog.use(con)
    configure(con, storage_options=s3.options(aws_access_key_id="NONE"))
    Group(con, "logs.run").call("import", "imu", IMU)
    expired = {"aws_access_key_id": "EXPIRED", "expires_at_millis": str(int(time.time() * 1000))}
    changes = [expired]

    def expire_once(request, body):
        return body | {"storage_options": body["storage_options"] | (changes or [{}]).pop()}

    catalog.rewrite = expire_once
    assert len(Group(con, "logs.run").call("scan", "imu")) == 7
    assert changes == [] and "EXPIRED" not in s3.headers_seen()


def test_keys_that_are_vended_for_the_manifest_do_not_go_to_the_members(con, serve):
    s3 = serve(S3)
    configure(con, storage_options=s3.options())
    Group(con, f"{s3.root}/run").call("import", "imu", IMU)
    catalog = vending(serve, s3)
    catalog.use(con)
    Group(con, "logs.run").call("register", f"{s3.root}/run")
    s3.accounts["SCOPED"] = (SECRET, None)

    def vend_scoped(request, body):
        options = body.get("storage_options")
        return body | {"storage_options": options and options | {"aws_access_key_id": "SCOPED"}}

    def is_scoped(request):
        return "Credential=SCOPED/" in request.headers["Authorization"]

    def keep_to_scope(request):
        if is_scoped(request) and "_group.lance" not in request.full_path:
            return refusal("AccessDenied", "")

    catalog.rewrite, s3.fault = vend_scoped, keep_to_scope
    s3.requests.clear()
    Group(con, "logs.run").call("import", "imu", IMU, mode="append")
    assert count(con, "logs.run.imu") == 14
    manifests = [it for it in s3.requests if "_group.lance/data/" in it.path]
    assert manifests and all(map(is_scoped, manifests))


def test_a_catalog_of_fixed_depth(con, catalog, tmp_path):
    # For each kind of request, how many parts its id may have.
    depths = {"table/list": [2], "list": [0, 1], "namespace": [1, 2], "table": [3]}

    def check_depth(request):
        kind, name, action = request.path.removeprefix("/v1/").split("/", 2)
        depth = len([part for part in name.split("$") if part])
        if depth not in depths.get(action, depths[kind]):
            return Response('{"code": 13, "error": "wrong depth"}', 400)

    catalog.fault = check_depth
    Group(con, "lake.logs.run_1").call("import", "imu", IMU)
    Group(con, tmp_path / "root/old").call("import", "imu", IMU)
    Group(con, "lake.logs.run_0").call("register", tmp_path / "root/old")

    assert names(con) == ["lake.logs.run_0", "lake.logs.run_1"]
    assert [count(con, f"{name}.imu") for name in names(con)] == [7, 7]
    with pytest.raises(duckdb.Error, match="wrong depth"):
        Group(con, "lake.shallow").call("create")


def test_a_directory_namespace_on_s3(con, serve):
    s3 = serve(S3)
    configure(con, namespace=s3.root, storage_options=s3.options())
    Group(con, "robot_logs.run_001").call("import", "imu", IMU)
    s3.requests.clear()
    assert (names(con), count(con, "robot_logs.run_001.imu")) == (["robot_logs.run_001"], 7)
    assert {request.method for request in s3.requests} <= {"GET", "HEAD"}


def test_the_documented_example(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    sql = re.search(r"```sql\n([^`]*)```", (CHECKOUT / "docs/namespaces.md").read_text())[1]
    assert len(con.execute(sql).fetchall()) == 3
