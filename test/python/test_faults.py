"""Racing, killed and starved writers, and damaged files. `make soak` runs these in full."""

import errno
import random
import shutil
import signal
import time

import duckdb
import numpy as np
import pytest
from groups import Group, clean_up, protected_versions, write
from workers import FOR_GOOD, SOAK, needs_preload


@pytest.fixture
def pair(con, tmp_path):
    """Members `a` and `b`, pinned at version 1 of 2. Version N holds the one row x = N."""
    group = Group(con, tmp_path / "template")
    for x in (1, 2):
        for name in "ab":
            write(group.path / f"{name}.lance", timestamp=[0], x=[x])
    spec = "members: {a: a.lance@v1, b: b.lance@v1}\nrelationships: {r: {left: a, right: b}}"
    group.call("apply", spec)
    return group


def copy_of(group, name="g"):
    shutil.rmtree(group.path.with_name(name), ignore_errors=True)
    return Group(group.con, shutil.copytree(group.path, group.path.with_name(name)))


def joined(group):
    """The rows of both members, in one query, once all is found whole and protected."""
    assert group.problems() == []
    assert all(group.column("protected", "members"))
    return [(row["x"], row["b_x"]) for row in group.call("asof_join", relationship="r")]


def test_racing_processes_lose_no_commit(pair, spawn):
    processes, commits = (8, 25) if SOAK else (3, 6)
    workers = [spawn() for _ in range(processes)]
    add = f"CALL lance_group_add_member('{pair.path}', 'm_%d_%d', 'a.lance')"
    for number, worker in enumerate(workers):
        worker.send(*[add % (number, commit) for commit in range(commits)])
    while not all(worker.is_done() for worker in workers):
        version = pair.version()
        assert len(pair.call("members", version=version)) == version + 1
        time.sleep(0.05)
    assert [worker.answer().get("error") for worker in workers] == [None] * processes
    assert pair.version() == 1 + processes * commits
    assert len(set(pair.column("name", "members"))) == 2 + processes * commits
    assert joined(pair) == [(1, 1)]


def test_a_prepared_statement_sees_the_commit_of_another_process(pair, spawn, con):
    con.execute(f"PREPARE now AS SELECT x FROM lance_group_scan('{pair.path}', 'a')")
    con.execute(f"PREPARE old AS SELECT x FROM lance_group_scan('{pair.path}', 'a', version => 1)")
    assert con.execute("EXECUTE now").fetchall() == [(1,)]
    assert "error" not in spawn().run(f"CALL lance_group_repin('{pair.path}')")
    assert con.execute("EXECUTE now").fetchall() == [(2,)]
    assert con.execute("EXECUTE old").fetchall() == [(1,)]


def flips(group, count):
    """Statements that move both pins back and forth, and release the pair left behind."""
    spec = "{members: {a: a.lance@v%d, b: b.lance@v%d}, relationships: {r: {left: a, right: b}}}"
    for version in [2, 1] * count:
        yield f"CALL lance_group_apply('{group.path}', '{spec % (version, version)}')"
        yield f"CALL lance_group_expire('{group.path}', keep_last => 1)"


def test_a_writer_killed_at_a_random_time_leaves_a_whole_version(pair, spawn):
    chance = random.Random(1)
    for _ in range(200 if SOAK else 4):
        group, worker = copy_of(pair), spawn()
        assert "error" not in worker.run(*flips(group, 1))
        worker.send(*flips(group, 1000))
        deadline = time.monotonic() + chance.uniform(0, 0.3)
        while time.monotonic() < deadline:
            (row,) = group.call("asof_join", relationship="r")
            assert row["x"] == row["b_x"]
        assert not worker.is_done()
        worker.kill()
        for name in "ab":
            clean_up(group.path / f"{name}.lance")
        assert joined(group) in ([(1, 1)], [(2, 2)])


@pytest.fixture(params=["repin", "append"])
def change(request, pair, tmp_path):
    """A statement on the group `g`, and the joined rows before and after it."""
    group = pair.path.with_name("g")
    if request.param == "repin":
        return f"CALL lance_group_repin('{group}')", [(1, 1)], [(2, 2)]
    pair.call("repin")
    rows = tmp_path / "rows.csv"
    rows.write_text("timestamp,x\n1,3\n")
    append = f"CALL lance_group_import('{group}', 'a', '{rows}', mode => 'append')"
    return append, [(2, 2)], [(2, 2), (3, 2)]


@needs_preload
@pytest.mark.parametrize("fault", ["full disk", "one failed write", "killed"])
def test_a_fault_at_each_step_leaves_the_old_version_or_the_new(pair, spawn, change, fault):
    statement, old, new = change
    worker, group = spawn(), copy_of(pair)
    steps = worker.run(statement, fail=[str(group.path), FOR_GOOD, FOR_GOOD, 0])["steps"]
    assert steps > 10
    code = {"full disk": errno.ENOSPC, "one failed write": errno.EIO, "killed": 0}[fault]
    quick = sorted({*random.Random(2).sample(range(steps), 2 if code == 0 else 6), 0, steps - 1})
    outcomes = set()
    for step in range(steps) if SOAK else quick:
        group = copy_of(pair)
        last = FOR_GOOD if code == errno.ENOSPC else step
        answer = worker.run(statement, fail=[str(group.path), step, last, code])
        rows = joined(group)
        if answer is None:
            assert (code, worker.process.wait()) == (0, -signal.SIGKILL)
            assert rows in (old, new)
            worker = spawn()
        else:
            assert rows == (old if "error" in answer else new), (step, answer)
        outcomes.add(rows == new)
        if rows == old:
            group.con.execute(statement)
            assert joined(group) == new
    assert False in outcomes


