"""Sessions outlive the daemon."""

import json
import random
import signal
import socket
import time

import pytest

from harness import PATIENCE_S, Daemon, assert_whole, now_usec, wait_until

pytestmark = pytest.mark.source("bpf", "perf")

# Loading the BPF programs makes each start slower.
KILLS = {"bpf": 8, "perf": 32}


def gaps(daemon, session):
    return daemon.json("report", session)["quality"]["gaps"]


def edit_saved_session(daemon, name, **changes):
    path = daemon.state_dir / "sessions" / name / "session.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_a_session_resumes_and_the_hole_is_a_gap(daemon, puppet):
    session = daemon.attach(puppet, "--count")
    puppet.ask("first", 100)
    daemon.stop()
    down_usec = now_usec()
    daemon.start()
    assert daemon.session(session)["state"] == "recording"
    puppet.ask("second", 100)

    for leaf in "spin_first", "spin_second":
        assert_whole(daemon.stacks(session), "main", leaf)
    (gap,) = gaps(daemon, session)
    assert gap["cause"] == "daemon restart" and gap["since_usec"] <= down_usec < gap["until_usec"]


def test_a_crash_keeps_a_child_whose_parent_had_exited(daemon, puppet):
    session = daemon.attach(puppet)
    orphan = int(puppet.ask("fork"))
    checkpoint = daemon.state_dir / "sessions" / session / "checkpoint.json"
    wait_until(
        lambda: checkpoint.exists() and orphan in json.loads(checkpoint.read_text())["roots"],
        "the child is in a checkpoint",
    )
    daemon.kill()
    daemon.start()
    puppet.ask("second", 100)
    assert_whole(daemon.stacks(session), "main", "spin_second")


@pytest.mark.source("perf")
def test_a_later_process_with_the_same_pid_is_not_resumed(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.stop()
    # As if the target had been seen at boot, long before this process began.
    edit_saved_session(daemon, session, known_ns=1)
    daemon.start()
    assert daemon.session(session)["state"] == "stopped"


@pytest.mark.source("perf")
def test_after_a_reboot_rules_go_on_and_pids_do_not(daemon, puppet):
    by_pid = daemon.attach(puppet)
    by_rule = daemon.call("Start", comms=[f"absent-{puppet.pid}"])["session"]["name"]
    daemon.stop()
    for session in by_pid, by_rule:
        edit_saved_session(daemon, session, boot_id="an earlier boot")
    daemon.start()
    assert daemon.session(by_pid)["reason"] == "the machine restarted"
    assert [gap["cause"] for gap in gaps(daemon, by_rule)] == ["reboot"]


def test_kills_at_random_moments_each_leave_a_readable_store(daemon, source, puppet):
    session = daemon.attach(puppet, "--count")
    puppet.send("first", PATIENCE_S * 1000)
    moments, answered = random.Random(1), 0
    for _ in range(KILLS[source]):
        time.sleep(moments.random() ** 6)  # when to kill, not a wait for anything
        daemon.kill()
        daemon.start()
        report = daemon.json("report", session)
        assert report["quality"]["damaged_blocks"] == 0
        assert report["quality"]["samples"] >= answered
        answered = report["quality"]["samples"]
    assert answered > 0


@pytest.mark.source(None)
def test_a_kill_costs_at_most_the_last_second(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("first", 100)
    daemon.rows(session)
    slices = daemon.state_dir / "sessions" / session / "slices"
    puppet.ask("second", 100)
    done_usec = now_usec()
    puppet.send("recursive", PATIENCE_S * 1000)

    def on_disk_until_usec():
        report = daemon.json("report", "-i", slices.parent)
        return report["window"]["until_usec"]

    # Nobody asks the daemon, so this is its own pace. Its steps are read off the stored times.
    steps = {on_disk_until_usec()}
    wait_until(lambda: steps.add(on_disk_until_usec()) or len(steps) > 5, "perfd has written")
    daemon.kill()
    ordered = sorted(steps)
    assert min(b - a for a, b in zip(ordered[1:], ordered[2:])) < 10**6 and ordered[-1] > done_usec
    daemon.start()
    assert_whole(daemon.stacks(session), "main", "spin_second")


def test_the_watchdog_hears_from_a_daemon_that_records(directory, puppet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(directory / "notify"))
        systemd.settimeout(PATIENCE_S)
        environment = {"NOTIFY_SOCKET": str(directory / "notify"), "WATCHDOG_USEC": "600000"}
        with Daemon(directory, environment) as daemon:
            daemon.attach(puppet)
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1"] + [b"WATCHDOG=1"] * 2
            daemon.process.send_signal(signal.SIGHUP)
            assert daemon.call("Status")["recording"] == 1
