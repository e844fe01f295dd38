"""A state directory that hangs, is full or has been removed."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (
    PATIENCE_S, WORKLOADS, Daemon, VarlinkError, assert_whole, now_usec, wait_until,
)

pytestmark = pytest.mark.mostly_waits


def storage_check(daemon, status):
    text = daemon.perfctl("doctor", status=status).stdout
    (check,) = (check for check in daemon.call("Doctor")["checks"] if check["name"] == "storage")
    assert "storage" in text
    return check


@pytest.fixture
def notices(directory):
    """What the daemon tells systemd. It is read at once, since a full socket would block it."""
    heard = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener, ThreadPoolExecutor() as pool:
        listener.bind(str(directory / "notify"))
        pool.submit(heard.extend, iter(lambda: listener.recv(999), b""))
        yield heard
        listener.shutdown(socket.SHUT_RD)


def hanging_daemon(directory, **environment):
    wrapper = [
        "env",
        f"LD_PRELOAD={WORKLOADS / 'hanging_disk.so'}",
        f"HANGING_DISK={directory.resolve() / 'state'}",
        "ASAN_OPTIONS=verify_asan_link_order=0",
    ]
    return Daemon(directory, environment, wrapper)


@contextlib.contextmanager
def hung(daemon):
    flag = daemon.state_dir.with_suffix(".hangs")
    flag.touch()
    try:
        yield
    finally:
        flag.unlink()


def test_control_answers_while_the_disk_hangs_and_nothing_is_lost(directory, notices, puppet):
    notify = {"NOTIFY_SOCKET": str(directory / "notify"), "WATCHDOG_USEC": "900000"}
    with hanging_daemon(directory, **notify) as daemon, ThreadPoolExecutor(20) as pool:
        for name in "live", "stopped", "removed":
            daemon.attach(puppet, "--name", name)
        puppet.ask("first", 100)
        daemon.rows("live")
        with hung(daemon):
            marks = [pool.submit(daemon.call, "Mark", session="live", name=f"m{n}")
                     for n in range(16)]
            query = pool.submit(daemon.call, "Report", session="live")
            warnings = {
                "the stop": daemon.perfctl("stop", "stopped").stderr,
                "the removal": daemon.perfctl("remove", "removed").stderr,
                "the session": daemon.perfctl("attach", puppet.pid, "--name", "new").stderr,
                "the change": str(daemon.call("Trigger", session="live", when="cpu > 900%")),
                "the mark": " ".join(mark.result()["warnings"][0] for mark in marks),
            }
            for what, warning in warnings.items():
                assert f"{what} is not on disk yet" in " ".join(warning.split())
            assert "still on disk" in daemon.perfctl(
                "attach", puppet.pid, "--name", "removed", status=1).stderr
            puppet.ask("second", 100)

            wait_until(lambda: b"STATUS=the disk" in b"".join(notices), "systemd is told")
            status = daemon.call("Status")
            assert not status["disk_writable"] and "hangs" in status["warnings"][-1]
            assert "perfd_disk_writable 0\n" in daemon.perfctl("metrics").stdout
            assert "hangs" in storage_check(daemon, status=1)["finding"]
            with pytest.raises(VarlinkError, match="hangs"):
                query.result()
            seen = len(notices)
            wait_until(lambda: b"WATCHDOG=1" in notices[seen:], "the watchdog still hears")

        wait_until(lambda: daemon.call("Status")["disk_writable"], "the disk answers")
        assert_whole(daemon.stacks("live"), "main", "spin_second")
        assert daemon.json("report", "live")["quality"]["gaps"] == []
        daemon.kill()
        daemon.start()
        states = {s["name"]: s["state"] for s in daemon.call("List")["sessions"]}
        assert states == {"live": "recording", "stopped": "stopped", "new": "recording"}
        assert len(daemon.call("Marks", session="live")["marks"]) == len(marks)
        assert len(daemon.call("Triggers")["triggers"]) == 1


def test_a_snapshot_waits_for_a_disk_that_hangs_and_outlives_its_session(directory, puppet):
    def snapshots():
        return daemon.call("KeptSnapshots")["snapshots"]

    with hanging_daemon(directory) as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        daemon.rows(session)
        with hung(daemon):
            daemon.call("Trigger", when="cpu > 2%", after_ns=0)
            wait_until(lambda: puppet.ask("second", 100) and snapshots(), "the trigger fires")
            with pytest.raises(VarlinkError, match="hangs"):
                daemon.call("Report")  # the snapshot's own try ends likewise
            daemon.call("Remove", session=session)
            assert snapshots()[0]["state"] == "pending"
        wait_until(lambda: snapshots()[0]["state"] != "pending", "the snapshot is made")
        path = directory / "kept.perfd"
        daemon.perfctl("trigger", "fetch", "-o", path)
        report = daemon.perfctl("report", "-i", path).stdout
        assert "spin_first" in report and "spin_second" in report
        wait_until(lambda: not (daemon.state_dir / "sessions" / session).exists(), "it is deleted")


def test_the_limit_on_marks_counts_those_that_wait_and_those_on_disk(directory, puppet):
    request = {"method": "Mark", "parameters": {"name": "m"}}
    with hanging_daemon(directory) as daemon:
        daemon.attach(puppet, frequency_hz=1)
        with hung(daemon), daemon.connect() as connection, connection.makefile("rb") as replies:
            for _ in range(100):
                connection.sendall(f"{json.dumps(request)}\n".encode() * 100)
                assert not any("error" in json.loads(replies.readline()) for _ in range(100))
            with pytest.raises(VarlinkError, match="10000 marks"):
                daemon.call("Mark", name="m")
        wait_until(lambda: daemon.call("Status")["disk_writable"], "the disk answers")
        daemon.stop()
        daemon.start()
        assert len(daemon.call("Marks")["marks"]) == 10000
        with pytest.raises(VarlinkError, match="10000 marks"):
            daemon.call("Mark", name="m")


def test_sigterm_ends_a_daemon_whose_disk_hangs(directory, puppet):
    with hanging_daemon(directory) as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        daemon.rows(session)
        with hung(daemon):
            lost_usec = now_usec()
            puppet.ask("second", 100)
            daemon.process.terminate()
            assert daemon.process.wait(PATIENCE_S) == 1
        daemon.start()
        (gap,) = daemon.json("report", session)["quality"]["gaps"]
        assert gap["since_usec"] <= lost_usec + 10**6 < gap["until_usec"]


def test_a_stop_on_a_full_disk_outlasts_a_crash(directory, puppet):
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("this machine cannot make a mount namespace")
    (directory / "state").mkdir()
    mount = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo && exec cat'
    command = ["unshare", "--mount", "sh", "-c", mount, directory / "state"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with Daemon(directory, wrapper=["nsenter", "--mount", f"--target={holder.pid}"]) as daemon:
            session = daemon.attach(puppet)
            puppet.ask("first", 100)
            daemon.rows(session)
            filler = f"/proc/{holder.pid}/root{daemon.state_dir}/filler"
            with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            assert "No space" in storage_check(daemon, status=1)["finding"]
            marked = wait_until(lambda: daemon.call("Mark", name="m")["warnings"], "it is refused")
            assert "No space" in marked[0] or "busy" in marked[0]

            daemon.call("Stop")
            daemon.rows(session)
            daemon.kill()
            daemon.start()
            assert daemon.session(session)["reason"] == "it was asked to stop"
            os.unlink(filler)
            assert_whole(daemon.stacks(session), "main", "spin_first")


def test_a_removed_state_directory_is_made_again_and_its_history_is_a_gap(daemon, puppet):
    for name in "live", "stopped":
        daemon.attach(puppet, "--name", name)
    daemon.call("Trigger", session="live", when="cpu > 900%")
    daemon.call("Stop", session="stopped")
    puppet.ask("first", 100)
    lost_usec = now_usec()
    daemon.rows("live")
    with daemon.paused():
        shutil.rmtree(daemon.state_dir)
        daemon.state_dir.touch()
    assert str(daemon.state_dir) in storage_check(daemon, status=1)["finding"]

    daemon.state_dir.unlink()
    files = "triggers.json", "sessions/live/session.json", "sessions/stopped/session.json"
    wait_until(lambda: all((daemon.state_dir / name).exists() for name in files), "it is repaired")
    slices = daemon.state_dir / "sessions/live/slices"
    wait_until(lambda: puppet.ask("first", 20) and list(slices.glob("*")), "a slice is begun")
    puppet.ask("second", 100)
    assert_whole(daemon.stacks("live"), "main", "spin_second")
    daemon.stop()
    daemon.start()
    gap = daemon.json("report", "live")["quality"]["gaps"][0]
    assert gap["since_usec"] < lost_usec < gap["until_usec"]
    assert daemon.session("stopped")["state"] == "stopped"
    assert len(daemon.call("Triggers")["triggers"]) == 1
    assert storage_check(daemon, status=0)["verdict"] == "ok"


def test_a_removed_last_slice_is_a_gap(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.stop()
    daemon.start()
    puppet.ask("first", 100)
    end_usec = daemon.call("Stop")["session"]["until_usec"]
    daemon.stop()
    slices = daemon.state_dir / "sessions" / session / "slices"
    max(slices.iterdir()).unlink()
    daemon.start()
    assert daemon.json("report", session)["quality"]["gaps"][-1]["until_usec"] == end_usec
