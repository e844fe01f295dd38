"""What the servers share: a supervisor that restarts them, cgroups, and a load."""

import abc
import contextlib
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import cgroups
from .clients import Client
from .load import Load

# The share of one CPU that each server's usual load takes.
USUAL_CPU = 0.13
PATIENCE_S = 60
COST_ROUNDS, COST_REQUESTS = 7, 20
# It starts at the first line of its input, and ends its process group when that input ends.
SUPERVISOR = """
ulimit -c 0; trap exit TERM; exec 3<&0
read _ || exit
{ read _ <&3; kill 0; } &
while :; do "$@"; sleep 0.2; done
"""

Command = list[str | Path]


def children_of(pid: int) -> list[int]:
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in files for child in file.read_text().split()]


def tasks_below(pid: int) -> list[Path]:
    """The threads of a process and of its descendants, as directories of /proc."""
    try:
        tasks, children = list(Path(f"/proc/{pid}/task").iterdir()), children_of(pid)
    except (FileNotFoundError, ProcessLookupError):
        return tasks_below(pid) if Path(f"/proc/{pid}").exists() else []
    return tasks + [task for child in children for task in tasks_below(child)]


class Server(abc.ABC):
    name: str
    usual_request: str
    # The cgroup controller that one of its incidents needs.
    controller = cgroups.UNIFIED

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.supervisor_pid = 0
        self.cgroups: dict[str, Path] = {}
        self.load = Load(self.connect, self.usual_request, 1)

    @abc.abstractmethod
    def install(self) -> Command:
        """Writes the server's files, and gives the command that runs it."""

    @abc.abstractmethod
    def connect(self) -> Client:
        """Opens another connection."""

    def first_requests(self) -> list[str]:
        """They store the data that the load works on."""
        return [self.usual_request]

    def warm_up(self) -> None:
        self.ask(*[self.usual_request] * 100)

    def main_pid(self) -> int:
        return children_of(self.supervisor_pid)[-1]

    def ask(self, *requests: str) -> None:
        with contextlib.closing(self.connect()) as client:
            for request in requests:
                client.ask(request)

    def ask_when_up(self, *requests: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return self.ask(*requests)
            time.sleep(0.05)
        log = (self.directory / "log").read_text()[-2000:]
        raise subprocess.SubprocessError(f"{self.name} does not answer:\n{log}")

    def cpu_s(self) -> float:
        total_ns = 0
        for task in tasks_below(self.supervisor_pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                total_ns += int((task / "schedstat").read_text().split()[0])
        return total_ns / 1e9

    def cost_s(self, request: str) -> float:
        """The CPU time of one request, with pauses between requests as the load has them."""
        costs_s = []
        self.load.is_paused = True
        with contextlib.closing(self.connect()) as client:
            for _ in range(COST_ROUNDS):
                before_s = self.cpu_s()
                for _ in range(COST_REQUESTS):
                    client.ask(request)
                    time.sleep(0.005)
                costs_s.append((self.cpu_s() - before_s) / COST_REQUESTS)
        self.load.is_paused = False
        return statistics.median(costs_s)


@contextlib.contextmanager
def supervised(server: Server) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for controller in {cgroups.UNIFIED, server.controller}:
            if not cgroups.obstacle(controller):
                directory = stack.enter_context(cgroups.made(server.name, controller))
                server.cgroups[controller] = directory
        supervisor = subprocess.Popen(
            ["sh", "-c", SUPERVISOR, "sh", *server.install()],
            stdin=subprocess.PIPE,
            stdout=stack.enter_context((server.directory / "log").open("w")),
            stderr=subprocess.STDOUT,
            cwd=server.directory,
            process_group=0,
        )
        stack.enter_context(supervisor)
        server.supervisor_pid = supervisor.pid
        for directory in server.cgroups.values():
            cgroups.keep_priority(directory)
            (directory / "cgroup.procs").write_text(str(supervisor.pid))
        assert supervisor.stdin
        os.write(supervisor.stdin.fileno(), b"\n")
        yield


@contextlib.contextmanager
def under_load(kind: type[Server], seed: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
        server = kind(Path(directory))
        server.directory.chmod(0o755)
        with supervised(server):
            server.ask_when_up(*server.first_requests())
            server.warm_up()
            server.load.rate_hz = USUAL_CPU / server.cost_s(server.usual_request)
            with server.load.running(random.Random(f"{seed} {kind.name}")):
                yield server
