"""Views of one recording, which must agree with each other and with what the workloads did."""

from collections import Counter
from types import SimpleNamespace

import pytest

from harness import WORKLOADS, Workload, now_usec, samples_through

SESSION = "both"
RECURSION_DEPTH = 20


@pytest.fixture(scope="module")
def recording(shared_daemon):
    """Two processes, "puppet" and "other". Only the first spins before middle_usec."""
    with Workload("puppet") as one, Workload("puppet") as two:
        two.ask("rename", 0, b"other".hex())
        shared_daemon.perfctl("attach", f"{one.pid},{two.pid}", "-F", 499, "--name", SESSION)
        one.ask("first", 300)
        middle_usec = now_usec()
        two.send("second", 300)
        one.ask("recursive", 300)
        two.receive()
        two.ask("plugin", 100, WORKLOADS / "plugin_one.so")
        shared_daemon.perfctl("stop", SESSION)
    return SimpleNamespace(one=one.pid, two=two.pid, middle_usec=middle_usec)


@pytest.fixture
def daemon(shared_daemon, recording):
    return shared_daemon


def instant(usec):
    return f"@{usec // 10**6}.{usec % 10**6:06}"


def functions(daemon, *options):
    return Counter(daemon.samples_by(SESSION, "sym", *options))


def spinners(daemon, *options):
    return {name for name in functions(daemon, *options) if name.startswith("spin_")}


@pytest.mark.parametrize("keys", ["comm", "pid", "tid", "cpu", "dso", "sym", "comm,dso,sym"])
def test_rows_have_just_the_sort_keys_and_add_up_to_the_total(daemon, keys):
    (event,) = daemon.json("report", SESSION, "--sort", keys, "--limit", 0)["events"]
    rows = event["rows"]
    assert all(row.keys() == {*keys.split(","), "samples", "self"} for row in rows)
    assert sum(row["samples"] for row in rows) == event["samples"]
    assert sum(row["self"] for row in rows) == event["total"]
    assert rows == sorted(rows, key=lambda row: -row["self"])
    assert event["samples"] == daemon.session(SESSION)["samples"]


def test_a_limit_keeps_the_busiest_rows(daemon):
    (event,) = daemon.json("report", SESSION, "--limit", 2)["events"]
    every_row = daemon.rows(SESSION)
    assert event["rows"] == every_row[:2]
    assert event["row_count"] == len(every_row)


def test_a_window_holds_what_ran_in_it(daemon, recording):
    middle = instant(recording.middle_usec)
    assert spinners(daemon, "--until", middle) == {"spin_first"}
    after = {"spin_second", "spin_leaf", "spin_in_plugin_one"}
    assert spinners(daemon, "--since", middle) == after


