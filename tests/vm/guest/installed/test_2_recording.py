"""Recording by the installed service: as its own user, in its sandbox, at perf_event_paranoid=3."""

import json
import os
import re
import time
from pathlib import Path

import pytest

from counting import accounts, counts_by
from harness import assert_whole, samples_through, wait_until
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
        puppet.ask("first", 450)
        service.assert_whole(session, "_start", "main", "spin_first", options=("--pid", puppet.pid))
    threads = {t["tid"]: t["comm"] for t in service.json("threads", session)["threads"]}
    assert (threads[1], threads[2]) == ("systemd", "kthreadd")


def test_all_has_the_softirqs_of_an_idle_cpu_and_not_its_idling(service):
    """What a closed pipe leaves to be freed is freed a little later, by a softirq."""
    session = service.json("attach", "--all", "-F", 299)["session"]["name"]

    def idle_stacks():
        for _ in range(10):
            for _ in range(300):
                for end in os.pipe():
                    os.close(end)
            time.sleep(0.05)
        return [stack for stack, _ in service.stacks(session) if stack[0] == "swapper"]

    for stack in wait_until(idle_stacks, "an idle CPU is sampled at work"):
        assert any(re.match("asm_(sysvec|common_interrupt)|.*softirq", frame) for frame in stack)
        assert "[truncated]" not in stack


@pytest.fixture
def unit():
    """The file of a unit that does not exist yet."""
    path = Path("/run/systemd/system/spinner.service")
    yield path
    systemctl("stop", path.name)
    path.unlink()


def test_a_unit_is_waited_for_and_followed_across_a_restart(service, unit, puppet):
    session = service.json("attach", "--unit", unit.stem)["session"]["name"]
    unmatched = service.json("report", session)["quality"]["unmatched"]
    assert unmatched["what"] == "target" and unit.name in unmatched["message"]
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


def test_a_word_is_taken_for_the_unit_of_that_name(service, unit):
    write_spinner_unit(unit, "first")
    assert "--unit" in service.perfctl("attach", unit.stem, status=2).stderr
    systemctl("daemon-reload")
    systemctl("start", unit.name)
    result = service.perfctl("attach", unit.stem, "--name", "by-word", "--json")
    assert f"as the unit {unit.name}" in result.stderr
    assert json.loads(result.stdout)["session"]["units"] == [unit.name]
    service.wait_for_samples("by-word", "spin_first")
    assert service.samples_by("by-word", "cgroup").keys() == {f"/system.slice/{unit.name}"}
    service.perfctl("remove", "by-word")
