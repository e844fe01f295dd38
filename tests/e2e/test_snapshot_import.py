"""A snapshot file made of perf.data answers as the recording did, without its binaries."""

import json
import shutil

import pytest

from harness import WORKLOADS
from perf_tool import Tools, needs_perf
from readers import json_lines

pytestmark = needs_perf

QUESTIONS = [
    ("report", "--children", "-g", "--limit", 0),
    ("report", "--sort", "host,pid,tid,cpu,srcline", "--inline", "--limit", 0),
    ("snapshot",),
    ("stat", "--by", "thread"),
    ("export", "--format", "script"),
]
ORDERS = ["mangled 20", "child 30", "kernel 30", "vdso 20", "recursive 30"]


@pytest.mark.parametrize(
    "options, pipe",
    [
        (["-e", "cpu-clock", "--call-graph", "dwarf", "--sample-cpu", "-k", "monotonic"], False),
        (["-e", "{cpu-clock,page-faults}:S", "-g"], True),
    ],
    ids=["a file with a wall clock", "a pipe with a group and no CPUs"],
)
def test_the_snapshot_gives_the_answers_of_the_recording(directory, options, pipe):
    tools, saved = Tools(directory), directory / "saved.perfd"
    program = shutil.copy(WORKLOADS / "puppet", directory)
    path = tools.record("perf.data", *options, orders=ORDERS, command=[program], pipe=pipe)

    def answers(source):
        return [json.loads(tools.perfctl(*q, "-i", source, "--json").stdout) for q in QUESTIONS]

    expected = answers(path)
    tools.perfctl("snapshot", "-i", "-" if pipe else path, "-o", saved, input=path.read_bytes())
    path.unlink()
    (directory / "puppet").unlink()
    assert answers(saved) == expected
    assert "shop::Cart::total" in expected[-1]["data"]

    tools.perfctl("snapshot", "-i", saved, "-o", directory / "again.perfd")
    assert tools.report(directory / "again.perfd") == tools.report(saved)


def test_the_snapshot_holds_only_its_window(directory):
    tools, saved = Tools(directory), directory / "saved.perfd"
    path = tools.record("perf.data", "-e", "cpu-clock:u", orders=["first 60", "second 60"])
    lines = json_lines(tools.perfctl("export", "-i", path, "-f", "jsonl").stdout)
    start = next(line for line in lines if line["stack"][0]["sym"] == "spin_second")["time_usec"]
    tools.perfctl("snapshot", "-i", path, "--since", f"@{start / 1e6:.6f}", "-o", saved)
    kept = json_lines(tools.perfctl("export", "-i", saved, "-f", "jsonl").stdout)
    assert kept == [line for line in lines if line["time_usec"] >= start] != lines
