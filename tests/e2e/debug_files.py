"""Programs whose debug information is split off, and the places where it can be put."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, Workload, run

DEBUG_ROOT = Path("/usr/lib/debug")
SPIN_MS = 200

needs_debug_root = pytest.mark.skipif(
    not DEBUG_ROOT.is_dir(), reason=f"there is no {DEBUG_ROOT} to mount over"
)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


class Program:
    """`path` is stripped. Its debug file is at `debug`, where nobody looks."""

    def __init__(self, directory, *flags, compiler="gcc", split=True):
        need(compiler)
        for name in "bin", "aside":
            (directory / name).mkdir(parents=True)
        self.path, self.debug = directory / "bin/server", directory / "aside/server.debug"
        source = ROOT / "tests/workloads/inlined.c"
        run(compiler, "-O2", "-g", "-D_GNU_SOURCE", *flags, source, "-o", self.path)
        run("objcopy", "--only-keep-debug", self.path, self.debug)
        if split:
            run("objcopy", "--strip-all", f"--add-gnu-debuglink={self.debug}", self.path)
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.path).stdout)
        self.build_id = found and found[1]
        self.beside = self.path.with_name(self.debug.name)

    def in_tree(self, root):
        return root / ".build-id" / self.build_id[:2] / f"{self.build_id[2:]}.debug"

    def install(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.debug, path)
        path.chmod(0o644)
        return path


def record(daemon, program):
    """Returns a stopped session of a process that has gone."""
    with Workload(program) as workload:
        session = daemon.attach(workload)
        workload.ask(SPIN_MS)
        daemon.rows(session)  # waits for the file to be read
        daemon.perfctl("stop", session)
    return session


def hottest(daemon, *source):
    return daemon.json("report", *source, "--sort", "sym")["events"][0]["rows"][0]["sym"]


def warnings(daemon, *arguments):
    return "\n".join(daemon.json("report", *arguments)["quality"]["warnings"])


def session_directory(daemon):
    (slices,) = daemon.state_dir.glob("**/slices")
    return slices.parent


def with_debug_root(tree):
    """A prefix for a command that is to see `tree` as /usr/lib/debug."""
    tree.mkdir(exist_ok=True)
    return "unshare", "-m", "sh", "-c", f'mount --bind {tree} {DEBUG_ROOT} && exec "$@"', "sh"


def script(path, text):
    path.write_text(f"#!/bin/sh -e\n{text}\n")
    os.chmod(path, 0o755)
    return path
