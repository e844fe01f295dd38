"""Recording by the installed service: as its own user, in its sandbox, at perf_event_paranoid=3."""

from pathlib import Path

import pytest

from counting import accounts, counts_by
from harness import assert_whole, samples_through
from machine import systemctl, unit_property, write_spinner_unit


def test_the_service_names_user_and_kernel_frames(service, puppet):
    session = service.attach(puppet, frequency_hz=99)
    puppet.ask("recursive", 300)
    puppet.ask("kernel", 300)
    stacks = service.stacks(session)
    assert_whole(stacks, "_start", "main", "run_recursive", "recurse", "spin_leaf")
    assert samples_through(stacks, "main", "run_in_kernel", "vfs_read_[k]") > 0
    assert service.call("Status")["watcher"] == "connector"


def test_the_service_counts_tracepoints(service, counted):
    event = "syscalls:sys_enter_openat"
    session = service.attach(counted, f"--count={event}", frequency_hz=99)
    (tid,) = accounts(counted, "openat")
    assert counts_by(service, session, "thread", "tid")[tid][event] == 100


def test_all_covers_old_and_new_processes_and_kernel_threads(service, launch):
    earlier = launch("puppet")
    session = service.json("attach", "--all", "-F", 29)["session"]["name"]
    later = launch("puppet")
    for puppet in earlier, later:
        puppet.ask("first", 200)
        service.assert_whole(session, "_start", "main", "spin_first", options=("--pid", puppet.pid))
    threads = {t["tid"]: t["comm"] for t in service.json("threads", session)["threads"]}
    assert (threads[1], threads[2]) == ("systemd", "kthreadd")


@pytest.fixture
def unit():
    """The file of a unit that does not exist yet."""
    path = Path("/run/systemd/system/spinner.service")
    yield path
    systemctl("stop", path.name)
    path.unlink()


def test_a_unit_is_waited_for_and_followed_across_a_restart(service, unit, puppet):
    session = service.json("attach", "--unit", unit.stem)["session"]["name"]
    write_spinner_unit(unit, "first")

    pids = set()
    for verb in "start", "restart":
        systemctl(verb, unit.name)
        pid = int(unit_property(unit.name, "MainPID"))
        pids.add(pid)
        puppet.ask("second", 100)
        service.wait_for_samples(session, "spin_first", "--pid", pid)
    systemctl("stop", unit.name)

    assert len(pids) == 2 and service.samples_by(session, "pid").keys() == pids
    service.assert_whole(session, "_start", "main", "spin_first")
    assert service.samples_by(session, "cgroup").keys() == {f"/system.slice/{unit.name}"}
    assert service.session(session)["state"] == "recording"
