"""Recording while the host is overloaded, and while the daemon does not run at all."""

import contextlib
import os
import subprocess

import pytest

from harness import WORKLOADS, Daemon, now_usec, samples_through, wait_until
from programs import need_to_run

pytestmark = pytest.mark.source("bpf", "perf")

CPU = max(os.sched_getaffinity(0))
ON_ONE_CPU = "taskset", "--cpu-list", str(CPU)


def pin():
    os.sched_setaffinity(0, [CPU])


def priorities(daemon):
    """Its threads' nice values, and "fifo" if any has that policy."""
    values = set()
    for tid in os.listdir(f"/proc/{daemon.process.pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            is_fifo = os.sched_getscheduler(int(tid)) == os.SCHED_FIFO
            values.add("fifo" if is_fifo else os.getpriority(os.PRIO_PROCESS, int(tid)))
    return values


def priority_check(daemon):
    return next(check for check in daemon.call("Doctor")["checks"] if check["name"] == "priority")


@pytest.fixture
def raised(directory):
    """A daemon on one CPU that starts at normal priority, whatever that of the tests is."""
    need_to_run("raising priority", "sh", "-c", 'test "$(nice -n -40 nice)" = -20')
    need_to_run("real-time scheduling", "chrt", "--fifo", "1", "true")
    with Daemon(directory, wrapper=("nice", "-n", str(-os.nice(0)), *ON_ONE_CPU)) as daemon:
        yield daemon


def test_thousands_of_runnable_threads_lose_no_samples(raised):
    # It shares the daemon's login session, since the scheduler may be fair to those as wholes.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(WORKLOADS / "crowd", preexec_fn=pin, **pipes) as crowd:
        assert crowd.stdout.readline() == "ready\n"
        session = raised.attach(crowd, frequency_hz=99)
        raised.rows(session)
        cpu_ns = int(crowd.communicate("3000 3000\n")[0])
    quality = raised.json("report", session)["quality"]
    assert quality["lost_samples"] < 0.01 * quality["samples"]
    assert quality["samples"] > 0.8 * cpu_ns * 99 / 1e9


@pytest.mark.source(None)
def test_a_daemon_that_uses_too_much_cpu_is_demoted_until_it_stops(raised):
    def is_demoted():
        return any("normal priority" in warning for warning in raised.call("Status")["warnings"])

    def stays_busy_until_demoted():
        for _ in range(50):
            with raised.connect() as connection, connection.makefile("rb") as replies:
                connection.sendall(b'{"method":"io.perfd.Status"}\0' * 100)
                received = 0
                while received < 100:
                    received += replies.read1().count(b"\0")
        return is_demoted()

    assert priorities(raised) == {-20, "fifo"}
    own_nice = os.nice(0)
    os.setpriority(os.PRIO_PROCESS, 0, -20)  # so that the calls keep coming on a busy machine
    try:
        wait_until(stays_busy_until_demoted, "the daemon is demoted")
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, own_nice)
    assert priorities(raised) == {0, "fifo"}  # the reader has used little
    wait_until(lambda: not is_demoted(), "it has its priority again")
    assert priorities(raised) == {-20, "fifo"}


@pytest.mark.source(None)
def test_doctor_says_whether_the_priority_was_granted(raised, directory, puppet):
    assert priority_check(raised)["verdict"] == "ok"
    (directory / "plain").mkdir()
    without_right = "prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice"
    with Daemon(directory / "plain", wrapper=without_right) as plain:
        assert priority_check(plain)["verdict"] == "limited"
        session = plain.attach(puppet)
        puppet.ask("first", 50)
        assert samples_through(plain.stacks(session), "spin_first") > 0


def pretending(version):
    preload = f"LD_PRELOAD={WORKLOADS / 'old_kernel.so'}"
    return "env", preload, f"PRETEND_LINUX={version}", "ASAN_OPTIONS=verify_asan_link_order=0"


@pytest.mark.parametrize("version", [515, 601], ids=["without-lost-counts", "with-lost-counts"])
def test_a_pause_is_a_gap_of_the_busy_session_alone(directory, launch, version):
    sleeper, spinner = launch("puppet"), launch("puppet", preexec_fn=pin)
    with Daemon(directory, wrapper=pretending(version)) as daemon:
        idle, busy = (daemon.attach(workload, frequency_hz=1999) for workload in (sleeper, spinner))
        with daemon.paused():
            spinner.ask("deep", 400)  # which fills the ring
            since_usec = now_usec()
            lost_ns = int(spinner.ask("second", 300))
            until_usec = now_usec()
        quality = daemon.json("report", busy)["quality"]
        covered_usec = sum(
            max(0, min(gap["until_usec"], until_usec) - max(gap["since_usec"], since_usec))
            for gap in quality["gaps"]
        )
        assert covered_usec == until_usec - since_usec, quality["gaps"]
        assert quality["lost_samples"] >= lost_ns * 1999 / 1e9
        quality = daemon.json("report", idle)["quality"]
        assert (quality["gaps"], quality["lost_samples"]) == ([], 0)


def wall_stacks(daemon, session, tid, since_usec):
    window = "--since", f"@{since_usec / 1e6:.6f}"
    return [stack for stack, _ in daemon.stacks(session, "--wall", "--tid", tid, *window)]


@pytest.mark.source("perf")
def test_lost_switches_cost_only_the_stacks_of_threads_that_ran(daemon, launch):
    waiter, bystander = (launch("waiter", preexec_fn=pin) for _ in range(2))
    session = daemon.attach(waiter, "--off-cpu", frequency_hz=99)

    def has_kernel_frames(stack):
        return any(frame.endswith("_[k]") for frame in stack)

    def start_sleeper():
        """Other tasks may have used up the budget for stacks, and it is then read from outside."""
        tid = int(waiter.ask("hang"))
        stacks = wait_until(lambda: wall_stacks(daemon, session, tid, now_usec()), "it has time")
        return all(has_kernel_frames(stack) and "[blocked]" in stack for stack in stacks) and tid

    def main_thread_naps():
        stacks = wall_stacks(daemon, session, waiter.pid, now_usec())
        return stacks and all("take_a_nap" in stack for stack in stacks)

    def is_napping():
        with open(f"/proc/{waiter.pid}/wchan") as wchan:
            return "nanosleep" in wchan.read()

    sleeper = wait_until(start_sleeper, "a thread sleeps under a sampled stack")
    with daemon.paused():
        bystander.ask("turns", 100_000, 0)  # which fills the ring of switches
        waiter.send("rounds", 1, 10**9)
        wait_until(is_napping, "the main thread sleeps elsewhere")
    wait_until(main_thread_naps, "its new wait is found")
    stacks = wall_stacks(daemon, session, sleeper, now_usec())
    assert stacks and all(map(has_kernel_frames, stacks))
    gaps = daemon.json("report", session, "--wall")["quality"]["gaps"]
    assert gaps and all(gap["partial"] for gap in gaps)
