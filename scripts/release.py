"""Builds the workspace, and puts the DuckDB extension and the SQL test runner in build/release/.

The Python package in python/ gets its library too, so that it can be imported from there.
"""

from __future__ import annotations

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cargo import cargo, claim_target
from environments import CHECKOUT

OUTPUT = CHECKOUT / "build" / "release"
EXTENSION = "lance_group.duckdb_extension"
PACKAGE = CHECKOUT / "python" / "lance_group"
# The stable C API, and the version of it that the extension asks for.
ABI, API_VERSION = "C_STRUCT", "v1.5.6"
MACOS = sys.platform == "darwin"


def duckdb_platform() -> str:
    """This machine's name as `PRAGMA platform` gives it."""
    machine = "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64"
    if MACOS:
        return f"osx_{machine}"
    return f"linux_{machine}" if platform.libc_ver()[0] == "glibc" else f"linux_{machine}_musl"


def footer() -> bytes:
    """The 534 bytes by which DuckDB knows a library for an unsigned extension."""
    version = re.findall(r'^version = "(.+)"', (CHECKOUT / "Cargo.toml").read_text(), re.M)[0]
    fields = ["", "", "", ABI, f"v{version}", API_VERSION, duckdb_platform(), "4"]
    metadata = b"".join(field.encode().ljust(32, b"\0") for field in fields)
    return b"\x00\x93\x04\x10duckdb_signature\x80\x04" + metadata + bytes(256)


def publish(source: Path, destination: Path, strip: bool, trailer: bytes = b"") -> None:
    """Copies `source` to `destination`, unless that is what it already holds."""
    stamp = destination.with_name(f".{destination.name}.source")
    status = source.stat()
    identity = f"{source} {status.st_mtime_ns} {status.st_size} {strip} {trailer.hex()}"
    if destination.exists() and stamp.exists() and stamp.read_text() == identity:
        return
    # A process that has the old file mapped must keep it, so never write in place.
    temporary = destination.with_name(f".{destination.name}.{os.getpid()}")
    try:
        shutil.copy(source, temporary)
        if strip:
            subprocess.run(["strip", "-x" if MACOS else "--strip-unneeded", temporary], check=True)
        with temporary.open("ab") as file:
            file.write(trailer)
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
    stamp.write_text(identity)
    print(f"Wrote {destination.relative_to(CHECKOUT)}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strip", action="store_true", help="leave out the symbols")
    strip = parser.parse_args().strip
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with claim_target() as target:
        cargo(target, ["build", "--release", "--workspace", "--locked"])
        for crate, folder in [("duckdb", OUTPUT), ("python", PACKAGE)]:
            library = target / "release" / f"liblance_group_{crate}.{'dylib' if MACOS else 'so'}"
            publish(library, folder / EXTENSION, strip, footer())
        publish(target / "release" / "lance-group-sqltest", OUTPUT / "sqltest", strip)


if __name__ == "__main__":
    main()
