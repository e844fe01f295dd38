"""A snapshot file holds its window and nothing else, however it is made. Whatever is done outside
the window here has OUTSIDE in its name, or is in run_first()."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, WORKLOADS, Workload, now_usec, run, wait_until
from perf_tool import Tools, needs_perf
from programs import SOURCES, gcc
from readers import json_lines
from snapshot_reader import BLOCK, RECORDS, SAMPLES, SPANS, Snapshot, blocks

OUTSIDE = "hush"
SPIN_MS = 60
QUESTIONS = [
    ("report", "--children", "-g", "--limit", 0),
    ("report", "--inline", "--sort", "sym,srcline", "--limit", 0),
    ("report", "--wall", "--children", "--sort", "tid,sym", "--limit", 0),
    ("snapshot",),
    ("stat", "--by", "thread,cpu"),
    ("stat", "--by", "process"),
    ("export", "--format", "jsonl"),
    ("export", "--format", "folded", "--wall"),
    ("timeline", "--limit", 0),  # a session has more than its window to compare peaks with
    ("marks",),
]


def window(since_usec, until_usec):
    since, until = (f"@{usec // 10**6}.{usec % 10**6:06}" for usec in (since_usec, until_usec))
    return "--since", since, "--until", until


def ask_file(path, *question):
    return json.loads(run(BUILD / "perfctl", *question, "-i", path, "--json").stdout)


def assert_holds_only_its_window(path, *names):
    file = Snapshot(path)
    for name in OUTSIDE, "run_first", "spin_first":
        assert not re.findall(rb"[ -~]*%s[ -~]*" % name.encode(), file.text)
    for name in names:
        assert name.encode() in file.text
    assert file.samples and file.since_usec <= min(file.samples)
    assert max(file.samples) < file.until_usec
    assert len(file.samples) == ask_file(path, "report")["quality"]["samples"]
    assert all(file.since_usec <= since < until <= file.until_usec for since, until in file.spans)
    assert all(file.since_usec <= sum(ends) // 2 < file.until_usec for ends in file.intervals)
    return file


@pytest.fixture(scope="module")
def recorded(shared_daemon, tmp_path_factory):
    """A stopped session in three acts, of which the second is the window."""
    daemon, directory = shared_daemon, tmp_path_factory.mktemp("window")
    program = gcc(SOURCES / "puppet.c", directory / "server", "-g")
    plugin = shutil.copy(WORKLOADS / "plugin_one.so", directory / f"{OUTSIDE}.so")
    with Workload(program) as puppet, Workload("generator") as generator:
        jit_map = Path(f"/tmp/perf-{generator.pid}.map")
        pids = f"{puppet.pid},{generator.pid}"
        daemon.perfctl("attach", pids, "-F", 499, "--name", "acts", "--count", "--off-cpu")
        address = int(generator.ask("anonymous"))

        def act(name):
            """Returns when it ended. A query also ends the intervals of counts and of waits."""
            daemon.perfctl("mark", f"mark-{name}")
            with open(jit_map, "a") as file:
                file.write(f"{address:x} 40 JS:{name}\n")
            daemon.rows("acts")  # has the map read
            generator.ask("run", SPIN_MS)
            if OUTSIDE in name:
                puppet.ask("rename", 0, name.encode().hex())
                puppet.ask("first", SPIN_MS)
                puppet.ask("plugin", SPIN_MS, plugin)
                puppet.ask("child", SPIN_MS)
                puppet.ask("rename", 0, b"server".hex())
            puppet.ask("second", SPIN_MS)
            puppet.ask("kernel", SPIN_MS)
            daemon.rows("acts")
            return daemon.json("report", "acts")["window"]["until_usec"]

        try:
            since_usec = act(f"{OUTSIDE}-before")
            until_usec = act("inside")
            daemon.rows("acts")
            act(f"{OUTSIDE}-after")
            daemon.perfctl("stop", "acts")
        finally:
            jit_map.unlink(missing_ok=True)
    daemon.perfctl("snapshot", "acts", "-o", directory / "whole.perfd")
    return SimpleNamespace(
        daemon=daemon, whole=directory / "whole.perfd", window=window(since_usec, until_usec)
    )


def test_the_whole_session_has_all_that_a_window_must_leave_out(recorded):
    text = Snapshot(recorded.whole).text.decode(errors="replace")
    for name in "before", "after":
        assert all(f"{lead}{OUTSIDE}-{name}" in text for lead in ("JS:", "mark-"))
    assert f"/{OUTSIDE}.so" in text and "spin_first" in text


@pytest.mark.parametrize("source", ["session", "snapshot file", "copy of the directory"])
def test_the_file_holds_the_window_and_gives_the_sessions_answers(recorded, directory, source):
    daemon, path = recorded.daemon, directory / "part.perfd"
    origin = {
        "session": ["acts"],
        "snapshot file": ["-i", recorded.whole],
        "copy of the directory": ["-i", daemon.state_dir / "sessions/acts"],
    }[source]
    daemon.perfctl("snapshot", *origin, *recorded.window, "-o", path)
    names = "spin_second", "JS:inside", "mark-inside", "puppet.c", "vfs_read"
    file = assert_holds_only_its_window(path, *names)
    assert file.spans and file.intervals
    for question in QUESTIONS:
        theirs = daemon.json(*question, *origin, *recorded.window)
        assert ask_file(path, *question) == theirs, question


def test_a_task_that_ends_just_before_the_window_is_counted_without_its_name(
    daemon, puppet, directory
):
    session = daemon.attach(puppet, "--count")
    puppet.ask("rename", 0, OUTSIDE.encode().hex())
    child = int(puppet.ask("child", 20))
    puppet.ask("rename", 0, b"server".hex())
    since_usec = now_usec()
    puppet.ask("second", 300)
    daemon.perfctl("stop", session)
    options = *window(since_usec, now_usec()), "--by", "process"
    daemon.perfctl("snapshot", session, *options[:4], "-o", directory / "part.perfd")
    assert_holds_only_its_window(directory / "part.perfd", "server")

    expected = daemon.json("stat", session, *options)
    for row in expected["rows"]:
        row["comm"] = "[outside the window]" if row["pid"] == child else row["comm"]
    assert ask_file(directory / "part.perfd", "stat", *options[4:])["rows"] == expected["rows"]


def test_wall_time_has_no_stack_or_name_from_the_same_second_outside(daemon, puppet, directory):
    """Wall time is summed by the second, and no query ends that early here."""
    session = daemon.attach(puppet, "--off-cpu")
    orders = [("first", SPIN_MS), ("second", 2 * SPIN_MS), ("rename", 0, OUTSIDE.encode().hex())]
    for order in *orders, ("first", SPIN_MS):
        puppet.ask(*order)
    daemon.perfctl("stop", session)
    lines = json_lines(daemon.perfctl("export", session, "-f", "jsonl").stdout)
    times = [line["time_usec"] for line in lines if line["stack"][0]["sym"] == "spin_second"]
    options = window(times[0], times[-1])
    daemon.perfctl("snapshot", session, *options, "-o", directory / "part.perfd")
    assert assert_holds_only_its_window(directory / "part.perfd", "spin_second").spans
    answer = daemon.json("export", session, "--wall", *options)
    assert ask_file(directory / "part.perfd", "export", "--wall") == answer
    assert answer["events"][0]["total"] == pytest.approx(1000 * (times[-1] - times[0]), rel=0.01)


def test_the_file_of_a_rule_that_matched_nothing_says_so(daemon, directory):
    absent = f"absent-{os.getpid()}"
    daemon.perfctl("attach", "--comm", absent, "--name", "empty")
    wait_until(lambda: absent in daemon.perfctl("snapshot", "empty").stdout, "the rule is judged")
    daemon.perfctl("stop", "empty")
    told = daemon.perfctl("snapshot", "empty", "-o", directory / "empty.perfd").stdout
    assert absent in told and "idle" not in told
    expected = daemon.json("report", "empty")
    expected["quality"]["unmatched"].pop("candidates", None)  # of the tasks that run now
    assert ask_file(directory / "empty.perfd", "report") == expected


def test_a_triggers_snapshot_holds_only_its_window(daemon, puppet, directory):
    session = daemon.attach(puppet)
    puppet.ask("rename", 0, OUTSIDE.encode().hex())
    puppet.ask("first", SPIN_MS)
    puppet.ask("rename", 0, b"server".hex())
    quiet_usec = now_usec()
    while now_usec() < quiet_usec + 1_100_000:
        puppet.ask("second", SPIN_MS)
    daemon.perfctl("trigger", session, "--when", "cpu > 1%", "--before", "1s", "--after", "0s")

    def kept():
        puppet.ask("second", SPIN_MS)
        snapshots = daemon.json("trigger", "snapshots")["snapshots"]
        return [snapshot for snapshot in snapshots if snapshot["state"] == "kept"]

    first = wait_until(kept, "a snapshot is kept")[0]
    daemon.perfctl("trigger", "fetch", first["id"], "-o", directory / "kept.perfd")
    assert_holds_only_its_window(directory / "kept.perfd", "spin_second")


@needs_perf
def test_a_part_of_perf_data_and_of_its_snapshot_holds_only_that_part(directory):
    tools = Tools(directory)
    plugin = shutil.copy(WORKLOADS / "plugin_one.so", directory / f"{OUTSIDE}.so")
    orders = [f"rename 0 {OUTSIDE.encode().hex()}", "first 40", f"plugin 40 {plugin}"]
    orders += [f"rename 0 {b'server'.hex()}", "second 60"]
    path = tools.record("perf.data", "--call-graph", "dwarf", orders=orders)
    samples = tools.script(path, fields=",time")
    times = [sample.time_ns // 1000 for sample in samples if sample.sym == "spin_second"]
    options = window(times[0], times[-1])
    tools.perfctl("snapshot", "-i", path, "-o", directory / "whole.perfd")
    for source in path, directory / "whole.perfd":
        tools.perfctl("snapshot", "-i", source, *options, "-o", directory / "part.perfd")
        assert_holds_only_its_window(directory / "part.perfd", "spin_second")
        assert tools.report(directory / "part.perfd", "-g") == tools.report(path, "-g", *options)


@pytest.mark.parametrize("kind", [SAMPLES, SPANS, RECORDS], ids=["samples", "spans", "records"])
def test_damage_in_the_session_is_reported_by_its_file(recorded, directory, kind):
    copy = shutil.copytree(recorded.daemon.state_dir / "sessions/acts", directory / "acts")
    for path in copy.glob("slices/*"):
        data = bytearray(path.read_bytes())
        offsets = [at for at, found, *_ in blocks(bytes(data)) if found == kind]
        for at in offsets[:1]:
            data[at + BLOCK.size] ^= 0xFF
        path.write_bytes(data)
    run(BUILD / "perfctl", "snapshot", "-i", copy, "-o", directory / "damaged.perfd")
    damaged = 0
    for question in [("report",), ("snapshot",)] + [("report", "--wall")] * (kind != RECORDS):
        command = BUILD / "perfctl", *question, "--json", "-i"
        ours, theirs = (json.loads(run(*command, path).stdout)
                        for path in (directory / "damaged.perfd", copy))
        assert ours["quality"] == theirs["quality"] and ours["events"] == theirs["events"]
        damaged += ours["quality"]["damaged_blocks"]
    assert damaged


@pytest.mark.parametrize(
    "name, cure",
    [
        ("x.html", "perfctl flame"),
        ("x.SVG", "perfctl flame"),
        ("x.pb.gz", "perfctl export"),
        ("x.folded", "perfctl export"),
        ("x.json", "--json"),
        ("x.txt", "snapshot > FILE"),
        ("perf.data", ".perfd"),
        ("x.tar.gz", ".perfd"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(recorded, directory, name, cure):
    result = recorded.daemon.perfctl("snapshot", "acts", "-o", directory / name, status=2)
    assert name in result.stderr and cure in result.stderr and not list(directory.iterdir())


@pytest.mark.parametrize("name, cure", [("x.perfd", "perfctl snapshot"), ("x.png", "--format")])
def test_export_refuses_a_name_that_it_cannot_honour(recorded, directory, name, cure):
    result = recorded.daemon.perfctl("export", "acts", "-o", directory / name, status=2)
    assert cure in result.stderr and not list(directory.iterdir())
