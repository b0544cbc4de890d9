"""Times many writers that each append one row to the same member, beside one that appends them all.

It fails if a row is lost, or if the writers together take over three times as long as the one.
"""

import argparse
import multiprocessing
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import lance_group

LIMIT = 3.0


def _append(folder: Path, number: int) -> None:
    lance_group.open_group(folder).write_member("a", {"x": [number]}, mode="append")


def _writer(folder: Path, number: int, barrier: Any) -> None:
    # The first write of a process loads libraries, which is no part of the race.
    lance_group.create_group(folder.with_name(f"warm{number}")).write_member("a", {"x": [0]})
    barrier.wait()
    _append(folder, number)
    barrier.wait()


def _in_turn(folder: Path, count: int) -> float:
    start = time.perf_counter()
    for number in range(count):
        _append(folder, number)
    return time.perf_counter() - start


def _at_once(folder: Path, count: int, make: Any, barrier: Any) -> float:
    writers = [make(target=_writer, args=(folder, number, barrier)) for number in range(count)]
    for writer in writers:
        writer.start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - start
    for writer in writers:
        writer.join()
    return seconds


def _measure(way: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent) / "g"
        lance_group.create_group(folder).write_member("a", {"x": [-1]})
        if way == "in turn":
            seconds = _in_turn(folder, count)
        elif way == "threads":
            barrier = threading.Barrier(count + 1, timeout=600)
            seconds = _at_once(folder, count, threading.Thread, barrier)
        else:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["pandas", "lance_group"])
            seconds = _at_once(
                folder, count, context.Process, context.Barrier(count + 1, None, 600)
            )
        rows = lance_group.open_group(folder).scan("a").to_table()["x"].to_pylist()
    if sorted(rows) != list(range(-1, count)):
        sys.exit(f"{way}: the member has the rows {sorted(rows)}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writers", type=int, default=64)
    count = parser.parse_args().writers
    times = {way: _measure(way, count) for way in ["in turn", "threads", "processes"]}
    print(f"| {count} appends | seconds | over in turn |\n|---|---|---|")
    for way, seconds in times.items():
        print(f"| {way} | {seconds:.2f} | {seconds / times['in turn']:.2f} |")
    if max(times.values()) > LIMIT * times["in turn"]:
        sys.exit(f"the writers took over {LIMIT} times as long as one")


if __name__ == "__main__":
    main()
