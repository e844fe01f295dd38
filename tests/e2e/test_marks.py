"""A mark's name stands for its time."""

import json
import os

import pytest

from harness import BUILD, WORKLOADS, VarlinkError, now_usec, run, wait_until

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def mark(daemon, *arguments):
    return daemon.json("mark", *arguments)["mark"]["time_usec"]


def test_marks_divide_a_recording_after_a_crash_and_in_a_snapshot_file(daemon, puppet, directory):
    session = daemon.attach(puppet)
    mark(daemon, "outside")
    start = mark(daemon, "start")
    puppet.ask("first", 100)
    before = now_usec()
    deploy = mark(daemon, " Deploy ", session)
    assert before <= deploy <= now_usec()
    puppet.ask("second", 100)
    end = mark(daemon, "end")
    daemon.rows(session)
    daemon.kill()
    daemon.start()

    path = directory / "incident.perfd"
    daemon.perfctl("snapshot", session, "--since", "start", "--until", "end", "-o", path)
    for source in session, f"--input={path}":
        earlier = daemon.samples_by(source, "sym", "--until", "deploy")
        later = daemon.samples_by(source, "sym", "--at", "DEPLOY", "--for", "1h")
        assert "spin_first" in earlier and "spin_second" not in earlier
        assert "spin_second" in later and "spin_first" not in later
    assert json.loads(run(BUILD / "perfctl", "marks", "-i", path, "--json").stdout)["marks"] == [
        {"name": "start", "time_usec": start},
        {"name": "Deploy", "time_usec": deploy},
        {"name": "end", "time_usec": end},
    ]


def test_a_repeated_name_means_the_latest_and_a_mistyped_one_is_guessed(daemon, puppet):
    session = daemon.attach(puppet)
    first, second = mark(daemon, "deploy"), mark(daemon, "deploy")
    window = daemon.json("report", session, "--since", "deploy~1", "--until", "deploy")["window"]
    assert window == {"since_usec": first, "until_usec": second}
    listed = daemon.perfctl("marks").stdout.splitlines()[1:]
    assert [line.split()[-1] for line in listed] == ["deploy~1", "deploy"]
    for typed, words in [
        ("delpoy", "--since: there is no mark 'delpoy'; did you mean 'deploy'?"),
        ("deploy~2", "the earliest mark 'deploy' is 'deploy~1'"),
        ("25:00", "is not a time"),
        ("noon", "Nor is it a mark"),
    ]:
        assert words in daemon.perfctl("report", "--since", typed, status=2).stderr


def test_a_name_that_could_not_be_typed_as_a_time_is_refused(daemon, puppet):
    daemon.attach(puppet)
    for name in "now", "03:12", "10m ago", " ", "x" * 129, "a\x1b[2Jb", "two\nlines", "a~1":
        assert "\x1b" not in daemon.perfctl("mark", name, status=2).stderr
    for name in "chicago", "1.2.3", "x" * 128, "部署 'it'":
        time_usec = mark(daemon, name)
        assert daemon.json("report", "--since", name)["window"]["since_usec"] == time_usec


def test_a_stopped_session_is_marked_only_at_a_time_that_it_holds(daemon, puppet):
    session = daemon.attach(puppet)
    during = now_usec()
    daemon.perfctl("stop", session)
    assert "--at" in daemon.perfctl("mark", "late", status=4).stderr
    assert mark(daemon, "found", "--at", f"@{during // 10**6}.{during % 10**6:06}") == during
    assert mark(daemon, "again", "--at", "found") == during
    for time_usec in 1, now_usec():
        with pytest.raises(VarlinkError, match="NoData"):
            daemon.call("Mark", name="outside", time_usec=time_usec)


def test_a_new_build_of_a_program_leaves_one_mark_at_its_start(daemon, launch, directory):
    path = directory / f"shop{os.getpid()}"

    def install(contents):
        path.unlink(missing_ok=True)
        path.write_bytes(contents)
        path.chmod(0o755)

    program = bytearray((WORKLOADS / "puppet").read_bytes())
    install(program)
    old = launch(path)
    daemon.perfctl("attach", "--comm", path.name, "-F", 999, "--name", "shop")
    old.ask("first", 50)
    daemon.rows("shop")
    note = b"\x03\0\0\0GNU\0"  # which the build id follows
    program[program.index(note) + len(note)] ^= 1
    install(program)
    before = now_usec()
    new = [launch(path), launch(path)]
    after = now_usec()
    for process in new:
        process.ask("first", 50)
    (deploy,) = wait_until(lambda: daemon.json("marks", "shop")["marks"], "the deploy is marked")
    assert deploy["name"].startswith("deploy:") and before <= deploy["time_usec"] <= after
