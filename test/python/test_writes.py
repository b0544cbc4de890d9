"""No acknowledged row is lost, no failed one appears, and no write takes another's dataset."""

import _thread
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import clean_up, write
from servers import S3
from werkzeug import Response
from workers import FOR_GOOD, needs_preload

import lance_group
from lance_group import AlreadyExistsError, BrokenPinError, ConflictError, InvalidError


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "g"


@pytest.fixture
def group(folder):
    return lance_group.create_group(folder).write_member("a", {"x": [0]})


def append(folder, x, member="a"):
    return lance_group.open_group(folder).write_member(member, {"x": [x]}, mode="append")


def values(folder, member="a"):
    return lance_group.open_group(folder).scan(member).to_table()["x"].to_pylist()


def stored(folder, member="a"):
    """The rows that a reader of the dataset alone sees."""
    return lance.dataset(folder / f"{member}.lance").to_table()["x"].to_pylist()


def pulled(x, meanwhile):
    """One row, which calls `meanwhile` when it is read."""
    batch = pa.record_batch({"x": [x]})

    def batches():
        meanwhile()
        yield batch

    return pa.RecordBatchReader.from_batches(batch.schema, batches())


def compact(folder):
    lance.dataset(folder / "a.lance").optimize.compact_files()


def index(folder):
    lance.dataset(folder / "a.lance").create_scalar_index("x", "BTREE")


def owner_appends(folder):
    write(folder / "a.lance", "append", x=[9])


def clean(folder):
    clean_up(folder / "a.lance")


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_an_append_and_a_repin_during_an_edit_lose_nothing(group, folder):
    with group.edit() as edit:
        edit.write_member("a", pulled(222, lambda: append(folder, 111)), mode="append")
        edit.write_member("b", pulled(1, lambda: lance_group.open_group(folder).repin()))
    assert values(folder) == stored(folder) == [0, 111, 222]


def test_a_repin_does_not_take_the_rows_of_an_edit_that_then_fails(group, folder):
    def fail():
        lance_group.open_group(folder).repin()
        raise KeyError("the source broke")

    before = files(folder)
    with pytest.raises(KeyError), group.edit() as edit:
        edit.write_member("a", {"x": [222]}, mode="append").write_member("b", pulled(1, fail))
    assert (values(folder), files(folder)) == ([0], before)


def test_a_compaction_during_an_edit_doubles_nothing(group, folder):
    def interfere():
        compact(folder)
        append(folder, 5, "other")

    append(folder, 1)
    with group.edit() as edit:
        edit.write_member("a", {"x": [222]}, mode="append").write_member("b", pulled(1, interfere))
    assert values(folder) == stored(folder) == [0, 1, 222]


def test_one_edit_may_write_a_member_several_times(group, folder):
    index(folder)
    with group.edit() as edit:
        edit.write_member("a", {"x": [1]}, mode="append").repin()
        edit.write_member("a", {"x": [2]}, mode="append")
        edit.write_member("b", {"x": [3]}).write_member("b", {"x": [4]}, mode="append")
    assert (values(folder), values(folder, "b"), group.version) == ([0, 1, 2], [3, 4], 3)
    assert len(lance.dataset(folder / "a.lance").describe_indices()) == 1


@pytest.mark.parametrize("actions", [[], [compact], [index], [compact, index, clean]])
def test_a_restore_holds(group, folder, actions):
    append(folder, 1)
    append(folder, 666)
    assert group.restore(3).repin().version == 5
    assert stored(folder) == [0, 1]
    for action in actions:
        action(folder)
    append(folder, 2)
    assert values(folder) == stored(folder) == [0, 1, 2]


def test_a_restore_reaches_back_over_versions_that_were_cleaned_up(group, folder):
    group.tag("first")
    for x in (666, 667):
        group.write_member("a", {"x": [x]}, mode="overwrite")
    group.expire(keep_last=1)
    clean(folder)
    group.restore(2)
    append(folder, 1)
    assert values(folder) == [0, 1]


