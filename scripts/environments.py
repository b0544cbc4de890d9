"""Creates the Python environments that the Makefile uses: one for each file in requirements/.

Usage: environments.py NAME...
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def cache_directory() -> Path:
    """The folder of everything that checkouts share: environments, Cargo's target, data."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = Path(os.environ.get("LANCE_GROUP_CACHE") or base / "lance-group").resolve()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def ensure(name: str) -> Path:
    """Creates or updates the environment `name`, and returns its interpreter."""
    requirements = CHECKOUT / "scripts" / "requirements" / f"{name}.txt"
    folder = cache_directory() / name
    python = folder / "bin" / "python"
    installed = folder / "installed.txt"
    with open(cache_directory() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        usable = python.exists() and (folder / "bin" / "pip").exists()
        if usable and installed.exists() and installed.read_text() == requirements.read_text():
            return python
        print(f"Installing {requirements.relative_to(CHECKOUT)} into {folder}", file=sys.stderr)
        if not usable:
            run(
                [sys.executable, "-m", "venv", "--clear", str(folder)],
                remedy="install Python's venv module (python3-venv on Debian and Ubuntu)",
            )
        run(
            [str(python), "-m", "pip", "install", "--quiet", "--requirement", str(requirements)],
            remedy=f"check that PyPI is in reach; for another Python, delete {folder} "
            "and pass PYTHON=python3.11 or later to make",
        )
        shutil.copyfile(requirements, installed)
    return python


def run(command: list[str], remedy: str) -> None:
    """Runs `command`, and exits with `remedy` if it fails."""
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(f"`{' '.join(command)}` failed; {remedy}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        ensure(argument)
