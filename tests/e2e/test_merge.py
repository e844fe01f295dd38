"""Several inputs as one: the sums of what each says alone, with their hosts."""

import json
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import short_directory
from harness import BUILD, Daemon, Workload, run
from perf_tool import Tools, count_rows, needs_perf, warnings
from readers import Pprof, json_lines, needs_pprof


def record_on(host, path, order):
    """The daemon has a host name of its own. On web2 it is restarted, which leaves a gap."""
    rename = "unshare", "--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh"
    with short_directory() as home, Daemon(home, wrapper=rename) as daemon:
        with Workload("puppet") as puppet:
            session = daemon.attach(puppet, "--stack-size", "4k")
            puppet.ask(order, 100)
            if host == "web2":
                daemon.stop()
                daemon.start()
                puppet.ask("deep", 50)
            daemon.perfctl("snapshot", session, "-o", path)
    return path


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    home = tmp_path_factory.mktemp("fleet")
    web1 = record_on("web1", home / "1.perfd", "first")
    web2 = record_on("web2", home / "2.perfd", "second")
    return SimpleNamespace(tools=Tools(home), web1=web1, web2=web2)


def test_rows_are_the_sums_of_each_input_and_can_be_split_by_host(fleet):
    tools, keys = fleet.tools, ["host", "comm", "sym"]
    one, two = tools.counts(fleet.web1, keys), tools.counts(fleet.web2, keys)
    assert {key[1] for key in one} == {"web1"} and {key[1] for key in two} == {"web2"}
    assert tools.counts(fleet.web1, keys, "-i", fleet.web2) == one + two
    stacks = tools.stacks(fleet.web1) + tools.stacks(fleet.web2)
    assert tools.stacks(fleet.web1, "-i", fleet.web2) == stacks
    reports = [tools.report(fleet.web1, "-i", fleet.web2, "-g", "-j", jobs) for jobs in (1, 2)]
    assert reports[0] == reports[1]


def test_a_call_tree_names_the_host_at_each_root(fleet):
    options = "-i", fleet.web1, "-i", fleet.web2, "-g", "--sort", "hostname,command"
    screen = fleet.tools.perfctl("report", *options).stdout
    assert "web1, puppet" in screen and "web2, puppet" in screen


def test_quality_is_summed_and_names_its_hosts(fleet):
    tools = fleet.tools
    alone = [tools.report(path) for path in (fleet.web1, fleet.web2)]
    merged = tools.report(fleet.web1, "-i", fleet.web2)
    quality = merged["quality"]
    assert merged["recorded_ns"] == sum(report["recorded_ns"] for report in alone)
    assert [host["host"] for host in quality["hosts"]] == ["web1", "web2"]
    for field in "samples", "truncated_stacks", "unnamed_samples", "lost_samples":
        parts = [report["quality"][field] for report in alone]
        assert [host[field] for host in quality["hosts"]] == parts and quality[field] == sum(parts)
    assert [gap.get("host") for gap in quality["gaps"]] == [None, "web2"]

    screen = tools.perfctl("snapshot", "-i", fleet.web1, fleet.web2).stdout
    assert "2 recordings from 2 hosts" in screen and " on web2, " in screen
    assert f"On web2 ({alone[1]['quality']['truncated_stacks']})" in screen
    summary = json.loads(tools.perfctl("snapshot", "-i", fleet.web1, fleet.web2, "--json").stdout)
    assert {task["host"]: task["samples"] for task in summary["processes"]} == {
        host["host"]: host["samples"] for host in quality["hosts"]
    }


def test_an_input_outside_the_window_is_named(fleet):
    tools = fleet.tools
    report = tools.report(fleet.web1, "-i", fleet.web2, "--last", "10ms")
    assert f"{fleet.web1}: nothing was recorded in that window" in warnings(report)
    tools.perfctl("report", "-i", fleet.web1, "-i", fleet.web2, "--until", "@5", status=4)


@needs_perf
@needs_pprof
def test_exports_merge_snapshots_and_a_pipe_of_perf_data(fleet, directory):
    tools = fleet.tools
    piped = tools.record("pipe.data", "-e", "cpu-clock", orders=["first 50"], pipe=True)
    expected = Counter()
    for path in piped, fleet.web1, fleet.web2:
        expected.update({key[1]: n for key, n in tools.counts(path, ["host"]).items()})

    def export(*options):
        inputs = "-i", fleet.web2, "-i", "-", "-i", fleet.web1
        return tools.perfctl("export", *inputs, *options, input=piped.read_bytes())

    result = export("-f", "jsonl")
    lines = json_lines(result.stdout)
    assert "no wall clock" in result.stderr
    assert Counter(line["host"] for line in lines) == expected and len(expected) == 3
    assert lines == sorted(lines, key=lambda line: line["time_usec"])
    export("-o", directory / "all.pprof")
    assert Pprof(directory / "all.pprof").by(lambda sample: sample.labels["host"]) == expected


@needs_perf
def test_a_thousand_files_need_few_descriptors(fleet, directory):
    """They are made of perf.data, since such a snapshot holds only the names that it needs."""
    tools, small = fleet.tools, directory / "small"
    recording = tools.record("small.data", "-e", "cpu-clock:u", "-k", "mono", orders=["first 20"])
    tools.perfctl("snapshot", "-i", recording, "-o", small)
    paths = [shutil.copy(small, directory / f"{number}.perfd") for number in range(1200)]
    command = BUILD / "perfctl", "report", "--json", "--sort", "sym", "-i", *paths
    report = json.loads(run("prlimit", "--nofile=32", *command).stdout)
    each = tools.counts(small, ["sym"])
    assert count_rows(report, ["sym"]) == {key: 1200 * samples for key, samples in each.items()}
    assert "overlap in time" in warnings(report)


@pytest.mark.parametrize(
    "second, command, status, words",
    [
        ("1.perfd", ["report"], 2, "1.perfd is given twice"),
        ("missing", ["report"], 1, "missing: No such file"),
        (__file__, ["report"], 1, Path(__file__).name),
        ("2.perfd", ["stat"], 2, "give one -i"),
        ("2.perfd", ["snapshot", "-o", "both"], 2, "give one -i"),
    ],
    ids=["twice", "missing", "no recording", "stat", "snapshot"],
)
def test_what_cannot_be_merged_is_refused(fleet, second, command, status, words):
    arguments = *command, "-i", "1.perfd", "-i", second
    assert words in fleet.tools.perfctl(*arguments, status=status, cwd=fleet.tools.home).stderr
