"""A private daemon, the ways to talk to it, and workloads that are driven over pipes."""

import contextlib
import json
import math
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PERFD_BUILD_DIR", ROOT / "build")).resolve()
WORKLOADS = BUILD / "tests/workloads"

# Only a hang should take this long, however busy the machine is.
PATIENCE_S = 60
POLL_S = 0.02
# Fast enough that a tenth of a second of CPU gives dozens of samples.
FREQUENCY_HZ = 499


def wait_until(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(POLL_S)
    return value


def open_files(pid):
    """Those that close while they are listed are left out, as are all once the process has gone."""
    paths = set()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                paths.add(os.readlink(fd))
    return paths


def need_connector():
    """The kernel reports only to the initial namespaces, whose PID and user ones have fixed ids."""
    listing = Path("/proc/net/connector")
    namespaces = [os.stat(f"/proc/self/ns/{kind}").st_ino for kind in ("pid", "user")]
    if namespaces != [0xEFFFFFFC, 0xEFFFFFFD] or not (
        listing.exists() and "cn_proc" in listing.read_text()
    ):
        pytest.skip("this machine has no netlink process events here")


def now_usec():
    return time.time_ns() // 1000


def run(*command, status=0, **options):
    """Runs a command that must exit with `status`, and whose output must be valid UTF-8."""
    options.setdefault("timeout", PATIENCE_S)
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert result.returncode == status, f"{command}:\n{result.stdout}{result.stderr}"
    return result


class VarlinkError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.name = reply["error"]
        self.parameters = reply["parameters"]


class Daemon:
    """perfd with its socket and state in `directory`. It must exit cleanly when the block ends."""

    # "bpf" or "perf", for a test that has the mark `source`. Otherwise perfd chooses.
    source = None

    def __init__(self, directory, environment=(), wrapper=(), config=""):
        self.config = directory / "perfd.conf"
        self.config.write_text(config)
        self.wrapper = wrapper
        self.socket = directory / "perfd.sock"
        self.state_dir = directory / "state"
        self.environment = {**os.environ, "PERFD_SOCKET": str(self.socket), **dict(environment)}
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        if self.process:
            self.stop()

    def _set_source(self):
        text = self.config.read_text()
        setting = "bpf = yes\n" if self.source == "bpf" else "bpf = no\n"
        if setting not in text:
            text += "" if "[daemon]\n" in text else "\n[daemon]\n"
            self.config.write_text(text.replace("[daemon]\n", f"[daemon]\n{setting}"))

    def start(self):
        if self.source:
            self._set_source()
        options = "--socket", self.socket, "--state-dir", self.state_dir, "--config", self.config
        command = [*self.wrapper, BUILD / "perfd", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=self.environment)
        wait_until(self._accepts, "perfd accepts connections")
        self.call("List")  # which is answered only once its sessions record

    def _accepts(self):
        assert self.process.poll() is None, "perfd exited at its start"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def stop(self):
        process, self.process = self.process, None
        process.terminate()
        try:
            assert process.wait(PATIENCE_S) == 0, "perfd did not exit cleanly on SIGTERM"
        finally:
            process.kill()

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE_S)
        connection.connect(str(self.socket))
        return connection

    def call(self, method, **parameters):
        """One Varlink call, without perfctl. A method without an interface is io.perfd's."""
        method = method if "." in method else f"io.perfd.{method}"
        with self.connect() as connection:
            request = json.dumps({"method": method, "parameters": parameters})
            connection.sendall(request.encode() + b"\0")
            received = b""
            while not received.endswith(b"\0"):
                chunk = connection.recv(1 << 20)
                assert chunk, f"perfd hung up during {method}"
                received += chunk
        reply = json.loads(received[:-1].decode())
        if "error" in reply:
            raise VarlinkError(reply)
        return reply["parameters"]

    def perfctl(self, *arguments, status=0):
        return run(BUILD / "perfctl", *arguments, status=status, env=self.environment)

    def json(self, *arguments):
        return json.loads(self.perfctl(*arguments, "--json").stdout)

    def attach(self, workload, *options, frequency_hz=FREQUENCY_HZ):
        """Returns the new session's name."""
        return self.json("attach", workload.pid, "-F", frequency_hz, *options)["session"]["name"]

    def session(self, name):
        return self.call("Describe", session=name)["session"]

    def wait_until_stopped(self, name):
        wait_until(lambda: self.session(name)["state"] == "stopped", f"{name} stops by itself")

    def rows(self, session, *options):
        return self.json("report", session, "--limit", 0, *options)["events"][0]["rows"]

    def samples_by(self, session, key, *options):
        return {row[key]: row["samples"] for row in self.rows(session, "--sort", key, *options)}

    def stacks(self, session, *options):
        """The folded export, as pairs of (comm, outermost frame, ..., leaf) and samples."""
        folded = self.perfctl("export", session, "--format", "folded", *options).stdout
        lines = (line.rsplit(" ", 1) for line in folded.split("\n")[:-1])
        return [(tuple(stack.split(";")), int(samples)) for stack, samples in lines]


class Workload:
    """A program of tests/workloads, or a copy of one, in a session of its own. Whatever is left of
    that session is killed when the block ends."""

    def __init__(self, program, *arguments, **options):
        self.process = subprocess.Popen(
            [WORKLOADS / program, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **options,
        )
        self.pid = self.process.pid
        assert self.receive() == "ready"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        # The leader is reaped only now, so its id cannot have gone to another process group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")

    def receive(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "the workload hangs"
        line = self.process.stdout.readline()
        assert line, "the workload has exited"
        return line.decode().strip()

    def ask(self, *words):
        self.send(*words)
        return self.receive()

    def finish(self):
        """Ends its input, which makes it exit."""
        self.process.stdin.close()
        self.process.stdin = None


def stolen_ns():
    """How long the hypervisor has kept this machine's CPUs from running."""
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def assert_within_sampling_error(sampled_ns, true_ns, frequency_hz, slack_ns, what):
    """The bound is 4.5 standard deviations of a Poisson count, and a periodic timer varies less
    than that. `slack_ns` is time on which the two clocks may disagree, such as stolen time."""
    bound_ns = 4.5 * math.sqrt(true_ns * 1e9 / frequency_hz) + slack_ns
    assert abs(sampled_ns - true_ns) <= bound_ns, f"{what}: {sampled_ns} ns, not {true_ns} ns"


def samples_through(stacks, *frames):
    """How many samples have these frames in this order, with or without others between them."""

    def passes_through(stack):
        rest = iter(stack[1:])
        return all(frame in rest for frame in frames)

    return sum(samples for stack, samples in stacks if passes_through(stack))


def assert_whole(stacks, *frames):
    """Every sample in the last frame was reached through the others, and there are some."""
    in_leaf = samples_through(stacks, frames[-1])
    assert in_leaf > 0, f"no sample in {frames[-1]}: {stacks}"
    assert samples_through(stacks, *frames) == in_leaf, stacks
