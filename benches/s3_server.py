"""A loopback server with just enough of S3 for Lance, which waits before each answer.

An object is a file under the server's folder. Signatures are not checked.
"""

import re
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

DELAY_SECONDS = 0.03
BUCKET = "bench"
ROOT = f"s3://{BUCKET}"
# S3 gives a longer listing in several pages, each of which is a request.
PAGE_KEYS = 1_000


class Server(ThreadingHTTPServer):
    """Serves `folder` as the bucket at `ROOT`, and keeps unfinished uploads in `uploads`."""

    request_queue_size = 256
    daemon_threads = True

    def __init__(self, folder: Path, uploads: Path, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.uploads, self.delay = folder.resolve(), uploads, delay
        # When each request came, by `time.monotonic`.
        self.requests: list[float] = []
        self.writing = threading.Lock()

    def options(self) -> dict[str, str]:
        """Storage options that keep a client from looking for anything elsewhere."""
        return {
            "aws_endpoint": f"http://127.0.0.1:{self.server_port}",
            "aws_region": "us-east-1",
            "aws_access_key_id": "dummy",
            "aws_secret_access_key": "dummy",
            "aws_provider_scheme": "token",
            "allow_http": "true",
        }


@contextmanager
def serving(folder: Path, delay: float = DELAY_SECONDS) -> Iterator[Server]:
    """A running server for `folder`."""
    with (
        tempfile.TemporaryDirectory(dir=folder.parent) as uploads,
        Server(folder, Path(uploads), delay) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _etag(file: Path) -> str:
    status = file.stat()
    return f'"{status.st_size}-{status.st_mtime_ns}"'


def _xml(**elements: object) -> str:
    return "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in elements.items())


class _Refusal(Exception):
    """Ends a request with an HTTP status and one of S3's error codes."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        self.server.requests.append(time.monotonic())
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        try:
            self._answer(self._file(unquote(url.path)), query, body)
        except _Refusal as refusal:
            status, code = refusal.args
            self._reply("Error", _xml(Code=code), status)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            self._reply("Error", _xml(Code="NoSuchKey"), 404)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def handle(self) -> None:
        # A client that has what it needs may hang up on the requests that it made ahead.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _file(self, path: str) -> Path:
        """The file for a path that starts with the bucket."""
        bucket, _, key = path.lstrip("/").partition("/")
        file = (self.server.folder / key).resolve()
        if bucket != BUCKET or not file.is_relative_to(self.server.folder):
            raise _Refusal(403, "AccessDenied")
        return file

    def _answer(self, file: Path, query: dict[str, str], body: bytes) -> None:
        if "list-type" in query:
            self._reply("ListBucketResult", self._listing(query))
        elif "uploads" in query or "uploadId" in query:
            self._upload_in_parts(file, query, body)
        elif "delete" in query:
            keys = [key.text for key in ElementTree.fromstring(body).findall(".//{*}Key")]
            for key in keys:
                self._file(f"{BUCKET}/{key}").unlink(missing_ok=True)
            self._reply("DeleteResult", "".join(f"<Deleted>{_xml(Key=k)}</Deleted>" for k in keys))
        elif self.command == "DELETE":
            file.unlink(missing_ok=True)
            self._start(204, 0, {})
        elif source := self.headers.get("x-amz-copy-source"):
            etag = self._store(file, self._file(unquote(source)).read_bytes())
            self._reply("CopyObjectResult", _xml(ETag=etag))
        elif self.command == "PUT":
            self._start(200, 0, {"ETag": self._store(file, body)})
        else:
            self._send(file)

    def _store(self, file: Path, content: bytes) -> str:
        """Writes an object in one step, if the request's conditions hold, and gives its ETag."""
        partial = self.server.uploads / uuid.uuid4().hex
        partial.write_bytes(content)
        with self.server.writing:
            etag = _etag(file) if file.is_file() else None
            is_taken = etag and self.headers.get("If-None-Match") == "*"
            if is_taken or self.headers.get("If-Match", etag) != etag:
                raise _Refusal(412, "PreconditionFailed")
            file.parent.mkdir(parents=True, exist_ok=True)
            return _etag(partial.replace(file))

    def _upload_in_parts(self, file: Path, query: dict[str, str], body: bytes) -> None:
        upload = uuid.UUID(query["uploadId"]) if "uploadId" in query else uuid.uuid4()
        parts = self.server.uploads / upload.hex
        if "uploads" in query:
            parts.mkdir()
            self._reply("InitiateMultipartUploadResult", _xml(UploadId=upload.hex))
        elif self.command == "PUT":
            part = parts / f"{int(query['partNumber']):05}"
            part.write_bytes(body)
            self._start(200, 0, {"ETag": _etag(part)})
        elif self.command == "POST":
            etag = self._store(file, b"".join(it.read_bytes() for it in sorted(parts.iterdir())))
            shutil.rmtree(parts)
            self._reply("CompleteMultipartUploadResult", _xml(ETag=etag))
        else:
            shutil.rmtree(parts)
            self._start(204, 0, {})

    def _send(self, file: Path) -> None:
        with file.open("rb") as source:
            size, modified = file.stat().st_size, formatdate(file.stat().st_mtime, usegmt=True)
            headers = {"ETag": _etag(file), "Last-Modified": modified}
            status, start, stop = 200, 0, size
            if wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
                first, last = wanted.groups()
                start = int(first) if first else max(size - int(last), 0)
                status, stop = 206, min(int(last) + 1, size) if first and last else size
                if start >= stop:
                    raise _Refusal(416, "InvalidRange")
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            self._start(status, stop - start, headers)
            if self.command == "GET" and start < stop:
                self.connection.sendfile(source, start, stop - start)

    def _listing(self, query: dict[str, str]) -> str:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = query.get("continuation-token") or query.get("start-after", "")
        entries = {}
        for file in self._file(f"{BUCKET}/{prefix.rpartition('/')[0]}").rglob("*"):
            key = str(file.relative_to(self.server.folder))
            # A file may be deleted while it is being listed.
            with suppress(FileNotFoundError):
                if key.startswith(prefix) and file.is_file():
                    name, entry = self._entry(file, key, len(prefix), delimiter)
                    entries[name] = entry
        names = sorted(name for name in entries if name > after)
        page = "".join(entries[name] for name in names[:PAGE_KEYS])
        if len(names) > PAGE_KEYS:
            page += _xml(IsTruncated="true", NextContinuationToken=names[PAGE_KEYS - 1])
        return page

    @staticmethod
    def _entry(file: Path, key: str, start: int, delimiter: str | None) -> tuple[str, str]:
        """The name and the XML of the object, or of its folder if a delimiter follows `start`."""
        if delimiter and delimiter in key[start:]:
            folder = key[: key.index(delimiter, start) + len(delimiter)]
            return folder, f"<CommonPrefixes>{_xml(Prefix=folder)}</CommonPrefixes>"
        status = file.stat()
        modified = datetime.fromtimestamp(int(status.st_mtime), UTC).isoformat()
        details = _xml(Key=key, Size=status.st_size, LastModified=modified, ETag=_etag(file))
        return key, f"<Contents>{details}</Contents>"

    def _reply(self, element: str, content: str, status: int = 200) -> None:
        body = f"<{element}>{content}</{element}>".encode()
        self._start(status, len(body), {})
        if self.command != "HEAD":
            self.wfile.write(body)

    def _start(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()
