"""Wall time as the BPF programs sum and sample it, against what the workload measures itself."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from counting import bind, counts_by, unattributed_ns
from harness import BUILD, WORKLOADS, Daemon, Workload, now_usec, run, stolen_ns, wait_until

pytestmark = pytest.mark.source("bpf")

CPU = max(os.sched_getaffinity(0))
# Nobody else on the machine has it.
USER = 4_000_000 + os.getpid()
AS_USER = {"user": USER, "group": USER, "extra_groups": []}
# As in daemon/capture/bpf/programs/threads.h.
THREAD_SLOTS = 8192


@pytest.fixture
def sleepers(launch):
    workload = launch("sleepers")
    bind(workload, CPU)
    return workload


def wall(daemon, session, *options):
    """The reply, and its rows by function."""
    options = "--wall", "--children", "--sort", "sym", "--limit", 0, *options
    reply = daemon.json("report", session, *options)
    return reply, {row["sym"]: row for row in reply["events"][0]["rows"]}


def waited_ns(row):
    return row["blocked"] + row["runnable"]


def wait_until_asleep(pid, tid):
    stat = Path(f"/proc/{pid}/task/{tid}/stat")
    wait_until(lambda: stat.read_text().rsplit(") ", 1)[1][0] == "S", "the thread sleeps")


def assert_long_waits_have_their_stacks(daemon, session, sleepers, short_ones=0):
    """All but one, since some kernels hide the odd switch."""
    true_ns = int(sleepers.ask("long", 30, short_ones))
    reply, rows = wall(daemon, session, "--tid", sleepers.pid)
    assert waited_ns(rows["sleep_long"]) == pytest.approx(true_ns, rel=0.04)
    assert reply["quality"]["borrowed_ns"] == 0


def test_each_long_wait_has_its_stack_amid_short_ones(daemon, sleepers, counted):
    bind(counted, CPU)
    pids = f"{sleepers.pid},{counted.pid}"
    session = daemon.json("attach", pids, "--off-cpu")["session"]["name"]
    counted.ask("storm", 0)
    assert_long_waits_have_their_stacks(daemon, session, sleepers, short_ones=20)


def test_short_waits_have_their_shares_by_time_and_not_by_number(daemon, sleepers):
    session = daemon.attach(sleepers, "--off-cpu", frequency_hz=99)
    truth_ns = json.loads(sleepers.ask("short", 1500))
    reply, rows = wall(daemon, session)
    shown_ns = {name: waited_ns(rows[name]) for name in truth_ns}
    all_ns = sum(truth_ns.values())
    assert sum(shown_ns.values()) == pytest.approx(all_ns, rel=0.1)
    # Of about 600 waits that are kept, this is five standard deviations.
    assert shown_ns == pytest.approx(truth_ns, abs=0.1 * all_ns)
    assert reply["quality"]["borrowed_ns"] == 0


def test_a_thread_that_is_woken_and_has_no_cpu_is_runnable(daemon, sleepers):
    session = daemon.attach(sleepers, "--off-cpu", frequency_hz=99)
    tid = int(sleepers.ask("withhold", 40))
    wait_until_asleep(sleepers.pid, tid)
    asleep_usec = now_usec()
    wait_until(lambda: now_usec() > asleep_usec + 20_000, "the wait is long enough to have a stack")
    since_usec = now_usec()
    if sleepers.ask("go") != "0":
        pytest.skip("this machine allows no real-time thread")
    most_ns = (now_usec() - since_usec) * 1000
    row = wall(daemon, session, "--tid", tid)[1]["wait_for_turn"]
    assert 35e6 < row["runnable"] and row["blocked"] > 0 and row["running"] < most_ns - 35e6


@pytest.mark.parametrize(
    "command, function, kind", [("long 20", "sleep_long", "timer"), ("cork", "run_cork", "network")]
)
def test_an_interrupt_is_a_waker_of_its_kind(daemon, sleepers, launch, command, function, kind):
    """And never the task that it meets."""
    spinner = launch("puppet")
    bind(spinner, CPU)
    spinner.send("first", 10**6)
    session = daemon.attach(sleepers, "--off-cpu", frequency_hz=99)
    sleepers.ask(command)
    row = daemon.rows(session, "--sort", "waker", "--under", function)[0]
    assert row["waker_kind"] == kind and row["blocked"] > 150e6


def test_a_thread_that_wakes_another_from_a_page_fault_is_the_waker(daemon):
    """The child's fault is fatal, and ends its parent's wait."""
    script = """
