"""The quality line gives shares of what the answer measures, and not of its samples."""

import re

import pytest

from harness import Workload, samples_through

pytestmark = pytest.mark.source("bpf", "perf")


@pytest.fixture(scope="module")
def daemon(shared_daemon):
    """One long run whose stack is too deep for the copy, and many short runs and waits."""
    with Workload("puppet") as puppet:
        shared_daemon.attach(puppet, "--off-cpu", "--stack-size", "8k")
        puppet.ask("deep", 100)
        for _ in range(100):
            puppet.ask("first", 1)
        shared_daemon.perfctl("stop")
    return shared_daemon


@pytest.mark.parametrize("query", ["report", "flame -f svg", "flame -f html", "export", "diff"])
def test_truncation_in_wall_time_is_a_share_of_the_time(daemon, query):
    name = daemon.call("Describe")["session"]["name"]
    (event,) = daemon.json("report", "--wall")["events"]
    stacks = daemon.stacks(name, "--wall")
    truncated_ns = 1000 * samples_through(stacks, "[truncated]")  # each line is in microseconds
    command = [*query.split(), *[name] * (2 if query == "diff" else 1), "--wall"]

    reply = daemon.json(*command)
    quality = reply.get("after", reply)["quality"]
    (weight,) = quality["weights"]
    assert weight["total"] == event["total"]
    assert weight["truncated"] == pytest.approx(truncated_ns, abs=1000 * len(stacks))
    assert 0 < quality["truncated_stacks"] < quality["samples"] == event["samples"]

    result = daemon.perfctl(*command)
    share = re.search(r"truncated \(<?([\d.]+)% of the wall time\)", result.stdout + result.stderr)
    assert float(share[1]) == pytest.approx(100 * truncated_ns / event["total"], abs=0.1)
