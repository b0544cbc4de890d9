"""Keeps generated data and built groups between runs, and brings them into the page cache."""

import fcntl
import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar, cast

from .context import Context

T = TypeVar("T")


def generated(path: Path, write: Callable[[Path], object]) -> Path:
    """The file or folder `path`. If it is missing, `write` makes it under another name first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            print(f"generating {path}", file=sys.stderr)
            partial = path.with_name(f"partial-{path.name}")
            shutil.rmtree(partial, ignore_errors=True)
            write(partial)
            partial.rename(path)
    return path


def built(folder: Path, context: Context, recipe: object, build: Callable[[], T]) -> T:
    """Has `build` make `folder` anew, unless this build of the extension made it from `recipe`.

    Either way it gives what `build` returned, which must be JSON.
    """
    status, note = context.extension.stat(), folder.with_name(f".{folder.name}.json")
    identity = _digest([status.st_size, status.st_mtime_ns, recipe])
    known = json.loads(note.read_text()) if note.exists() and folder.exists() else {}
    if identity not in known:
        note.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        known = {identity: build()}
        note.write_text(json.dumps(known))
    return cast(T, known[identity])


def record(folder: Path, subject: object) -> Path:
    """The file in `folder` that keeps what was found out about `subject`."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{_digest(subject)}.json"


def _digest(subject: object) -> str:
    return hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:16]


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def size(path: Path) -> int:
    """The bytes in a file or a folder."""
    return sum(file.stat().st_size for file in _files(path))


def warm(paths: Iterable[Path]) -> None:
    """Brings files and folders into the page cache."""
    for path in paths:
        for name in _files(path):
            with name.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
