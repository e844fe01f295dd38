"""Reading wall time: what a wait is called, which waits are for work, and who ended each."""

import contextlib
import glob
import gzip
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE_S, Workload, run, wait_until

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin/pgbench"), default="").removesuffix("pgbench")
SECRET = "hunter2"


@pytest.fixture
def holders(launch):
    """Once its threads have started, and wait."""
    workload = launch("holders")
    tasks = list(Path(f"/proc/{workload.pid}/task").iterdir())
    wait_until(lambda: all(") S " in (task / "stat").read_text() for task in tasks), "all sleep")
    return workload


def overview_of(daemon, *arguments):
    return daemon.json("report", *arguments, "--wall", "--limit", 0)["overview"]


def waits_in(overview, caller):
    return [entry for entry in overview["activities"] if entry["callers"][:1] == [caller]]


def test_the_overview_names_a_wait_and_sums_those_for_work(daemon, holders):
    session = daemon.attach(holders, "--off-cpu")
    truth_ns = json.loads(holders.ask("rounds", 2, 120))
    daemon.perfctl("stop", session)
    reply = daemon.json("report", session, "--wall", "--limit", 0)
    overview, (event,) = reply["overview"], reply["events"]

    (wait,) = (entry for entry in waits_in(overview, "take_order") if entry["state"] == "blocked")
    assert wait["call"] == "pthread_mutex_lock" and wait["group"] == "busy"
    assert wait["total"] == pytest.approx(sum(truth_ns.values()), rel=0.1)
    (pool,) = waits_in(overview, "next_job")
    assert (pool["state"], pool["threads"], pool["comm"]) == ("idle", 8, "pool")

    assert sum(entry["total"] for entry in overview["activities"]) == event["total"]
    assert sum(row["self"] for row in event["rows"]) == event["total"]
    assert sum(row["idle"] for row in event["rows"]) == overview["idle"] >= pool["total"]
    text = daemon.perfctl("report", session, "--wall").stdout
    assert "take_order" in text and "pthread_cond_wait" not in text and "--idle" in text
    assert "pthread_cond_wait" in daemon.perfctl("report", session, "--idle").stdout
    assert "Idle" in daemon.perfctl("report", session, "--wall", "--sort", "comm").stdout
    daemon.perfctl("report", session, "--idle", "--sort", "comm", status=2)


def test_a_timeline_names_the_wait_of_a_peak(daemon, holders):
    session = daemon.attach(holders, "--off-cpu")

    def recorded_ns():
        return daemon.json("report", session)["recorded_ns"]

    wait_until(lambda: recorded_ns() > 10**9, "a quiet second is recorded")
    holders.ask("rounds", 1, 250)
    busy_ns = recorded_ns()
    wait_until(lambda: recorded_ns() > busy_ns + 10**9, "another is")
    daemon.perfctl("stop", session)

    options = session, "--wall", "--interval", "100ms", "--tid", holders.pid
    timeline = daemon.json("timeline", *options)
    findings = timeline["findings"] + timeline["usual"]
    (peak,) = (p for p in timeline["peaks"] if findings[p["finding"]]["kind"] == "wait")
    assert findings[peak["finding"]]["sym"] == "take_order"
    leader = peak["functions"][0]
    assert (leader["call"], leader["sym"]) == ("pthread_mutex_lock", "take_order")
    assert peak["average"] == pytest.approx(1e9, rel=0.25)
    columns = timeline["columns"]
    all_ns = sum(column[key] for column in columns for key in ("running", "runnable", "blocked"))
    assert all_ns == timeline["events"][0]["total"]
    assert "pthread_mutex_lock in take_order" in daemon.perfctl("timeline", *options).stdout
    with_idle = daemon.json("timeline", *options, "--idle")["columns"]
    assert with_idle[2]["total"] > 0.9e8 > 10 * columns[2]["total"]


@pytest.mark.parametrize("rounds, unit_msec", [(12, 20), (1, 700)])
@pytest.mark.source("bpf")
def test_two_holders_of_a_mutex_have_their_shares(daemon, holders, rounds, unit_msec):
    session = daemon.attach(holders, "--off-cpu")
    truth_ns = json.loads(holders.ask("rounds", rounds, unit_msec))
    waits = waits_in(overview_of(daemon, session), "take_order")
    (wait,) = (entry for entry in waits if entry["state"] == "blocked")
    wakers = {waker.get("waker_comm"): waker for waker in wait["wakers"]}
    rows = daemon.rows(session, "--sort", "waker", "--under", "take_order")
    rows = {row.get("waker_comm"): row for row in rows}
    text = daemon.perfctl("report", session, "--wall").stdout
    stacks = daemon.stacks(session, "--wakers", "--under", "take_order")

    # The workload's clock runs on while the thread, once woken, waits for a CPU.
    (waiter,) = daemon.rows(session, "--wall", "--sort", "tid", "--under", "take_order")
    slack_ns = waiter["runnable"]
    for name, function in ("indexer", "rebuild"), ("auditor", "audit"):
        true_ns = pytest.approx(truth_ns[name], abs=0.1 * truth_ns[name] + slack_ns)
        assert wakers[name]["total"] == true_ns and rows[name]["self"] == true_ns
        assert (rows[name]["waker_pid"], rows[name]["waker_sym"]) == (holders.pid, function)
        with open(f"/proc/{holders.pid}/task/{rows[name]['waker_tid']}/comm") as comm:
            assert comm.read() == name + "\n"
        assert f"{name} {holders.pid}/" in text and f"pthread_mutex_unlock in {function}" in text
        own = [(s, usec) for s, usec in stacks if f"[blocked];[woken by];{name};" in ";".join(s)]
        assert 1000 * sum(usec for _, usec in own) == true_ns
        assert all(function in stack for stack, _ in own)
    assert not any("bpf_" in frame for stack, _ in stacks for frame in stack)
    pool = daemon.rows(session, "--sort", "waker", "--comm", "pool")
    assert [row["waker"] for row in pool] == ["[still waiting]"]


