"""Servers on loopback: S3 by moto, and a front for Lance's REST adapter."""

import hashlib
import hmac
import http.client
import json
import logging
import os
import re
import socket
import threading
import uuid
from urllib.parse import parse_qsl, quote

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.CRITICAL)

KEY, SECRET = "AKIAFIRSTDUMMYKEY", "first/dummy+secret"


class Server:
    """Logs each request. `fault(request)` may give the response in place of the server's."""

    def __init__(self):
        self.requests, self.fault = [], None
        self.http = make_server("127.0.0.1", 0, Request.application(self.handle), threaded=True)
        self.url = f"http://127.0.0.1:{self.http.port}"
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()

    def handle(self, request):
        self.requests.append(request)
        return (self.fault and self.fault(request)) or self.answer(request)

    def stop(self):
        self.http.shutdown()
        self.http.server_close()

    def headers_seen(self):
        return "\n".join(str(request.headers) for request in self.requests)


class S3(Server):
    """moto with a new bucket, behind a check of each request's signature and token."""

    # moto tests If-None-Match and writes in two steps, which S3 does in one.
    atomic = threading.Lock()
    moto = None

    def __init__(self, key=KEY, secret=SECRET):
        from moto.moto_server.werkzeug_app import create_backend_app

        S3.moto = S3.moto or create_backend_app("s3")
        self.key, self.secret, self.accounts = key, secret, {key: (secret, None)}
        self.bucket = f"b{uuid.uuid4().hex[:12]}"
        self.root = f"s3://{self.bucket}"
        assert S3.moto.test_client().put(f"/{self.bucket}").status_code == 200
        super().__init__()

    def options(self, **changes):
        """Everything that keeps a client from looking for a region or credentials elsewhere."""
        return {
            "aws_endpoint": self.url,
            "aws_region": "us-east-1",
            "aws_access_key_id": self.key,
            "aws_secret_access_key": self.secret,
            "aws_provider_scheme": "token",
            "allow_http": "true",
            "client_max_retries": "0",
        } | changes

    def answer(self, request):
        signed = re.search(
            r"Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
            request.headers.get("Authorization", ""),
        )
        key, scope, names, signature = signed.groups() if signed else ["", "", "", ""]
        if key not in self.accounts:
            return refusal("InvalidAccessKeyId", f"<AWSAccessKeyId>{key}</AWSAccessKeyId>")
        secret, token = self.accounts[key]
        canonical = canonical_request(request, names)
        if signature != sign(secret, scope, request.headers["x-amz-date"], canonical):
            return refusal("SignatureDoesNotMatch", f"<Canonical>{key} {canonical}</Canonical>")
        if request.headers.get("x-amz-security-token") != token:
            return refusal("InvalidToken", f"<Token-0>{request.headers}</Token-0>")
        if request.path.split("/")[1] != self.bucket:
            return refusal("AccessDenied", "")
        with S3.atomic:
            return Response.from_app(S3.moto, request.environ, buffered=True)

    def keys(self):
        listing = S3.moto.test_client().get(f"/{self.bucket}").text
        return re.findall("<Key>(.*?)</Key>", listing)

    def contents(self):
        """Every byte in the bucket."""
        client = S3.moto.test_client()
        return b"".join(client.get(f"/{self.bucket}/{key}").data for key in self.keys())


def refusal(code, details):
    """Like S3, it repeats what was sent."""
    body = f"<Error><Code>{code}</Code><Message>Refused.</Message>{details}</Error>"
    return Response(f'<?xml version="1.0"?>{body}', 403)


def canonical_request(request, names):
    path, _, query = request.environ["RAW_URI"].partition("?")
    pairs = sorted(parse_qsl(query, keep_blank_values=True))
    query = "&".join(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in pairs)
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    payload = request.headers["x-amz-content-sha256"]
    return "\n".join([request.method, path, query, headers, names, payload])


def sign(secret, scope, date, canonical):
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}"]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex()


class Catalog(Server):
    """Lance's REST adapter over a directory, behind a front that wants a token and pages by two."""

    TOKEN = "dummy-catalog-token"

    def __init__(self, root, **properties):
        from lance.namespace import RestAdapter

        properties = {"root": str(root)} | properties
        self.adapter = RestAdapter("dir", properties, host="127.0.0.1", port=0)
        self.adapter.start()
        self.rewrite = None
        super().__init__()

    def use(self, con, **options):
        options = {"header.Authorization": f"Bearer {self.TOKEN}"} | options
        configure(con, namespace=self.url, namespace_options=options)

    def client(self):
        from lance.namespace import RestNamespace

        return RestNamespace(uri=f"http://127.0.0.1:{self.adapter.port}")

    def answer(self, request):
        given = request.headers.get("Authorization")
        if given != f"Bearer {self.TOKEN}":
            return Response(f"who is {given}?", 401)
        path = request.environ["RAW_URI"]
        if request.method == "GET" and request.path.endswith("/list"):
            path += "&limit=2"
        upstream = http.client.HTTPConnection("127.0.0.1", self.adapter.port)
        headers = {"Content-Type": "application/json"}
        upstream.request(request.method, path, request.get_data() or None, headers)
        response = upstream.getresponse()
        body = response.read()
        upstream.close()
        if self.rewrite and response.status == 200:
            body = json.dumps(self.rewrite(request, json.loads(body)))
        return Response(body, response.status, content_type="application/json")

    def stop(self):
        super().stop()
        self.adapter.stop()


def configure(con, **settings):
    for name, value in settings.items():
        if isinstance(value, dict):
            text = "MAP " + repr(value)
        else:
            text = "'" + str(value).replace("'", "''") + "'"
        con.execute(f"SET lance_group_{name} = {text}")


@pytest.fixture
def serve(monkeypatch):
    """`serve(S3)` starts a server for this test, in an environment that leads to no other host."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "LANCE_GROUP_NAMESPACE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    started = []

    def start(kind, *arguments, **options):
        started.append(kind(*arguments, **options))
        if kind is S3 and "AWS_ENDPOINT_URL" not in os.environ:
            monkeypatch.setenv("AWS_ENDPOINT_URL", started[-1].url)
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def interrupted_read(serve):
    """`interrupted_read(con)` opens a group on an S3 server that never answers, and interrupts
    `con` once that is called. The server's end of the connection is then in `.callers`."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        options = {
            "aws_endpoint": f"http://127.0.0.1:{server.getsockname()[1]}",
            "aws_region": "us-east-1",
            "aws_access_key_id": "test",
            "aws_secret_access_key": "test",
            "aws_provider_scheme": "token",
            "allow_http": "true",
        }

        def read(con):
            def interrupt_once_called():
                read.callers.append(server.accept()[0])
                con.interrupt()

            listener = threading.Thread(target=interrupt_once_called)
            listener.start()
            try:
                con.execute("FROM lance_group_members('s3://b/g', storage_options => ?)", [options])
            finally:
                listener.join()

        read.callers = []
        yield read
        for caller in read.callers:
            caller.close()
