"""Sampling has no bias for work that repeats or comes in bursts, and a session is charged only the
losses that can be its own."""

import json
import math
import os

import pytest

from counting import bind, process_cpu_ns
from harness import assert_within_sampling_error, stolen_ns, wait_until

pytestmark = pytest.mark.source("bpf", "perf")


def children_by_function(daemon, session):
    report = daemon.json("report", session, "--sort", "sym", "--children", "--limit", 0)
    rows = report["events"][0]["rows"]
    return {row["sym"]: row["children"] for row in rows}, report["quality"]


@pytest.mark.parametrize(
    "frequency_hz, period_ns, percent",
    [(99, 10**9 // 99, 90), (100, 10**7, 90), (1000, 10**8, 1)],
    ids=["every 1/F s", "every 10 ms", "briefly every 100 ms"],
)
def test_periodic_work_gets_its_time_at_each_phase(
    daemon, launch, frequency_hz, period_ns, percent
):
    workload = launch("periodic")
    bind(workload, max(os.sched_getaffinity(0)))
    session = daemon.attach(workload, frequency_hz=frequency_hz)
    stolen_before_ns = stolen_ns()
    truth = json.loads(workload.ask("cycle", period_ns, percent, 25 * 10**8 // period_ns))
    sampled, quality = children_by_function(daemon, session)
    slack_ns = stolen_ns() - stolen_before_ns + (quality["lost_samples"] + 1) * 1e9 / frequency_hz
    for name, true_ns in truth.items():
        assert_within_sampling_error(sampled.get(name, 0), true_ns, frequency_hz, slack_ns, name)


def faults_of(daemon, launch, event, pages, count):
    """The true and the sampled faults of each function. Without stacks, no ring can fill."""
    workload = launch("periodic")
    session = daemon.attach(workload, "-e", event, "--stacks", "none", frequency_hz=499)
    truth = json.loads(workload.ask("bursts", pages, count))
    (answer,) = daemon.json("report", session, "--sort", "sym", "--limit", 0)["events"]
    return truth, {row["sym"]: row["self"] for row in answer["rows"]}, answer["name"]


def test_page_faults_in_bursts_are_not_undercounted(daemon, launch):
    """At this rate no CPU faults often enough for a period above 419, whoever else runs there, and
    each function's part of a burst is off by less than one period."""
    count, period = 25, 419
    truth, sampled, _ = faults_of(daemon, launch, "page-faults", 20000, count)
    for function, faults in truth.items():
        assert abs(sampled[function] - faults) < 4.5 * period / 2 * math.sqrt(count), function


def test_a_period_of_one_samples_every_fault(daemon, launch):
    truth, sampled, name = faults_of(daemon, launch, "Faults/Period=1/u", 200, 3)
    assert name == "page-faults/period=1/u"
    assert {function: sampled[function] for function in truth} == truth


def test_a_sleeper_is_not_charged_the_lost_samples_of_others(daemon, launch):
    sleeper, spinner = launch("puppet"), launch("puppet")
    sessions = [daemon.attach(workload, frequency_hz=1999) for workload in (sleeper, spinner)]
    with daemon.paused():
        spinner.ask("deep", 500)
    asleep, busy = (daemon.json("report", session)["quality"] for session in sessions)
    assert asleep["lost_samples"] == 0
    assert busy["lost_samples"] > 0
    assert busy["samples"] + busy["lost_samples"] <= process_cpu_ns(spinner.pid) * 1999 / 1e9 * 1.5


def test_a_thread_that_is_neither_sampled_nor_switched_is_counted_up_to_date(daemon, puppet):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("this machine has one CPU")
    bind(puppet, max(cpus))
    puppet.send("first", 10**6)
    wait_until(lambda: process_cpu_ns(puppet.pid) > 10**7, "it spins")
    session = daemon.attach(puppet, "-e", "major-faults", "--count=task-clock")
    for _ in range(5):
        stolen_before_ns, before_ns = stolen_ns(), process_cpu_ns(puppet.pid)
        since_usec = daemon.call("Stat", session=session)["window"]["until_usec"]
        least_ns = -process_cpu_ns(puppet.pid)
        wait_until(lambda: process_cpu_ns(puppet.pid) + least_ns > 10**8, "it has spun")
        least_ns += process_cpu_ns(puppet.pid)
        stat = daemon.call("Stat", session=session, since_usec=since_usec)
        most_ns = process_cpu_ns(puppet.pid) - before_ns + stolen_ns() - stolen_before_ns
        counted_ns = sum(row["counts"]["task-clock"]["value"] for row in stat["rows"])
        slack_ns = 3 * 10**7
        assert least_ns - stat["quality"]["unattributed_ns"] - slack_ns <= counted_ns
        assert counted_ns <= most_ns + slack_ns