def test_a_restore_keeps_what_the_owner_added_for_the_next_repin(group, folder):
    append(folder, 666)
    owner_appends(folder)
    append(folder, 667)
    group.restore(2)
    assert values(folder) == [0]
    group.repin()
    assert values(folder) == stored(folder) == [0, 9]


def test_rows_that_cannot_be_told_from_the_owners_are_refused_until_someone_decides(group, folder):
    append(folder, 666)
    compact(folder)
    owner_appends(folder)
    group.restore(2)
    for call in (group.repin, lambda: append(folder, 2)):
        with pytest.raises(InvalidError, match="failed or was rolled back, and another tool"):
            call()
    lance.dataset(folder / "a.lance", version=1).restore()
    append(folder, 2)
    assert values(folder) == [0, 2]


def test_a_repin_moves_on_from_a_version_that_was_pinned_by_its_number(group, folder):
    append(folder, 1)
    group.apply("members: {a: a.lance@v1}")
    assert values(folder) == [0]
    group.repin()
    assert values(folder) == [0, 1]


def leave_a_failed_write(folder, mode):
    """What a writer leaves that is killed just before it commits the group."""
    before = shutil.copytree(folder / "_group.lance", folder.with_name("before"))
    lance_group.open_group(folder).write_member("a", {"x": [666]}, mode=mode)
    shutil.rmtree(folder / "_group.lance")
    shutil.move(before, folder / "_group.lance")
    lance.dataset(folder / "a.lance").tags.delete(
        max(lance.dataset(folder / "a.lance").tags.list())
    )


@pytest.mark.parametrize(
    ("mode", "actions"),
    [
        ("append", []),
        ("append", [owner_appends, clean]),
        ("append", [index]),
        ("append", [compact, clean]),
        ("append", [owner_appends, compact]),
        ("overwrite", [clean]),
    ],
)
def test_a_killed_write_stays_out_whatever_the_owner_does(group, folder, mode, actions):
    leave_a_failed_write(folder, mode)
    for action in actions:
        action(folder)
    expected = [0, 9] if owner_appends in actions else [0]
    group.add_member("again", "a.lance").repin()
    assert values(folder) == values(folder, "again") == stored(folder) == expected
    append(folder, 1)
    assert values(folder) == [*expected, 1]
    assert len(lance.dataset(folder / "a.lance").describe_indices()) == (index in actions)


def write_as_first_release(path, mode, x):
    marked = {"lance_group.write": "true"}
    lance.write_dataset(pa.table({"x": [x]}), path, mode=mode, transaction_properties=marked)


@pytest.mark.parametrize("actions", [[], [owner_appends], [compact]])
def test_a_killed_write_of_the_first_release_stays_out(folder, actions):
    write_as_first_release(folder / "a.lance", "create", 0)
    group = lance_group.create_group(folder).add_member("a", "a.lance")
    write_as_first_release(folder / "a.lance", "append", 666)
    write_as_first_release(folder / "b.lance", "create", 666)
    for action in actions:
        action(folder)
    group.repin()
    append(folder, 1)
    append(folder, 2, "b")
    assert values(folder) == ([0, 9, 1] if owner_appends in actions else [0, 1])
    assert values(folder, "b") == [2]


def test_many_threads_all_append(group, folder):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda x: append(folder, x), range(1, 17)))
    assert sorted(values(folder)) == list(range(17))
    assert lance.dataset(folder / "a.lance").version == 17


def test_an_append_does_not_replace_a_dropped_member(group, folder):
    group.drop("a")
    with pytest.raises(AlreadyExistsError, match="member that was dropped"):
        append(folder, 1)
    assert stored(folder) == [0]
    group.write_member("a", {"x": [2]})
    assert values(folder) == [2]


@pytest.mark.parametrize("mode", ["create", "append"])
def test_another_groups_dataset_is_not_replaced(group, folder, tmp_path, mode):
    lance_group.create_group(tmp_path / "other").write_member("b", {"x": [5]})
    shutil.move(tmp_path / "other/b.lance", folder)
    with pytest.raises(AlreadyExistsError, match="is not member 'b'"):
        group.write_member("b", {"x": [1]}, mode=mode)
    assert stored(folder, "b") == [5]


