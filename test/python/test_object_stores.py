"""Groups and members on S3: a loopback server that checks signatures and If-None-Match."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest
from groups import Group, write
from servers import KEY, S3, SECRET, configure
from werkzeug import Response

CHECKOUT = Path(__file__).resolve().parents[2]
SPEC = """
members: {camera: %s, imu: %s}
relationships: {near: {left: camera, right: imu}}
views: {aligned: {base: camera, include: [imu]}}
"""


@pytest.fixture
def s3(serve):
    return serve(S3)


@pytest.fixture
def group(con, s3):
    configure(con, storage_options=s3.options())
    return Group(con, f"{s3.root}/run")


def upload(s3, path, **columns):
    lance.write_dataset(pa.table(columns), f"{s3.root}/{path}", storage_options=s3.options())
    return f"{s3.root}/{path}"


def failure(action, *arguments, **options):
    with pytest.raises(duckdb.Error) as raised:
        action(*arguments, **options)
    return str(raised.value)


def test_a_group_lives_on_s3(group, s3):
    for name in ["camera", "imu"]:
        group.call("import", name, CHECKOUT / f"examples/{name}.csv")
    group.call("import", "imu", CHECKOUT / "examples/imu.csv", mode="append")
    group.call("tag", "first", version=2)
    assert (len(group.call("scan", "imu", tag="first")), len(group.call("scan", "imu"))) == (7, 14)
    assert group.column("protected", "members") == [True, True]
    assert group.problems() == []
    listed = group.con.execute("SELECT uri FROM lance_group_list(?)", [s3.root])
    assert listed.fetchall() == [(group.path,)]
    assert lance.dataset(f"{group.path}/_group.lance", storage_options=s3.options()).version == 3
    assert SECRET.encode() not in s3.contents() and KEY.encode() not in s3.contents()


@pytest.mark.parametrize("is_local", [True, False])
def test_local_and_remote_members_join(group, s3, tmp_path, is_local):
    write(tmp_path / "camera.lance", timestamp=[10, 20])
    imu = upload(s3, "imu.lance", timestamp=[9, 19, 21], x=[1, 2, 3])
    group.path = tmp_path / "run" if is_local else group.path
    group.call("apply", SPEC % (tmp_path / "camera.lance", imu))
    assert group.column("imu_x", "view", "aligned") == [1, 2]


def test_a_view_is_materialized_on_s3(group, s3):
    ticks = list(range(0, 10_000, 2))
    upload(s3, "run/camera.lance", timestamp=[-1, *ticks])
    upload(s3, "run/imu.lance", timestamp=ticks, x=ticks)
    group.call("apply", SPEC % ("camera.lance", "imu.lance"))
    group.call("materialize", "aligned")
    assert (group.column("freshness", "views"), group.problems()) == (["fresh"], [])
    copy = lance.dataset(f"{group.path}/aligned.lance", storage_options=s3.options())
    assert copy.to_table()["imu_x"].to_pylist() == [None, *ticks]


def test_options_come_from_the_call_the_setting_or_the_environment(con, s3, monkeypatch):
    group = Group(con, f"{s3.root}/run")
    group.call("create", storage_options=s3.options())

    configure(con, storage_options=s3.options(aws_access_key_id="OLD", aws_session_token="old"))
    assert "InvalidAccessKeyId" in failure(group.call, "members")
    keys = {"access_key_id": KEY, "secret_access_key": SECRET}
    assert group.call("members", storage_options=keys) == []

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    configure(con, storage_options={"aws_provider_scheme": "token"})
    assert group.call("members") == []


def test_racing_commits_lose_nothing(connect, group, s3, tmp_path):
    write(tmp_path / "data.lance", x=[1])
    group.call("create")
    writers = [Group(connect(), group.path) for _ in range(3)]
    # Each writer's first commit is held until all of them have one to make.
    line, waiting = threading.Barrier(len(writers)), list(writers)

    def hold(request):
        if request.method == "PUT" and request.path.endswith(".manifest") and waiting:
            waiting.pop()
            line.wait(60)

    def add(number):
        options = {"protect": False, "storage_options": s3.options()}
        for name in "ab":
            writers[number].call(
                "add_member", f"{name}{number}", tmp_path / "data.lance", **options
            )

    s3.fault = hold
    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(add, range(len(writers))))
    assert sorted(group.column("name", "members")) == ["a0", "a1", "a2", "b0", "b1", "b2"]
    assert group.version() == 7


@pytest.mark.parametrize("query", ["scan(?, 'imu')", "view(?, 'aligned')"])
def test_a_server_that_goes_away_mid_scan_is_an_error(group, s3, query):
    table = pa.table({"timestamp": range(200_000), "x": np.random.default_rng(1).random(200_000)})
    imu = f"{s3.root}/imu.lance"
    lance.write_dataset(table, imu, max_rows_per_file=50_000, storage_options=s3.options())
    group.call("apply", SPEC % (imu, imu))
    sql = f"SELECT count(COLUMNS(*)) FROM lance_group_{query}"
    assert set(group.con.execute(sql, [group.path]).fetchone()) == {200_000}
    files = set()

    def vanish(request):
        if "imu.lance/data" in request.path:
            files.add(request.path)
        if len(files) < 3:
            return None
        whole = s3.answer(request)

        def half():
            yield whole.data[: len(whole.data) // 2]
            s3.stop()
            raise ConnectionError

        return Response(half(), whole.status, whole.headers)

    s3.fault = vanish
    message = failure(lambda: group.con.execute(sql, [group.path]).fetchall())
    assert len(files) >= 3 and "S3" in message


@pytest.mark.parametrize(
    ("option", "code"),
    [
        ("aws_access_key_id", "InvalidAccessKeyId"),
        ("aws_secret_access_key", "SignatureDoesNotMatch"),
        ("aws_session_token", "InvalidToken"),
    ],
)
def test_wrong_credentials_are_named_and_not_shown(group, s3, option, code):
    group.call("create")
    configure(group.con, storage_options=s3.options(**{option: "WRONGDUMMYVALUE"}))
    messages = [failure(group.call, "create"), failure(group.call, "members", version=1)]
    # A known version is asked for by HEAD, whose answer has a status and no code.
    assert code in messages[0]
    for message in messages:
        assert "403 Forbidden" in message and group.path in message
        assert not any(secret in message for secret in ["WRONGDUMMYVALUE", KEY, SECRET])


def test_a_token_from_the_environment_is_not_shown(group, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "environment-token")
    configure(group.con, storage_options={"allow_http": "true", "aws_provider_scheme": "token"})
    message = failure(group.call, "members")
    assert "SignatureDoesNotMatch" in message and "environment-token" not in message


def test_plans_and_listings_show_no_secret(group, s3):
    group.call("apply", SPEC % ((upload(s3, "imu.lance", timestamp=[1]),) * 2))
    call = f"lance_group_view('{group.path}', 'aligned', storage_options => MAP {s3.options()!r})"
    shown = [group.con.execute(f"EXPLAIN FROM {call}").fetchall()]
    for function in ["members", "manifest", "spec", "history", "verify"]:
        shown.append(group.call(function, storage_options=s3.options()))
    assert SECRET not in str(shown) and KEY not in str(shown)


def test_each_bucket_gets_only_its_own_credentials(group, s3, serve, monkeypatch):
    other = serve(S3, "AKIASECONDDUMMYKEY", "second-dummy-secret")
    camera = upload(s3, "camera.lance", timestamp=[10])
    imu = upload(other, "imu.lance", timestamp=[9], x=[1])
    other.requests.clear()
    # The manifest names the other bucket, which is not enough to reach its server.
    assert "AccessDenied" in failure(group.call, "apply", SPEC % (camera, imu))
    assert other.requests == []

    own = {f"{other.root}/{name}": value for name, value in other.options().items()}
    configure(group.con, storage_options=s3.options() | own)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "environment-token")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.url)
    group.call("apply", SPEC % (camera, imu))
    assert group.column("imu_x", "view", "aligned") == [1]
    assert other.key not in s3.headers_seen() and KEY not in other.headers_seen()
    assert "environment-token" not in other.headers_seen()


def test_a_manifest_cannot_choose_the_endpoint(group, s3, serve, tmp_path):
    other = serve(S3)
    host = other.url.removeprefix("http://")
    uris = [f"{other.url}/{other.bucket}/x", f"s3://{host}/x", f"{s3.root}/x?endpoint={other.url}"]
    member = {"kind": "lance_dataset", "namespace": other.url, "version": 1}
    rows = [
        {"entry_type": "member", "name": f"m{at}", "member": member | {"uri": uri}}
        for at, uri in enumerate(uris)
    ]
    lance.write_dataset(pa.Table.from_pylist(rows), tmp_path / "_group.lance")
    group.path = tmp_path
    for row in rows:
        assert f"member '{row['name']}'" in failure(group.call, "scan", row["name"])
    assert other.requests == []


def test_a_scheme_without_atomic_commits_is_not_written(con):
    assert "has no atomic commits" in failure(Group(con, "memory://run").call, "create")


def test_members_open_concurrently(group, s3):
    members = [upload(s3, f"{name}.lance", timestamp=[1]) for name in ["camera", "imu"]]
    group.call("apply", SPEC % tuple(members))
    line, opened = threading.Barrier(2), set()

    def meet(request):
        member = re.search(r"(camera|imu)\.lance/_versions", request.path)
        if member and member[1] not in opened:
            opened.add(member[1])
            line.wait(20)

    s3.fault = meet
    assert len(group.call("view", "aligned")) == 1
    assert len(opened) == 2 and not line.broken


def test_request_counts_are_as_documented(group, s3):
    noise = np.random.default_rng(1).random
    camera = upload(s3, "run/camera.lance", timestamp=range(0, 10**6, 10), y=noise(10**5))
    imu = upload(s3, "run/imu.lance", timestamp=range(10**6), x=noise(10**6))
    group.call("apply", SPEC % (camera, imu))
    configure(group.con, namespace=s3.root)
    Group(group.con, "logs.run").call("register", group.path)
    page = (CHECKOUT / "docs/object-stores.md").read_text()
    documented = re.findall(r"^\| `(.*)` \| (\d+) \|", page, re.M)
    assert documented
    for sql, most in documented:
        s3.requests.clear()
        assert group.con.execute(sql.replace("s3://logs", s3.root)).fetchall()
        print(len(s3.requests), sql)
        assert 0 < len(s3.requests) <= int(most), sql
