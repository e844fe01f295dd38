"""Hosts that give the daemon little, and long runs."""

import contextlib
import os
import subprocess

import pytest

from harness import BUILD, Daemon, assert_whole, run, samples_through, wait_until

FORKS = 100_000


def test_601_threads_are_recorded_with_few_descriptors(directory, puppet):
    puppet.ask("park", 600)
    with Daemon(directory, wrapper=["prlimit", "--nofile=128"]) as daemon:
        session = daemon.attach(puppet, "--count")
        puppet.ask("first", 100)
        assert daemon.session(session)["threads"] == 601
        assert_whole(daemon.stacks(session), "main", "spin_first")


def test_with_little_locked_memory_rings_shrink_and_attach_says_so(directory, puppet):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        if int(paranoid.read()) < 0:
            pytest.skip("at perf_event_paranoid=-1 the kernel does not limit rings")
    memory_bytes = os.cpu_count() * 2 << 20
    wrapper = ["prlimit", f"--memlock={memory_bytes}", "setpriv", "--bounding-set=-ipc_lock"]
    with Daemon(directory, wrapper=wrapper) as daemon:
        started = daemon.json("attach", puppet.pid, "-F", 499)
        puppet.ask("first", 100)
        assert any("CAP_IPC_LOCK" in warning for warning in started["warnings"])
        assert_whole(daemon.stacks(started["session"]["name"]), "main", "spin_first")


def test_memory_and_descriptors_level_off_over_many_forks(daemon, puppet):
    daemon.attach(puppet, frequency_hz=99)
    statuses = []
    for forks in FORKS // 5, FORKS - FORKS // 5:
        for _ in range(forks // 5000):
            puppet.ask("churn", 5000)
        wait_until(lambda: daemon.call("Status")["threads"] == 1, "the children have gone")
        statuses.append(daemon.call("Status"))
    early, late = statuses
    # The open slice holds each sampled child, and a leak of 100 bytes a fork would exceed this.
    assert late["resident_bytes"] - early["resident_bytes"] < 8 << 20
    assert late["descriptors"] <= early["descriptors"] + 2


def test_two_daemons_cannot_share_a_state_directory(daemon, directory):
    options = "--socket", directory / "other.sock", "--state-dir", daemon.state_dir
    refusal = run(BUILD / "perfd", *options, status=1).stderr
    assert str(daemon.state_dir) in refusal and "another" in refusal


def test_stored_data_is_private(daemon, puppet):
    daemon.rows(daemon.attach(puppet))
    paths = [daemon.state_dir, *daemon.state_dir.rglob("*")]
    assert len(paths) > 5 and [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_full_disk_is_reported_and_recording_goes_on_when_there_is_room(directory, puppet):
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("this machine cannot make a mount namespace")
    (directory / "state").mkdir()
    mount = 'mount -t tmpfs -o size=32m tmpfs "$0" && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", mount, directory / "state"]
    with Daemon(directory, wrapper=wrapper) as daemon:
        session = daemon.attach(puppet)
        puppet.ask("first", 100)
        before = samples_through(daemon.stacks(session), "spin_first")

        filler = f"/proc/{daemon.process.pid}/root{daemon.state_dir}/filler"
        with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass

        def complaints():
            return [text for text in daemon.call("Status")["warnings"] if "No space" in text]

        wait_until(lambda: puppet.ask("recursive", 300) and complaints(), "perfd runs out of room")
        assert samples_through(daemon.stacks(session), "spin_first") == before > 0
        assert "No space" in " ".join(daemon.json("attach", puppet.pid)["warnings"])

        os.unlink(filler)
        wait_until(lambda: not complaints(), "perfd writes again")
        puppet.ask("second", 100)
        assert_whole(daemon.stacks(session), "main", "spin_second")
        quality = daemon.json("report", session)["quality"]
        # What was recorded meanwhile has waited in memory.
        assert samples_through(daemon.stacks(session), "spin_leaf") > 0
        assert quality["gaps"] == [] and quality["damaged_blocks"] == 0


def test_a_query_beyond_its_memory_is_refused_with_the_cure(directory, puppet):
    with Daemon(directory, config="[daemon]\nquery-memory = 100\n") as daemon:
        daemon.attach(puppet)
        puppet.ask("first", 100)
        assert "query-memory" in daemon.perfctl("report", status=1).stderr


def restart_into_new_slices(daemon, puppet, command, count):
    for _ in range(count):
        puppet.ask(command, 50)
        daemon.stop()
        daemon.start()


def test_the_oldest_data_goes_first_and_takes_its_image_tables_along(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("plugin", 100, BUILD / "tests/workloads/plugin_one.so")
    daemon.rows(session)
    tables = daemon.state_dir / "sessions" / session / "images"
    (table,) = (path for path in tables.iterdir() if b"spin_in_plugin_one" in path.read_bytes())
    restart_into_new_slices(daemon, puppet, "first", 2)

    daemon.stop()
    daemon.config.write_text("[daemon]\nmax-size = 1M\n")
    for path in sorted((daemon.state_dir / "sessions" / session / "slices").iterdir())[:-1]:
        path.write_bytes(path.read_bytes() + bytes(1 << 20))
    daemon.start()
    wait_until(lambda: not list(daemon.state_dir.rglob(table.name)), "the table is collected")
    puppet.ask("second", 100)
    stacks = daemon.stacks(session)
    assert samples_through(stacks, "spin_in_plugin_one") == 0
    assert_whole(stacks, "main", "spin_second")
