"""What a user other than root may do."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, WORKLOADS, Daemon, Workload, assert_whole, run, wait_until

pytestmark = pytest.mark.source("bpf", "perf")

# Nobody else on the machine has these.
ALICE, BOB, ADMIN, READER = (3_000_000 + 4 * os.getpid() + n for n in range(4))


def credentials(uid):
    return {"user": uid, "group": uid, "extra_groups": []}


@pytest.fixture
def daemon(directory):
    directory.chmod(0o755)
    for program in BUILD / "perfctl", WORKLOADS / "puppet":
        shutil.copy(program, directory)
    config = f"[daemon]\nuser-sessions = 2\nuser-count = yes\nadmin-group = {ADMIN}\n"
    config += f"read-group = {READER}\n"
    with Daemon(directory, config=config) as started:
        started.socket.chmod(0o666)
        yield started


def perfctl(daemon, uid, *arguments, status=0):
    program = daemon.socket.parent / "perfctl"
    options = {"env": daemon.environment, "cwd": "/", **credentials(uid)}
    result = run(program, *arguments, "--json", status=status, **options)
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture
def alices(daemon, directory):
    with Workload(directory / "puppet", **credentials(ALICE)) as workload:
        yield workload


def test_a_user_records_their_own_process_without_seeing_into_the_kernel(daemon, alices):
    perfctl(daemon, ALICE, "attach", alices.pid, "-F", 999, "--name", "mine")

    def kernel_names():
        alices.ask("first", 100)
        rows = perfctl(daemon, ALICE, "report", "--children", "--limit", 0)["events"][0]["rows"]
        return {row["sym"] for row in rows if row["dso"].startswith("[kernel")}

    assert wait_until(kernel_names, "a sample falls in the kernel") == {"[kernel]"}
    assert_whole(daemon.stacks("mine"), "main", "spin_first")
    assert not list((daemon.state_dir / "sessions/mine/images").glob("kernel*"))
    assert daemon.state_dir.stat().st_mode & 0o077 == 0


@pytest.mark.source("perf")
def test_a_user_cannot_give_an_event_a_rate_of_its_own(daemon, alices):
    for event in "page-faults/period=1/", "cpu-clock/freq=9999/":
        assert "use -F" in perfctl(daemon, ALICE, "attach", alices.pid, "-e", event, status=1)


def test_a_user_gets_nothing_of_a_process_once_it_is_undumpable(daemon, alices):
    perfctl(daemon, ALICE, "attach", alices.pid, "-F", 999, "--name", "mine")
    alices.ask("first", 100)
    assert "spin_first" in daemon.samples_by("mine", "sym")
    assert daemon.json("report", "mine")["quality"]["gaps"] == []
    assert alices.ask("hide") == "0"
    alices.ask("second", 100)
    assert "spin_second" not in daemon.samples_by("mine", "sym")
    gaps = daemon.json("report", "mine")["quality"]["gaps"]
    assert gaps and all(gap["partial"] and "dumpable" in gap["cause"] for gap in gaps)


def test_a_user_cannot_record_anothers_process(daemon, alices, puppet):
    for victim in alices, puppet:
        assert "ptrace" in perfctl(daemon, BOB, "attach", victim.pid, status=1)
        assert "ptrace" in perfctl(daemon, BOB, "attach", "--tid", victim.pid, status=1)
    perfctl(daemon, BOB, "attach", "--uid", ALICE, "-F", 999, "--count")
    alices.ask("first", 100)
    assert perfctl(daemon, BOB, "threads")["threads"] == []
    quality = perfctl(daemon, BOB, "report")["quality"]
    assert (quality["samples"], quality["gaps"]) == (0, [])
    assert all("pid" not in row for row in perfctl(daemon, BOB, "stat", "--by", "thread")["rows"])


@pytest.mark.source("perf")
def test_sessions_are_seen_and_controlled_by_their_owners_and_administrators(daemon, alices):
    perfctl(daemon, ALICE, "attach", alices.pid, "--name", "hers")
    assert perfctl(daemon, BOB, "list")["sessions"] == []
    for command in "report", "threads", "stop", "remove":
        assert "no session" in perfctl(daemon, BOB, command, "hers", status=1)
    assert perfctl(daemon, ADMIN, "stop", "hers")["session"]["state"] == "stopped"


@pytest.mark.source("perf")
def test_a_user_has_a_quota(daemon, alices):
    refusal = perfctl(daemon, ALICE, "attach", alices.pid, "-F", 1001, status=1)
    assert "user-max-frequency" in refusal
    for _ in range(2):
        perfctl(daemon, ALICE, "attach", alices.pid)
    assert "user-sessions" in perfctl(daemon, ALICE, "attach", alices.pid, status=1)


@pytest.mark.parametrize("mode", [0o4755, 0o2755])
def test_a_process_that_gains_privilege_is_no_longer_seen(daemon, directory, mode):
    privileged = directory / "privileged"
    shutil.copy(WORKLOADS / "puppet", privileged)
    os.chown(privileged, BOB, BOB)
    privileged.chmod(mode)
    script = f"echo ready; read go; exec {privileged}"
    with Workload("/bin/sh", "-c", script, **credentials(ALICE)) as shell:
        perfctl(daemon, ALICE, "attach", shell.pid, "-F", 999, "--name", "hers")
        roots = daemon.attach(shell)
        assert shell.ask("go") == "ready"
        ids = subprocess.check_output(["grep", "^[UG]id", f"/proc/{shell.pid}/status"], text=True)
        if str(BOB) not in ids:
            pytest.skip("this file system ignores set-id bits")
        shell.ask("first", 100)
        daemon.stop()
        daemon.start()
        shell.ask("second", 100)
        assert {"spin_first", "spin_second"} <= set(daemon.samples_by(roots, "sym"))
        assert not [name for name in daemon.samples_by("hers", "sym") if "spin_" in name]


@pytest.mark.source("perf")
def test_only_those_who_see_a_session_mark_it(daemon, alices):
    perfctl(daemon, ALICE, "attach", alices.pid, "--name", "mine")
    for command in ("mark", "intruder", "mine"), ("marks", "mine"):
        assert "no session" in perfctl(daemon, BOB, *command, status=1)
    for uid in ALICE, ADMIN:
        perfctl(daemon, uid, "mark", f"by {uid}", "mine")
    assert len(perfctl(daemon, ALICE, "marks")["marks"]) == 2


@pytest.mark.source("perf")
def test_the_read_group_reads_every_session_and_changes_none(daemon, puppet):
    daemon.attach(puppet, "--name", "roots")
    daemon.json("trigger", "roots", "--when", "cpu > 1%", "--name", "busy", "--after", "1s")

    def kept():
        puppet.ask("first", 50)
        snapshots = perfctl(daemon, READER, "trigger", "snapshots")["snapshots"]
        return [snapshot for snapshot in snapshots if snapshot["state"] != "pending"]

    (snapshot,) = wait_until(kept, "the trigger has kept a snapshot")
    assert [session["name"] for session in perfctl(daemon, READER, "list")["sessions"]] == ["roots"]
    assert perfctl(daemon, READER, "report", "roots")["quality"]["samples"] > 0
    assert perfctl(daemon, READER, "threads", "roots")["threads"]
    assert perfctl(daemon, READER, "trigger", "list")["triggers"]
    for change in (
        ["stop"],
        ["stop", "roots"],
        ["remove", "roots"],
        ["mark", "mine", "roots"],
        ["trigger", "roots", "--when", "cpu > 1%"],
        ["trigger", "remove", "busy"],
        ["trigger", "delete", snapshot["id"]],
        ["attach", puppet.pid],
    ):
        assert re.search("read-group|ptrace", perfctl(daemon, READER, *change, status=1)), change
    assert daemon.session("roots")["state"] == "recording" and len(kept()) == 1
    assert perfctl(daemon, BOB, "list")["sessions"] == []


@pytest.mark.source("perf")
def test_status_names_a_process_only_to_those_who_see_its_session(daemon, puppet):
    def is_named(uid):
        return f"PID {puppet.pid} " in " ".join(perfctl(daemon, uid, "status")["warnings"])

    daemon.attach(puppet, "--heap")
    wait_until(lambda: is_named(READER), "it says that this heap takes BPF")
    assert not is_named(BOB)
