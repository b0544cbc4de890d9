"""Lays out the files that `make release` built as a DuckDB extension repository."""

from __future__ import annotations

import argparse
import re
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", type=supported, help="more releases, as in v2.1.0")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "build" / "repository")
    arguments = parser.parse_args()
    for release in sorted({*RELEASES, v2_release(), *arguments.releases}, key=numbers):
        is_v2 = release == v2_release()
        link(V2_FILE if is_v2 else V1_FILE, arguments.folder / release / duckdb_platform() / NAME)
        print(f"DuckDB {release} gets the {'v2' if is_v2 else 'v1'} build")


if __name__ == "__main__":
    main()
