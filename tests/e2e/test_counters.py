"""Exact counts against what the threads themselves saw."""

import collections
import csv
import json
import os
from pathlib import Path

import pytest

from counting import (
    TICK_NS,
    accounts,
    assert_right_unless_reported,
    assert_spinner_is_up_to_date,
    bind,
    count_of,
    counts_by,
    total,
    unattributed_ns,
    values,
)
from harness import (
    FREQUENCY_HZ,
    WORKLOADS,
    Workload,
    assert_whole,
    assert_within_sampling_error,
    samples_through,
    stolen_ns,
    wait_until,
)

pytestmark = pytest.mark.source("bpf", "perf")

USUAL = {"task-clock", "context-switches", "cpu-migrations", "page-faults"}
# Linux registers the CPU's own counters under type 4, or under a name with a list of CPUs.
HAS_PMU = any(
    (pmu / "type").read_text() == "4\n" or (pmu / "cpus").exists()
    for pmu in Path("/sys/bus/event_source/devices").iterdir()
)


def test_threads_that_live_a_millisecond_get_their_own_counts(daemon, counted):
    def attempt():
        session = daemon.attach(counted, "--count")
        stolen_before_ns = stolen_ns()
        truth = accounts(counted, "brief", 200)
        slack_ns = stolen_ns() - stolen_before_ns
        stat = daemon.json("stat", session, "--by", "thread")
        daemon.call("Remove", session=session)

        assert {row["tid"] for row in stat["rows"]} <= {counted.pid, *truth}
        errors = [count_of(stat, "page-faults", tid=t) - truth[t]["faults"] for t in truth]
        true_ns = sum(account["cpu_ns"] for account in truth.values())
        error_ns = sum(count_of(stat, "task-clock", tid=tid) for tid in truth) - true_ns
        faults_agree = sum(abs(error) <= 3 for error in errors) >= 196
        return stat, faults_agree and abs(error_ns) <= true_ns / 10 + slack_ns

    assert_right_unless_reported(attempt)


@pytest.mark.source("bpf")
def test_summed_counts_of_brief_threads_equal_their_own(daemon, counted):
    """A thread closes its account just before its last switch. `:u` takes a perf event."""
    session = daemon.attach(counted, "--count=page-faults,context-switches,page-faults:u")
    truth = accounts(counted, "brief", 200)
    counts = counts_by(daemon, session, "thread", "tid")
    assert {tid: counts[tid]["page-faults"] for tid in truth} == {
        tid: account["faults"] for tid, account in truth.items()
    }
    extra = [counts[tid]["context-switches"] - truth[tid]["switches"] for tid in truth]
    # On a busy CPU, many are preempted on the way, as by the thread that has waited for them.
    assert min(extra) >= 0 and extra.count(1) >= 40 and sorted(extra)[150] <= 3
    wrong = [tid for tid in truth if abs(counts[tid]["page-faults:u"] - truth[tid]["faults"]) > 1]
    assert not wrong or (len(wrong) < 50 and unattributed_ns(daemon, session) > 0)


@pytest.mark.source("bpf")
def test_a_storm_of_switches_is_counted_while_the_daemon_is_paused(daemon, counted):
    bind(counted, max(os.sched_getaffinity(0)))
    session = daemon.attach(counted, "--count")
    slack_ns = -stolen_ns()
    counted.ask("storm", 0)
    with daemon.paused():
        wait_until(lambda: switches_of(counted.pid) > 200_000, "it has switched often")
    truth = accounts(counted, "calm")
    slack_ns += stolen_ns() + TICK_NS
    counts = counts_by(daemon, session, "thread", "tid")
    for tid, account in truth.items():
        assert counts[tid]["context-switches"] == pytest.approx(account["switches"], abs=5)
        assert abs(counts[tid]["task-clock"] - account["cpu_ns"]) <= (
            0.01 * account["cpu_ns"] + slack_ns
        )
    assert unattributed_ns(daemon, session) == 0


def test_a_spinner_is_up_to_date_in_every_interval(daemon, puppet):
    assert_spinner_is_up_to_date(daemon, daemon.attach(puppet, "--count"), puppet)


@pytest.fixture(scope="module")
def recording(shared_daemon):
    """Several processes, threads, CPUs and seconds."""
    with Workload("counted") as counted, Workload("puppet") as puppet:
        pids = f"{counted.pid},{puppet.pid}"
        session = shared_daemon.json("attach", pids, "--count")["session"]["name"]
        puppet.send("child", 1200)
        counted.ask("openat")
        counted.ask("brief", 50)
        puppet.receive()
        counted.ask("faults", 1000)
        shared_daemon.perfctl("stop", session)
    return session


@pytest.mark.parametrize("interval", [(), ("--interval", "1s")])
@pytest.mark.parametrize(
    "by", ["total", "thread", "process", "cpu", "core", "socket", "thread,cpu", "process,socket"]
)
def test_groupings_and_intervals_sum_to_the_whole(shared_daemon, recording, by, interval):
    whole = total(shared_daemon, recording)
    assert whole["page-faults"] > 0 and whole["task-clock"] > 0
    sums = collections.Counter()
    for row in shared_daemon.json("stat", recording, "--by", by, *interval)["rows"]:
        sums.update(values(row))
    assert {event: sums[event] for event in USUAL} == {event: whole[event] for event in USUAL}


