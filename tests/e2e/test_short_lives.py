"""Tasks that live for less than one sampling period, against their own clocks."""

import pytest

from harness import (
    WORKLOADS,
    assert_whole,
    assert_within_sampling_error,
    samples_through,
    stolen_ns,
)
from programs import SHELL, ask_shell

pytestmark = pytest.mark.source("bpf", "perf")

EDGES = WORKLOADS / "edges"
FREQUENCY_HZ = 99


def assert_accounted(daemon, session, true_ns, slack_ns, *frames):
    stacks = daemon.stacks(session)
    assert_whole(stacks, *frames)
    sampled_ns = samples_through(stacks, *frames) * 1e9 / FREQUENCY_HZ
    assert_within_sampling_error(sampled_ns, true_ns, FREQUENCY_HZ, slack_ns, frames[-1])


def test_1000_threads_of_2_ms_add_up_to_their_time(daemon, launch):
    shell = launch(SHELL)
    session, before_ns = daemon.attach(shell, frequency_hz=FREQUENCY_HZ), stolen_ns()
    true_ns = int(ask_shell(shell, EDGES, "threads", 2000))
    slack_ns = stolen_ns() - before_ns
    assert_accounted(daemon, session, true_ns, slack_ns, "short_thread", "spin_leaf")


def test_500_programs_of_5_ms_are_named_and_add_up_to_their_time(daemon, launch):
    shell = launch(SHELL)
    session, before_ns = daemon.attach(shell, frequency_hz=FREQUENCY_HZ), stolen_ns()
    true_ns = sum(int(ask_shell(shell, EDGES, "plain", 5)) for _ in range(500))
    slack_ns = stolen_ns() - before_ns
    assert_accounted(daemon, session, true_ns, slack_ns, "_start", "main", "spin_leaf")
    assert daemon.samples_by(session, "comm", "--sym", "spin_leaf").keys() == {"edges"}
