"""The BPF programs on the oldest kernel that they are for, loaded by the installed service."""

import json
import os
import signal
from pathlib import Path

import pytest

from counting import counts_by
from harness import wait_until
from kernel_objects import held_objects, object_exists
from machine import checks, systemctl, unit_property, write_spinner_unit


def first_waker(service, session, function):
    rows = service.rows(session, "--sort", "waker", "--under", function)
    return max(rows, key=lambda row: row["blocked"])


def test_status_and_doctor_say_that_it_uses_bpf(service):
    assert service.json("status")["source"] == "bpf"
    assert checks(service.json("doctor"))["source"]["verdict"] == "ok"


def test_waits_have_whole_stacks_and_the_threads_that_ended_them(service, launch):
    waiter = launch("waiter")
    session = service.attach(waiter, "--off-cpu", frequency_hz=19)
    waiter.ask("hang")
    truth_ns = json.loads(waiter.ask("rounds", 2, 50_000))
    service.perfctl("stop", session)
    stacks = service.stacks(session, "--wall")
    for caller, true_ns in truth_ns.items():
        usec = sum(usec for stack, usec in stacks if {"_start", caller} <= set(stack))
        assert usec * 1000 == pytest.approx(true_ns, rel=0.05), caller
    hung = [stack for stack, _ in stacks if "hang_for_good" in stack and stack[-1] == "[blocked]"]
    assert hung and not any("[truncated]" in stack for stack in hung)
    waker = first_waker(service, session, "wait_for_lock")
    assert (waker["waker_pid"], waker["waker_sym"]) == (waiter.pid, "delay")


def test_interrupts_are_told_apart_and_so_is_waiting_for_a_disk(service, launch):
    sleepers = launch("sleepers", cwd="/var/tmp")
    session = service.attach(sleepers, "--off-cpu", frequency_hz=19)
    for command in "long 5", "cork", "disk 200":
        sleepers.ask(command)
    for function, kind in ("sleep_long", "timer"), ("run_cork", "network"), ("run_disk", "disk"):
        waker = first_waker(service, session, function)
        assert waker["waker_kind"] == kind and (waker["disk"] > 0) == (kind == "disk"), waker


def test_a_units_time_beyond_its_quota_is_throttled(service):
    unit = Path("/run/systemd/system/limited.service")
    write_spinner_unit(unit, "first")
    targets = ("--unit", unit.stem), ("--cgroup", f"/system.slice/{unit.name}"), ("--all",)
    options = "--off-cpu", "--count", "-F", 9
    sessions = [service.json("attach", *target, *options)["session"]["name"] for target in targets]
    systemctl("start", unit.name)
    try:
        pid = int(unit_property(unit.name, "MainPID"))
        wait_until(lambda: int(unit_property(unit.name, "CPUUsageNSec")) > 15e7, "it has spun")
    finally:
        systemctl("stop", unit.name)
        unit.unlink()
    for session, target in zip(sessions, targets):
        service.perfctl("stop", session)
        rows = {row["pid"]: row for row in service.rows(session, "--wall", "--sort", "pid")}
        assert rows[pid]["throttled"] > 0.7 * rows[pid]["self"], target
        assert (1 in rows) == (target == ("--all",))
        counted_ns = counts_by(service, session, "process", "pid")[pid]["task-clock"]
        # Wall time takes up to a second to follow a move into a cgroup.
        least_ns = 0.8 * counted_ns if target == ("--all",) else 0
        assert least_ns < rows[pid]["running"] < 1.2 * counted_ns, target


def test_a_killed_service_leaves_no_program(service, puppet):
    service.attach(puppet, "--off-cpu", "--count", frequency_hz=19)
    pid = service.call("Status")["pid"]
    held = held_objects(pid)
    assert any(kind == "link" for kind, _ in held)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(object_exists, held)), "the kernel has freed them")
    assert service.call("Status")["pid"] != pid
