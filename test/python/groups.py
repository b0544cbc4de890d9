"""A group under test, driven through SQL, and the Lance datasets around it."""

from datetime import timedelta

import lance
import pyarrow as pa


class Group:
    def __init__(self, con, path):
        self.con, self.path = con, path

    def call(self, function, *arguments, **options):
        """The rows of `lance_group_<function>` on this group, as dictionaries."""
        parameters = ["?"] * (1 + len(arguments)) + [f"{name} => ?" for name in options]
        values = [str(self.path), *arguments, *options.values()]
        values = [str(value) if hasattr(value, "__fspath__") else value for value in values]
        result = self.con.execute(f"FROM lance_group_{function}({', '.join(parameters)})", values)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def column(self, name, function, *arguments, **options):
        return [row[name] for row in self.call(function, *arguments, **options)]

    def values(self, member, **options):
        """Column `x` of a member."""
        return self.column("x", "scan", member, **options)

    def version(self):
        return self.column("version", "history")[-1]

    def problems(self, **options):
        rows = self.call("verify", **options)
        return [(row["name"], row["problem"]) for row in rows if not row["ok"]]


def group_of(con, folder, rows_per_file=1 << 20, **tables):
    """A new group in `folder` with one member for each of `tables`."""
    group = Group(con, folder / "g")
    group.call("create")
    for name, table in tables.items():
        lance.write_dataset(table, folder / f"{name}.lance", max_rows_per_file=rows_per_file)
        group.call("add_member", name, folder / f"{name}.lance")
    return group


def write(path, mode="overwrite", **columns):
    return lance.write_dataset(pa.table(columns), path, mode=mode)


def clean_up(path):
    """Removes every old version that no tag protects."""
    lance.dataset(path).cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)


def protected_versions(path):
    tags = lance.dataset(path).tags.list()
    return sorted(tag["version"] for name, tag in tags.items() if name.startswith("lance-group-"))
