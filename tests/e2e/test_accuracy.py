"""Sampled time against the workload's own clocks."""

import json

import pytest

from harness import assert_within_sampling_error, stolen_ns

pytestmark = pytest.mark.source("bpf", "perf")


@pytest.mark.parametrize("frequency_hz, budget_ms", [(99, 1000), (997, 300)])
def test_each_function_gets_the_time_it_measured(daemon, launch, frequency_hz, budget_ms):
    workload = launch("accounted")
    session = daemon.attach(workload, frequency_hz=frequency_hz)
    stolen_before_ns = stolen_ns()
    truth = json.loads(workload.ask(budget_ms))
    slack_ns = stolen_ns() - stolen_before_ns
    daemon.wait_until_stopped(session)

    report = daemon.json("report", session, "--sort", "sym", "--children", "--limit", 0)
    sampled = {row["sym"]: row["children"] for row in report["events"][0]["rows"]}
    slack_ns += report["quality"]["lost_samples"] * 1e9 / frequency_hz
    assert report["quality"]["lost_samples"] < report["quality"]["samples"] / 10
    for function, true_ns in truth.items():
        assert function in sampled
        assert_within_sampling_error(sampled[function], true_ns, frequency_hz, slack_ns, function)


def test_a_bystander_running_the_same_binary_gets_nothing(daemon, launch):
    target, bystander = launch("puppet"), launch("puppet")
    session = daemon.attach(target)
    bystander.send("second", 300)
    target.ask("first", 300)
    bystander.receive()

    assert daemon.samples_by(session, "pid").keys() == {target.pid}
    functions = daemon.samples_by(session, "sym")
    assert "spin_first" in functions and "spin_second" not in functions
    assert daemon.session(session)["samples"] == sum(functions.values())


def test_an_idle_target_is_an_answer(daemon, puppet):
    session = daemon.attach(puppet)
    daemon.perfctl("snapshot", session)
    assert "spin_first" not in daemon.samples_by(session, "sym")
