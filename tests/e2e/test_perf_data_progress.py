"""Progress and cancelling. A query is held up by input that does not end, or by a filter that is
made as slow as it takes, so that nothing here depends on the machine's speed."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import select
import signal
import socket
import subprocess
import termios

import pytest

from harness import BUILD, PATIENCE_S, wait_until
from perf_tool import Tools, needs_perf, sample_count, sample_records

BAR = re.compile(rb"\r\[[#.]+\] ")
ERASE_LINE = b"\r\x1b[K"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("perf"))


@pytest.fixture(scope="module")
def stream(tools):
    return tools.record("pipe", "-e", "cpu-clock", orders=["first 50"], pipe=True).read_bytes()


class Terminal:
    """perfctl in the foreground of a new terminal, which is its standard error."""

    def __init__(self, tools, *arguments):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        self.shown = b""
        self.process = subprocess.Popen(
            [BUILD / "perfctl", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=slave,
            env={**tools.environment, "TERM": "xterm"},
            start_new_session=True,
            preexec_fn=self._take_terminal,
        )
        os.close(slave)

    @staticmethod
    def _take_terminal():
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)
        # A shell ignores it for a job in the background, which the tests may be.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()
        os.close(self.master)

    def feed(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read(self):
        """False once perfctl has gone."""
        assert select.select([self.master], [], [], PATIENCE_S)[0], "the terminal stays silent"
        with contextlib.suppress(OSError):
            self.shown += os.read(self.master, 4096)
            return True
        return False

    def wait_for_bar(self):
        while not BAR.search(self.shown):
            assert self.read(), self.shown

    def read_to_end(self):
        while self.read():
            pass


@needs_perf
def test_a_long_query_shows_one_bar_and_erases_it(tools, stream):
    with Terminal(tools, "report", "-i", "-", "--json", "--jobs", "2") as terminal:
        terminal.feed(stream)
        terminal.wait_for_bar()
        answer, _ = terminal.process.communicate(timeout=PATIENCE_S)
        terminal.read_to_end()
    assert sample_count(json.loads(answer)) == len(sample_records(stream))
    assert b"\n" not in terminal.shown and terminal.shown.endswith(ERASE_LINE)


@needs_perf
def test_ctrl_c_ends_a_query_and_leaves_no_bar_and_no_file(tools, stream, directory):
    export = "export", "-i", "-", "--format", "folded", "-o", directory / "out"
    with Terminal(tools, *export) as terminal:
        terminal.feed(stream)
        terminal.wait_for_bar()
        os.write(terminal.master, b"\x03")
        assert terminal.process.wait(PATIENCE_S) == -signal.SIGINT
        terminal.read_to_end()
    assert ERASE_LINE in BAR.split(terminal.shown)[-1]
    assert not list(directory.iterdir())


def replies(daemon, method, **parameters):
    request = {"method": f"io.perfd.{method}", "parameters": parameters, "more": True}
    with daemon.connect() as connection:
        connection.sendall(json.dumps(request).encode() + b"\0")
        connection.shutdown(socket.SHUT_WR)
        return [json.loads(reply) for reply in connection.makefile("rb").read().split(b"\0")[:-1]]


def test_progress_replies_come_ahead_of_a_long_querys_answer(daemon, puppet):
    session = daemon.attach(puppet)
    # Each new name of the thread has to be tried against all of these.
    patterns = [f"*[{'Z' * 200}]{number}" for number in range(1000)] + ["*"]
    names = itertools.count()

    def with_progress():
        for name in itertools.islice(names, 40):
            puppet.ask("rename", 0, f"name {name:010}".encode().hex())
            puppet.ask("first", 5)
        received = replies(daemon, "Report", session=session, comms=patterns, sort=["sym"])
        assert "error" not in received[-1], received[-1]
        return len(received) > 1 and received

    *ahead, answer = wait_until(with_progress, "a query is long enough to report progress")
    assert all(reply["continues"] for reply in ahead) and not answer.get("continues")
    steps = [reply["parameters"]["progress"] for reply in ahead]
    assert all(0 < step["done"] <= step["total"] for step in steps)
    assert [step["done"] for step in steps] == sorted(step["done"] for step in steps)
    assert answer["parameters"]["events"][0]["rows"][0]["sym"] == "spin_first"
