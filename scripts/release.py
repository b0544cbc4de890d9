"""Builds the workspace, and puts both extension files and the SQL test runner in build/release/.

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
PACKAGE = CHECKOUT / "python" / "lance_group"
NAME = "lance_group.duckdb_extension"
# The two builds are one library. The footer's ABI tells DuckDB which entry point to call.
V1_FILE, V2_FILE = OUTPUT / NAME, OUTPUT / "v2" / NAME
# The version of the stable C API that the v1 entry asks for.
V1_API = "v1.5.6"
MACOS = sys.platform == "darwin"
SUFFIX = "dylib" if MACOS else "so"
# What DuckDB enters the Python package's library through, by the v2 API.
PYTHON_ENTRY = f"release/liblance_group_python_entry.{SUFFIX}"


def duckdb_platform() -> str:
    """This machine's name as `PRAGMA platform` gives it."""
    machine = "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64"
    if MACOS:
        return f"osx_{machine}"
    return f"linux_{machine}" if platform.libc_ver()[0] == "glibc" else f"linux_{machine}_musl"


def v2_release() -> str:
    """The one DuckDB release whose v2 function table the bindings have.

    Their version 1.20001.x is for DuckDB 2.0.1. In any other release the v2 entry would call the
    wrong functions, so this is never a choice.
    """
    locked = r'name = "libduckdb-sys"\nversion = "1\.(\d+)(\d\d)(\d\d)\.'
    (parts,) = re.findall(locked, (CHECKOUT / "Cargo.lock").read_text())
    return "v" + ".".join(str(int(part)) for part in parts)


def footer(abi: str, host: str) -> bytes:
    """The 534 bytes by which DuckDB knows a library for an unsigned extension."""
    version = re.findall(r'^version = "(.+)"', (CHECKOUT / "Cargo.toml").read_text(), re.M)[0]
    fields = ["", "", "", abi, f"v{version}", host, duckdb_platform(), "4"]
    metadata = b"".join(field.encode().ljust(32, b"\0") for field in fields)
    return b"\x00\x93\x04\x10duckdb_signature\x80\x04" + metadata + bytes(256)


def remove_symbols(binary: Path) -> None:
    """Strips a file in place."""
    subprocess.run(["strip", "-x" if MACOS else "--strip-unneeded", binary], check=True)


def publish(source: Path, destination: Path, strip: bool, trailer: bytes = b"") -> None:
    """Copies `source` to `destination`, unless that is what it already holds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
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
            remove_symbols(temporary)
        with temporary.open("ab") as file:
            file.write(trailer)
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
    stamp.write_text(identity)
    print(f"Wrote {destination.relative_to(CHECKOUT)}", file=sys.stderr)


def link(source: Path, destination: Path) -> None:
    """Gives the file `source` a second name, which takes no more room."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strip", action="store_true", help="leave out the symbols")
    strip = parser.parse_args().strip
    with claim_target() as target:
        cargo(target, ["build", "--release", "--workspace", "--locked"])
        v1, v2 = footer("C_STRUCT", V1_API), footer("C_STRUCT_UNSTABLE", v2_release())
        library = target / f"release/liblance_group_duckdb.{SUFFIX}"
        publish(library, V1_FILE, strip, v1)
        publish(library, V2_FILE, strip, v2)
        # Where DuckDB's community repository collects it.
        link(V1_FILE, OUTPUT / "extension" / "lance_group" / NAME)
        publish(target / f"release/liblance_group_python.{SUFFIX}", PACKAGE / NAME, strip, v1)
        publish(target / PYTHON_ENTRY, PACKAGE / "v2" / NAME, strip, v2)
        publish(target / "release" / "lance-group-sqltest", OUTPUT / "sqltest", strip)


if __name__ == "__main__":
    main()
