"""Workloads that a test builds or alters for itself, and what binutils says about them."""

import shlex
import shutil
import subprocess

import pytest

from harness import ROOT, run, samples_through

SOURCES = ROOT / "tests/workloads"
SHELL = SOURCES / "shell.sh"
SPIN_MS = 100
# As in tests/workloads/meson.build.
C_FLAGS = "-D_GNU_SOURCE", "-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def need_to_run(what, *command):
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip(f"this machine does not allow {what}")


def gcc(source, output, *options):
    run("gcc", *C_FLAGS, source, "-o", output, *options)
    return output


def ask_shell(shell, *command):
    """Has shell.sh run a command, and returns the first line of its output."""
    return shell.ask(shlex.join(map(str, command)))


def address_of(program, function):
    lines = (line.split() for line in run("nm", "--defined-only", program).stdout.splitlines())
    return next(int(address, 16) for address, _, name in lines if name == function)


def total(stacks):
    return sum(samples for _, samples in stacks)


def assert_mostly_in(stacks, *frames):
    """The rest is for starting, and for talking to the test."""
    assert samples_through(stacks, *frames) > 0.7 * total(stacks), stacks


def unnamed_causes(daemon, session):
    """Why each file's samples have no names."""
    files = daemon.json("report", session)["quality"]["unnamed_files"]
    return {file["dso"]: file["cause"] for file in files}
