"""A stand-in for Pyroscope's /ingest on loopback, with the checks that its source makes.
Whatever goes wrong after it has read the body is a 422, and only the message says what."""

import gzip
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from readers import Pprof

NAME = re.compile(r"(?P<service>[\w.-]+)\{(?P<labels>\w+=[^,={}]+(?:,\w+=[^,={}]+)*)\}", re.ASCII)

PUSHING = "pushing IngestInput-pprof failed push series with index 0 and id  failed: "
# As long as those of a series with many labels, which come before the cause.
INVALID = PUSHING + "invalid_argument: the profile with labels '{%s}' " % ('key="value", ' * 80)
OUTSIDE = (
    "is outside of ingestion window (profile timestamp: 2026-03-01 %s +0000 UTC, the ingestion "
    "window starts at 2026-03-01 11:00:00 +0000 UTC and ends at 2026-03-01 12:10:00 +0000 UTC)"
)
MESSAGES = {
    "outage": PUSHING + "unknown: rpc error: code = Unavailable desc = service is unavailable",
    "no ingesters": PUSHING + "at least 1 live replicas required, could only find 0",
    "rate": PUSHING + "resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 1 KiB",
    "size": INVALID + "exceeds the size limit (max_profile_size_byte, actual: 2, limit: 1)",
    "stacks": INVALID + "exceeds the samples count limit (max_profile_stacktrace_samples)",
    "inflated": "parsing IngestInput-pprof failed invalid_argument: "
    "decompressed size exceeds maximum allowed size of 1 bytes",
    "old": INVALID + OUTSIDE % "10:59:59.5",
    "future": INVALID + OUTSIDE % "12:10:01",
    "malformed": PUSHING + "invalid_argument: function id is 0",
    "label": PUSHING + "invalid_argument: profile with labels '{}' has label value too long: 'x'",
}


class Upload(NamedTuple):
    query: dict
    headers: dict
    body: bytes
    arrived_s: float
    status: int

    @property
    def series(self):
        match = NAME.fullmatch(self.query["name"])
        return match["service"], dict(pair.split("=") for pair in match["labels"].split(","))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        query = {key: value for key, (value,) in parse_qs(url.query).items()}
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if url.path != "/ingest":
            answer = 404
        elif not NAME.fullmatch(query["name"]) or query["format"] != "pprof":
            answer = 400
        elif len(gzip.decompress(body)) > server.max_bytes:
            answer = server.too_large
        else:
            answer = server.answers.pop(0) if server.answers else server.usual_answer
        status = 422 if answer in MESSAGES else answer
        server.requests.append(Upload(query, dict(self.headers), body, time.monotonic(), status))
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        error = {"code": "unknown", "message": MESSAGES.get(answer)}
        reply = json.dumps(error).encode() if answer in MESSAGES else b""
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


class Pyroscope(HTTPServer):
    """Answers with each of `answers`, and from then on with `usual_answer`. An answer is a key
    of MESSAGES, or a status, as a proxy before it might give."""

    def __init__(self, directory, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.directory = directory
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.answers, self.usual_answer = [], [], 200
        self.max_bytes, self.too_large = 4 << 20, "size"
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def accepted(self):
        return [request for request in self.requests if request.status == 200]

    def profiles(self):
        """Each accepted body, as the real pprof decodes it."""
        for upload in self.accepted():
            (self.directory / "upload").write_bytes(upload.body)
            yield Pprof(self.directory / "upload")
