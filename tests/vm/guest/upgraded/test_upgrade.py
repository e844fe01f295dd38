"""An earlier release's package has been installed. It records, and dpkg replaces it meanwhile.
The tests follow one another."""

import gzip
import grp
import socket
from pathlib import Path

import pytest

from harness import PATIENCE_S, WORKLOADS, Workload, now_usec, run, wait_until
from machine import Service, accept_upload, systemctl, unit_property, window

service = Service()


@pytest.fixture(scope="module")
def upgraded():
    """Yields a process that was recorded all along, what dpkg said, and the earlier answers."""
    with Workload(WORKLOADS / "puppet") as puppet:
        for name in "stopped", "going":
            service.attach(puppet, "--name", name, frequency_hz=29)
        puppet.ask("first", 450)
        service.wait_for_samples("going", "spin_first")
        service.perfctl("stop", "stopped")
        service.perfctl("snapshot", "stopped", "-o", "/tmp/earlier.perfd")
        questions = ("stopped",), ("going", *window(0, now_usec())), ("--input=/tmp/earlier.perfd",)
        answers = {question: service.stacks(*question) for question in questions}
        earlier = service.call("Status")
        said = run("dpkg", "--install", "/payload/perfd.deb", timeout=4 * PATIENCE_S).stdout
        assert service.call("Status")["pid"] != earlier["pid"]
        yield puppet, said, answers


def test_what_was_recorded_gives_the_same_answers(upgraded):
    for question, answer in upgraded[2].items():
        assert answer and service.stacks(*question) == answer


def test_a_session_goes_on_and_the_whole_machine_is_recorded_as_dpkg_said(upgraded):
    puppet, said, _ = upgraded
    assert "now records the whole machine" in said
    states = [service.session(name)["state"] for name in ("stopped", "going", "host")]
    assert states == ["stopped", "recording", "recording"]
    puppet.ask("second", 450)
    service.wait_for_samples("going", "spin_second")
    assert service.gaps("going")


def test_the_sender_can_now_read_everything_and_remove_nothing(upgraded):
    assert grp.getgrnam("perfd-read").gr_mem == ["perfd-push"]
    sender = "setpriv", "--reuid=perfd-push", "--regid=perfd", "--clear-groups", "perfctl"
    assert "read-group" in run(*sender, "remove", "stopped", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        settings = f"PUSH_URL_OPTION=--otlp\nPUSH_URL={url}\nPUSH_OPTIONS=stopped\n"
        Path("/etc/perfd/push.env").write_text(settings)
        systemctl("start", "perfd-push")
        first, body = accept_upload(server)
    wait_until(lambda: any(Path("/var/lib/perfd-push").glob("push-" + "?" * 16)), "it notes that")
    systemctl("stop", "perfd-push")
    assert first.startswith(b"POST /v1development/profiles ")
    assert b"perfd.session" in gzip.decompress(body)
    assert unit_property("perfd-push", "Result") == "success"
