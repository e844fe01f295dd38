"""Ways to cause an incident. Each is a context manager: it prepares before the recording begins,
gives the function that acts at the chosen moment, and tidies up after the recording has ended."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import cgroups
from .server import Server, tasks_below
from .servers import Nginx

# How long those incidents last that have no length of their own.
EPISODE_S = 4
WARM_UP_REQUESTS = 150


class Stage(NamedTuple):
    server: Server
    # The processes to record, which a plant may add to while it prepares.
    pids: list[int]
    mark: Callable[[str], object]


Action = Iterator[Callable[[], None]]
Plant = Callable[[Stage], contextlib.AbstractContextManager[Callable[[], None]]]


def one_request(request: str, before: str = "", after: str = "") -> Plant:
    @contextlib.contextmanager
    def plant(stage: Stage) -> Action:
        stage.server.ask(*filter(None, [before]))
        yield lambda: stage.server.ask(request)
        stage.server.ask(*filter(None, [after]))

    return plant


def burst(request: str) -> Plant:
    """One more client, which keeps the server busy with short requests."""

    @contextlib.contextmanager
    def plant(stage: Stage) -> Action:
        def act() -> None:
            end = time.monotonic() + EPISODE_S
            with contextlib.closing(stage.server.connect()) as client:
                while time.monotonic() < end:
                    client.ask(request)
                    time.sleep(0.003)

        stage.server.ask(*[request] * WARM_UP_REQUESTS)
        yield act

    return plant


def other_traffic(request: str, at_equal_cpu: bool = False) -> Plant:
    """The clients send this in place of their usual request."""

    @contextlib.contextmanager
    def plant(stage: Stage) -> Action:
        server, load = stage.server, stage.server.load
        usual = load.request, load.rate_hz
        server.ask(*[request] * WARM_UP_REQUESTS)
        factor = server.cost_s(load.request) / server.cost_s(request) if at_equal_cpu else 1

        def act() -> None:
            load.request, load.rate_hz = request, load.rate_hz * factor
            time.sleep(EPISODE_S)
            load.request, load.rate_hz = usual

        yield act

    return plant


def set_cpus(pid: int, cpus: set[int]) -> None:
    for task in tasks_below(pid):
        os.sched_setaffinity(int(task.name), cpus)


def neighbour(program: str) -> Plant:
    """Three copies of a program that reads /dev/zero share the server's CPU, and outrank it."""
    one = f"timeout {EPISODE_S} nice -n -5 {program} /dev/zero >/dev/null &"
    command = ["sh", "-c", f"read _ || exit; {one * 3} wait; echo; read _"]

    @contextlib.contextmanager
    def plant(stage: Stage) -> Action:
        cpus = os.sched_getaffinity(0)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:

            def act() -> None:
                assert shell.stdin and shell.stdout
                os.write(shell.stdin.fileno(), b"\n")
                shell.stdout.readline()

            stage.pids.append(shell.pid)
            for pid in stage.pids:
                set_cpus(pid, {max(cpus)})
            yield act
        set_cpus(stage.server.supervisor_pid, cpus)

    return plant


@contextlib.contextmanager
def cpu_limit(stage: Stage) -> Action:
    def act() -> None:
        cgroups.set_limit(stage.server.cgroups["cpu"], "cpu", 5000)
        time.sleep(EPISODE_S)
        cgroups.set_limit(stage.server.cgroups["cpu"], "cpu", None)

    yield act


@contextlib.contextmanager
def memory_limit(stage: Stage) -> Action:
    def act() -> None:
        with contextlib.suppress(ConnectionError):
            stage.server.ask("/thumbnails")
            raise subprocess.SubprocessError("the memory limit killed nothing")

    cgroups.set_limit(stage.server.cgroups["memory"], "memory", 256 << 20)
    yield act
    cgroups.set_limit(stage.server.cgroups["memory"], "memory", None)


@contextlib.contextmanager
def segmentation_fault(stage: Stage) -> Action:
    def act() -> None:
        with contextlib.suppress(ConnectionError):
            stage.server.ask("DEBUG SEGFAULT")
        stage.server.ask_when_up("PING")

    yield act


@contextlib.contextmanager
def restart_loop(stage: Stage) -> Action:
    def act() -> None:
        broken = stage.server.directory / "broken"
        broken.touch()
        with contextlib.suppress(ConnectionError):
            stage.server.ask("/abort")
        time.sleep(EPISODE_S - 1)
        broken.unlink()
        stage.server.ask_when_up(stage.server.usual_request)

    yield act


@contextlib.contextmanager
def marked_release(stage: Stage) -> Action:
    def act() -> None:
        (stage.server.directory / "next-release").touch()
        stage.mark("deploy")
        os.kill(stage.server.main_pid(), signal.SIGHUP)

    yield act


@contextlib.contextmanager
def unmarked_build(stage: Stage) -> Action:
    def act() -> None:
        assert isinstance(stage.server, Nginx)
        stage.server.configure(gzip_level=6)
        stage.server.install_another_build()
        os.kill(stage.server.main_pid(), signal.SIGTERM)

    yield act
