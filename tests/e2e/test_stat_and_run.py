"""What perfctl itself does in stat and run: sessions of its own, commands, signals and formats."""

import contextlib
import csv
import io
import json
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, run, wait_until
from perf_tool import RECORD, needs_perf

BUSY = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"


def sessions(daemon):
    return daemon.call("List")["sessions"]


@contextlib.contextmanager
def running(daemon, *arguments):
    command = [BUILD / "perfctl", *map(str, arguments)]
    with subprocess.Popen(
        command,
        env=daemon.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A job in a script's background inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_run_exits_as_its_command_did_and_keeps_the_session(daemon, script, status):
    result = daemon.perfctl("run", "sh", "-c", f"echo hello; {script}", status=status)
    assert result.stdout == "hello\n"
    assert "Window" in result.stderr
    assert [(each["name"], each["state"]) for each in sessions(daemon)] == [("sh", "stopped")]


@pytest.mark.parametrize("command", ["run", "stat"])
def test_a_command_that_cannot_run_leaves_no_session(daemon, directory, command):
    assert "No such file" in daemon.perfctl(command, "--", directory / "none", status=127).stderr
    daemon.perfctl(command, "--", directory, status=126)
    assert sessions(daemon) == []


def test_a_command_does_not_run_unless_it_is_recorded(daemon, directory):
    daemon.perfctl("run", "-e", "no-such-event", "touch", directory / "ran", status=2)
    assert not (directory / "ran").exists()


@pytest.mark.parametrize(
    "probe", [("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"), ("ls", "/proc/self/fd")]
)
def test_a_command_starts_as_it_would_without_perfctl(daemon, probe):
    assert daemon.perfctl("run", "--", *probe).stdout == run(*probe).stdout


def test_run_leaves_sigint_to_its_command_and_passes_sigterm_on(daemon):
    with running(daemon, "run", "cat") as process:
        for line in "before\n", "after\n":
            process.stdin.write(line)
            process.stdin.flush()
            assert process.stdout.readline() == line
            process.send_signal(signal.SIGINT)
        process.terminate()
        assert process.wait(PATIENCE_S) == 128 + signal.SIGTERM


def test_stat_prints_and_removes_its_session_after_ctrl_c(daemon, puppet):
    with running(daemon, "stat", "-p", puppet.pid, "--interval", "10ms", "--json") as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        replies = [json.loads(line) for line in [first, *process.stdout]]
        assert process.wait(PATIENCE_S) == 0
    assert len(replies) >= 2
    assert sessions(daemon) == []


def test_live_intervals_sum_to_the_window_that_they_cover(daemon, puppet):
    name = daemon.attach(puppet, "--count")
    with running(daemon, "stat", name, "--interval", "20ms", "--json") as process:
        lines = [process.stdout.readline()]
        puppet.finish()
        wait_until(lambda: daemon.session(name)["state"] == "stopped", "the session ends")
        rows = [row for line in [*lines, *process.stdout] for row in json.loads(line)["rows"]]
        assert process.wait(PATIENCE_S) == 0
    assert [row["since_usec"] for row in rows[1:]] == [row["until_usec"] for row in rows[:-1]]
    (whole,) = daemon.call("Stat", session=name, since_usec=rows[0]["since_usec"])["rows"]
    parts = sum(row["counts"]["task-clock"]["value"] for row in rows)
    assert parts == whole["counts"]["task-clock"]["value"]


def test_csv_keeps_a_name_from_becoming_a_formula(daemon, directory):
    program = shutil.copy("/bin/sh", directory / '=1+1,"x"')
    text = daemon.perfctl("stat", "--csv", "--by", "thread", "--", program, "-c", BUSY).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["comm"] for row in rows} == {'\'=1+1,"x"'}
    assert all(None not in row and None not in row.values() for row in rows)


@needs_perf
def test_intervals_of_perf_data_are_the_windows_of_a_report(daemon, directory):
    path = directory / "perf.data"
    run(*RECORD, "-e", "cpu-clock", "-o", path, "--", "sh", "-c", BUSY)
    reply = daemon.json("stat", "-i", path, "--interval", "20ms")
    assert reply["estimated"] and len(reply["rows"]) > 1
    for row in reply["rows"][:5]:
        since, until = (f"@{row[key] / 1e6:.6f}" for key in ("since_usec", "until_usec"))
        (event,) = daemon.json("report", "-i", path, "--since", since, "--until", until)["events"]
        assert row["counts"]["task-clock"]["value"] == event["total"]