import ctypes, os, resource, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
print("ready")
input()
if not (child := os.fork()):
    time.sleep(0.2)
    ctypes.string_at(8)
print(os.waitpid(child, 0)[0])
input()
"""
    with Workload(sys.executable, "-uSc", script) as parent:
        session = daemon.attach(parent, "--off-cpu")
        child = int(parent.ask("go"))
        rows = daemon.rows(session, "--sort", "waker", "--pid", parent.pid)
    assert sum(row["blocked"] for row in rows if row.get("waker_pid") == child) > 150e6


def test_a_wait_that_is_open_at_the_stop_has_its_stack(daemon, launch):
    waiter = launch("waiter")
    session = daemon.attach(waiter, "--off-cpu")
    tid = int(waiter.ask("hang"))
    wait_until_asleep(waiter.pid, tid)
    waiter.ask("rounds", 1, 10_000)
    daemon.perfctl("stop", session)
    reply, rows = wall(daemon, session, "--tid", tid)
    assert rows["hang_for_good"]["blocked"] == rows["start_thread"]["blocked"] > 50e6


def test_a_thread_may_be_in_more_sessions_than_the_kernel_tells_apart(daemon, sleepers, launch):
    others = [launch("waiter") for _ in range(4)]
    sessions = [daemon.attach(w, "--off-cpu", "--count") for w in [*others, *[sleepers] * 6]]
    daemon.perfctl("remove", sessions[4])
    true_ns = int(sleepers.ask("long", 30))
    for session in sessions[5:]:
        assert waited_ns(wall(daemon, session)[1]["sleep_long"]) == pytest.approx(true_ns, rel=0.04)
        assert counts_by(daemon, session, "thread", "tid")[sleepers.pid]["context-switches"] >= 30
    for session, other in zip(sessions, others):
        assert daemon.samples_by(session, "pid", "--wall").keys() == {other.pid}
        assert sleepers.pid not in counts_by(daemon, session, "thread", "tid")


def test_threads_whose_ids_share_a_slot_are_kept_apart(daemon, sleepers):
    session = daemon.attach(sleepers, "--off-cpu", "--count", frequency_hz=19)
    tid = int(sleepers.ask("collide", THREAD_SLOTS))
    assert 75e6 < waited_ns(wall(daemon, session, "--tid", tid)[1]["sleep_long"])
    assert "sleep_long" not in wall(daemon, session, "--tid", sleepers.pid)[1]
    counts = counts_by(daemon, session, "thread", "tid", "--tid", tid)
    assert 6 <= counts[tid]["context-switches"] < 50


def test_a_thread_that_calls_exec_goes_on_under_the_id_of_its_process(daemon, puppet):
    session = daemon.attach(puppet, "--off-cpu", "--count")
    puppet.ask("leave")
    assert puppet.ask("exec", 0, WORKLOADS / "sleepers") == "ready"
    assert_long_waits_have_their_stacks(daemon, session, puppet)
    counts = counts_by(daemon, session, "process", "pid")[puppet.pid]
    assert 30 <= counts["context-switches"] < 1000 and counts["task-clock"] < 10**9


def test_a_thread_is_followed_only_while_its_name_matches(daemon, puppet):
    name = f"follow{puppet.pid}"
    session = daemon.json("attach", "--comm", name, "--off-cpu", "--count")["session"]["name"]
    puppet.ask("first", 100)
    slack_ns, since_usec = -stolen_ns(), now_usec()
    puppet.ask("rename", 0, name.encode().hex())
    true_ns = int(puppet.ask("recursive", 300))
    wait_until(lambda: "serve" in wall(daemon, session)[1], "its time is recorded")
    true_ns += int(puppet.ask("recursive", 100))
    puppet.ask("rename", 0, b"other".hex())
    most_ns = (now_usec() - since_usec) * 1000
    puppet.ask("second", 200)
    slack_ns += stolen_ns() + 20e6

    reply, rows = wall(daemon, session)
    assert not rows.keys() & {"spin_first", "spin_second"}
    assert true_ns - slack_ns < reply["events"][0]["total"] < most_ns + slack_ns
    counted_ns = counts_by(daemon, session, "thread", "tid")[puppet.pid]["task-clock"]
    assert counted_ns == pytest.approx(true_ns, abs=slack_ns)


def test_when_the_ring_of_waits_overflows_totals_stay_right_and_it_is_said(daemon, sleepers):
    session = daemon.attach(sleepers, "--off-cpu", frequency_hz=19)
    with daemon.paused():
        sleepers.ask("many", 200, 40)
        true_ns = int(sleepers.ask("long", 30))
    wait_until(lambda: wall(daemon, session)[0]["quality"]["losses"], "the loss is reported")
    reply, rows = wall(daemon, session, "--tid", sleepers.pid)
    assert any("ring of waits" in loss["cause"] for loss in reply["quality"]["losses"])
    assert any(gap["partial"] for gap in reply["quality"]["gaps"])
    (row,) = daemon.rows(session, "--wall", "--sort", "tid", "--tid", sleepers.pid)
    assert reply["events"][0]["total"] == pytest.approx(reply["recorded_ns"], rel=0.01)
    assert waited_ns(row) > true_ns + 400e6 and "sleep_long" not in rows


@pytest.fixture
def open_daemon(directory):
    """For an ordinary user too, who has a copy of the programs."""
    directory.chmod(0o755)
    for program in BUILD / "perfctl", WORKLOADS / "sleepers":
        shutil.copy(program, directory)
    with Daemon(directory) as daemon:
        daemon.socket.chmod(0o666)
        yield daemon


@pytest.fixture
def users(open_daemon, directory):
    """A workload in an ordinary user's session, which is called "users"."""
    with Workload(directory / "sleepers", **AS_USER) as workload:
        bind(workload, CPU)
        command = "attach", workload.pid, "--off-cpu", "--count", "--name", "users"
        run(directory / "perfctl", *command, env=open_daemon.environment, cwd="/", **AS_USER)
        yield workload


