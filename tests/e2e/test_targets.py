"""Who is in a session: lists of ids, rules, and a command that perfctl runs.

Rules use an id and a name that nothing else on the machine has.
"""

import os
import pwd
import random
import shutil
import signal
import subprocess

import pytest

from counting import accounts, assert_right_unless_reported, count_of
from harness import (
    BUILD,
    FREQUENCY_HZ,
    PATIENCE_S,
    WORKLOADS,
    assert_whole,
    assert_within_sampling_error,
    run,
    stolen_ns,
    wait_until,
)

pytestmark = pytest.mark.source("bpf", "perf")

SPIN_MS = 150


def attach(daemon, *target):
    return daemon.json("attach", *target, "-F", FREQUENCY_HZ)["session"]["name"]


def threads(daemon, session):
    return sorted(thread["tid"] for thread in daemon.json("threads", session)["threads"])


def spinners(daemon, session):
    return {sym for sym in daemon.samples_by(session, "sym") if sym.startswith("spin_")}


def spin_and_compare(daemon, sessions, puppet):
    """Each session has the puppet's time once: neither a share of it nor twice."""
    stolen_before_ns = stolen_ns()
    true_ns = int(puppet.ask("first", 400))
    slack_ns = stolen_ns() - stolen_before_ns
    for session, frequency_hz in sessions.items():
        (row,) = daemon.rows(session, "--sort", "pid", "--pid", puppet.pid)
        assert_within_sampling_error(row["self"], true_ns, frequency_hz, slack_ns, session)


@pytest.fixture
def unused_uid():
    uid = random.randrange(2**30, 2**31)
    assert uid not in {user.pw_uid for user in pwd.getpwall()}
    return uid


@pytest.fixture
def unique_name():
    return f"pd{random.getrandbits(40):010x}"


@pytest.mark.parametrize("option", [(), ("--tid",)])
def test_a_list_of_ids_covers_each_once(daemon, launch, option):
    one, two, bystander = (launch("puppet") for _ in range(3))
    session = attach(daemon, *option, f"{one.pid},{two.pid},{one.pid}")
    assert threads(daemon, session) == sorted([one.pid, two.pid])
    two.ask("first", SPIN_MS)
    bystander.ask("first", SPIN_MS)
    spin_and_compare(daemon, {session: FREQUENCY_HZ}, one)
    assert daemon.samples_by(session, "pid").keys() == {one.pid, two.pid}


def test_a_tid_covers_neither_its_siblings_nor_what_it_starts(daemon, puppet):
    puppet.ask("park", 2)
    tid = int(puppet.ask("leave"))
    session = attach(daemon, "--tid", tid)
    puppet.ask("park", 2)
    puppet.ask("child", SPIN_MS)
    puppet.ask("first", SPIN_MS)
    assert threads(daemon, session) == [tid]
    assert daemon.samples_by(session, "tid").keys() == {tid}
    assert_whole(daemon.stacks(session), "take_over", "run_first", "spin_first")


def test_no_children_leaves_out_children_but_not_threads(daemon, puppet):
    family, alone = daemon.attach(puppet), daemon.attach(puppet, "--no-children")
    child = int(puppet.ask("child", SPIN_MS))
    puppet.ask("leave")
    puppet.ask("first", SPIN_MS)
    assert daemon.samples_by(family, "pid").keys() == {puppet.pid, child}
    assert daemon.samples_by(alone, "pid").keys() == {puppet.pid}
    assert spinners(daemon, alone) == {"spin_first"}


def assert_recorded_only_between(daemon, session, puppet, enter, leave):
    """The puppet joins in mid-life, and the session waits for it and outlives it."""
    assert threads(daemon, session) == []
    puppet.ask("first", SPIN_MS)
    puppet.ask(*enter)
    puppet.ask("recursive", SPIN_MS)
    assert threads(daemon, session) == [puppet.pid]
    puppet.ask(*leave)
    puppet.ask("second", SPIN_MS)
    assert threads(daemon, session) == []

    assert spinners(daemon, session) == {"spin_leaf"}
    assert_whole(daemon.stacks(session), "_start", "main", "run_recursive", "spin_leaf")
    assert daemon.session(session)["state"] == "recording"


def test_uid_follows_a_change_of_user_both_ways(daemon, puppet, unused_uid):
    session = attach(daemon, "--uid", unused_uid)
    assert_recorded_only_between(daemon, session, puppet, ("uid", unused_uid), ("uid", 0))


