"""What the daemon reads of /proc, and what a process that blocks those reads can hold up."""

import os
from pathlib import Path

import pytest

from harness import WORKLOADS, Daemon, samples_through, wait_until


@pytest.fixture
def daemon(directory):
    (directory / "opened").touch()
    environment = {
        "LD_PRELOAD": str(WORKLOADS / "slow_proc.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        "SLOW_PROC_LOG": str(directory / "opened"),
        "SLOW_PROC_BLOCK": str(directory / "block"),
    }
    with Daemon(directory, wrapper=["env", *map("=".join, environment.items())]) as started:
        try:
            yield started
        finally:
            (directory / "block").unlink(missing_ok=True)


def is_named(daemon, session, puppet):
    puppet.ask("first", 50)
    return samples_through(daemon.stacks(session), "main", "spin_first") > 0


@pytest.mark.parametrize("file", ["maps", "stat"])
@pytest.mark.mostly_waits
def test_a_process_that_blocks_a_scan_costs_only_its_own_names(daemon, directory, launch, file):
    stuck, other = launch("puppet"), launch("puppet")
    (directory / "block").write_text(f"/proc/{stuck.pid}/task/*/{file}")
    started = daemon.call("Start", pids=[stuck.pid], frequency_hz=499)
    session = started["session"]["name"]
    assert any("blocks the reading" in warning for warning in started["warnings"])
    stuck.ask("second", 50)
    quality = daemon.json("report", session)["quality"]
    assert quality["samples"] > 0
    assert any("blocked the reading" in loss["cause"] for loss in quality["losses"])

    others = daemon.attach(other)
    assert is_named(daemon, others, other)
    daemon.call("Stop", session=others)

    (directory / "block").unlink()
    wait_until(lambda: is_named(daemon, session, stuck), "its mappings are read after all")


def test_a_process_that_blocks_its_stack_does_not_take_those_of_others(daemon, directory, launch):
    stuck, other = launch("puppet"), launch("puppet")
    (directory / "block").write_text(f"/proc/{stuck.pid}/task/*/syscall")
    sessions = [daemon.attach(puppet, "--off-cpu", frequency_hz=99) for puppet in (stuck, other)]
    wait_until(
        lambda: samples_through(daemon.stacks(sessions[1], "--wall"), "main", "[blocked]"),
        "the other's stack is read",
    )
    daemon.call("Stop", session=sessions[0])


def listings_of_proc(directory):
    return (directory / "opened").read_text().split().count("/proc")


def test_a_process_that_comes_to_match_is_read_alone(daemon, directory, launch):
    name = f"late{os.getpid()}"
    puppets = [launch("puppet") for _ in range(4)]
    session = daemon.json("attach", "--comm", name, "-F", 499)["session"]["name"]
    for puppet in puppets:
        puppet.ask("rename", 0, name.encode().hex())
        puppet.ask("first", 50)
        assert samples_through(daemon.stacks(session, "--pid", puppet.pid), "main", "spin_first")
    # The start takes one or two, and each rescan after a loss one.
    assert 1 <= listings_of_proc(directory) <= 2 + daemon.call("Status")["rescans"]


@pytest.fixture
def cgroup():
    roots = [Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")]
    root = next((root for root in roots if (root / "cgroup.controllers").exists()), None)
    if not root or not os.access(root, os.W_OK):
        pytest.skip("this machine has no unified cgroup hierarchy to write to")
    path = root / f"perfd-test-{os.getpid()}"
    (path / "inner").mkdir(parents=True)
    (path / "outer").mkdir()
    yield path
    for made in path / "inner", path / "outer", path:
        made.rmdir()


def test_the_threads_of_a_cgroup_are_found_without_listing_proc(cgroup, daemon, directory, launch):
    leaver, joiner = launch("puppet"), launch("puppet")
    (cgroup / "inner/cgroup.procs").write_text(str(leaver.pid))
    session = daemon.json("attach", "--cgroup", f"/{cgroup.name}/inner")["session"]["name"]
    (cgroup / "outer/cgroup.procs").write_text(str(leaver.pid))
    (cgroup / "inner/cgroup.procs").write_text(str(joiner.pid))

    before = listings_of_proc(directory)
    for _ in range(50):
        threads = daemon.call("Threads", session=session)["threads"]
        assert [thread["tid"] for thread in threads] == [joiner.pid]
    assert listings_of_proc(directory) - before < 50  # a rescan may come meanwhile
