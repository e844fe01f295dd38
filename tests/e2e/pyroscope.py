"""A stand-in for Pyroscope's /ingest on loopback, with the checks that its source makes."""

import gzip
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from readers import Pprof

NAME = re.compile(r"(?P<service>[\w.-]+)\{(?P<labels>\w+=[^,={}]+(?:,\w+=[^,={}]+)*)\}", re.ASCII)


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
            status = 404
        elif not NAME.fullmatch(query["name"]) or query["format"] != "pprof":
            status = 400
        elif len(gzip.decompress(body)) > server.max_bytes:
            status = 413
        else:
            status = server.statuses.pop(0) if server.statuses else server.usual_status
        server.requests.append(Upload(query, dict(self.headers), body, time.monotonic(), status))
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Pyroscope(HTTPServer):
    """Answers with each of `statuses`, and from then on with `usual_status`."""

    def __init__(self, directory, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.directory = directory
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.statuses, self.usual_status, self.max_bytes = [], [], 200, 4 << 20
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
