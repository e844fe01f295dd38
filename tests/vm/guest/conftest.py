import os

import pytest

import harness

if "PERFD_IN_VIRTUAL_MACHINE" not in os.environ:
    raise SystemExit("these tests change the whole machine; run them with tests/vm/run.py")

# Emulation on a busy host is slow, and each look at a condition is dear.
harness.POLL_S = 0.4
harness.PATIENCE_S *= 2

pytest.register_assert_rewrite("machine")

from machine import Service  # noqa: E402


def pytest_runtest_logreport(report):
    """At once, since the machine may not live to the summary."""
    if report.failed:
        journal = harness.run("journalctl", "--boot", "--unit", "perfd", "--lines", 20).stdout
        print(f"\n{report.longreprtext}\n{journal}", flush=True)


@pytest.fixture(scope="session")
def known_files():
    """A session that stays, so that the service keeps its tables of the puppet and libc and does
    not make them again for each test."""
    service = Service()
    if service.names() <= {"host"}:
        with harness.Workload("puppet") as puppet:
            session = service.attach(puppet, "--name", "kept", frequency_hz=29)
            puppet.ask("first", 450)
            service.wait_for_samples(session, "spin_first")


@pytest.fixture
def service(known_files):
    """Afterwards, the sessions that the test started are removed."""
    service = Service()
    earlier = service.names()
    yield service
    for name in service.names() - earlier:
        service.call("Remove", session=name)