def test_another_members_dataset_is_not_replaced_or_written(group, folder):
    group.add_member("raw", "a.lance")
    with pytest.raises(InvalidError, match="shares its dataset with member 'a'"):
        append(folder, 1, "raw")
    group.drop("a")
    with pytest.raises(AlreadyExistsError, match="belongs to 'raw'"):
        group.write_member("a", {"x": [1]}, mode="overwrite")
    append(folder, 2, "raw")
    assert values(folder, "raw") == [0, 2]


def test_a_copy_does_not_move_in_with_a_users_files(group, folder):
    (folder / "mine/data").mkdir(parents=True)
    (folder / "mine/data/notes.csv").write_text("x")
    with pytest.raises(AlreadyExistsError, match="a folder"):
        group.add_view("v", "a").materialize("v", uri="mine")


def test_housekeeping_blocks_no_write(folder):
    group = lance_group.create_group(folder)
    for x in (0, 1):
        group.write_member("a", {"timestamp": [x]}, mode="append")
    group.add_relationship("r", "a", "a").add_view("v", "a")
    group.materialize("v")
    compact(folder)
    for _ in range(2):
        lance.dataset(folder / "v.lance").create_scalar_index("timestamp", "BTREE")
    for name in "av":
        clean_up(folder / f"{name}.lance")
    group.write_member("a", {"timestamp": [2]}, mode="append").materialize("v")
    assert group.view("v").to_table()["timestamp"].to_pylist() == [0, 1, 2]


def test_an_interrupted_first_write_leaves_no_files(folder):
    def interrupt():
        _thread.interrupt_main()
        is_over.wait(30)

    is_over = threading.Event()
    group = lance_group.create_group(folder)
    before = files(folder)
    with pytest.raises(KeyboardInterrupt), group.edit() as edit:
        edit.write_member("a", {"x": [1]}).write_member("b", pulled(1, interrupt))
    is_over.set()
    for _ in range(500):
        if files(folder) != before:
            threading.Event().wait(0.01)
    assert files(folder) == before


def test_a_duplicate_foreign_key_is_refused_and_found(group, folder):
    group.write_member("b", {"x": [0], "y": [1]})
    group.add_relationship("r", "a", "b", type="foreign_key", by=["x"])
    with pytest.raises(InvalidError, match=r"break relationship 'r'.*key '0' more than once"):
        group.write_member("b", {"x": [0], "y": [2]}, mode="append")
    assert stored(folder, "b") == [0]

    group.drop("r").write_member("b", {"x": [0], "y": [2]}, mode="append")
    group.add_relationship("r", "a", "b", type="foreign_key", by=["x"])
    assert "more than once" in group.verify()["problem"][-1].as_py()


def test_a_shallow_clone_is_not_called_protected(group, folder, tmp_path):
    source = write(tmp_path / "source.lance", x=[1])
    source.shallow_clone(str(tmp_path / "clone.lance"), 1)
    source.create_branch("dev")
    group.add_member("clone", tmp_path / "clone.lance")
    group.add_member("dev", tmp_path / "source.lance", branch="dev")
    assert group.members()["protected"].to_pylist() == [True, False, True]


def test_an_unstable_file_format_is_refused_when_it_is_pinned(group, folder):
    lance.write_dataset(pa.table({"x": [1]}), folder / "b.lance", data_storage_version="2.3")
    with pytest.raises(InvalidError, match=r"member 'b'.*unstable file format 2\.3"):
        group.add_member("b", "b.lance")


def test_a_conflict_and_a_broken_pin_have_their_own_errors(group, folder):
    with pytest.raises(ConflictError):
        group.repin(expect_version=1)
    shutil.rmtree(folder / "a.lance")
    for call in (lambda: values(folder), lambda: append(folder, 1)):
        with pytest.raises(BrokenPinError):
            call()
    assert issubclass(ConflictError, InvalidError) and issubclass(BrokenPinError, InvalidError)


