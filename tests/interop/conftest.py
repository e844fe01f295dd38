import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "otlp")

from harness import Daemon, Workload  # noqa: E402


@pytest.fixture
def directory():
    with tempfile.TemporaryDirectory(prefix="perfd-") as name:
        yield Path(name)


@pytest.fixture
def daemon(directory):
    with Daemon(directory) as started:
        yield started


@pytest.fixture
def puppet():
    with Workload("puppet") as started:
        yield started


@pytest.fixture(scope="session")
def recorded():
    """A daemon with the stopped session web: two processes, inlined calls and awkward names."""
    with tempfile.TemporaryDirectory(prefix="perfd-") as name, Daemon(Path(name)) as daemon:
        with Workload("puppet") as puppet, Workload("inlined") as inlined:
            daemon.json("attach", puppet.pid, inlined.pid, "-F", 999, "--name", "web", "--off-cpu")
            inlined.ask(100)
            for comm in b"# worker 12 x", b"{", b"bad\xff\n":
                puppet.ask("rename", 0, comm.hex())
                for order in "first", "mangled", "kernel":
                    puppet.ask(order, 30)
            daemon.perfctl("stop", "web")
        yield daemon