def test_comm_follows_a_rename_both_ways(daemon, puppet, unique_name):
    session = attach(daemon, "--comm", f"{unique_name}-*")
    enter, leave = (("rename", 0, n.encode().hex()) for n in (f"{unique_name}-1", unique_name))
    assert_recorded_only_between(daemon, session, puppet, enter, leave)


def test_comm_follows_an_exec_both_ways(daemon, puppet, directory, unique_name):
    program = shutil.copy(WORKLOADS / "puppet", directory / unique_name)
    session = attach(daemon, "--comm", unique_name)
    enter, leave = ("exec", 0, program), ("exec", 0, WORKLOADS / "puppet")
    assert_recorded_only_between(daemon, session, puppet, enter, leave)


def test_a_rule_takes_earlier_matches_and_outlives_them(daemon, launch, unused_uid):
    earlier = launch("puppet")
    earlier.ask("uid", unused_uid)
    session = attach(daemon, "--uid", unused_uid)
    child = int(earlier.ask("child", SPIN_MS))
    earlier.ask("first", SPIN_MS)
    earlier.finish()
    wait_until(lambda: not threads(daemon, session), "the only match has gone")

    later = launch("puppet")
    later.ask("uid", unused_uid)
    later.ask("second", SPIN_MS)
    assert daemon.samples_by(session, "pid").keys() == {earlier.pid, child, later.pid}
    for spinner in "spin_first", "spin_leaf", "spin_second":
        assert_whole(daemon.stacks(session), "_start", "main", spinner)


def test_a_task_in_several_sessions_is_sampled_whole_in_each(daemon, puppet, unique_name):
    puppet.ask("rename", 0, unique_name.encode().hex())
    sessions = {
        daemon.attach(puppet): FREQUENCY_HZ,
        attach(daemon, "--comm", unique_name): FREQUENCY_HZ,
        daemon.attach(puppet, frequency_hz=997): 997,
    }
    spin_and_compare(daemon, sessions, puppet)


def test_a_task_in_several_sessions_is_counted_whole_in_each(daemon, counted):
    sessions = [daemon.attach(counted, c) for c in ("--count", "--count", "--count=page-faults")]

    def attempt():
        ((tid, account),) = accounts(counted, "faults", 1000).items()
        for session in sessions:
            stat = daemon.json("stat", session, "--by", "thread")
            if abs(count_of(stat, "page-faults", tid=tid) - account["faults"]) > 3:
                return stat, False
        return stat, True

    assert_right_unless_reported(attempt)


def test_run_records_from_the_first_instruction(daemon):
    def attempt():
        daemon.perfctl("run", "--count", "--", WORKLOADS / "instant")
        stat = daemon.json("stat")
        return stat, 200 <= count_of(stat, "page-faults") <= 300

    assert_right_unless_reported(attempt)


def test_run_leaves_input_and_output_to_its_command(daemon):
    command = BUILD / "perfctl", "run", "-F", FREQUENCY_HZ, "--name", "ran", "--"
    result = run(*command, WORKLOADS / "puppet", input=b"child 200\n", env=daemon.environment)
    ready, child = result.stdout.split()
    assert ready == "ready" and "spin_leaf" in result.stderr
    assert_whole(daemon.stacks("ran", "--pid", child), "_start", "main", "run_child", "spin_leaf")
    assert daemon.session("ran")["state"] == "stopped"


@pytest.mark.parametrize("command, status", [(("sh", "-c", "exit 42"), 42), (("/no/such",), 127)])
@pytest.mark.source("perf")
def test_run_exits_as_its_command_did(daemon, command, status):
    daemon.perfctl("run", "--", *command, status=status)


@pytest.mark.parametrize(
    "send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "kill"]
)
@pytest.mark.source("perf")
def test_a_signal_ends_the_command_and_run_still_reports(daemon, send, number):
    with subprocess.Popen(
        [BUILD / "perfctl", "run", "-F", str(FREQUENCY_HZ), "--", WORKLOADS / "puppet"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        env=daemon.environment,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.stdin.write(b"first %d\n" % SPIN_MS)
        assert process.stdout.readline()
        send(process.pid, number)
        assert process.wait(PATIENCE_S) in (-number, 128 + number)
        assert b"spin_first" in process.stderr.read()