@needs_preload
def test_a_read_only_member_is_pinned_unprotected(pair, spawn, tmp_path):
    theirs = tmp_path / "theirs.lance"
    write(theirs, x=[5])
    add = f"CALL lance_group_add_member('{pair.path}', 'theirs', '{theirs}')"
    assert "error" not in spawn().run(add, fail=[str(theirs), 0, FOR_GOOD, errno.EROFS])
    assert pair.column("protected", "members") == [True, True, False]
    assert (pair.values("theirs"), pair.problems(), protected_versions(theirs)) == ([5], [], [])


def damaged(data, chance, flip):
    if flip:
        at = chance.randrange(len(data))
        return data[:at] + bytes([data[at] ^ (1 << chance.randrange(8))]) + data[at + 1 :]
    return data[: chance.randrange(len(data))]


@pytest.mark.parametrize(
    ("files", "flip"),
    [
        ("_group.lance/_versions/*.manifest", True),
        ("_group.lance/_versions/*.manifest", False),
        ("_group.lance/data/*", True),
        ("_group.lance/data/*", False),
        ("b.lance/_versions/*.manifest", True),
        ("b.lance/_versions/*.manifest", False),
        ("b.lance/data/*", False),
        ("_summaries/**/*", True),
        ("_summaries/**/*", False),
    ],
)
def test_a_damaged_file_gives_an_error_or_the_right_rows(con, tmp_path, spawn, files, flip):
    group = Group(con, tmp_path / "g")
    write(group.path / "a.lance", timestamp=range(0, 300_000, 1000))
    write(group.path / "b.lance", timestamp=range(300_000), x=range(300_000))
    spec = "members: {a: a.lance, b: b.lance}\nrelationships:\n"
    group.call(
        "apply", spec + "  r: {left: a, right: b, direction: forward, allow_exact_match: false}"
    )
    query = (
        f"SELECT count(*), sum(b_x) FROM lance_group_asof_join('{group.path}', relationship => 'r')"
    )
    right = {"rows": [[300, sum(range(1, 300_000, 1000))]]}

    worker, chance, errors = spawn(), random.Random(3), 0
    assert worker.run(query) == right
    targets = sorted(file for file in group.path.glob(files) if file.is_file())
    assert targets
    for _ in range(1000 if SOAK else 20):
        target = chance.choice(targets)
        intact = target.read_bytes()
        target.write_bytes(damaged(intact, chance, flip))
        answer = worker.run(query)
        target.write_bytes(intact)
        assert answer is not None, "the process crashed"
        assert answer == right or "error" in answer
        errors += "error" in answer
    assert (errors == 0) == files.startswith("_summaries")


def test_an_earlier_version_opens_when_the_latest_is_torn(pair):
    pair.call("repin")
    min((pair.path / "_group.lance/_versions").glob("*.manifest")).write_bytes(b"")
    with pytest.raises(duckdb.Error, match="manifest of group"):
        pair.values("a")
    assert pair.values("a", version=1) == [1]


@needs_preload
@pytest.mark.parametrize("code", [errno.ENOSPC, 0], ids=["full disk", "killed"])
def test_an_interrupted_materialization_leaves_the_earlier_copy_in_use(pair, spawn, code):
    pair.call("add_view", "v", base="a", include=["b"])
    pair.call("materialize", "v")
    pair.call("repin")
    worker, group = spawn(), copy_of(pair)
    statement = f"CALL lance_group_materialize('{group.path}', 'v')"
    steps = worker.run(statement, fail=[str(group.path), FOR_GOOD, FOR_GOOD, 0])["steps"]
    assert steps > 10
    for step in range(steps) if SOAK else range(1, steps, steps // 3):
        group = copy_of(pair)
        if worker.run(statement, fail=[str(group.path), step, FOR_GOOD, code]) is None:
            worker = spawn()
        (view,) = group.call("views")
        assert (view["materialized_version"], view["freshness"]) in [(1, "stale"), (2, "fresh")]
        clean_up(group.path / "v.lance")
        assert group.column("freshness", "views", version=3) == ["fresh"]
        assert group.column("b_x", "view", "v", version=3) == [1]
        group.call("materialize", "v")
        assert group.column("freshness", "views") == ["fresh"]
        assert (group.column("b_x", "view", "v"), group.problems()) == ([2], [])


@needs_preload
def test_one_failed_write_of_a_long_copy_is_an_error(con, tmp_path, spawn):
    template = Group(con, tmp_path / "template")
    write(template.path / "a.lance", x=np.arange((1 << 20) + 5000))
    template.call("apply", "members: {a: a.lance}\nviews: {v: {base: a}}")
    worker, group = spawn(), copy_of(template)
    statements = ["SET threads = 1", f"CALL lance_group_materialize('{group.path}', 'v')"]
    data = group.path / "v.lance/data"
    steps = worker.run(*statements, fail=[str(data), FOR_GOOD, FOR_GOOD, 0])["steps"]
    assert len(list(data.iterdir())) > 1
    for step in range(steps) if SOAK else [steps // 2, steps - 2, steps - 1]:
        group = copy_of(template)
        answer = worker.run(*statements, fail=[str(data), step, step, errno.ENOSPC])
        assert "materializing view 'v'" in answer["error"], step
        assert group.column("freshness", "views") == [None]
        # Lance's writer misses a failure of the last write. One before it frees the first file.
        assert step != steps - 2 or list(data.iterdir()) == []
