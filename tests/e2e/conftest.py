import contextlib
import functools
import os
import re
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "counting", "debug_files", "harness", "languages", "otlp", "perf_tool", "programs",
    "promises", "pyroscope", "readers", "storm", "terminal", "web_page",
)

from harness import Daemon, Workload  # noqa: E402


# No test may reach the servers that this machine is set up to use.
os.environ.pop("DEBUGINFOD_URLS", None)


@contextlib.contextmanager
def short_directory():
    """pytest's own directories can be too long for the path of a socket."""
    with tempfile.TemporaryDirectory(prefix="perfd-") as name:
        yield Path(name)


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("the end-to-end tests record, which needs root; run them with sudo", 1)


def pytest_generate_tests(metafunc):
    """A module's shared daemon has the default source."""
    mark = metafunc.definition.get_closest_marker("source")
    if mark and "shared_daemon" not in metafunc.fixturenames:
        metafunc.parametrize("source", mark.args, indirect=True)


@functools.cache
def why_no_bpf():
    """That a kernel which is new enough refuses the programs is no excuse."""
    with short_directory() as path, Daemon(path) as daemon:
        status = daemon.call("Status")
    if status["source"] == "bpf":
        return None
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    assert version < (6, 1) or "this kernel cannot" not in status["source_reason"]
    return status["source_reason"]


@pytest.fixture(autouse=True)
def source(request, monkeypatch):
    """The event source of every daemon that the test starts, as its mark names it."""
    name = getattr(request, "param", None)
    if name == "bpf" and why_no_bpf():
        pytest.skip(f"no BPF: {why_no_bpf()}")
    monkeypatch.setattr(Daemon, "source", name)
    return name


@pytest.fixture
def directory():
    with short_directory() as path:
        yield path


@pytest.fixture
def daemon(directory):
    with Daemon(directory) as started:
        yield started


@pytest.fixture(scope="module")
def shared_daemon():
    """For a module whose tests only ask about one recording."""
    with short_directory() as path, Daemon(path) as started:
        yield started


@pytest.fixture
def launch():
    """Starts workloads that last until the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda program, **options: stack.enter_context(Workload(program, **options))


@pytest.fixture
def puppet(launch):
    return launch("puppet")


@pytest.fixture
def counted(launch):
    return launch("counted")
