"""Datasets that old Lance releases wrote can be pinned and read."""

import shutil

import lance
import pytest


@pytest.mark.parametrize(
    ("name", "rows"),
    [("v0.7.5_with_deletions", 90), ("v0.15_format_v1", 3), ("v0.20_old_indices", 4)],
)
def test_an_old_dataset_reads_as_pylance_reads_it(con, data, tmp_path, name, rows):
    member = shutil.copytree(data / "old_lance" / name, tmp_path / "old.lance")
    con.execute("CALL lance_group_create(?)", [str(tmp_path)])
    con.execute("CALL lance_group_add_member(?, 'old', 'old.lance')", [str(tmp_path)])

    found = con.sql(f"FROM lance_group_scan('{tmp_path}', 'old')").to_arrow_table()

    assert found.num_rows == rows
    assert found.to_pylist() == lance.dataset(member).to_table().to_pylist()
