"""The least of each server's protocol that a load needs. A lost connection raises OSError."""

import http.client
import socket
import struct
import subprocess
from pathlib import Path
from typing import Protocol

TIMEOUT_S = 30


class Refused(subprocess.SubprocessError):
    """The server answered with an error, so the request did not do what it was meant to."""


class Client(Protocol):
    def ask(self, request: str) -> None:
        """Returns when the whole answer has come."""

    def close(self) -> None:
        """Ends the connection."""


class UnixClient:
    def __init__(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_S)
            connection.connect(str(path))
            self.stream = connection.makefile("rwb")

    def send(self, data: bytes) -> None:
        self.stream.write(data)
        self.stream.flush()

    def close(self) -> None:
        try:
            self.stream.close()
        except OSError:
            pass


class RedisClient(UnixClient):
    """A request is lines of commands, each of which is answered in one line."""

    def ask(self, request: str) -> None:
        self.send(request.encode() + b"\n")
        for _ in request.splitlines():
            line = self.stream.readline()
            if not line or line.startswith(b"-LOADING"):
                raise ConnectionResetError("Redis is not serving")
            if line.startswith(b"-"):
                raise Refused(line.decode())


class PostgresClient(UnixClient):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self.exchange(b"", struct.pack("!HH", 3, 0) + b"user\0nobody\0database\0postgres\0\0")
        except Refused as error:
            raise ConnectionRefusedError(str(error)) from error

    def ask(self, request: str) -> None:
        self.exchange(b"Q", request.encode() + b"\0")

    def exchange(self, kind: bytes, body: bytes) -> None:
        self.send(kind + struct.pack("!I", len(body) + 4) + body)
        while len(header := self.stream.read(5)) == 5:
            reply = self.stream.read(int.from_bytes(header[1:], "big") - 4)
            if header.startswith(b"E"):
                raise Refused(reply.replace(b"\0", b" ").decode())
            if header.startswith(b"Z"):
                return
        raise ConnectionResetError("PostgreSQL closed the connection")


class HttpClient:
    """A request is a path."""

    HEADERS = {"Accept-Encoding": "gzip", "Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)

    def ask(self, request: str) -> None:
        try:
            self.connection.request("GET", request, headers=self.HEADERS)
            response = self.connection.getresponse()
            response.read()
        except http.client.HTTPException as error:
            raise ConnectionResetError(str(error)) from error
        if response.status not in (http.client.OK, http.client.UNAUTHORIZED):
            raise Refused(f"{request}: status {response.status}")

    def close(self) -> None:
        self.connection.close()
