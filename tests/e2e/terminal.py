"""perfctl on a terminal: a bare one that collects its bytes, and tmux, which has a screen."""

import contextlib
import fcntl
import os
import pty
import re
import shlex
import shutil
import struct
import subprocess
import tempfile
import termios
import unicodedata

import pytest

from harness import BUILD, PATIENCE_S, run, wait_until

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")

STYLE = re.compile(r"\x1b\[\d+m")

# A thread's name has at most 15 bytes. Each is paired with how a terminal should show it.
HOSTILE_NAMES = {
    b"=a\"b';</script>": "=a\"b';</script>",
    b"\x1b[2J\x1b]0;x\x07": r"\x1b[2J\x1b]0;x\x07",
    b"two\nlines\r": r"two\nlines\x0d",
    b"bad\xff\xc2\x9b%s%n": "bad\ufffd\\x9b%s%n",
    "日本語の名".encode(): "日本語の名",
}


def width(line):
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line)


def run_as_hostile_names(puppet, milliseconds):
    for name in HOSTILE_NAMES:
        puppet.ask("rename", 0, name.hex())
        puppet.ask("first", milliseconds)


def on_terminal(daemon, *arguments, columns=80, **environment):
    """What perfctl writes to a terminal of that width."""
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**daemon.environment, "TERM": "xterm", "NO_COLOR": "", **environment}
    command = [BUILD / "perfctl", *map(str, arguments)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": its, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **streams) as process:
        os.close(its)
        output = b""
        with contextlib.suppress(OSError):  # how a terminal tells of its end
            while chunk := os.read(ours, 1 << 16):
                output += chunk
        os.close(ours)
        assert process.wait(PATIENCE_S) == 0, arguments
    return output.decode().replace("\r\n", "\n")


class Tmux:
    """A private server whose one pane runs perfctl, and then tells how it left the terminal."""

    def __init__(self, daemon, *arguments, **environment):
        # An earlier server may still be exiting, and would take a client of its socket with it.
        self.socket = f"{tempfile.mkdtemp(dir=daemon.socket.parent)}/tmux"
        self.environment = {**daemon.environment, "SHELL": "/bin/sh", "NO_COLOR": "", **environment}
        command = shlex.join(map(str, [BUILD / "perfctl", *arguments]))
        script = (
            f'trap : INT; modes=$(stty -g); {command}; status=$?; [ "$modes" = "$(stty -g)" ] && '
            'echo "exit $status, terminal restored"; read -r line'
        )
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, script)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server")

    def tmux(self, *arguments):
        options = "-u", "-f", os.devnull, "-S", self.socket
        return run("tmux", *options, *arguments, env=self.environment).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def wait_for(self, *patterns, without=None):
        """Returns the screen, once it has all the patterns."""
        screen = ""

        def matches():
            nonlocal screen
            screen = self.tmux("capture-pane", "-p")
            found = all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns)
            return found and not (without and re.search(without, screen))

        try:
            wait_until(matches, f"the screen shows {patterns}")
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{screen}") from None
        return screen
