"""Times reads through a loopback S3 server that waits before each answer, beside pylance."""

import functools
import re
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import lance

from . import jobs, tables
from .measure import Job
from .runs import BenchmarkError, run_job
from .tables import MILLISECOND, Table
from .workloads import Workload

DELAY_SECONDS = 0.03
BUCKET = "bench"

_JOIN = Workload(
    "s3-ordered",
    "1M x 5M, ordered",
    Table("s3_frames", tables.recordings(25, hertz=40), values=1),
    (Table("s3_samples", tables.recordings(25, hertz=200), values=2),),
    tolerance=5 * MILLISECOND,
)


@dataclass(frozen=True)
class Read:
    """A join of members in the store, or some rows of it."""

    workload: Workload
    # Our time over pylance's, which only reads both members, may be at most this.
    limit: float
    right_rows_per_file: int = 1 << 20
    # How many scattered rows are taken, instead of reading all.
    taken: int = 0


_ALL = [
    Read(_JOIN, 1.5),
    Read(replace(_JOIN, name="s3-fragments", shape="the right side in 500 fragments"), 1.5, 10_000),
    Read(replace(_JOIN, name="s3-take", shape="`take` of 32 rows"), 3, taken=32),
]
READS = {read.workload.name: read for read in _ALL}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = True

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.requests: list[str] = []


class _Handler(BaseHTTPRequestHandler):
    """Just enough of S3 to read a folder: HEAD, GET with a range, and a listing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        time.sleep(DELAY_SECONDS)
        url = urlsplit(self.path)
        file = self.server.root / unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/")
        if "list-type" in url.query:
            body = self._listing(parse_qs(url.query).get("prefix", [""])[0])
            self._start(200, len(body), {})
            self.wfile.write(body)
        elif file.is_file():
            self._send(file)
        else:
            self._start(404, 0, {})

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _send(self, file: Path) -> None:
        size = file.stat().st_size
        headers = {"ETag": f'"{size}"', "Last-Modified": formatdate(0, usegmt=True)}
        status, start, stop = 200, 0, size
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            status, start, stop = 206, int(wanted[1]), min(int(wanted[2]) + 1, size)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        self._start(status, stop - start, headers)
        if self.command == "GET" and start < stop:
            with file.open("rb") as source:
                self.connection.sendfile(source, start, stop - start)

    def _listing(self, prefix: str) -> bytes:
        root = self.server.root
        entries = "".join(
            f"<Contents><Key>{file.relative_to(root)}</Key><Size>{file.stat().st_size}</Size>"
            "<LastModified>1970-01-01T00:00:00Z</LastModified></Contents>"
            for file in sorted((root / prefix).rglob("*"))
            if file.is_file()
        )
        return f"<ListBucketResult>{entries}</ListBucketResult>".encode()

    def _start(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def _serving(root: Path) -> Iterator[_Server]:
    with _Server(root) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _build(read: Read, folder: Path) -> None:
    """Makes the group on disk, with its members inside its folder."""
    workload = read.workload
    group, (right,) = jobs.group_path(workload, folder), workload.rights
    shutil.rmtree(group, ignore_errors=True)
    job = jobs.build_group(workload, folder)
    for table, rows in [(workload.left, 1 << 20), (right, read.right_rows_per_file)]:
        source, name = table.path(folder, "lance"), f"{table.name}.lance"
        lance.write_dataset(lance.dataset(source).to_table(), group / name, max_rows_per_file=rows)
        job["setup"] = [statement.replace(str(source), name) for statement in job["setup"]]
    run_job(job)


def _job(read: Read, folder: Path, group: str, options: dict[str, str]) -> Job:
    """Our read of the group at `group`."""
    if read.taken:
        packages = str(jobs.BUILT.parents[2] / "python")
        place = {"group": group, "options": options, "packages": packages}
        return {"kind": "take", "rows": read.taken, **place}
    (job,) = jobs.ours(read.workload, folder)
    job["query"] = job["query"].replace(str(jobs.group_path(read.workload, folder)), group)
    job["setup"] += ["SET threads = 2", f"SET lance_group_storage_options = MAP {options!r}"]
    return job


def _row(read: Read, runs: int, folder: Path) -> str:
    _build(read, folder)
    workload, local = read.workload, jobs.group_path(read.workload, folder)
    remote = f"s3://{BUCKET}/{local.name}"
    with _serving(local.parent) as server:
        options = {
            "aws_endpoint": f"http://127.0.0.1:{server.server_port}",
            "aws_region": "us-east-1",
            "aws_access_key_id": "dummy",
            "aws_secret_access_key": "dummy",
            "aws_provider_scheme": "token",
            "allow_http": "true",
        }
        job = functools.partial(_job, read, folder, options=options)
        expected = run_job(job(str(local)))[1]
        paths = [f"{remote}/{table.name}.lance" for table in (workload.left, *workload.rights)]
        plain = {"kind": "remote", "paths": paths, "options": options, "rows": read.taken}

        ours, theirs = [], []
        for _ in range(runs):
            server.requests.clear()
            cost, answer = run_job(job(remote))
            if answer != expected:
                raise BenchmarkError(f"{workload.name} gave {answer} instead of {expected}")
            ours.append((cost.seconds, len(server.requests)))
            server.requests.clear()
            theirs.append((run_job(plain)[0].seconds, len(server.requests)))
    (seconds, requests), (best, fewest) = statistics.median_low(ours), min(theirs)
    verdict = "met" if seconds <= read.limit * best else "**missed**"
    return (
        f"| {workload.name} | {workload.shape} | {seconds:.3f} s, {requests} requests "
        f"| {best:.3f} s, {fewest} requests "
        f"| at most {read.limit}x the time: {verdict} ({seconds / best:.3g}x) |"
    )


def table(reads: list[Read], runs: int, folder: Path) -> str:
    """Measures each of `reads`, and gives a Markdown table."""
    head = "| workload | shape | Lance Group | pylance's best, with no join | required |"
    return "\n".join([head, "| --- " * 5 + "|", *(_row(read, runs, folder) for read in reads)])
