"""Groups that earlier releases wrote, which every later one must open. Never rewrite them."""

import shutil
from pathlib import Path

from groups import Group, protected_versions, write

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def test_format_1(con, tmp_path):
    group = Group(con, shutil.copytree(FIXTURES / "format_1", tmp_path / "g"))
    assert group.column("message", "history") == ["first", "more samples"]
    assert group.column("i_x", "view", "aligned", tag="first") == [1, None]
    assert group.column("i_x", "view", "aligned") == [1, 2]
    assert group.column("protected", "members") == [True, True]
    assert group.problems() == group.problems(version=1) == []
    assert group.column("change", "apply", group.column("spec", "spec")[0]) == ["unchanged"]

    write(group.path / "imu.lance", session=["a"], header=[{"stamp": 20}], x=[3])
    group.call("repin")
    group.call("expire", keep_last=1)
    assert group.column("i_x", "view", "aligned") == [None, 3]
    assert protected_versions(group.path / "imu.lance") == [1, 3]