def test_csv_has_the_counts_of_the_json(shared_daemon, recording):
    text = shared_daemon.perfctl("stat", recording, "--by", "thread", "--csv").stdout
    rows = [row for row in csv.DictReader(text.splitlines()) if row["event"] == "page-faults"]
    counts = counts_by(shared_daemon, recording, "thread", "tid")
    assert {int(row["tid"]): int(row["value"]) for row in rows} == {
        tid: count["page-faults"] for tid, count in counts.items()
    }


def switches_of(pid):
    """Of the threads that are alive."""
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    lines = (line for status in statuses for line in status.splitlines())
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


@pytest.mark.source("perf")
def test_what_lost_readings_covered_is_charged_to_no_thread_and_reported(daemon, launch):
    stormy, bystander = launch("counted"), launch("counted")
    for workload in stormy, bystander:
        bind(workload, max(os.sched_getaffinity(0)))
    session = daemon.attach(stormy, "--count")

    def let_switch(count):
        goal = switches_of(stormy.pid) + count
        wait_until(lambda: switches_of(stormy.pid) > goal, f"it has switched {count} times")

    stolen_before_ns = stolen_ns()
    stormy.ask("storm", 0)
    with daemon.paused():
        let_switch(400_000)
        # The ring is full by now. These faults are in the first difference after the gap.
        bystander.ask("faults", 5000)
    daemon.json("stat", session)
    let_switch(10_000)
    truth = accounts(stormy, "calm")
    slack_ns = stolen_ns() - stolen_before_ns

    counts = counts_by(daemon, session, "thread", "tid")
    for tid, account in truth.items():
        assert counts[tid]["page-faults"] <= account["faults"] + 3
        assert 0 < counts[tid]["context-switches"] < account["switches"]
        assert counts[tid]["task-clock"] < account["cpu_ns"] + slack_ns
    missing_ns = sum(truth[tid]["cpu_ns"] - counts[tid]["task-clock"] for tid in truth)
    assert unattributed_ns(daemon, session) >= 0.9 * missing_ns
    assert "Readings were lost" in daemon.perfctl("stat", session).stdout


def test_stat_counts_a_running_process_in_one_step(daemon, puppet):
    puppet.send("first", 10**6)
    (row,) = daemon.json("stat", "-p", puppet.pid, "--for", "500ms", "--by", "thread")["rows"]
    assert row["tid"] == puppet.pid and values(row).keys() >= USUAL
    assert values(row)["task-clock"] > 0
    assert daemon.call("List")["sessions"] == []


def test_stat_counts_a_command_from_its_first_instruction(daemon):
    def attempt():
        stat = json.loads(daemon.perfctl("stat", "--json", "--", WORKLOADS / "instant").stdout)
        return stat, 200 <= count_of(stat, "page-faults") <= 300

    assert_right_unless_reported(attempt)


@pytest.mark.source("perf")
def test_stat_exits_as_its_command_did(daemon):
    assert "task-clock" in daemon.perfctl("stat", "--", "sh", "-c", "exit 7", status=7).stdout


def test_without_count_cpu_time_is_an_estimate_and_says_so(daemon, puppet):
    session = daemon.attach(puppet)
    stolen_before_ns = stolen_ns()
    true_ns = int(puppet.ask("first", 500))
    slack_ns = stolen_ns() - stolen_before_ns
    (estimate_ns,) = total(daemon, session).values()
    assert_within_sampling_error(estimate_ns, true_ns, FREQUENCY_HZ, slack_ns, "the estimate")
    assert "estimate" in daemon.perfctl("stat", session).stdout.lower()


@pytest.mark.skipif(HAS_PMU, reason="needs a machine without hardware counters")
def test_an_unsupported_event_is_never_shown_as_zero(daemon, puppet):
    session = daemon.attach(puppet, "--count=task-clock,instructions")
    puppet.ask("first", 20)
    for row in daemon.json("stat", session, "--by", "thread,cpu")["rows"]:
        assert row["counts"]["instructions"] == {"missing": "not_supported"}
        assert "instructions_per_cycle" not in row["derived"]
    assert "not supported" in daemon.perfctl("stat", session).stdout
    rows = csv.DictReader(daemon.perfctl("stat", session, "--csv").stdout.splitlines())
    (row,) = (row for row in rows if row["event"] == "instructions")
    assert (row["value"], row["status"]) == ("", "not_supported")
    none = daemon.perfctl("stat", "-e", "instructions", "--", "true", status=4)
    assert "could count none of these events" in none.stderr


@pytest.mark.skipif(not HAS_PMU, reason="this machine has no hardware counters")
def test_hardware_counters_count_the_rounds_of_a_loop(daemon, counted):
    rounds = 10**8

    def attempt():
        session = daemon.attach(counted, "--count={branches:u,instructions:u}")
        (tid,) = accounts(counted, "loop", rounds)
        stat = daemon.json("stat", session, "--by", "thread")
        branches, instructions = (
            count_of(stat, event, tid=tid) / rounds for event in ("branches:u", "instructions:u")
        )
        return stat, 0.9 <= branches <= 1.1 and 1.8 <= instructions <= 4

    assert_right_unless_reported(attempt)


def test_page_faults_are_sampled_where_they_happen(daemon, counted):
    session = daemon.attach(counted, "-e", "page-faults")
    for _ in range(5):
        counted.ask("faults", 20_000)
    (event,) = daemon.json("report", session)["events"]
    assert (event["name"], event["unit"]) == ("page-faults", "events")
    stacks = daemon.stacks(session)
    assert_whole(stacks, "fault", "touch_pages")
    assert samples_through(stacks, "touch_pages") >= 0.8 * event["samples"]
