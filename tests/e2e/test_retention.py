"""What is deleted when, and who may have a session's name."""

import os
import shutil
import signal
import subprocess

import pytest

import promises
from harness import BUILD, WORKLOADS, Workload, assert_whole, now_usec, wait_until
from test_access import ALICE, credentials, perfctl

MIB = 1 << 20

pytestmark = [pytest.mark.mostly_waits, pytest.mark.source("perf")]


@pytest.fixture(autouse=True)
def open_to_users(daemon, directory):
    directory.chmod(0o755)
    daemon.socket.chmod(0o666)
    shutil.copy(BUILD / "perfctl", directory)


@pytest.fixture
def alices(directory):
    with Workload(shutil.copy(WORKLOADS / "puppet", directory), **credentials(ALICE)) as workload:
        yield workload


def sessions(daemon):
    return {session["name"]: session for session in daemon.call("List")["sessions"]}


def slices(daemon, name):
    return sorted((daemon.state_dir / "sessions" / name / "slices").iterdir())


def add_table(daemon, name, size_bytes, leased_usec):
    """As if slices that start up to `leased_usec` named a table of that size."""
    path = daemon.state_dir / "sessions" / name / "images" / "table"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.urandom(size_bytes))
    os.utime(path, ns=(0, leased_usec * 1000 + 1))
    return path


def restart(daemon, config=""):
    if daemon.process:
        daemon.stop()
    daemon.config.write_text(config)
    daemon.start()
    daemon.socket.chmod(0o666)


def attach_idle(daemon, uid, name, *options):
    """A session that matches no task, and so has no table but those that a test gives it."""
    perfctl(daemon, uid, "attach", "--comm", f"absent-{ALICE}", "--name", name, *options)


def test_a_sessions_size_counts_its_tables(daemon):
    attach_idle(daemon, 0, "small", "--max-size", "1M")
    daemon.stop()
    (first,) = slices(daemon, "small")
    table = add_table(daemon, "small", 2 * MIB, now_usec())
    daemon.start()
    wait_until(lambda: not table.exists(), "the table goes with its slice")
    assert not first.exists() and sessions(daemon)["small"]["state"] == "recording"


def test_over_the_total_a_users_data_goes_before_roots_older_data(daemon):
    attach_idle(daemon, 0, "roots")
    restart(daemon)
    attach_idle(daemon, ALICE, "hers")
    daemon.stop()
    history = slices(daemon, "roots")
    table = add_table(daemon, "hers", 3 * MIB, now_usec() + 10**9)
    restart(daemon, "[daemon]\nmax-size = 2M\n")
    wait_until(lambda: not table.exists(), "her table is deleted")
    assert slices(daemon, "roots")[:2] == history
    assert "max-size" in sessions(daemon)["hers"]["reason"]
    assert sessions(daemon)["roots"]["state"] == "recording"


def test_a_users_budget_covers_their_stopped_sessions_together(daemon):
    for name in "older", "newer":
        attach_idle(daemon, ALICE, name)
        perfctl(daemon, ALICE, "stop", name)
    daemon.stop()
    older, newer = (add_table(daemon, name, 2 * MIB, now_usec()) for name in ("older", "newer"))
    restart(daemon, "[daemon]\nuser-max-size = 3M\n")
    wait_until(lambda: not older.exists(), "the older session is emptied")
    perfctl(daemon, ALICE, "report", "newer")
    assert newer.exists() and len(slices(daemon, "newer")) == 1


def test_slices_of_format_1_are_trimmed_too(daemon):
    daemon.stop()
    shutil.copytree(promises.RELEASES / "0.1.0/state", daemon.state_dir, dirs_exist_ok=True)
    older, newer = slices(daemon, "shop")
    restart(daemon, "[daemon]\nmax-size = 64k\n")
    wait_until(lambda: not older.exists(), "the older slice is deleted")
    assert daemon.json("report", "shop")["quality"]["samples"] > 0
    assert slices(daemon, "shop") == [newer]


def test_a_stopped_session_expires(daemon, puppet):
    for name, keep in ("brief", "1s"), ("lasting", "1h"):
        daemon.call("Stop", session=daemon.attach(puppet, "--name", name, "--keep", keep))
    wait_until(lambda: not (daemon.state_dir / "sessions/brief").exists(), "it expires")
    assert list(sessions(daemon)) == ["lasting"]


@pytest.mark.parametrize("command", [("top", "--json"), ("stat",)])
def test_a_killed_client_leaves_no_session(daemon, puppet, command):
    arguments = [BUILD / "perfctl", *command, "-p", str(puppet.pid)]
    with subprocess.Popen(arguments, env=daemon.environment, stdout=subprocess.DEVNULL) as client:
        try:
            wait_until(lambda: sessions(daemon), "it has a session")
        finally:
            client.kill()
    wait_until(lambda: not sessions(daemon), "the session goes")
    wait_until(lambda: not list((daemon.state_dir / "sessions").iterdir()), "its data goes")


def test_a_temporary_session_outlasts_a_restart_while_its_client_lives(daemon, puppet):
    daemon.call("Start", pids=[puppet.pid], name="mine", temporary=True)
    daemon.call("Stop", session=daemon.attach(puppet, "--keep", "1s"))
    restart(daemon)
    wait_until(lambda: list(sessions(daemon)) == ["mine"], "only the other one is removed")
    assert sessions(daemon)["mine"]["state"] == "recording"


def test_a_standing_session_takes_its_name_from_a_user(daemon, alices):
    perfctl(daemon, ALICE, "attach", alices.pid, "--name", "web", "-F", 499)
    alices.ask("first", 100)
    config = f"[session web]\ncomm = absent-{ALICE}\n"
    daemon.config.write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: sessions(daemon).get("web", {}).get("uid") == 0, "it has the name")
    for _ in range(2):
        (hers,) = perfctl(daemon, ALICE, "list")["sessions"]
        assert hers["name"] == f"web-uid{ALICE}"
        assert_whole(daemon.stacks(hers["name"]), "main", "spin_first")
        assert daemon.json("report", "web")["quality"]["samples"] == 0
        assert "no session" in perfctl(daemon, ALICE, "report", "web", status=1)
        restart(daemon, config)


@pytest.mark.parametrize("contents", ["", '{"comms": ["nobody has this"], "state": "recording"}'])
def test_a_damaged_description_does_not_block_a_standing_session(daemon, alices, contents):
    perfctl(daemon, ALICE, "attach", alices.pid, "--name", "web", "-F", 499)
    alices.ask("first", 100)
    daemon.stop()
    (daemon.state_dir / "sessions/web/session.json").write_text(contents)
    restart(daemon, f"[session web]\ncomm = absent-{ALICE}\n")
    wait_until(lambda: sessions(daemon).get("web", {}).get("state") == "recording", "it records")
    assert daemon.json("report", "web")["quality"]["samples"] == 0
    assert_whole(daemon.stacks("web-damaged"), "main", "spin_first")
    assert perfctl(daemon, ALICE, "list")["sessions"] == []
