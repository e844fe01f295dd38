"""Each user's budget, and the administrators' reserve."""

import contextlib
import json
import os
import resource
import select
import shutil
import socket
import sys

import pytest

from conftest import short_directory
from harness import PATIENCE_S, ROOT, WORKLOADS, Daemon, VarlinkError, Workload, run, wait_until
from programs import need_to_run

# Nobody else on the machine has these.
USERS = [40_000_000 + 16 * os.getpid() + n for n in range(10)]
ALICE, BOB, CAROL = USERS[:3]
ADMINS = USERS[-1]
NOTHING = f"none{os.getpid()}"
MIB = 1 << 20

# Runs a command, and then writes down the peak resident size of it or of any child of it.
MEASURE = """
import os, signal, sys
pid = os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:])
signal.signal(signal.SIGTERM, lambda *_: os.kill(pid, signal.SIGTERM))
_, status, usage = os.wait4(pid, 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss * 1024))
sys.exit(status != 0)
"""


@contextlib.contextmanager
def open_daemon(directory, settings="", **options):
    directory.chmod(0o755)
    with Daemon(directory, config=f"[daemon]\n{settings}\n", **options) as daemon:
        daemon.socket.chmod(0o666)
        yield daemon


def connect(daemon, uid, groups=()):
    """The daemon goes by the credentials at the time of connect()."""
    connection = socket.socket(socket.AF_UNIX)
    saved = os.getgroups(), os.getegid()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        connection.connect(str(daemon.socket))
    finally:
        os.seteuid(0)
        os.setegid(saved[1])
        os.setgroups(saved[0])
    connection.settimeout(PATIENCE_S)
    return connection


def send(connection, method, more=False, **parameters):
    request = {"method": method, "parameters": parameters, "more": more}
    with contextlib.suppress(BrokenPipeError):  # a refusal is there to read
        connection.sendall(json.dumps(request).encode() + b"\0")


def receive(connection):
    received = bytearray()
    while b"\0" not in (chunk := connection.recv(MIB)):
        assert chunk, "perfd hung up"
        received += chunk
    reply = json.loads(received + chunk.split(b"\0")[0])
    if "error" in reply:
        raise VarlinkError(reply)
    return reply["parameters"]


def call(daemon, uid, method, **parameters):
    with connect(daemon, uid) as connection:
        send(connection, method, **parameters)
        return receive(connection)


def start(daemon, uid, **parameters):
    return call(daemon, uid, "Start", comms=[NOTHING], **parameters)["session"]["name"]


@pytest.mark.source("bpf", "perf")
def test_a_users_rings_are_bounded_by_what_the_kernel_gives_them(directory, source):
    ring_mib = 1 if source == "bpf" else 4
    limits = f"user-ring-memory = {3 * ring_mib}M\nall-users-ring-memory = {4 * ring_mib}M"
    with open_daemon(directory, limits) as daemon:
        start(daemon, 0, frequency_hz=1)
        before = daemon.call("Status")["ring_bytes"]
        first = [start(daemon, ALICE, frequency_hz=hz) for hz in (97, 98, 99)][0]
        taken = daemon.call("Status")["ring_bytes"] - before
        assert taken == 3 * ring_mib * MIB * daemon.call("Status")["cpus"]
        with pytest.raises(VarlinkError, match="by user-ring-memory"):
            start(daemon, ALICE, frequency_hz=1)
        start(daemon, BOB)
        with pytest.raises(VarlinkError, match="by all-users-ring-memory"):
            start(daemon, BOB)
        start(daemon, 0)

        daemon.stop()
        daemon.start()
        daemon.socket.chmod(0o666)
        with pytest.raises(VarlinkError, match="by all-users-ring-memory"):
            start(daemon, BOB)
        call(daemon, ALICE, "Stop", session=first)
        start(daemon, BOB)


@pytest.mark.source("perf")
def test_the_defaults_refuse_many_fast_events(directory):
    faults = [f"{kind}-faults{mode}" for kind in ("page", "minor") for mode in ("", ":u")]
    clocks = [f"{kind}-clock{mode}" for kind in ("cpu", "task") for mode in ("", ":u", ":k")]
    with open_daemon(directory) as daemon:
        with pytest.raises(VarlinkError, match="by user-ring-memory"):
            start(daemon, ALICE, frequency_hz=1000, events=faults)
        with pytest.raises(VarlinkError, match="by user-total-frequency.* 10,000"):
            start(daemon, ALICE, frequency_hz=1000, events=faults + clocks, stacks="none")