def test_adjacent_windows_add_up_to_the_whole(daemon):
    window = daemon.json("report", SESSION)["window"]
    since, until = window["since_usec"], window["until_usec"]
    edges = [instant(since + (until - since) * i // 7) for i in range(8)]
    parts = [functions(daemon, "--since", a, "--until", b) for a, b in zip(edges, edges[1:])]
    assert sum(parts, Counter()) == functions(daemon)


def test_last_and_at_are_other_ways_to_name_a_window(daemon):
    until = daemon.json("report", SESSION)["window"]["until_usec"]
    start = instant(until - 250_000)
    expected = functions(daemon, "--since", start)
    assert functions(daemon, "--last", "250ms") == expected
    assert functions(daemon, "--at", start, "--for", "250ms") == expected


def test_a_window_before_the_recording_has_its_own_exit_status(daemon):
    result = daemon.perfctl("report", SESSION, "--at", "2020-01-01 03:12", "--for", "30s", status=4)
    assert result.stderr and not result.stdout


@pytest.mark.parametrize("key", ["pid", "tid", "comm", "cpu", "dso", "sym"])
def test_a_filter_keeps_exactly_the_samples_of_its_row(daemon, key):
    row = daemon.rows(SESSION, "--sort", key)[0]
    assert daemon.rows(SESSION, "--sort", key, f"--{key}", row[key]) == [row]


def test_filters_take_patterns_and_combine(daemon, recording):
    assert spinners(daemon, "--comm", "oth*") == {"spin_second", "spin_in_plugin_one"}
    assert spinners(daemon, "--dso", "plugin_one.so") == {"spin_in_plugin_one"}
    assert spinners(daemon, "--pid", recording.two, "--dso", "puppet") == {"spin_second"}
    assert daemon.rows(SESSION, "--pid", recording.one, "--comm", "other") == []


def test_children_count_a_recursive_function_once_per_sample(daemon):
    stacks = daemon.stacks(SESSION)
    assert {s.count("recurse") for s, _ in stacks if "spin_leaf" in s} == {RECURSION_DEPTH}

    (event,) = daemon.json("report", SESSION, "--sort", "sym", "--children", "--limit", 0)["events"]
    children = {row["sym"]: row["children"] for row in event["rows"]}
    period_ns = event["total"] / event["samples"]
    for name in "main", "recurse", "run_first":
        assert round(children[name] / period_ns) == samples_through(stacks, name)


def test_the_call_tree_agrees_with_the_folded_stacks(daemon):
    stacks = daemon.stacks(SESSION)
    (event,) = daemon.json("report", SESSION, "--sort", "sym", "-g")["events"]
    period_ns = event["total"] / event["samples"]
    path, checked = [], set()
    for node in event["tree"]:
        path[node["depth"]:] = [node["sym"]]
        if node["sym"].startswith("spin_"):
            below = sum(n for stack, n in stacks if list(stack[1:len(path) + 1]) == path)
            assert round(node["children"] / period_ns) == below, path
            checked.add(node["sym"])
    assert checked == spinners(daemon)
    assert "run_first" in daemon.perfctl("report", SESSION, "-g").stdout


def test_folded_stacks_add_up_to_the_report(daemon):
    stacks = daemon.stacks(SESSION)
    assert len(dict(stacks)) == len(stacks)
    by_comm = Counter()
    for stack, samples in stacks:
        by_comm[stack[0]] += samples
    assert by_comm == daemon.samples_by(SESSION, "comm")


def test_export_writes_the_same_to_a_file(daemon, directory):
    command = "export", SESSION, "--format", "folded"
    daemon.perfctl(*command, "-o", directory / "out")
    assert (directory / "out").read_text() == daemon.perfctl(*command).stdout


@pytest.mark.parametrize(
    "query",
    ["snapshot --json", "report --children -g --limit 0 --json", "export --format folded"],
)
def test_any_number_of_jobs_gives_the_same_answer(daemon, query):
    answers = {daemon.perfctl(*query.split(), "--jobs", jobs).stdout for jobs in (1, 2, 8)}
    assert len(answers) == 1


def test_the_snapshot_is_one_screen_that_agrees_with_the_report(daemon, recording):
    snapshot = daemon.json("snapshot", SESSION)
    processes = {task["pid"]: task["samples"] for task in snapshot["processes"]}
    assert processes == daemon.samples_by(SESSION, "pid")
    assert snapshot["functions"][0]["samples"] == max(functions(daemon).values())

    screen = daemon.perfctl("snapshot", SESSION).stdout
    for expected in str(recording.one), str(recording.two), "other", "spin_first", "spin_leaf":
        assert expected in screen
    assert len(screen.splitlines()) <= 50


def test_json_and_call_print_the_parameters_of_the_reply(daemon):
    reply = daemon.call("Report", session=SESSION, sort=["sym"], limit=3)
    assert daemon.json("report", "--sort", "sym", "--limit", 3, SESSION) == reply
    assert daemon.json("call", "Report", '{"sort": ["sym"], "limit": 3}') == reply
