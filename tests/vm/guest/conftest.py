import os

import pytest

import harness

if "PERFD_IN_VIRTUAL_MACHINE" not in os.environ:
    raise SystemExit("these tests change the whole machine; run them with tests/vm/run.py")

# Emulation on a busy host is slow, and each look at a condition is dear.
harness.PATIENCE_S = 180
harness.POLL_S = 0.4

pytest.register_assert_rewrite("machine")

from machine import Service  # noqa: E402


def pytest_runtest_logreport(report):
    """At once, since the machine may not live to the summary."""
    if report.failed:
        journal = harness.run("journalctl", "--boot", "--unit", "perfd", "--lines", 20).stdout
        print(f"\n{report.longreprtext}\n{journal}", flush=True)


@pytest.fixture(scope="session")
def known_files():
    """Has the service read the workloads' files and the kernel's symbols, which is slow here, so
    that later samples do not wait for them. It keeps them as long as it keeps this session."""
    service = Service()
    with harness.Workload("puppet") as puppet:
        session = service.attach(puppet, "--name", os.environ["BOOT"], frequency_hz=29)

        def is_named():
            puppet.ask("kernel", 100)
            return harness.samples_through(service.stacks(session), "_start", "vfs_read_[k]")

        harness.wait_until(is_named, "the files have been read")


@pytest.fixture
def service(known_files):
    """Afterwards, the sessions that the test started are removed."""
    service = Service()
    earlier = service.names()
    yield service
    for name in service.names() - earlier:
        service.call("Remove", session=name)
