"""The standing session "host", here of one workload: nobody gets it in place of another session,
and it takes nothing from those who had the name. The virtual machine has it as it is shipped."""

import json
import os
import shutil
import signal

import pytest

from harness import BUILD, WORKLOADS, Daemon, Workload, run, wait_until
from pyroscope import Pyroscope

# Nobody else on the machine has these.
NAME, ALICE = f"host{os.getpid()}", 3_000_000 + 3 * os.getpid()
HOST = f"[session host]\nenabled = yes\ncomm = {NAME}\nfrequency = 499\n"
WEB = f"[session web]\ncomm = {NAME}\nfrequency = 499\n"
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": []}


@pytest.fixture
def puppet(launch):
    started = launch("puppet")
    started.ask("rename", 0, NAME.encode().hex())
    return started


def states(daemon):
    return {session["name"]: session["state"] for session in daemon.call("List")["sessions"]}


def reload(daemon, text, **expected):
    daemon.config.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: states(daemon) == expected, "it reloads")


def chosen(daemon):
    """By each kind of method that may be given no session."""
    return {
        daemon.json("report")["session"],
        daemon.json("threads")["session"],
        daemon.json("mark", "here")["session"],
        daemon.json("trigger", "--when", "cpu > 900%")["trigger"]["session"],
        daemon.call("Describe")["session"]["name"],
    }


def test_it_is_chosen_only_when_there_is_no_other(directory, puppet):
    with Daemon(directory, config=HOST) as daemon:
        puppet.ask("first", 50)
        assert chosen(daemon) == {"host"}
        assert "only if it is named" in daemon.perfctl("stop", status=1).stderr

        reload(daemon, HOST + WEB, host="recording", web="recording")
        puppet.ask("first", 50)
        assert chosen(daemon) == {"web"}
        assert daemon.json("stop")["session"]["name"] == "web"

        both = HOST + WEB + WEB.replace("web", "db")
        reload(daemon, both, host="recording", web="recording", db="recording")
        assert "say which" in daemon.perfctl("report", status=1).stderr


def test_a_session_that_is_older_is_chosen_before_it(directory, puppet):
    with Daemon(directory, config=WEB) as daemon:
        reload(daemon, WEB + HOST, web="recording", host="recording")
        assert daemon.call("Describe")["session"]["name"] == "web"


def test_a_watcher_hears_of_it_only_by_name(directory, puppet):
    def events(connection, **parameters):
        request = {"method": "io.perfd.Watch", "parameters": parameters, "more": True}
        connection.sendall(json.dumps(request).encode() + b"\0")
        received = b""
        while True:
            while b"\0" not in received:
                received += connection.recv(4096) or pytest.fail("perfd hung up")
            message, received = received.split(b"\0", 1)
            yield json.loads(message)["parameters"]

    with Daemon(directory, config=HOST) as daemon, daemon.connect() as a, daemon.connect() as b:
        unnamed, named = events(a), events(b, session="host")
        assert next(unnamed)["kind"] == next(named)["kind"] == "watching"
        puppet.ask("child", 1)
        assert next(named)["session"] == "host"
        own = daemon.attach(puppet)
        assert next(unnamed)["session"] == own


def test_it_is_pushed_only_by_name(directory, puppet):
    with Daemon(directory, config=HOST) as daemon, Pyroscope(directory) as server:
        puppet.ask("first", 100)
        daemon.perfctl("stop", "host")
        daemon.environment["no_proxy"] = "*"
        push = "push", "--url", server.url, "--state-dir", directory / "pushed"
        result = daemon.perfctl(*push, "--json")
        assert json.loads(result.stdout)["samples"] == 0 and "only if it is named" in result.stderr
        assert daemon.json(*push, "host")["samples"] > 0


def test_it_is_not_pushed_in_place_of_a_session_that_is_removed(directory, puppet):
    with Daemon(directory, config=HOST) as daemon, Pyroscope(directory) as server:
        daemon.attach(puppet, "--name", NAME)
        puppet.ask("first", 2200)

        def remove_at_first_request(*connection):
            del server.verify_request
            return daemon.perfctl("remove", NAME)

        server.verify_request = remove_at_first_request
        daemon.environment["no_proxy"] = "*"
        options = "--url", server.url, "--state-dir", directory / "pushed", "--interval", "1s"
        assert daemon.json("push", *options)["profiles"] == 1


def test_it_is_turned_off_by_the_configuration_and_keeps_its_data(directory, puppet):
    with Daemon(directory, config=HOST) as daemon:
        puppet.ask("first", 100)
        assert "enabled = no" in daemon.perfctl("stop", "host").stderr
        reload(daemon, HOST, host="recording")
        reload(daemon, HOST.replace("yes", "no") + "event = teapots\n", host="stopped")
        run(BUILD / "perfd", "--check-config", "--config", daemon.config)
        daemon.stop()
        daemon.start()
        assert states(daemon) == {"host": "stopped"}
        assert "spin_first" in daemon.samples_by("host", "sym")
        assert daemon.json("remove", "host")["warnings"] == []


def upgrade(daemon):
    daemon.stop()
    daemon.config.write_text(HOST)
    daemon.start()


def test_an_administrators_own_session_of_that_name_goes_on_as_before(daemon, puppet):
    daemon.attach(puppet, "--name", "host")
    puppet.ask("first", 100)
    upgrade(daemon)
    puppet.ask("second", 100)
    assert {"spin_first", "spin_second"} <= daemon.samples_by("host", "sym").keys()
    assert daemon.json("stop")["session"]["pids"] == [puppet.pid]


def test_a_users_session_of_that_name_goes_on_under_another_with_its_trigger(daemon, directory):
    directory.chmod(0o755)
    for program in BUILD / "perfctl", WORKLOADS / "puppet":
        shutil.copy(program, directory)

    def perfctl(*arguments):
        daemon.socket.chmod(0o666)
        options = {"env": daemon.environment, "cwd": "/", **AS_ALICE}
        return json.loads(run(directory / "perfctl", *arguments, "--json", **options).stdout)

    with Workload(directory / "puppet", **AS_ALICE) as hers:
        perfctl("attach", hers.pid, "--name", "host", "-F", 499)
        perfctl("trigger", "--when", "cpu > 900%")
        hers.ask("first", 100)
        upgrade(daemon)
        hers.ask("second", 100)
        report = perfctl("report", "--limit", 0)
        assert states(daemon) == {"host": "recording", f"host-uid{ALICE}": "recording"}
    assert {"spin_first", "spin_second"} <= {row["sym"] for row in report["events"][0]["rows"]}
    assert [trigger["session"] for trigger in perfctl("trigger")["triggers"]] == [report["session"]]
    assert [session["name"] for session in perfctl("list")["sessions"]] == [report["session"]]
