"""The processes that decode runtimes, and whose names they may give. Python stands for all."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, Workload, open_files, run, wait_until
from languages import need_bpf

PYTHON = "/usr/bin/python3"
ALICE = 3_100_000 + os.getpid()
SCRIPT = """
import os, sys, time
def spin():
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        sum(range(1000))
def first(): spin()
def second(): spin()
def become(): os.setuid(%d)
print("ready", flush=True)
for line in sys.stdin:
    print(globals()[line.strip()](), flush=True)
""" % ALICE
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": [], "cwd": "/"}


@pytest.fixture(autouse=True)
def with_bpf(daemon):
    need_bpf(daemon)


def readers(daemon):
    """The ids of those that live."""
    tasks = Path(f"/proc/{daemon.process.pid}/task")
    found = set()
    for children in tasks.glob("*/children"):
        try:
            pids = children.read_text().split()
            found |= {
                int(pid) for pid in pids
                if b"--read-runtimes" in Path(f"/proc/{pid}/cmdline").read_bytes()
            }
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def memories_of(reader):
    return {int(path.split("/")[2]) for path in open_files(reader) if path.endswith("/mem")}


def functions(daemon, session, *options):
    return {row["sym"] for row in daemon.rows(session, "--children", "--sort", "sym", *options)}


def test_each_user_has_a_reader_without_privileges_for_as_long_as_needed(daemon):
    command = PYTHON, "-c", SCRIPT
    with Workload(*command) as roots, Workload(*command, **AS_ALICE) as hers:
        session = daemon.json("attach", f"{roots.pid},{hers.pid}", "-F", 499)["session"]["name"]
        roots.ask("first")
        hers.ask("second")
        assert {"first", "second"} <= functions(daemon, session)
        found = readers(daemon)
        assert sorted(map(sorted, map(memories_of, found))) == sorted([[roots.pid], [hers.pid]])
        for reader in found:
            lines = Path(f"/proc/{reader}/status").read_text().splitlines()
            status = dict(line.split(":\t") for line in lines if ":\t" in line)
            assert (int(status["CapEff"], 16), status["Seccomp"]) == (0, "2")
        daemon.perfctl("stop", session)
        wait_until(lambda: not readers(daemon), "the readers have ended")


def test_a_process_that_changes_user_goes_to_that_users_reader(daemon):
    with Workload(PYTHON, "-c", SCRIPT) as server:
        session = daemon.attach(server)
        (roots,) = wait_until(lambda: readers(daemon), "it has a reader")
        server.ask("become")

        def has_moved():
            server.ask("first")
            daemon.call("Report", session=session)
            return any(memories_of(reader) for reader in readers(daemon) - {roots})

        wait_until(has_moved, "another reader has it")
        server.ask("second")
        assert "second" in functions(daemon, session)
        wait_until(lambda: not memories_of(roots), "root's reader has let it go")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.mostly_waits
def test_a_reader_that_dies_or_hangs_is_replaced_and_the_answer_says_so(daemon, number):
    with Workload(PYTHON, "-c", SCRIPT) as server:
        session = daemon.attach(server)
        (reader,) = wait_until(lambda: readers(daemon), "it has a reader")
        os.kill(reader, number)
        server.ask("first")
        text = daemon.perfctl("report", session).stdout
        assert "complete" not in text and ("failed" in text or "blocked" in text), text

        def is_named():
            server.ask("second")
            return "second" in functions(daemon, session)

        wait_until(is_named, "a new reader names its frames")


def test_a_process_in_namespaces_of_its_own_under_another_name_is_named(daemon, directory):
    """Its program exists only in its own mounts."""
    script = f"mount -t tmpfs none {directory} && cp -L {PYTHON} {directory}/app"
    script += f' && PYTHONHOME=/usr exec {directory}/app -c "$0"'
    unshare = shutil.which("unshare"), "-mpf", "--mount-proc"
    with Workload(*unshare, "sh", "-c", script, SCRIPT) as box:
        session = daemon.attach(box)

        def is_named():
            box.ask("first")
            return "first" in functions(daemon, session)

        wait_until(is_named, "its runtime is recognised")


def test_an_ordinary_user_gets_the_names_of_their_own_process(daemon, directory):
    directory.chmod(0o755)
    daemon.socket.chmod(0o666)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    with Workload(PYTHON, "-c", SCRIPT, **AS_ALICE) as server:
        run(perfctl, "attach", server.pid, "-F", 499, env=daemon.environment, **AS_ALICE)
        server.ask("first")
        reply = run(perfctl, "report", "--json", env=daemon.environment, **AS_ALICE).stdout
        assert json.loads(reply)["events"][0]["rows"][0]["sym"] == "spin"


@pytest.mark.parametrize("setting, cause", [("bpf", "BPF"), ("runtimes", "runtimes = no")])
def test_when_turned_off_the_answer_says_that_frames_are_missing(daemon, setting, cause):
    daemon.stop()
    daemon.config.write_text(f"[daemon]\n{setting} = no\n")
    daemon.start()
    with Workload(PYTHON, "-c", SCRIPT) as server:
        session = daemon.attach(server)
        server.ask("first")
        text = daemon.perfctl("report", session).stdout
        assert cause in " ".join(text.split()) and "complete" not in text
        assert "first" not in functions(daemon, session)
