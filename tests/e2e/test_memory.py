"""The sizes of processes and the stacks of resident memory, against what a workload took."""

import gzip
import re
from pathlib import Path

import pytest

from harness import ROOT, Workload, wait_until

MIB = 2**20
# A sampled page stands for this much. Each end of a run of pages can gain or lose one.
GROUP = MIB // 4


@pytest.fixture
def leaker(launch):
    return launch("leaker")


def held(daemon, *arguments):
    rows = daemon.json("report", "--memory", "--sort", "sym", *arguments)["events"][0]["rows"]
    return {row["sym"]: row["self"] for row in rows}


def status_bytes(pid, name, file="status"):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1]) * 1024


@pytest.mark.source("bpf")
def test_only_what_is_still_held_counts_however_it_was_taken(daemon, leaker):
    leaker.ask("leak", 20)
    session = daemon.attach(leaker, "--memory")
    for line in "leak 32", "huge 16", "grow 24", "read 8", "zero 16", "file 16", "fork":
        leaker.ask(line)
        held(daemon, session)  # so that the ring is drained, and the rest is a release
    leaker.ask("drop", 12)

    found = held(daemon, session)
    taken = {"leak_pages": 20, "take_huge_pages": 16, "grow_by_mremap": 24, "fill_by_read": 8}
    for function, mib in taken.items():
        assert found.pop(function) == pytest.approx(mib * MIB, abs=6 * GROUP), function
    assert sum(found.values()) <= 2 * GROUP, found

    balance = daemon.json("report", session, "--memory")["quality"]["balance"]
    anonymous = status_bytes(leaker.pid, "RssAnon")
    assert balance["anonymous_bytes"] == pytest.approx(anonymous, rel=0.02)
    assert balance["earlier_bytes"] == pytest.approx(20 * MIB, rel=0.15)
    assert balance["unexplained_bytes"] < 4 * MIB


@pytest.mark.source("bpf")
def test_a_leak_beside_a_hundred_times_its_churn_is_in_every_view(daemon, leaker, directory):
    session = daemon.attach(leaker, "--memory")
    leaker.ask("serve", 2, 4, 400)
    found = held(daemon, session)
    assert found["leak_block"] == pytest.approx(8 * MIB, rel=0.2)
    assert sum(found.values()) - found["leak_block"] <= 2 * GROUP

    saved = directory / "leak.perfd"
    daemon.perfctl("snapshot", session, "-o", saved)
    assert held(daemon, "-i", saved) == found
    assert sum(size for _, size in daemon.stacks(session, "--memory")) == sum(found.values())
    daemon.perfctl("export", session, "--memory", "-f", "pprof", "-o", directory / "leak.pb.gz")
    assert b"inuse_space" in gzip.decompress((directory / "leak.pb.gz").read_bytes())
    flame = daemon.perfctl("flame", session, "--memory", "-f", "svg", "-o", "-")
    assert "leak_block" in flame.stdout
    assert "still held" in daemon.perfctl("top", session, "--memory", "--refreshes", 1).stdout


@pytest.mark.source("perf")
def test_without_bpf_sampled_faults_stand_in(daemon, leaker):
    reply = daemon.json("attach", leaker.pid, "--memory")
    assert any("samples page faults" in warning for warning in reply["warnings"])
    leaker.ask("leak", 16)
    leaker.ask("drop", 8)
    # Each CPU's count is shared with all other tasks, which adds noise.
    assert held(daemon, reply["session"]["name"])["leak_pages"] == pytest.approx(8 * MIB, rel=0.5)


@pytest.mark.source("bpf")
def test_what_a_killed_python_service_held_can_be_asked_for(daemon):
    with Workload("/usr/bin/python3", ROOT / "tests/workloads/languages/hoarder.py") as service:
        session = daemon.attach(service, "--memory")
        service.ask(32, 0.01)
    daemon.wait_until_stopped(session)
    reply = daemon.json("report", session, "--memory")
    assert not reply["events"][0]["rows"]
    until = re.search(r"--until (\S+)", " ".join(reply["quality"]["warnings"]))[1]
    found = held(daemon, session, "--until", until)
    assert found["remember_order"] == pytest.approx(32 * MIB, rel=0.2), found
    assert "attach --heap" in daemon.perfctl("report", session, "--memory", "--until", until).stdout


def test_every_session_has_the_sizes_of_its_processes(daemon, leaker):
    session = daemon.attach(leaker)
    for name, when in ("large", "memory > 30MiB"), ("fast", "memory > 1MiB/s"), ("idle", "oom"):
        daemon.perfctl("trigger", session, "--name", name, "--when", when, "--after", "1ms")
    leaker.ask("leak", 48)
    leaker.ask("file", 16)

    process, = daemon.json("snapshot", session)["memory"]["processes"]
    anonymous = status_bytes(leaker.pid, "RssAnon")
    assert process["anonymous_bytes"] == pytest.approx(anonymous, rel=0.05)
    assert 15 * MIB < process["file_bytes"] < 24 * MIB
    assert "attach with --memory" in daemon.perfctl("report", session, "--memory", status=4).stderr

    def fired():
        return {row["name"] for row in daemon.json("trigger", "list")["triggers"] if row["firings"]}

    wait_until(lambda: fired() == {"large", "fast"}, "its size and its growth fire their triggers")
    leaker.ask("drop", 40)
    reply = daemon.json("timeline", session, "--memory")
    assert max(column["peak_bytes"] for column in reply["sizes"]) > 63 * MIB
    assert reply["sizes"][-1]["anonymous_bytes"] == pytest.approx(8 * MIB, abs=2 * MIB)
    assert "█ anonymous" in daemon.perfctl("timeline", session, "--memory").stdout