@pytest.mark.parametrize("key", ["_group.lance/_versions", "a.lance/_versions", "_refs/tags"])
def test_a_409_from_s3_is_sent_again(serve, key):
    s3, refused = serve(S3), []
    group = lance_group.create_group(f"{s3.root}/g", storage_options=s3.options())

    def busy(request):
        if "If-None-Match" in request.headers and key in request.path and not refused:
            refused.append(request)
            return Response("<Error><Code>ConditionalRequestConflict</Code></Error>", 409)
        return None

    s3.fault = busy
    group.write_member("a", {"x": [1]})
    (member,) = group.members().to_pylist()
    assert refused and (member["version"], member["protected"]) == (1, True)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[9] ^= 4
    path.write_bytes(data)


def test_a_deep_check_finds_a_flipped_bit(group, folder):
    blobs = pa.table({"image": lance.blob_array([bytes(5 << 20)])})
    group.write_member("blobs", blobs).add_view("v", "a").materialize("v")
    write(folder / "theirs.lance", x=range(100))
    group.add_member("theirs", "theirs.lance")
    assert group.verify(deep=True)["unchecked_files"].to_pylist() == [0, 0, 0, 1]
    assert group.checksum()["recorded"].to_pylist() == [0, 0, 0, 1]

    for pattern in ["a.lance/data/*", "blobs.lance/**/*.blob", "v.lance/data/*", "theirs*/data/*"]:
        flip_a_bit(next(folder.glob(pattern)))
    assert group.checksum()["recorded"].to_pylist() == [0, 0, 0, 0]
    found = group.verify(deep=True).to_pylist()
    corrupt = [it["name"] for it in found if "does not match its checksum" in it["problem"]]
    assert corrupt == ["a", "blobs", "v", "theirs"]


@needs_preload
@pytest.mark.parametrize("fsync", ["true", "false"])
def test_each_file_is_synced_before_the_commit_that_needs_it(group, folder, spawn, tmp_path, fsync):
    before, log = files(folder), tmp_path / "log"
    python = "group.write_member('b', {'x': [1]})"
    options = {"lance_group_fsync": fsync}
    answer = spawn().run(python=python, group=str(folder), options=options, log=str(log))
    assert answer == {"version": 3}

    # A file is safe once its bytes are synced, and then the folder in which it got its name.
    synced, safe, at_commit = set(), set(), set()
    for step, path, to in (line.split("\t") for line in log.read_text().splitlines()):
        if step == "name":
            synced |= {to} if path in synced else set()
            if "_group.lance" in to and to.endswith(".manifest"):
                at_commit = set(safe)
        else:
            synced.add(path)
            safe |= {it for it in synced if it.rpartition("/")[0] == path}
    new = {str(path) for path in files(folder) if path not in before and "hint" not in path.name}
    if fsync == "false":
        assert not synced
    else:
        assert new <= safe and {str(folder), str(folder / "b.lance")} <= synced
        assert all("_group.lance" in path and "/data/" not in path for path in new - at_commit)


def test_the_setting_turns_syncing_off(con, group, folder):
    con.execute("SET lance_group_fsync = false")
    con.execute(f"CALL lance_group_add_view('{folder}', 'v', base => 'a')")
    con.execute("SET lance_group_fsync = 'never'")
    with pytest.raises(duckdb.Error, match=r"lance_group_fsync.*true or false"):
        con.execute(f"CALL lance_group_drop('{folder}', 'v')")


@needs_preload
def test_a_failed_commit_takes_its_rows_out_of_the_dataset(group, folder, spawn):
    python = "group.write_member('a', {'x': [666]}, mode='append')"
    fault = [str(folder / "_group.lance"), 0, FOR_GOOD, 28]
    assert "error" in spawn().run(python=python, group=str(folder), fail=fault)
    assert values(folder) == stored(folder) == [0]
    assert group.repin().version == 2
