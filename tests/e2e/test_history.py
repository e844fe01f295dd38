"""Compaction in the daemon. tests/unit/test_history.c has what it must not change."""

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from harness import Daemon, assert_whole, wait_until
from pyroscope import Pyroscope

KIB = 1024


def slices_dir(daemon, session):
    return daemon.state_dir / "sessions" / session / "slices"


def kinds(daemon, session):
    return sorted(path.suffix for path in slices_dir(daemon, session).iterdir())


def test_old_samples_become_totals_that_name_the_same_stacks(daemon, puppet):
    session = daemon.attach(puppet, "-F", 499, "--keep-samples", "1s")
    puppet.ask("first", 200)
    held = os.open(slices_dir(daemon, session), os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)  # as a query does
    daemon.call("Stop", session=session)
    before = daemon.stacks(session)
    assert_whole(before, "main", "spin_first")

    wait_until(lambda: ".samples" in kinds(daemon, session), "its slice is compacted")
    assert daemon.stacks(session) == before
    assert ".slice" in kinds(daemon, session)
    os.close(held)
    wait_until(lambda: set(kinds(daemon, session)) == {".minutes"}, "only totals are left")
    assert daemon.stacks(session) == before
    assert daemon.json("report", session)["window"]["resolution_ns"] == 60 * 10**9
    assert "minutes since" in daemon.perfctl("list").stdout
    refusal = daemon.perfctl("export", session, "--format", "jsonl", status=4).stderr
    assert "only totals" in " ".join(refusal.split())


def test_the_last_twentieth_of_a_disk_stays_free(directory, puppet):
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("this machine cannot make a mount namespace")
    (directory / "state").mkdir()
    mount = 'mount -t tmpfs -o size=40m tmpfs "$0" && echo && exec cat'
    command = ["unshare", "--mount", "sh", "-c", mount, directory / "state"]
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE))
        assert holder.stdout.readline()
        wrapper = ["nsenter", "--mount", f"--target={holder.pid}"]
        daemon = stack.enter_context(Daemon(directory, wrapper=wrapper))
        small_disk = Path(f"/proc/{holder.pid}/root{daemon.state_dir}")
        session = daemon.attach(puppet, "-F", 4999)

        def names_kernel_code():
            puppet.ask("first", 20)
            rows = daemon.json("report", session, "--limit", 0)["events"][0]["rows"]
            return any("kernel" in row["dso"] and row["sym"][0] != "[" for row in rows)

        # The kernel's table is larger than the reserve, and must not be on its way.
        wait_until(names_kernel_code, "the kernel's names are stored")
        samples = daemon.json("report", session)["quality"]["samples"]
        with daemon.paused():
            disk = os.statvfs(small_disk)
            spare_bytes = (disk.f_bavail - disk.f_blocks // 20) * disk.f_frsize
            (small_disk / "other").write_bytes(bytes(spare_bytes - 8 * KIB))

        def is_refused():
            puppet.ask("first", 200)
            return "5% of the disk" in str(daemon.call("Doctor"))

        wait_until(is_refused, "perfd has no more room")
        server = stack.enter_context(Pyroscope(directory))
        daemon.environment["no_proxy"] = "*"
        push = "push", "--url", server.url, "--state-dir", directory / "pushed"
        assert "cannot write" in daemon.perfctl(*push, status=1).stderr
        # Its descriptions, which take a block or two, are written all the same.
        assert os.statvfs(small_disk).f_bavail >= disk.f_blocks // 20 - 4
        (small_disk / "other").unlink()
        wait_until(lambda: "5% of the disk" not in str(daemon.call("Doctor")), "it writes again")
        assert daemon.json("report", session)["quality"]["samples"] > samples
