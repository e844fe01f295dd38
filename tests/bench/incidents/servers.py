"""The six servers: how each is installed, and what its usual request is."""

import random
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from .clients import Client, HttpClient, PostgresClient, RedisClient
from .server import Command, Server

SERVICES = Path(__file__).resolve().with_name("services")


class Redis(Server):
    name = "redis"
    usual_request = "".join(f"INCR views:{i}\n" for i in range(20)) + "SINTERCARD 2 seen bought"

    def install(self) -> Command:
        settings = "--port 0 --unixsocket socket --enable-debug-command yes"
        return ["redis-server", *settings.split(), "--crash-memcheck-enabled", "no", "--save", ""]

    def connect(self) -> Client:
        return RedisClient(self.directory / "socket")

    def first_requests(self) -> list[str]:
        fill = """EVAL "for i = 1, {} do redis.call('SADD', '{}', 'user' .. i * {}) end" 0"""
        sets = (20_000, "seen", 1), (20_000, "bought", 2), (8_000, "queue", 3)
        return [*(fill.format(*values) for values in sets), "SAVE"]


class Postgres(Server):
    name = "postgresql"
    controller = "cpu"
    usual_request = (
        "UPDATE orders SET views = views + 1 WHERE id = (SELECT (random() * 2999)::int + 1);"
        "SELECT max(md5(note)) FROM orders"
    )

    def install(self) -> Command:
        programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), self.directory / "data"
        data.mkdir()
        shutil.chown(data, "nobody")
        as_nobody: Command = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        initdb: Command = [programs / "initdb", "--no-sync", "--auth=trust", "--no-locale", data]
        subprocess.run([*as_nobody, *initdb], stdout=subprocess.DEVNULL, cwd=data, check=True)
        settings = "-p5432", "-clisten_addresses=", "-cfsync=off"
        return [*as_nobody, programs / "postgres", "-D", data, "-k", data, *settings]

    def connect(self) -> Client:
        return PostgresClient(self.directory / "data/.s.PGSQL.5432")

    def first_requests(self) -> list[str]:
        return [
            "CREATE TABLE orders (id int PRIMARY KEY, views int, note text);"
            "INSERT INTO orders SELECT i, 0, repeat(md5(i::text), 4)"
            " FROM generate_series(1, 3000) i; ANALYZE"
        ]


class HttpServer(Server):
    usual_request = "/cart"

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port: int = listener.getsockname()[1]

    def connect(self) -> Client:
        return HttpClient(self.port)


class Nginx(HttpServer):
    name = "nginx"
    usual_request = "/page.html"

    def install(self) -> Command:
        choices = random.Random(0)
        words = ["".join(choices.choices("etaoinshr", k=6)) for _ in range(400)]
        (self.directory / "page.html").write_text(" ".join(choices.choices(words, k=30_000)))
        (self.directory / "icon.png").write_bytes(choices.randbytes(500))
        (self.directory / "users").write_text("guest:$6$rounds=1200000$salt$unknown\n")
        self.configure(gzip_level=1)
        program = shutil.copy("/usr/sbin/nginx", self.directory)
        return [program, "-p", self.directory, "-c", "nginx.conf", "-e", "stderr"]

    def configure(self, gzip_level: int) -> None:
        kinds = "client_body", "fastcgi", "proxy", "scgi", "uwsgi"
        (self.directory / "nginx.conf").write_text(
            "daemon off; pid nginx.pid; events {} http { access_log off; types { image/png png; }"
            + f"default_type text/html; gzip on; gzip_comp_level {gzip_level};"
            + "".join(f"{kind}_temp_path temp;" for kind in kinds)
            + f"server {{ listen 127.0.0.1:{self.port}; root {self.directory};"
            + "location /admin { auth_basic shop; auth_basic_user_file users; } } }"
        )

    def install_another_build(self) -> None:
        """The same code with another build ID."""
        program, staged = self.directory / "nginx", self.directory / "nginx.new"
        image = bytearray(program.read_bytes())
        note = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0", image)
        assert note
        image[note.end()] ^= 0xFF
        staged.write_bytes(image)
        staged.chmod(0o755)
        staged.replace(program)


class Python(HttpServer):
    name = "python"
    controller = "memory"

    def install(self) -> Command:
        shutil.copy(SERVICES / "shop.py", self.directory)
        options = f"--bind=127.0.0.1:{self.port}", "--threads=6", "--keep-alive=60"
        return [sys.executable, "-m", "gunicorn", *options, "--graceful-timeout=1", "shop:serve"]


class Java(HttpServer):
    name = "java"

    def install(self) -> Command:
        subprocess.run(["javac", "-d", self.directory, SERVICES / "Shop.java"], check=True)
        heap = "-Xms768m", "-Xmx768m", "-Xmn64m", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC"
        options = *heap, "-Dsun.net.httpserver.nodelay=true"
        return ["java", *options, "-cp", self.directory, "Shop", str(self.port)]

    def warm_up(self) -> None:
        """HotSpot compiles a method for the last time after as many as 15,000 calls."""
        for _ in range(100):
            self.ask(*["/cached"] * 300, *["/cart"] * 10, *["/search"] * 3)


class Node(HttpServer):
    name = "node"

    def install(self) -> Command:
        return ["node", SERVICES / "shop.js", str(self.port)]

    def warm_up(self) -> None:
        self.ask(*[self.usual_request] * 1000)


SERVERS: tuple[type[Server], ...] = Redis, Java, Nginx, Postgres, Python, Node
