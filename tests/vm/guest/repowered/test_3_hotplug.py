"""CPUs that go offline and return."""

from pathlib import Path

import pytest

from counting import accounts, bind, counts_by
from harness import samples_through, wait_until
from machine import checks

# Not the last one, so that the online set has a hole.
CPU = 1
OPENAT = "syscalls:sys_enter_openat"


def set_online(online):
    Path(f"/sys/devices/system/cpu/cpu{CPU}/online").write_text(str(int(online)))


@pytest.fixture(autouse=True)
def restore_cpu():
    yield
    set_online(True)


def attach(service, *workloads):
    pids = ",".join(str(workload.pid) for workload in workloads)
    options = f"--count=task-clock,page-faults,{OPENAT}", "--off-cpu"
    return service.json("attach", pids, *options)["session"]["name"]


def assert_cpu_is_recorded(service, session, puppet, counted, cpu):
    """Neither workload has worked on that CPU before."""
    bind(puppet, cpu)
    bind(counted, cpu)

    def is_recorded():
        puppet.ask("second", 100)
        sampled = samples_through(service.stacks(session, "--cpu", cpu), "main", "spin_second")
        return sampled and counts_by(service, session, "cpu", "cpu").get(cpu, {}).get("task-clock")

    wait_until(is_recorded, f"CPU {cpu} is sampled and counted")
    ((tid, account),) = accounts(counted, "faults", 500).items()
    faults = counts_by(service, session, "thread", "tid", "--cpu", cpu)[tid]["page-faults"]
    assert abs(faults - account["faults"]) <= 3
    (tid,) = accounts(counted, "openat")
    assert counts_by(service, session, "thread", "tid", "--cpu", cpu)[tid][OPENAT] == 100 + cpu


def assert_return_is_reported(service, session):
    for query in "report", "stat":
        losses = service.json(query, session)["quality"]["losses"]
        assert any("online" in loss["cause"] for loss in losses), query


@pytest.mark.parametrize("noticed", [True, False])
def test_a_cpu_that_returns_is_sampled_and_counted_again(service, puppet, counted, noticed):
    bind(puppet, 0)
    bind(counted, 0)
    session = attach(service, puppet, counted)
    if noticed:
        set_online(False)
        assert_cpu_is_recorded(service, session, puppet, counted, CPU + 1)
        set_online(True)
    else:
        with service.paused():
            set_online(False)
            set_online(True)
    assert_cpu_is_recorded(service, session, puppet, counted, CPU)
    assert_return_is_reported(service, session)


def test_what_a_cpu_has_counted_is_kept_when_it_goes_offline(service, counted):
    bind(counted, CPU)
    session = attach(service, counted)
    with service.paused():
        ((tid, account),) = accounts(counted, "faults", 500).items()
        set_online(False)
    assert counts_by(service, session, "thread", "tid")[tid]["page-faults"] == account["faults"]


def test_attach_works_with_a_cpu_offline_and_takes_it_up_later(service, puppet, counted):
    set_online(False)
    session = attach(service, puppet, counted)
    assert service.call("Status")["cpus"] == 2
    assert f"offline: {CPU}" in checks(service.json("doctor"))["cpus"]["finding"]
    assert_cpu_is_recorded(service, session, puppet, counted, CPU + 1)
    set_online(True)
    assert_cpu_is_recorded(service, session, puppet, counted, CPU)
    assert_return_is_reported(service, session)
