"""A snapshot file answers as its session did, with no daemon, no root and no binaries."""

import json
import shutil

import pytest

from harness import BUILD, WORKLOADS, Daemon, Workload, now_usec, run

QUESTIONS = [
    ("report", "--children", "-g", "--limit", 0),
    ("snapshot",),
    ("stat", "--by", "thread,cpu"),
    ("export", "--format", "folded"),
]


def instant(usec):
    return f"@{usec // 10**6}.{usec % 10**6:06}"


@pytest.fixture
def saved(directory):
    """The file, and what the session said of its window."""
    program, path = shutil.copy(WORKLOADS / "puppet", directory), directory / "incident.perfd"
    with Daemon(directory) as daemon, Workload(program) as puppet:
        session = daemon.attach(puppet, "--count")
        puppet.ask("first", 100)
        daemon.rows(session)
        window = "--since", instant(now_usec())
        puppet.ask("second", 100)
        daemon.rows(session)  # which starts an interval of counts that is all in the window
        puppet.ask("second", 100)
        daemon.perfctl("stop", session)
        daemon.perfctl("snapshot", session, *window, "-o", path)
        answers = [daemon.json(*question, session, *window) for question in QUESTIONS]
        daemon.perfctl("snapshot", session, "--pid", 1, "-o", directory / "no", status=2)
        assert not (directory / "no").exists()
    shutil.rmtree(daemon.state_dir)
    (directory / "puppet").unlink()
    return path, answers


def test_a_snapshot_file_gives_the_answers_of_its_window(saved, directory):
    path, answers = saved
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    directory.chmod(0o755)
    path.chmod(0o644)
    for question, answer in zip(QUESTIONS, answers):
        told = run(perfctl, *question, "-i", path, "--json", user=65534, cwd=directory)
        assert json.loads(told.stdout) == answer
    assert "spin_second" in answers[-1]["data"] and "spin_first" not in answers[-1]["data"]
    assert not answers[1]["threads"][0]["exited"]
    assert answers[2]["rows"] and not answers[2]["estimated"]
    run(perfctl, "report", "-i", path, "--until", instant(answers[0]["window"]["since_usec"]),
        status=4)


def test_a_cut_or_damaged_snapshot_file_says_so(saved):
    path, _ = saved
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in run(BUILD / "perfctl", "report", "-i", path, status=1).stderr

    path.write_bytes(whole[:70] + bytes([whole[70] ^ 0xFF]) + whole[71:])
    quality = json.loads(run(BUILD / "perfctl", "report", "-i", path, "--json").stdout)["quality"]
    assert quality["damaged_blocks"] > 0
