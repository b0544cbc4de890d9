"""What a benchmark runs with: a folder for its data, a size, and a build of the extension."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from .measure import Job

CHECKOUT = Path(__file__).resolve().parents[1]
BUILT = CHECKOUT / "build/release/lance_group.duckdb_extension"
EXTENSION = Path(os.environ.get("LANCE_GROUP_EXTENSION", BUILT)).resolve()
CACHE = Path(
    os.environ.get("LANCE_GROUP_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lance-group"
)


def quoted(value: object) -> str:
    """`value` as text in SQL."""
    return "'" + str(value).replace("'", "''") + "'"


def sql(query: str, *setup: str) -> Job:
    """A job for DuckDB alone."""
    return {"kind": "duckdb.sql", "setup": list(setup), "query": query}


@dataclass(frozen=True)
class Context:
    """Each scale has its own data, and each build its own groups."""

    root: Path
    # How many times its usual size each table has.
    scale: float = 1
    extension: Path = EXTENSION

    @property
    def folder(self) -> Path:
        """Where the data of this scale is kept."""
        return self.root if self.scale == 1 else self.root / f"scale-{self.scale:g}"

    @property
    def packages(self) -> Path:
        """The folder with this build's Python package: beside the file, or in its checkout."""
        own, beside = CHECKOUT / "python", self.extension.with_name("python")
        for folder in (beside, (self.extension / "../../../python").resolve()):
            if folder != own and (folder / "lance_group").exists():
                return folder
        # Another build must never be measured with our package in place of its own.
        return own if self.extension == EXTENSION else beside

    def times(self, factor: float) -> "Context":
        """The same at `factor` times the size."""
        return replace(self, scale=round(self.scale * factor, 9))

    def group(self, name: str) -> Path:
        """Where this build's group called `name` is kept."""
        folder = self.folder / ("groups" if self.extension == EXTENSION else "baseline-groups")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def sql(self, query: str, *setup: str, v2: bool = False) -> Job:
        """A job for DuckDB with the extension."""
        file = self.extension.parent / "v2" / self.extension.name if v2 else self.extension
        return sql(query, f"LOAD {quoted(file)}", *setup)


def scaled(count: int, scale: float) -> int:
    """`count` at `scale`, and at least one."""
    return max(1, round(count * scale))
