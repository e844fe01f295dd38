"""The live thread map."""

import json
import os
import subprocess
import sys

import pytest

import storm
from harness import PATIENCE_S, Daemon, need_connector, open_files, run, wait_until


def test_thread_map_equals_proc_after_each_step_of_a_storm(daemon):
    need_connector()
    assert {status["watcher"] for status in storm.follow_storm(daemon)} == {"connector"}


def test_thread_map_is_repaired_after_the_connector_overflows(directory):
    need_connector()
    with Daemon(directory, {"PERFD_CONNECTOR_BUFFER_BYTES": "4096"}) as daemon:
        statuses = storm.follow_storm(daemon, during_step=daemon.paused)
        wait_until(lambda: daemon.call("Status")["rescans"] > statuses[0]["rescans"], "it rescans")


def test_thread_map_equals_proc_in_a_pid_namespace(directory):
    unshare = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this machine cannot make a PID namespace")
    # The shell stays as the namespace's init, and reaps the orphans.
    init = ["sh", "-c", '"$@"; exit $?', "init"]
    result = run(*unshare, *init, sys.executable, storm.__file__, directory, timeout=3 * PATIENCE_S)
    assert {status["watcher"] for status in json.loads(result.stdout)} == {"rescan"}


def test_threads_that_run_at_attach_are_each_in_the_map_once(daemon, puppet):
    puppet.ask("park", 600)
    session = daemon.attach(puppet)
    assert storm.threads_in_map(daemon, session) == storm.threads_in_proc(puppet)


def test_5000_threads_need_no_more_descriptors_than_one(daemon, puppet):
    def descriptors():
        """Less those for the session's context, which are opened in its first seconds."""
        context = "/sys/fs/cgroup/", "/proc/pressure/", "/proc/stat", "/proc/vmstat"
        later = sum(path.startswith(context) for path in open_files(daemon.process.pid))
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd")) - later

    session = daemon.attach(puppet)
    puppet.ask("first", 100)
    daemon.rows(session)
    with_one = descriptors()

    puppet.ask("park", 4999)
    storm.assert_map_equals_proc(daemon, session, puppet, 5000)
    # Connections and files that are being inspected hold descriptors for a moment.
    wait_until(lambda: descriptors() <= with_one, f"perfd is back at {with_one} descriptors")


def test_threads_command_lists_ids_and_current_names(daemon, puppet):
    session = daemon.attach(puppet)
    puppet.ask("rename", 0, b"renamed".hex())
    expected = [{"pid": puppet.pid, "tid": puppet.pid, "comm": "renamed"}]
    wait_until(lambda: daemon.json("threads", session)["threads"] == expected, "it is renamed")
    assert str(puppet.pid) in daemon.perfctl("threads", session).stdout
