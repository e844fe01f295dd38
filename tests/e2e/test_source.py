"""Which event source is in use and why, and what BPF leaves in the kernel."""

import os
from pathlib import Path

import pytest

from counting import bind
from harness import BUILD, Daemon, assert_whole, run, wait_until
from kernel_objects import held_objects, object_exists
from programs import need_to_run

WITHOUT_PERMISSION = "setpriv", "--inh-caps=-all", "--bounding-set=-bpf,-sys_admin"
IN_PID_NAMESPACE = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"


def assert_says(daemon, source, reason):
    status = daemon.json("status")
    assert status["source"] == source and reason in status["source_reason"]
    assert status["source_reason"] in daemon.perfctl("status").stdout.replace("\n", " ")
    (check,) = (check for check in daemon.call("Doctor")["checks"] if check["name"] == "source")
    assert reason in check["finding"] and (check["verdict"] == "ok") == (source == "bpf")


@pytest.fixture
def choosing(source, monkeypatch):
    """The machine has BPF, and perfd.conf leaves the choice to perfd."""
    monkeypatch.setattr(Daemon, "source", None)


@pytest.mark.source("bpf")
def test_it_chooses_bpf_by_itself(choosing, daemon):
    assert_says(daemon, "bpf", "BTF")


@pytest.mark.source("perf")
def test_bpf_can_be_turned_off(daemon, puppet):
    assert_says(daemon, "perf", "bpf = no")
    daemon.attach(puppet, "--off-cpu", "--count")
    assert not held_objects(daemon.process.pid)


@pytest.mark.source("bpf")
def test_without_permission_it_records_with_perf_events(choosing, directory, puppet):
    with Daemon(directory, wrapper=WITHOUT_PERMISSION) as daemon:
        assert_says(daemon, "perf", "CAP_BPF")
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2:
            session = daemon.attach(puppet)
            puppet.ask("first", 100)
            assert_whole(daemon.stacks(session), "main", "spin_first")


@pytest.mark.source("bpf")
def test_in_a_pid_namespace_it_does_without_bpf(choosing, directory):
    need_to_run("PID namespaces", *IN_PID_NAMESPACE, "true")
    daemon = Daemon(directory, wrapper=IN_PID_NAMESPACE)
    daemon.start()
    try:
        assert_says(daemon, "perf", "--pid=host")
    finally:
        daemon.kill()


def test_told_to_use_bpf_it_does_not_start_without(directory):
    config = directory / "perfd.conf"
    config.write_text("[daemon]\nbpf = yes\n")
    options = "--socket", directory / "socket", "--state-dir", directory / "state"
    result = run(*WITHOUT_PERMISSION, BUILD / "perfd", *options, "--config", config, status=1)
    assert '"bpf = yes", but' in result.stderr


@pytest.mark.source("bpf")
def test_programs_are_attached_only_while_a_session_needs_them(daemon, puppet):
    def links():
        return {number for kind, number in held_objects(daemon.process.pid) if kind == "link"}

    idle = links()
    session = daemon.attach(puppet, "--off-cpu", "--count=page-faults:u")
    assert links() > idle
    daemon.perfctl("stop", session)
    daemon.perfctl("attach", puppet.pid, "--off-cpu", "--name", session, status=1)
    wait_until(lambda: links() == idle, "they are detached")


@pytest.mark.source("bpf")
def test_a_killed_daemon_leaves_no_program(daemon, puppet):
    daemon.attach(puppet, "--off-cpu", "--count")
    held = held_objects(daemon.process.pid)
    assert {kind for kind, _ in held} == {"link", "prog", "map"} and all(map(object_exists, held))
    daemon.kill()
    wait_until(lambda: not any(map(object_exists, held)), "the kernel has freed them")


@pytest.mark.source("bpf")
def test_the_default_rings_take_a_megabyte_and_a_half_for_each_cpu(daemon, puppet):
    daemon.perfctl("attach", puppet.pid, "--count")
    status = daemon.call("Status")
    assert status["ring_bytes"] <= status["cpus"] * 3 << 19


@pytest.mark.source("bpf")
def test_a_bystander_takes_no_room_in_the_rings(daemon, puppet, launch):
    bystander = launch("puppet")
    for workload in puppet, bystander:
        bind(workload, max(os.sched_getaffinity(0)))
    # The ring holds about a hundred of the bystander's stacks.
    session = daemon.attach(puppet, "-e", "cpu-clock", frequency_hz=199)
    with daemon.paused():
        bystander.ask("deep", 1000)
        puppet.ask("first", 200)
    quality = daemon.json("report", session)["quality"]
    assert quality["losses"] == quality["gaps"] == [] and quality["samples"] > 10
