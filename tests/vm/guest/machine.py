"""The installed service, and what one boot leaves for the next."""

import contextlib
import json
import os
import signal
from pathlib import Path

from harness import WORKLOADS, Daemon, assert_whole, run, samples_through, wait_until

NOTES = Path("/payload/notes.json")
# The standing session that lives through the reboot and the power cut, and its unit.
STANDING = "shop"
# A unit that no session names, and when it was busy and what ran it, for the next boot.
SPIKED, SPIKE_NOTES = "catalog", Path("/payload/spike.json")


class Service(Daemon):
    """The daemon that systemd runs, reached as the package's defaults say."""

    def __init__(self):
        self.socket = Path("/run/perfd/perfd.sock")
        self.config = Path("/etc/perfd/perfd.conf")
        self.environment = os.environ

    def names(self):
        return {session["name"] for session in self.call("List")["sessions"]}

    def reload(self, text, done):
        self.config.write_text(text)
        systemctl("reload", "perfd")
        wait_until(lambda: done(self.names()), "it reloads")

    @contextlib.contextmanager
    def paused(self):
        pid = self.call("Status")["pid"]
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text(), "it stops")
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def gaps(self, session):
        return self.call("Report", session=session)["quality"]["gaps"]

    def assert_whole(self, session, *frames, options=()):
        """Apart from samples of a process that is exiting, whose stack is gone."""
        stacks = self.stacks(session, *options)
        assert_whole([pair for pair in stacks if "do_exit_[k]" not in pair[0]], *frames)

    def wait_for_samples(self, session, function, *options):
        def is_sampled():
            return samples_through(self.stacks(session, *options), "_start", function)

        wait_until(is_sampled, f"{function} is sampled")


def systemctl(*arguments, status=0):
    return run("systemctl", *arguments, status=status).stdout.strip()


def unit_property(unit, name):
    return systemctl("show", "--value", "--property", name, unit)


def write_spinner_unit(path, command):
    """The quota spares the host's CPUs."""
    path.write_text(
        f"[Service]\nExecStart=/usr/local/bin/puppet\nStandardInputText={command} 1000000\n"
        "CPUQuota=5%\n[Install]\nWantedBy=multi-user.target\n"
    )
    run("cp", "--no-clobber", WORKLOADS / "puppet", "/usr/local/bin")


@contextlib.contextmanager
def sysctl(name, value):
    path = Path("/proc/sys", *name.split("."))
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


def window(since_usec, until_usec):
    return "--since", f"@{since_usec / 1e6:.6f}", "--until", f"@{until_usec / 1e6:.6f}"


def leave_note(service, since_usec, until_usec):
    """What the standing session says about a window, which a later boot must hear again."""
    stacks = service.stacks(STANDING, *window(since_usec, until_usec))
    assert stacks
    NOTES.write_text(json.dumps([since_usec, until_usec, stacks]))


def assert_note_holds(service):
    """Returns the end of its window."""
    since_usec, until_usec, stacks = json.loads(NOTES.read_text())
    expected = [(tuple(stack), samples) for stack, samples in stacks]
    assert sorted(service.stacks(STANDING, *window(since_usec, until_usec))) == sorted(expected)
    return until_usec


def accept_upload(server):
    """Returns the request's first line and its body."""
    connection, _ = server.accept()
    with connection, connection.makefile("rb") as stream:
        first = stream.readline()
        headers = dict(line.lower().split(b": ", 1) for line in iter(stream.readline, b"\r\n"))
        body = stream.read(int(headers[b"content-length"]))
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    return first, body


def checks(reply):
    """Those of `doctor`, by name."""
    return {check["name"]: check for check in reply["checks"]}
