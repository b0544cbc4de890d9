"""Lays out the files that `make release` built as a DuckDB extension repository."""

from __future__ import annotations

import argparse
import gzip
import re
import shutil
import tempfile
from pathlib import Path

from environments import CHECKOUT
from release import NAME, V1_API, V1_FILE, V2_FILE, duckdb_platform, link, v2_release

# INSTALL looks in a folder named after its own release, so each release has to be listed.
RELEASES = [V1_API, "v2.0.0", "v2.0.1"]


def numbers(release: str) -> list[int]:
    """The three parts of a release's name."""
    return [int(part) for part in release.removeprefix("v").split(".")]


def supported(text: str) -> str:
    """The name of a DuckDB release that loads the extension."""
    if not re.fullmatch(r"v?\d+\.\d+\.\d+", text) or numbers(text) < numbers(V1_API):
        raise argparse.ArgumentTypeError(f"{text} is no DuckDB release from {V1_API} on")
    return "v" + text.removeprefix("v")


def compress(source: Path, destination: Path, level: int) -> Path:
    """Writes `source` as a gzip file, the form in which DuckDB fetches an extension."""
    destination.parent.mkdir()
    with source.open("rb") as plain, gzip.GzipFile(destination, "wb", level, mtime=0) as packed:
        shutil.copyfileobj(plain, packed)
    return destination


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", type=supported, help="more releases, as in v2.1.0")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "build" / "repository")
    parser.add_argument("--level", type=int, default=6, help="how hard to compress, from 0 to 9")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        v1 = compress(V1_FILE, Path(scratch, "v1", f"{NAME}.gz"), arguments.level)
        v2 = compress(V2_FILE, Path(scratch, "v2", f"{NAME}.gz"), arguments.level)
        for release in sorted({*RELEASES, v2_release(), *arguments.releases}, key=numbers):
            packed = v2 if release == v2_release() else v1
            link(packed, arguments.folder / release / duckdb_platform() / packed.name)
            print(f"DuckDB {release} gets the {packed.parent.name} build")


if __name__ == "__main__":
    main()