@pytest.mark.source("bpf")
def test_titles_stay_out_of_what_leaves_unless_asked_for(daemon, directory):
    with Workload("holders", f"--password={SECRET}") as holders:
        session = daemon.attach(holders, "--off-cpu")
        holders.ask("rounds", 2, 20)
        daemon.perfctl("stop", session)
    row = daemon.rows(session, "--wall", "--sort", "title")[0]
    assert row["title"].endswith(SECRET)

    path = directory / "out"
    for options in (), ("--titles",):
        for name in "folded", "script", "jsonl", "pprof", "html", "svg":
            daemon.perfctl("export", session, "--wakers", "-f", name, "-o", path, *options)
            data = gzip.decompress(path.read_bytes()) if name == "pprof" else path.read_bytes()
            assert (SECRET.encode() in data) == bool(options), name
        daemon.perfctl("snapshot", session, "-o", path, *options)
        text = daemon.perfctl("report", "-i", path, "--sort", "title,waker").stdout
        assert (SECRET in text) == bool(options) != ("--titles" in text)
    changes = daemon.json("diff", "-i", path, session, "--wall", "--sort", "title")["rows"]
    (change,) = (change for change in changes if change["title"] == row["title"])
    assert change["before"] == change["after"]


@contextlib.contextmanager
def postgres(directory):
    """Yields a server of its own, and the arguments that connect to it."""
    directory.chmod(0o711)
    home = directory / "postgres"
    home.mkdir()
    os.chown(home, 65534, 65534)
    user = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": home}
    run(POSTGRES + "initdb", "--no-sync", "-A", "trust", "-U", "app", home / "data", **user)
    command = POSTGRES + "postgres", "-D", home / "data", "-k", home, "-h", ""
    connection = "-h", str(home), "-U", "app"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **user) as server:
        try:
            ready = POSTGRES + "pg_isready", "-q", *connection
            wait_until(lambda: subprocess.call(ready) == 0, "PostgreSQL accepts connections")
            yield server, (*connection, "postgres")
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait(PATIENCE_S)


@pytest.mark.skipif(not POSTGRES, reason="postgresql is not installed")
@pytest.mark.source("bpf")
def test_one_report_names_the_holder_of_a_table_lock(daemon, directory):
    with postgres(directory) as (server, connection):

        def sql(*statements):
            options = (word for statement in statements for word in ("-c", statement))
            return run(POSTGRES + "psql", "-XqAt", *options, *connection).stdout.split()

        run(POSTGRES + "pgbench", "-i", "-s", 4, "-I", "dtGp", *connection)
        session = daemon.attach(server, "--off-cpu", frequency_hz=99)
        command = POSTGRES + "pgbench", "-n", "-c", "4", "-T", str(PATIENCE_S), *connection
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as bench:
            try:
                count = "select count(*) > 300 from pgbench_history"
                wait_until(lambda: sql(count) == ["t"], "pgbench is under way")
                (holder,) = sql("begin", "lock table pgbench_accounts", "select pg_backend_pid()",
                                "select pg_sleep(5)", "commit")
            finally:
                bench.terminate()
        reply = daemon.json("report", session, "--wall")
        text = daemon.perfctl("report", session, "--wall").stdout

    wait = reply["overview"]["activities"][0]
    assert wait["callers"][0] == "ProcSleep" and wait["total"] > 4 * 4.5e9
    waker = wait["wakers"][0]
    # The first second of each wait ends with the timer of the check for deadlocks.
    assert waker["waker_pid"] == int(holder) and waker["total"] > 4 * 3.5e9
    assert waker["waker_title"].startswith("postgres: app postgres")
    assert "ProcSleep" in text.split("Called from\n")[1].split("\n")[0]
    assert f"postgres {holder} " in text and waker["waker_sym"] in text
    (weight,) = reply["quality"]["weights"]
    assert weight["truncated"] <= 0.01 * weight["total"]
