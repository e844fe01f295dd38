"""What a call, a process or a thread that is stuck can hold up, and what the watchdog hears."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

import pytest

import test_disk
from harness import WORKLOADS, samples_through, wait_until
from test_quota import ALICE, BOB, NOTHING, connect, open_daemon, receive, send

notices = test_disk.notices

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000

pytestmark = pytest.mark.mostly_waits


def blockable_daemon(directory, *environment):
    (directory / "opened").touch()
    wrapper = [
        "env",
        f"LD_PRELOAD={WORKLOADS / 'slow_proc.so'}",
        "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0",
        f"SLOW_PROC_LOG={directory / 'opened'}",
        f"SLOW_PROC_BLOCK={directory / 'block'}",
        *environment,
    ]
    return open_daemon(directory, wrapper=wrapper)


@contextlib.contextmanager
def blocked(directory, pattern):
    (directory / "block").write_text(pattern)
    try:
        yield
    finally:
        (directory / "block").unlink()


def begin(daemon, stack, uid, method, **parameters):
    """Makes a call without waiting for its reply. The daemon has read it when this returns."""
    connection = stack.enter_context(connect(daemon, uid))
    send(connection, method, **parameters)
    daemon.call("List")
    return connection


def test_users_calls_cannot_take_every_thread(directory):
    with blockable_daemon(directory) as daemon, contextlib.ExitStack() as stack:
        with blocked(directory, "/proc/self/fd"):
            waiting = [begin(daemon, stack, uid, "Status") for uid in [ALICE, BOB] * 4]
            daemon.call("Start", comms=[NOTHING])
        assert [receive(connection)["version"] for connection in waiting]


@pytest.mark.source("bpf", "perf")
def test_an_administrators_start_goes_first_and_users_take_turns(directory, puppet):
    callers = {"alice1": ALICE, "alice2": ALICE, "bob": BOB, "root": 0}
    with blockable_daemon(directory) as daemon, contextlib.ExitStack() as stack:
        with blocked(directory, f"/proc/{puppet.pid}/*status"):
            waiting = [begin(daemon, stack, 0, "Start", pids=[puppet.pid], name="first")]
            for name, uid in callers.items():
                waiting.append(begin(daemon, stack, uid, "Start", comms=[NOTHING], name=name))
        for connection in waiting:
            receive(connection)
        names = [session["name"] for session in daemon.call("List")["sessions"]]
        assert names == ["first", "root", "alice1", "bob", "alice2"]


@pytest.mark.source("bpf", "perf")
def test_a_process_that_blocks_its_stat_file_does_not_hold_up_a_restart(directory, launch):
    stuck, other = launch("puppet"), launch("puppet")
    with blockable_daemon(directory) as daemon:
        sessions = [daemon.attach(puppet) for puppet in (stuck, other)]
        daemon.stop()
        with blocked(directory, f"/proc/{stuck.pid}/*stat"):
            daemon.start()
            assert [daemon.session(name)["state"] for name in sessions] == ["recording"] * 2
            other.ask("first", 100)
            assert samples_through(daemon.stacks(sessions[1]), "main", "spin_first")


@contextlib.contextmanager
def unwinding_stopped(daemon, puppet):
    tasks = Path(f"/proc/{daemon.process.pid}/task").glob("*/comm")
    (tid,) = (int(comm.parent.name) for comm in tasks if comm.read_text() == "perfd-recorder\n")
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_SEIZE, tid, None, None) != 0:
        pytest.skip("this machine does not allow ptrace")
    try:
        ptrace(PTRACE_INTERRUPT, tid, None, None)
        os.waitpid(tid, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, tid, None, None)


@contextlib.contextmanager
def control_blocked(daemon, puppet):
    with contextlib.ExitStack() as stack:
        with blocked(daemon.socket.parent, f"/proc/{puppet.pid}/*status"):
            connection = begin(daemon, stack, 0, "Start", pids=[puppet.pid])
            yield
        receive(connection)


@pytest.mark.parametrize("fault", [unwinding_stopped, control_blocked])
def test_the_watchdog_hears_nothing_while_a_part_is_stuck(directory, notices, puppet, capfd, fault):
    def wait_for_complaint():
        capfd.readouterr()
        wait_until(lambda: "is stuck" in capfd.readouterr().err, "the daemon complains")

    def count_notices():
        """Counts up to a message of its own, so that none is still on its way."""
        marker = f"marker {len(notices)}".encode()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(marker, str(directory / "notify"))
        wait_until(lambda: marker in notices, "the notices are read")
        return notices.count(b"WATCHDOG=1")

    notify = f"NOTIFY_SOCKET={directory / 'notify'}", "WATCHDOG_USEC=900000"
    with blockable_daemon(directory, *notify) as daemon:
        daemon.attach(puppet)
        wait_until(count_notices, "the watchdog hears")
        with fault(daemon, puppet):
            wait_for_complaint()
            heard = count_notices()
            wait_for_complaint()
            wait_for_complaint()
            assert count_notices() == heard
        wait_until(lambda: count_notices() > heard, "the watchdog hears again")