def test_users_leave_slots_for_the_administrators(directory):
    with open_daemon(directory) as daemon:
        for uid in USERS[:6] * 8:
            start(daemon, uid, frequency_hz=1)
        with pytest.raises(VarlinkError, match="by all-users-recording"):
            start(daemon, USERS[6], frequency_hz=1)
        for _ in range(16):
            start(daemon, 0, frequency_hz=1)


@pytest.mark.source("bpf", "perf")
@pytest.mark.parametrize(
    "setting, asked",
    [
        ("user-off-cpu", {"off_cpu": True}),
        ("user-count", {"count": []}),
        ("user-memory", {"memory": True}),
    ],
)
def test_what_slows_every_task_needs_an_administrators_word(directory, source, setting, asked):
    refusing, allowing = (f"{setting} = no", "") if source == "bpf" else ("", f"{setting} = yes")
    with open_daemon(directory, refusing) as daemon:
        with pytest.raises(VarlinkError, match=f"{setting} = yes"):
            start(daemon, ALICE, **asked)
    with open_daemon(directory, allowing) as daemon:
        start(daemon, ALICE, **asked)


def test_users_leave_connections_for_the_admin_group(directory):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with open_daemon(directory, f"admin-group = {ADMINS}") as daemon:
        with contextlib.ExitStack() as stack:
            for uid in USERS[:4] * 256:
                stack.enter_context(connect(daemon, uid))
            with pytest.raises(VarlinkError, match="1,?024 connections"):
                call(daemon, USERS[4], "List")
            with connect(daemon, USERS[4], [ADMINS]) as connection:
                send(connection, "List")
                assert receive(connection) == {"sessions": []}


def test_unfinished_calls_cannot_fill_the_daemons_memory(directory):
    with open_daemon(directory) as daemon, contextlib.ExitStack() as stack:
        for _ in range(100):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(connect(daemon, ALICE)).sendall(b'{"' + b"x" * (MIB - 8))
        wait_until(lambda: daemon.call("Status")["connections"] <= 65, "some are turned away")
        assert call(daemon, ALICE, "List") == {"sessions": []}


def test_a_call_of_countless_objects_is_refused_before_it_is_parsed(daemon):
    with pytest.raises(VarlinkError, match="LimitExceeded.*objects and arrays"):
        daemon.call("Start", pids=[{}] * 200_000)


@pytest.fixture(scope="module")
def distinct_stacks():
    """A state directory in which Alice, Bob and Carol each have a session whose stacks differ."""
    with short_directory() as directory:
        program = directory / "branching"
        source = ROOT / "tests/workloads/branching.c"
        run("cc", "-O1", "-o", program, source)
        settings = "user-max-frequency = 2000"
        with open_daemon(directory, settings) as daemon:
            for uid, cpu_ms in (ALICE, 3000), (BOB, 1000), (CAROL, 50):
                with Workload(program, str(cpu_ms), user=uid, group=uid) as workload:
                    options = {"frequency_hz": 2000, "stack_size_bytes": 4096}
                    call(daemon, uid, "Start", pids=[workload.pid], name=f"of{uid}", **options)
                    assert workload.ask("go") == "done"
                    call(daemon, uid, "Stop")
        yield directory / "state"


@pytest.fixture
def recorded(directory, distinct_stacks):
    shutil.copytree(distinct_stacks, directory / "state")
    return directory


WHOLE_TREE = {"call_graph": "callees", "min_percent": 0, "children": True}


def test_query_memory_bounds_the_peak_resident_size(recorded):
    wrapper = [sys.executable, "-c", MEASURE, recorded / "peak"]
    with open_daemon(recorded, "query-memory = 24M", wrapper=wrapper) as daemon:
        assert call(daemon, ALICE, "Report", children=True)["quality"]["samples"] > 3000
        for uid in ALICE, 0:
            with pytest.raises(VarlinkError, match="LimitExceeded.*by query-memory"):
                call(daemon, uid, "Report", session=f"of{ALICE}", **WHOLE_TREE)
    # The libraries are resident too. Unbounded, this report takes several hundred MiB.
    assert int((recorded / "peak").read_text()) < 96 * MIB


def stall_export(daemon, uid, stack):
    """An export that has begun, and that nobody reads."""
    connection = stack.enter_context(connect(daemon, uid))
    send(connection, "Export", more=True, format="script")
    return connection


