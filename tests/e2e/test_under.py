"""--under keeps the samples that have a function anywhere in their stack, in every view."""

import json
from collections import Counter

import pytest

from harness import Workload, samples_through
from perf_tool import Tools, needs_perf, warnings

SESSION = "calls"


@pytest.fixture(scope="module")
def daemon(shared_daemon):
    with Workload("puppet") as puppet:
        shared_daemon.attach(puppet, "--name", SESSION, "--off-cpu", "--count")
        for order in "first", "second", "recursive":
            puppet.ask(order, 100)
        shared_daemon.perfctl("stop", SESSION)
    return shared_daemon


@pytest.fixture(scope="module")
def under_recurse(daemon):
    stacks = daemon.stacks(SESSION)
    samples = samples_through(stacks, "recurse")
    assert 0 < samples < samples_through(stacks)
    return samples


def test_it_keeps_just_the_stacks_that_have_the_function(daemon):
    every = dict(daemon.stacks(SESSION))
    kept = dict(daemon.stacks(SESSION, "--under", "run_f*,recurse"))
    assert kept == {s: n for s, n in every.items() if {"run_first", "recurse"} & set(s)}
    assert "spin_leaf" in daemon.samples_by(SESSION, "sym", "--under", "spin_leaf")


@pytest.mark.parametrize(
    "query",
    ["report", "snapshot", "timeline", "stat", "top --refreshes 1 --last 1h", "flame -f svg"]
    + ["flame -f html", "export -f jsonl", "export -f pprof"],
)
def test_every_view_has_the_same_samples(daemon, under_recurse, query):
    reply = daemon.json(*query.split(), SESSION, "--under", "recurse")
    assert reply["quality"]["samples"] == under_recurse
    if query == "snapshot":
        assert sum(thread["samples"] for thread in reply["threads"]) == under_recurse
    if query == "timeline":
        assert sum(column["samples"] for column in reply["columns"]) == under_recurse
    if query == "stat":
        assert reply["estimated"]
    if query == "export -f jsonl":
        assert len(reply["data"].splitlines()) == under_recurse


def test_it_works_on_the_socket_in_a_diff_and_on_files(daemon, under_recurse, directory):
    assert daemon.call("Report", under=["recurse"])["events"][0]["samples"] == under_recurse
    whole = daemon.json("diff", SESSION, SESSION, "--under", "recurse")["whole"]
    assert whole["before"]["samples"] == whole["after"]["samples"] == under_recurse
    files = directory / "1.perfd", directory / "2.perfd"
    for file in files:
        daemon.perfctl("snapshot", SESSION, "-o", file)
    merged = daemon.json("report", "-i", files[0], "-i", files[1], "--under", "recurse")
    assert merged["events"][0]["samples"] == 2 * under_recurse
    refused = daemon.perfctl("snapshot", SESSION, "--under", "main", "-o", files[0], status=2)
    assert "filters" in refused.stderr


def test_it_combines_with_sym(daemon):
    rows = daemon.samples_by(SESSION, "sym", "--under", "run_second", "--sym", "spin_*")
    assert rows == {"spin_second": daemon.samples_by(SESSION, "sym")["spin_second"]}


def test_wall_time_under_a_function_is_that_of_its_children(daemon):
    rows = daemon.rows(SESSION, "--wall", "--children", "--sort", "sym")
    (event,) = daemon.json("report", SESSION, "--wall", "--under", "recurse")["events"]
    assert event["total"] == next(row["children"] for row in rows if row["sym"] == "recurse")


@pytest.mark.parametrize("query", ["report", "snapshot", "timeline", "stat", "export"])
def test_sym_points_to_it_for_a_caller_and_not_for_a_leaf(daemon, query):
    for name, is_caller in ("recurse", True), ("spin_leaf", False):
        result = daemon.perfctl(query, SESSION, "--sym", name)
        assert (f"Use --under {name} " in result.stdout + result.stderr) == is_caller


def test_it_says_when_no_callers_were_recorded(daemon, puppet):
    session = daemon.attach(puppet, "--stacks", "none")
    puppet.ask("first", 100)
    reply = daemon.json("report", session, "--under", "run_first")
    daemon.perfctl("remove", session)
    assert "No callers were recorded" in warnings(reply)


@needs_perf
def test_it_reads_perf_data_from_a_pipe(tmp_path):
    tools = Tools(tmp_path)
    path = tools.record("x", "--call-graph", "dwarf", orders=["first 50", "second 50"], pipe=True)
    expected = Counter({s: n for s, n in tools.stacks(path).items() if "run_first" in s})
    piped = {"input": path.read_bytes()}
    assert expected and tools.stacks("-", "--under", "run_first", **piped) == expected
    assert "--under run_first" in warnings(tools.report("-", "--sym", "run_first", **piped))
    printed = tools.perfctl("snapshot", "-i", "-", "--under", "run_first", "--json", **piped)
    snapshot = json.loads(printed.stdout)
    assert sum(task["samples"] for task in snapshot["threads"]) == snapshot["quality"]["samples"]
