"""The build backend of the Python package: maturin, with two changes.

maturin builds one crate, whose features differ from the workspace's, and that would compile Lance
again. So this file stands in for Cargo, and answers with the workspace's build. The library is also
the DuckDB extension, so it gets the name and the footer that DuckDB asks for.
"""

from __future__ import annotations

import base64
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from cargo import cargo, claim_target
from environments import CHECKOUT
from release import NAME, PYTHON_ENTRY, V1_API, footer, remove_symbols, v2_release


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    """The committed sources. The build needs the whole workspace, which maturin would prune."""
    import maturin

    with tempfile.TemporaryDirectory() as folder:
        info = Path(folder, maturin.prepare_metadata_for_build_wheel(folder, config_settings))
        stem, metadata = info.name.removesuffix(".dist-info"), info / "METADATA"
        archive = Path(sdist_directory, f"{stem}.tar.gz").resolve()
        described = f"--add-file={metadata.rename(info / 'PKG-INFO')}"
        command = ["git", "archive", f"--prefix={stem}/", described, f"--output={archive}", "HEAD"]
        subprocess.run(command, cwd=CHECKOUT, check=True)
    return archive.name


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds the wheel, and returns the name of its file."""
    with claim_target() as target, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        launcher = folder / "cargo"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__])} "$@"\n')
        launcher.chmod(0o755)
        environment = {**os.environ, "CARGO": str(launcher), "CARGO_TARGET_DIR": str(target)}
        command = [maturin_program(), "build", "--release", "--out", name]
        command += ["--compression-method", "stored", "--auditwheel", "skip"]
        subprocess.run(command, cwd=CHECKOUT, env=environment, check=True)
        (built,) = folder.glob("*.whl")
        repack(built, target / PYTHON_ENTRY, Path(wheel_directory, built.name))
    return built.name


def maturin_program() -> str:
    """An isolated build has maturin on its PATH, and any other beside the interpreter."""
    folders = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    return shutil.which("maturin", path=folders) or sys.exit("maturin was not found; install it")


def repack(built: Path, entry: Path, wheel: Path) -> None:
    """Copies a wheel, with its native module and `entry` turned into the extension files."""
    with ZipFile(built) as source, ZipFile(wheel, "w", ZIP_DEFLATED) as copy:
        (record,) = (name for name in source.namelist() if name.endswith(".dist-info/RECORD"))
        lines = [f"{record},,"]

        def add(name: str, content: bytes) -> None:
            copy.writestr(name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            lines.append(f"{name},sha256={digest.decode()},{len(content)}")

        def add_library(name: str, library: Path, trailer: bytes) -> None:
            remove_symbols(library)
            add(f"lance_group/{name}", library.read_bytes() + trailer)

        for name in source.namelist():
            if name.endswith(".so"):
                library = Path(source.extract(name, built.parent))
                add_library(NAME, library, footer("C_STRUCT", V1_API))
            elif name != record:
                add(name, source.read(name))
        own = Path(shutil.copy(entry, built.parent))
        add_library(f"v2/{NAME}", own, footer("C_STRUCT_UNSTABLE", v2_release()))
        copy.writestr(record, "\n".join(lines) + "\n")


def stand_in_for_cargo(arguments: list[str]) -> None:
    """Runs a command of maturin's. Its build becomes the one that `make release` runs."""
    for name in [name for name in os.environ if name == "CARGO" or name.startswith("PYO3_")]:
        del os.environ[name]
    if arguments[0] == "rustc":
        arguments = ["build", "--release", "--workspace", "--locked"]
        arguments.append("--message-format=json-render-diagnostics")
    cargo(Path(os.environ["CARGO_TARGET_DIR"]), arguments)


if __name__ == "__main__":
    stand_in_for_cargo(sys.argv[1:])
