"""A private daemon and workloads, for the benchmarks that record."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class Workload:
    """A program of tests/workloads, which answers each line with one line."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        self.output.readline()

    def ask(self, line: str) -> str:
        print(line, file=self.input, flush=True)
        return self.output.readline()


@contextlib.contextmanager
def program(*command: str | Path) -> Iterator[Workload]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield Workload(process)


@contextlib.contextmanager
def workload(build_dir: Path, name: str) -> Iterator[Workload]:
    with program(build_dir / "tests/workloads" / name) as started:
        yield started


class Daemon:
    def __init__(self, build_dir: Path, directory: Path, pid: int) -> None:
        self.client = [str(build_dir / "perfctl"), "--socket", str(directory / "socket"), "--json"]
        self.sessions_dir = directory / "state/sessions"
        self.pid = pid

    def perfctl(self, *arguments: str) -> Any:
        return json.loads(subprocess.check_output([*self.client, *arguments]))

    @contextlib.contextmanager
    def session(self, pid: int, *options: str) -> Iterator[Any]:
        """Its name is "bench". Gives the reply to its start."""
        yield self.perfctl("attach", str(pid), "--name", "bench", *options)
        self.perfctl("remove", "bench")


@contextlib.contextmanager
def daemon(build_dir: Path, config: str = "") -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
        options = "--socket", f"{directory}/socket", "--state-dir", f"{directory}/state"
        Path(directory, "config").write_text(config)
        command = [str(build_dir / "perfd"), *options, "--config", f"{directory}/config"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                started = Daemon(build_dir, Path(directory), process.pid)
                while subprocess.run([*started.client, "status"], capture_output=True).returncode:
                    if process.poll() is not None:
                        raise subprocess.SubprocessError("perfd did not start")
                    time.sleep(0.05)
                yield started
            finally:
                process.terminate()
