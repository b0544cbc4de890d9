"""A group version gives the same rows for ever, or an error that says what was destroyed."""

import shutil
from datetime import timedelta

import duckdb
import lance
import pyarrow as pa
import pytest
from groups import Group, clean_up, protected_versions, write


@pytest.fixture
def data(tmp_path):
    write(tmp_path / "data.lance", x=[1])
    return tmp_path / "data.lance"


@pytest.fixture
def pinning(con, tmp_path, data):
    """`pinning(name)` makes a group whose version 2 pins `data` as `a`."""

    def make(name="g", **options):
        group = Group(con, tmp_path / name)
        group.call("create")
        group.call("add_member", "a", data, **options)
        return group

    return make


def test_a_protected_pin_survives_cleanup(pinning, data):
    group = pinning()
    write(data, x=[2])
    with pytest.raises(OSError, match="tagged"):
        lance.dataset(data).cleanup_old_versions(timedelta(0))
    clean_up(data)
    assert (group.values("a"), group.column("protected", "members")) == ([1], [True])


def test_an_unprotected_pin_fails_after_cleanup(pinning, data):
    group = pinning(protect=False)
    assert (group.values("a"), protected_versions(data)) == ([1], [])
    write(data, x=[2])
    clean_up(data)
    with pytest.raises(duckdb.Error, match=r"member 'a' is pinned at version 1 .* was cleaned up"):
        group.values("a")
    group.call("repin")
    assert group.values("a") == [2]


def test_two_groups_release_only_their_own_protection(pinning, data):
    first, second = pinning("first"), pinning("second")
    write(data, x=[2])
    first.call("drop", "a")
    assert first.column("change", "expire", keep_last=1, dry_run=True) == ["would release"]
    assert protected_versions(data) == [1, 1]
    assert first.column("version", "expire", keep_last=1) == [1]
    clean_up(data)
    assert second.values("a") == [1]

    second.call("drop", "a")
    second.call("expire", keep_last=1)
    assert protected_versions(data) == []


@pytest.mark.parametrize("expires", ["original", "copy"])
def test_a_group_and_its_copy_release_only_their_own_protection(pinning, data, con, expires):
    original = pinning()
    copy = Group(con, shutil.copytree(original.path, original.path.with_name("copy")))
    write(data, x=[2])
    for group in (original, copy):
        group.call("repin")
    expiring, other = (original, copy) if expires == "original" else (copy, original)
    expiring.call("expire", keep_last=1)
    clean_up(data)
    assert other.values("a", version=2) == [1]
    other.call("expire", keep_last=1)
    assert protected_versions(data) == [2, 2]


def test_a_moved_group_still_owns_the_tags_inside_it(con, tmp_path):
    group = Group(con, tmp_path / "g")
    for x in (1, 2):
        write(group.path / "a.lance", x=[x])
        group.call("apply", f"members: {{a: a.lance@v{x}}}")
    moved = Group(con, shutil.move(group.path, tmp_path / "moved"))
    moved.call("expire", keep_last=1)
    assert protected_versions(moved.path / "a.lance") == [2]


def test_expiry_spares_recent_tagged_and_latest_versions(pinning, data):
    group = pinning()
    for x in (2, 3, 4):
        write(data, x=[x])
        group.call("repin")
    group.call("tag", "paper", version=3)
    with pytest.raises(duckdb.Error, match="give keep_last or older_than"):
        group.call("expire")
    assert group.column("change", "expire", older_than=timedelta(days=1)) == ["unchanged"]
    assert group.column("version", "expire", keep_last=2, older_than="0s") == [1]
    assert group.column("version", "expire", older_than="0s") == [3]
    assert (protected_versions(data), group.version()) == ([2, 4], 5)

    group.call("restore", 2)
    assert protected_versions(data) == [1, 2, 4]
    clean_up(data)
    with pytest.raises(duckdb.Error, match=r"version 4 cannot be restored.*cleaned up"):
        group.call("restore", 4)


def recreate(data):
    shutil.rmtree(data)
    write(data, x=[2])


def remove_data_files(data):
    for file in (data / "data").iterdir():
        file.unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (recreate, "deleted and re-created"),
        (shutil.rmtree, "the dataset does not exist"),
        (remove_data_files, "missing|[Nn]ot found"),
    ],
)
def test_each_kind_of_damage_has_its_error(pinning, data, connect, damage, message):
    group = pinning()
    assert group.values("a") == [1]
    damage(data)
    for reader in (group, Group(connect(), group.path)):
        with pytest.raises(duckdb.Error, match=f"member 'a'.*({message})"):
            reader.values("a")


def test_a_deleted_branch_is_named(pinning, data):
    lance.write_dataset(
        pa.table({"x": [5]}), lance.dataset(data).create_branch("dev"), mode="append"
    )
    group = pinning(branch="dev", protect=False)
    assert group.values("a") == [1, 5]
    lance.dataset(data).branches.delete("dev")
    with pytest.raises(duckdb.Error, match=r"version 2 on branch 'dev'.*branch was deleted"):
        group.values("a")


def test_repinning_moves_on_from_a_recreated_dataset(pinning, data):
    group = pinning()
    recreate(data)
    assert group.column("change", "repin") == ["repinned"]
    assert (group.values("a"), protected_versions(data)) == ([2], [1])
    with pytest.raises(duckdb.Error, match="re-created"):
        group.values("a", version=2)


def test_verify_lists_every_problem(con, tmp_path):
    group = Group(con, tmp_path)
    names = ["fine", "gone", "files", "short", "untagged"]
    for name in names:
        lance.write_dataset(pa.table({"timestamp": [1, 2]}), tmp_path / name, max_rows_per_file=1)
    members = ", ".join(f"{name}: {name}" for name in names)
    group.call(
        "apply", f"{{members: {{{members}}}, relationships: {{r: {{left: fine, right: gone}}}}}}"
    )
    assert group.problems() == []

    shutil.rmtree(tmp_path / "gone")
    remove_data_files(tmp_path / "files")
    next((tmp_path / "short/data").iterdir()).write_bytes(b"LANC")
    shutil.rmtree(tmp_path / "untagged/_refs")
    expected = [("gone", "does not exist"), ("files", "is missing"), ("files", "is missing")]
    expected += [("short", "is truncated"), ("untagged", "was removed"), ("r", "member 'gone'")]
    for (name, problem), (expected_name, words) in zip(group.problems(), expected, strict=True):
        assert name == expected_name
        assert words in problem

    group.call("tag", "repair")
    assert protected_versions(tmp_path / "untagged") == [1]
