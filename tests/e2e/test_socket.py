"""The socket, as programs other than perfctl meet it."""

import json
import shutil
import socket
import stat

import pytest

from harness import BUILD, PATIENCE_S, ROOT, VarlinkError, run

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


@pytest.mark.skipif(not shutil.which("socat"), reason="socat is not installed")
def test_a_script_starts_reports_and_stops_with_socat_alone(daemon, puppet):
    def socat(method, **parameters):
        line = json.dumps({"method": f"io.perfd.{method}", "parameters": parameters}) + "\n"
        reply = run("socat", "-t", PATIENCE_S, "-", f"UNIX:{daemon.socket}", input=line.encode())
        assert reply.stdout.endswith("}\n")
        return json.loads(reply.stdout)

    started = socat("Start", pids=[puppet.pid], name="web")
    assert started["parameters"]["session"]["state"] == "recording"
    puppet.ask("first", 300)
    report = socat("Report", session="web", sort=["sym"], limit=20)
    assert report["parameters"]["events"][0]["rows"][0]["sym"] == "spin_first"
    assert socat("Stop", session="web")["parameters"]["session"]["state"] == "stopped"
    assert socat("Stop", session="nope")["error"] == "io.perfd.NoSuchSession"


def test_the_socket_is_closed_to_others(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


def test_introspection_gives_the_interface_file(daemon):
    interfaces = daemon.call("org.varlink.service.GetInfo")["interfaces"]
    assert {"io.perfd", "org.varlink.service"} <= set(interfaces)
    reply = daemon.call("org.varlink.service.GetInterfaceDescription", interface="io.perfd")
    assert reply["description"] == (ROOT / "common/protocol/io.perfd.varlink").read_text()


@pytest.mark.parametrize(
    "method, parameters, error",
    [
        ("Dance", {}, "org.varlink.service.MethodNotFound"),
        ("Start", {"pids": "1"}, "org.varlink.service.InvalidParameter"),
        ("List", {"colour": 1}, "org.varlink.service.InvalidParameter"),
        ("Start", {"pids": [2**22]}, "io.perfd.NoSuchProcess"),
        ("Report", {"session": "nope"}, "io.perfd.NoSuchSession"),
        ("Remove", {"session": "../state"}, "io.perfd.NoSuchSession"),
    ],
)
def test_a_wrong_call_gets_a_named_error(daemon, method, parameters, error):
    with pytest.raises(VarlinkError) as raised:
        daemon.call(method, **parameters)
    assert raised.value.name == error


def test_a_call_may_carry_a_vendors_extension(daemon):
    with daemon.connect() as connection:
        connection.sendall(b'{"method": "io.perfd.List", "org.example": {"trace": 1}}\n')
        assert json.loads(connection.makefile().readline()) == {"parameters": {"sessions": []}}


def test_a_session_name_cannot_be_a_path(daemon, puppet):
    with pytest.raises(VarlinkError):
        daemon.call("Start", pids=[puppet.pid], name="../escape")
    assert daemon.call("List")["sessions"] == []


def test_calls_sent_together_are_answered_in_order(daemon, puppet):
    daemon.attach(puppet)
    with daemon.connect() as connection:
        for method in "Report", "List", "Threads":
            connection.sendall(json.dumps({"method": f"io.perfd.{method}"}).encode() + b"\0")
        connection.shutdown(socket.SHUT_WR)
        replies = connection.makefile("rb").read().split(b"\0")[:-1]
    for reply, field in zip(replies, ["events", "sessions", "threads"], strict=True):
        assert field in json.loads(reply)["parameters"]


def test_clients_that_send_rubbish_or_hang_up_do_not_disturb_a_recording(daemon, puppet):
    session = daemon.attach(puppet)
    for request in b"\xff{]\0", b'{"method":', b'{"method":"io.perfd.Report","more":true}\0':
        with daemon.connect() as connection:
            connection.sendall(request)
    puppet.ask("first", 100)
    assert "spin_first" in daemon.samples_by(session, "sym")


def test_a_second_daemon_leaves_a_live_socket_alone(daemon, directory):
    command = BUILD / "perfd", "--socket", daemon.socket, "--state-dir", directory / "second"
    assert str(daemon.socket) in run(*command, status=1).stderr
    assert daemon.call("Status")["pid"] == daemon.process.pid
