"""Processes that a test can kill, hold up or give a bad disk."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

SOAK = os.environ.get("LANCE_GROUP_SOAK") == "1"
FAULTS = Path(__file__).with_name("faults")
PACKAGES = str(Path(__file__).resolve().parents[2] / "python")
FOR_GOOD = 1_000_000

needs_preload = pytest.mark.skipif(sys.platform != "linux", reason="disk.c is written for glibc")


class Worker:
    def __init__(self, extension, environment):
        command = [sys.executable, FAULTS / "worker.py", extension]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=environment, text=True, **pipes)

    def send(self, *sql, **more):
        print(json.dumps({"sql": sql, **more}), file=self.process.stdin, flush=True)

    def release(self, answer="g"):
        """Lets the process past the gate at which it waits. "k" cuts it off from the disk."""
        print(answer, end="", file=self.process.stdin, flush=True)

    def is_done(self):
        return bool(select.select([self.process.stdout], [], [], 0)[0])

    def answer(self):
        """None if the process died."""
        return json.loads(self.process.stdout.readline() or "null")

    def run(self, *sql, **more):
        self.send(*sql, **more)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    if sys.platform != "linux":
        return os.environ | {"PYTHONPATH": PACKAGES}
    library = tmp_path_factory.mktemp("faults") / "disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, FAULTS / "disk.c", "-ldl"], check=True)
    return os.environ | {"PYTHONPATH": PACKAGES, "LD_PRELOAD": str(library)}


@pytest.fixture
def spawn(extension_path, environment):
    workers = []

    def start():
        workers.append(Worker(extension_path, environment))
        return workers[-1]

    yield start
    for worker in workers:
        if worker.process.returncode is None:
            worker.kill()