def test_a_users_queries_share_one_budget(recorded):
    def children():
        tasks = f"/proc/{daemon.process.pid}/task"
        return [pid for t in os.listdir(tasks) for pid in read(f"{tasks}/{t}/children").split()]

    def read(path):
        with contextlib.suppress(OSError), open(path) as file:
            return file.read()
        return ""

    with open_daemon(recorded) as daemon, contextlib.ExitStack() as stack:
        connection = stall_export(daemon, ALICE, stack)
        wait_until(lambda: b'"data"' in connection.recv(MIB, socket.MSG_PEEK), "it writes")
        (pid,) = children()
        assert os.getpriority(os.PRIO_PROCESS, int(pid)) > 0
        one_bytes = int(read(f"/proc/{pid}/status").split("RssAnon:")[1].split()[0]) * 1024

    with open_daemon(recorded, f"query-memory = {3 * one_bytes}") as daemon:
        assert call(daemon, ALICE, "Report")["events"]
        with contextlib.ExitStack() as stack:
            exports = [stall_export(daemon, ALICE, stack) for _ in range(7)]
            for connection in exports:
                wait_until(lambda: b"data" in (seen := connection.recv(MIB, socket.MSG_PEEK))
                           or b"error" in seen, "it writes or fails")
            assert call(daemon, BOB, "Report")["events"]
            assert b"by query-memory" in b"".join(map(read_last_reply, exports))


def read_last_reply(connection):
    connection.shutdown(socket.SHUT_WR)
    return connection.makefile("rb").read().split(b"\0")[-2]


def test_unread_exports_delay_nobody_else(recorded):
    with open_daemon(recorded) as daemon, contextlib.ExitStack() as stack:
        exports = [stall_export(daemon, uid, stack) for uid in [ALICE, BOB] * 12]
        wait_until(lambda: len(select.select(exports, [], [], 0)[0]) >= 12, "all turns are taken")
        for uid in 0, CAROL:
            assert call(daemon, uid, "Report", session=f"of{CAROL}")["events"]
        # No export had to be cut off to make room.
        assert daemon.call("Status")["queries"] == len(exports)


def test_a_user_cannot_arm_a_declared_trigger_by_taking_its_sessions_name(directory):
    with open_daemon(directory, "[trigger idle]\nsession = web\nwhen = cpu > 1%") as daemon:
        start(daemon, ALICE, name="web")
        (trigger,) = daemon.call("Triggers")["triggers"]
        assert trigger["state"] == "waiting" and "ordinary user's" in trigger["reason"]
        daemon.call("Remove", session="web")
        start(daemon, 0, name="web")
        assert daemon.call("Triggers")["triggers"][0]["state"] == "armed"


def test_a_users_slow_snapshot_does_not_hold_up_an_administrators(directory):
    def states():
        workload.ask("first", 50)
        return [kept["state"] for kept in daemon.call("KeptSnapshots")["snapshots"]]

    draft = directory.resolve() / "state/snapshots/1.draft"
    wrapper = ["env", f"LD_PRELOAD={WORKLOADS / 'hanging_disk.so'}", f"HANGING_DISK={draft}",
               "ASAN_OPTIONS=verify_asan_link_order=0"]
    program = shutil.copy(WORKLOADS / "puppet", directory)
    with open_daemon(directory, wrapper=wrapper) as daemon:
        with Workload(program, user=ALICE, group=ALICE) as workload:
            flag = draft.with_name("1.draft.hangs")
            flag.touch()
            try:
                for uid, expected in (ALICE, ["pending"]), (0, ["pending", "kept"]):
                    call(daemon, uid, "Start", pids=[workload.pid])
                    call(daemon, uid, "Trigger", when="cpu > 2%", after_ns=0)
                    wait_until(lambda: states() == expected, f"they are {expected}")
            finally:
                flag.unlink()


def test_a_users_export_leaves_the_disks_reserve(directory, puppet):
    need_to_run("a mount namespace", "unshare", "--mount", "true")
    (directory / "state").mkdir()
    mount = 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", mount, directory / "state"]
    with open_daemon(directory, f"read-group = {ALICE}", wrapper=wrapper) as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        daemon.call("Stop")
        assert call(daemon, ALICE, "Export", session=session, format="script")
        state = f"/proc/{daemon.process.pid}/root{daemon.state_dir}"
        disk = os.statvfs(state)
        with open(f"{state}/filler", "wb") as filler:
            filler.write(bytes(disk.f_bavail * disk.f_frsize - MIB))
        with pytest.raises(VarlinkError, match="No space"):
            call(daemon, ALICE, "Export", session=session, format="script")
