"""moto's S3 server on 127.0.0.1, behind a gate that counts requests and can spoil them."""

import logging
import re
import threading
import uuid
from typing import NamedTuple
from urllib.parse import quote

from moto.server import create_backend_app
from werkzeug.serving import make_server

KEY, SECRET, TOKEN = "madeup-key", "madeup-secret", "madeup-token"


class Request(NamedTuple):
    method: str  # or LIST
    key: str
    range: str = ""


def refusal(status, code):
    """As S3's own, it repeats what the client sent."""

    def answer(environ, start_response):
        sent = environ.get("HTTP_AUTHORIZATION"), environ.get("HTTP_X_AMZ_SECURITY_TOKEN")
        body = f"<Error><Code>{code}</Code><Request>{sent}</Request></Error>".encode()
        start_response(status, [("Content-Length", str(len(body)))])
        return [body]

    return answer


DENIED = refusal("403 Forbidden", "AccessDenied")
SLOW_DOWN = refusal("503 Slow Down", "SlowDown")


class Server:
    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self.app, self.bucket, self._lock = create_backend_app("s3"), None, threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()

    def cut_short(self, environ, start_response):
        """The headers and half of the body."""
        body = b"".join(self.app(environ, start_response))
        yield body[: len(body) // 2]
        self.hang_up(environ, start_response)

    def hang_up(self, environ, start_response):
        environ["werkzeug.socket"].shutdown(2)
        raise ConnectionResetError

    def _serve(self, environ, start_response):
        path = environ["PATH_INFO"].encode("latin-1").decode()
        is_listing = "list-type" in environ["QUERY_STRING"]
        if is_listing and self.bucket.page_size:
            environ["QUERY_STRING"] += f"&max-keys={self.bucket.page_size}"
        method = "LIST" if is_listing else environ["REQUEST_METHOD"]
        request = Request(method, "".join(path.split("/", 2)[2:]), environ.get("HTTP_RANGE", ""))
        with self._lock:  # moto's own state is not safe for threads.
            self.bucket.requests.append(request)
            if spoilt := self.bucket.gate(request):
                return spoilt(environ, start_response)
            return list(self.app(environ, start_response))


class Bucket:
    """`gate` gets each request, and may give a WSGI application that answers it instead."""

    def __init__(self, server):
        self.server, self.name = server, f"bucket-{uuid.uuid4().hex[:12]}"
        self.url, self.requests, self.page_size = f"s3://{self.name}", [], None
        self.gate = lambda request: None
        self._client, server.bucket = server.app.test_client(), self
        self._call("PUT", "")

    def _call(self, method, key, **options):
        headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={KEY}/20260101/us-east-1/s3/x, y"}
        headers["x-amz-acl"] = "public-read"  # for those who take it for a web server
        headers |= options.pop("headers", {})
        done = self._client.open(
            f"/{self.name}/{quote(key)}", method=method, headers=headers, **options
        )
        assert done.status_code < 300, done.data
        return done.data

    def put(self, key, data):
        self._call("PUT", key, data=data, content_type="application/octet-stream")

    def copy(self, key, to):
        self._call("PUT", to, headers={"x-amz-copy-source": f"{self.name}/{key}"})

    def delete(self, key):
        self._call("DELETE", key)

    def put_folder(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def contents(self, prefix):
        listing = self._call("GET", "", query_string={"prefix": f"{prefix}/"}).decode()
        keys = re.findall("<Key>(.*?)</Key>", listing)
        return {key[len(prefix) + 1 :]: self._call("GET", key) for key in keys}

    def take(self, *methods):
        """The keys that were asked for since the last call."""
        taken, self.requests = self.requests, []
        return [request.key for request in taken if request.method in methods]
