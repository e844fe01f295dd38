"""The daemon can read every debug file, and tells a user only of those that they could read."""

import json
import os
import shutil

import pytest

from debug_files import SPIN_MS, Program, hottest
from harness import BUILD, Daemon, Workload, run, wait_until

ALICE = 4_000_000 + os.getpid()
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": []}

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def close_the_file(program, directory):
    program.install(program.beside).chmod(0o600)


def close_its_directory(program, directory):
    program.install(program.path.parent / ".debug" / program.debug.name).parent.chmod(0o700)


def link_to_a_secret(program, directory):
    secret = program.install(directory / "secrets/program")
    secret.parent.chmod(0o700)
    program.beside.symlink_to(secret)


def leave_open(program, directory):
    program.install(program.beside)


@pytest.mark.parametrize(
    "place", [close_the_file, close_its_directory, link_to_a_secret, leave_open]
)
def test_a_user_gets_no_names_from_a_file_that_is_closed_to_them(daemon, directory, place):
    program = Program(directory)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o777)
    daemon.socket.chmod(0o666)
    place(program, directory)

    def ask(*arguments):
        return run(perfctl, *arguments, env=daemon.environment, cwd=directory, **AS_ALICE).stdout

    with Workload(program.path, **AS_ALICE) as workload:
        session = json.loads(ask("attach", workload.pid, "-F", 499, "--json"))["session"]["name"]
        workload.ask(SPIN_MS)
        ask("stop")
    ask("snapshot", "-o", "saved")
    assert hottest(daemon, session) == "churn"
    is_open = place is leave_open
    assert ("churn" in ask("report")) == is_open
    assert ("inlined.c" in ask("report", "--inline", "--sort", "srcline")) == is_open
    shutil.rmtree(program.path.parent)
    assert hottest(daemon, "-i", directory / "saved", "--inline").startswith("server+") != is_open


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_user_gets_no_calls_from_a_dwo_file_that_is_closed_to_them(daemon, directory, mode):
    program = Program(directory, "-gsplit-dwarf", split=False)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o777)
    daemon.socket.chmod(0o666)
    (split,) = program.path.parent.glob("*.dwo")
    split.chmod(mode)

    def ask(*arguments):
        return run(perfctl, *arguments, env=daemon.environment, cwd=directory, **AS_ALICE).stdout

    with Workload(program.path, **AS_ALICE) as workload:
        ask("attach", workload.pid, "-F", 499)
        workload.ask(SPIN_MS)
        report = ask("report", "--inline", "--children")
    assert ("blend" in report) == (mode == 0o644)
    assert ("you may not read it" in report) == (mode == 0o600)


@pytest.mark.parametrize("place", [close_the_file, leave_open])
def test_the_read_group_gets_no_closed_names_from_a_triggers_snapshot(directory, place):
    program = Program(directory)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o777)
    place(program, directory)

    def is_kept():
        workload.ask(SPIN_MS)
        return any(kept["state"] == "kept" for kept in daemon.call("KeptSnapshots")["snapshots"])

    with Daemon(directory, config=f"[daemon]\nread-group = {ALICE}\n") as daemon:
        daemon.socket.chmod(0o666)
        with Workload(program.path) as workload:
            daemon.json("trigger", daemon.attach(workload), "--when", "cpu > 1%", "--after", "1s")
            wait_until(is_kept, "the trigger has kept a snapshot")
        options = {"env": daemon.environment, "cwd": directory, **AS_ALICE}
        run(perfctl, "trigger", "fetch", "-o", "saved", **options)
        shutil.rmtree(program.path.parent)
        name = hottest(daemon, "-i", directory / "saved", "--inline")
        assert name.startswith("server+") == (place is close_the_file)