def test_a_waker_outside_the_session_is_a_name_to_root_and_nothing_to_a_user(open_daemon, users):
    roots = open_daemon.attach(users, "--off-cpu")
    port = users.ask("receive")
    script = f"echo ready; read; sleep 0.1; echo >/dev/udp/127.0.0.1/{port}; read"
    with Workload("/bin/bash", "-c", script) as outsider:
        open_daemon.attach(outsider, "--off-cpu")
        outsider.send("go")
        users.receive()

    options = "--sort", "waker", "--under", "run_receive"
    row = next(r for r in open_daemon.rows(roots, *options) if r.get("waker_pid") == outsider.pid)
    assert row["waker_comm"] == "bash" and not row.keys() & {"waker_sym", "waker_title"}
    keys = {key for row in open_daemon.rows("users", *options) for key in row}
    assert {key for key in keys if key.startswith("waker_")} == {"waker_kind"}
    for session in roots, "users":
        text = open_daemon.perfctl("export", session, "--wakers", "--titles", "-f", "jsonl").stdout
        assert "run_receive" in text and "/dev/udp" not in text and "/bin/bash" not in text
        assert ("bash" in text) == (session == roots)


def test_a_user_has_the_stacks_of_their_waits(open_daemon, users):
    assert_long_waits_have_their_stacks(open_daemon, "users", users, short_ones=5)


def test_a_users_waits_leave_room_for_an_administrators(open_daemon, users, sleepers):
    session = open_daemon.attach(sleepers, "--off-cpu", frequency_hz=99)
    with open_daemon.paused():
        users.ask("many", 200, 40)
        true_ns = int(sleepers.ask("long", 10))
    reply, rows = wall(open_daemon, session)
    assert waited_ns(rows["sleep_long"]) == pytest.approx(true_ns, rel=0.11)
    assert reply["quality"]["losses"] == []
    assert wall(open_daemon, "users")[0]["events"][0]["total"] > 200 * 40 * 11e6


def test_a_users_threads_beyond_their_share_of_the_counts_are_unattributed(open_daemon, users):
    with open_daemon.paused():
        for _ in range(3):
            users.ask("many", 1500, 0)
    assert unattributed_ns(open_daemon, "users") > 0
