"""Runs Cargo with the shared target directory, and with a protoc that Lance can use.

Usage: cargo.py CARGO_ARGUMENT...
"""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from environments import CHECKOUT, cache_directory, ensure

# The start of the name of every package in the workspace.
OWN_PACKAGES = ("lance-group", "lance-robotics", "lance-temporal")


@contextmanager
def claim_target() -> Iterator[Path]:
    """Holds the target directory for this checkout, and yields its path.

    Cargo judges a workspace crate fresh by relative path and file time, so it would take another
    checkout's newer build for ours. A checkout that takes over therefore drops the fingerprints
    of our own crates and keeps those of the dependencies. Runs of one checkout share the lock.
    """
    target = Path(os.environ.get("CARGO_TARGET_DIR") or cache_directory() / "target").resolve()
    target.mkdir(parents=True, exist_ok=True)
    owner = target / "checkout.txt"
    with open(target / "checkout.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        while not owner.exists() or owner.read_text() != str(CHECKOUT):
            fcntl.flock(lock, fcntl.LOCK_EX)
            for package in OWN_PACKAGES:
                for fingerprint in target.glob(f"*/.fingerprint/{package}-*"):
                    shutil.rmtree(fingerprint)
            owner.write_text(str(CHECKOUT))
            # Changing a lock's mode releases it for a moment, hence the loop.
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield target


def has_protoc() -> bool:
    """Whether protoc is installed, along with the standard includes that Lance imports."""
    protoc = shutil.which(os.environ.get("PROTOC", "protoc"))
    if protoc is None:
        return False
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder) / "probe.proto"
        probe.write_text('syntax = "proto3"; import "google/protobuf/empty.proto";')
        includes = [folder, *filter(None, [os.environ.get("PROTOC_INCLUDE")])]
        command = [protoc, *(f"-I{path}" for path in includes), f"-o{probe}.out", str(probe)]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def install_protoc() -> Path:
    """Installs the protoc inside grpcio-tools, which needs no root, and returns its launcher."""
    python = ensure("protoc")
    launcher = python.with_name("protoc")
    if not launcher.exists():
        command = f'exec {shlex.quote(str(python))} -m grpc_tools.protoc "$@"'
        launcher.write_text(f"#!/bin/sh\n{command}\n")
        launcher.chmod(0o755)
    return launcher


def cargo(target: Path, arguments: list[str]) -> None:
    """Runs Cargo in the checkout, and exits with its status if it fails."""
    if shutil.which("cargo") is None:
        sys.exit("cargo was not found; install Rust 1.94 or later from https://rustup.rs")
    environment = {**os.environ, "CARGO_TARGET_DIR": str(target)}
    if not has_protoc():
        environment["PROTOC"] = str(install_protoc())
    done = subprocess.run(["cargo", *arguments], cwd=CHECKOUT, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)


if __name__ == "__main__":
    with claim_target() as claimed:
        cargo(claimed, sys.argv[1:])
