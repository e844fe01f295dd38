"""perfctl web over plain HTTP: whom it answers, with what, and how much."""

import contextlib
import http.client
import json
import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import BUILD, PATIENCE_S, Workload, run, wait_until
from web_page import Server

MOST_CONNECTIONS, MOST_STRANGERS, MOST_QUERIES = 128, 32, 16


@pytest.fixture(scope="module")
def server(shared_daemon):
    with Workload("puppet") as puppet:
        shared_daemon.attach(puppet, "--name", "shop")
        puppet.ask("first", 50)
        shared_daemon.perfctl("stop")
    with Server(environment=shared_daemon.environment) as started:
        yield started


def send(server, path="", body=None, **headers):
    """A path without a slash before it is below the secret. With a body it is a POST."""
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE_S)
    path = path if path.startswith("/") else address.path + path
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection


def fetch(*arguments, **headers):
    with contextlib.closing(send(*arguments, **headers)) as connection:
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def call(server, method, **parameters):
    return json.loads(fetch(server, f"call/{method}", json.dumps(parameters)).text.split("\n")[0])


def test_the_page_comes_whole_and_may_load_nothing(server):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", server.address)
    page = fetch(server)
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and page.getheader("Referrer-Policy") == "no-referrer"
    assert page.status == 200 and not re.search(r'(src|href)="(?!data:)', page.text)


def test_nothing_is_answered_without_the_secret_or_for_another_site(server):
    path = urlsplit(server.address).path
    wrong = path[:-2] + ("0" if path[-2] != "0" else "1") + "/"
    for refused in "/", wrong, path[:-2] + "/", wrong + "call/List", "/call/List":
        assert fetch(server, refused).status == fetch(server, refused, "{}").status == 403
    for headers in {"Host": "example.org"}, {"Origin": "http://example.org"}, {"Origin": "null"}:
        assert fetch(server, "call/List", "{}", **headers).status == 403
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert '"shop"' in fetch(server, "call/List", "{}", **forwarded).text


def test_connections_without_the_secret_lock_nobody_out(server):
    address = urlsplit(server.address)
    with contextlib.ExitStack() as stack:
        silent = []
        for _ in range(MOST_CONNECTIONS + 1):
            connection = socket.create_connection((address.hostname, address.port), PATIENCE_S)
            silent.append(stack.enter_context(connection))
            if len(silent) > MOST_STRANGERS:
                assert silent.pop(0).recv(1) == b""
        assert fetch(server).status == 200


def test_it_only_reads(server, shared_daemon):
    for method in "Remove", "io.perfd.Remove", "Mark", "Start", "Stop", "Export", "../call/Remove":
        assert fetch(server, f"call/{method}", '{"session":"shop"}').status == 404
    assert fetch(server, "call/List").status == 405
    assert shared_daemon.session("shop")


def test_bad_parameters_are_refused(server):
    assert "InvalidParameter" in call(server, "Breakdown", columns="many")["error"]
    assert "InvalidRequest" in fetch(server, "call/Breakdown", "[").text
    assert fetch(server, "call/Breakdown", "", **{"Content-Length": "100000"}).status == 413


def test_the_daemon_and_a_file_give_the_answers_of_the_socket(server, shared_daemon, directory):
    expected = shared_daemon.call("Breakdown", by="function")
    assert call(server, "Breakdown", by="function")["parameters"] == expected
    shared_daemon.perfctl("snapshot", "shop", "-o", directory / "shop.perfd")
    with Server("-i", directory / "shop.perfd", "--listen", "localhost:0", "--jobs", 1) as other:
        assert call(other, "Breakdown", by="function")["parameters"]["parts"] == expected["parts"]
        for each in server, other:
            data = fetch(each, "call/Stacks", "{}").text.split("\n", 1)[1]
            assert data == shared_daemon.call("Stacks")["data"]


def test_slow_queries_hold_up_nothing_and_end_with_their_connections(server, shared_daemon):
    def connections_to_daemon():
        own = {path.name for path in Path(f"/proc/{server.process.pid}/fd").iterdir()}
        with contextlib.suppress(FileNotFoundError):
            links = {os.readlink(f"/proc/{server.process.pid}/fd/{fd}") for fd in own}
            lines = Path("/proc/net/unix").read_text().splitlines()
            return sum(f"socket:[{line.split()[6]}]" in links for line in lines)

    with shared_daemon.paused():
        slow = [send(server, "call/Explain", "{}") for _ in range(MOST_QUERIES)]
        wait_until(lambda: connections_to_daemon() == MOST_QUERIES, "all have been forwarded")
        assert fetch(server).status == 200 and fetch(server, "call/List", "{}").status == 429
        for connection in slow:
            connection.close()
        wait_until(lambda: connections_to_daemon() == 0, "all have been cancelled")
    assert call(server, "List")["parameters"]["sessions"]


def test_over_ssh_it_says_how_to_forward_its_port(server, shared_daemon):
    remote = {"SSH_CONNECTION": "192.0.2.1 50000 192.0.2.7 2222", "SUDO_USER": "ops"}
    with Server(environment=shared_daemon.environment | remote) as other:
        port = urlsplit(other.address).port
        line = [other.process.stdout.readline() for _ in range(2)][1]
        assert line.split() == f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 ops@192.0.2.7".split()
        assert urlsplit(other.address).path != urlsplit(server.address).path


def test_what_cannot_be_served_is_refused_at_the_start(server, shared_daemon, directory):
    def refusal(status, *arguments):
        return shared_daemon.perfctl("web", *arguments, status=status).stderr

    assert "ssh -L" in refusal(2, "--listen", "192.0.2.7:8080")
    assert "in use" in refusal(1, "--listen", urlsplit(server.address).netloc)
    assert "did you mean" in refusal(1, "shoq")
    assert "only once" in refusal(2, "-i", "-")
    assert "No such file" in refusal(1, "-i", directory / "absent")
    assert "libmicrohttpd" not in run("ldd", BUILD / "perfctl").stdout
