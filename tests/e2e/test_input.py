"""What people paste or expect on the command line: times, names and several sessions."""

import json
import os

import pytest

from harness import Daemon, VarlinkError, assert_whole, now_usec, run, wait_until

NAME = f"named{os.getpid()}"

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def states(daemon):
    return {session["name"]: session["state"] for session in daemon.call("List")["sessions"]}


def test_a_name_attaches_to_the_processes_that_have_it(daemon, puppet, launch):
    other = launch("puppet")
    puppet.ask("rename", 0, NAME.encode().hex())
    result = daemon.perfctl("attach", NAME, "-F", 499, "--json")
    session = json.loads(result.stdout)["session"]
    assert (session["name"], session["comms"]) == (NAME, [NAME])
    assert "as a process name" in result.stderr
    puppet.ask("first", 100)
    other.ask("first", 100)
    assert_whole(daemon.stacks(NAME), "main", "spin_first")
    assert daemon.samples_by(NAME, "pid").keys() == {puppet.pid}

    mixed = daemon.json("attach", f"{other.pid},\u00a0{NAME}")["session"]
    assert (mixed["pids"], mixed["comms"], mixed["processes"]) == ([other.pid], [NAME], 2)


def test_a_name_that_nothing_has_is_refused_with_the_nearest(daemon, puppet):
    puppet.ask("rename", 0, NAME.encode().hex())
    said = daemon.perfctl("attach", NAME.replace("named", "nmaed"), status=2).stderr
    assert f"the nearest: '{NAME}'" in said and states(daemon) == {}


def test_stop_and_remove_go_on_after_a_failure(daemon, puppet):
    for name in "abcd":
        daemon.attach(puppet, "--name", name)
    result = daemon.perfctl("stop", "a", "nope", "b", status=1)
    assert "Stopped a" in result.stdout and "Stopped b" in result.stdout and "nope" in result.stderr
    assert states(daemon) == {"a": "stopped", "b": "stopped", "c": "recording", "d": "recording"}

    lines = daemon.perfctl("remove", "a,c", "b", "--json").stdout.splitlines()
    assert [json.loads(line)["session"]["name"] for line in lines] == ["a", "c", "b"]
    daemon.perfctl("stop", "", status=2)
    assert states(daemon) == {"d": "recording"}
    daemon.perfctl("remove", "nope", "d", status=1)
    assert states(daemon) == {}


def test_without_a_daemon_several_sessions_give_one_error(directory):
    assert Daemon(directory).perfctl("stop", "a", "b", status=3).stderr.count("perfctl: ") == 1


def test_what_date_prints_is_the_same_instant(daemon, puppet):
    session = daemon.attach(puppet)
    second = daemon.session(session)["since_usec"] // 10**6 + 1
    wait_until(lambda: now_usec() > second * 10**6, "that second has begun")
    formats = [[], ["-u"], ["-R"], ["-Iseconds"], ["-Ins"], ["+%s"], ["+[%d/%b/%Y:%T %z]"]]
    for zone in "UTC0", "<+0545>-5:45", "EST5EDT,M3.2.0,M11.1.0":
        for options in formats:
            text = run("date", "-d", f"@{second}", *options, env={"TZ": zone}).stdout
            mark = daemon.json("mark", "then", session, "--at", text)["mark"]
            assert mark["time_usec"] == second * 10**6, text
    syslog = run("date", "-d", f"@{second}", "+%b %e %T %z", env={"TZ": "UTC0"}).stdout
    assert daemon.json("report", session, "--at", syslog)["window"]["since_usec"] == second * 10**6


def test_a_length_under_a_second_is_refused_but_a_stored_one_stays(daemon, puppet):
    daemon.attach(puppet)
    for length in "200ms", "1us":
        said = daemon.perfctl("trigger", "--when", f"cpu > 9 cores for {length}", status=2).stderr
        assert "the least is 'for 1s'" in said
    with pytest.raises(VarlinkError, match="for 1s"):
        daemon.call("Trigger", when="cpu > 9 cores for 999ms")
    daemon.call("Trigger", when="cpu > 9 cores for 1s")
    daemon.stop()
    stored = daemon.state_dir / "triggers.json"
    stored.write_text(stored.read_text().replace("for 1s", "for 0.2s"))
    daemon.start()
    assert [trigger["state"] for trigger in daemon.call("Triggers")["triggers"]] == ["armed"]
