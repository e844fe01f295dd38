"""Ordinary users of the installed service, whose own user is not root either."""

import grp
import json
import os

import pytest

from harness import Workload, run

MEMBER, OUTSIDER = 2001, 2002


def credentials(uid):
    groups = [grp.getgrnam("perfd").gr_gid] if uid == MEMBER else []
    return {"user": uid, "group": uid, "extra_groups": groups}


def perfctl(uid, *arguments, status=0):
    result = run("perfctl", *arguments, "--json", status=status, **credentials(uid))
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture
def own():
    with Workload("puppet", **credentials(MEMBER)) as workload:
        yield workload


def test_a_user_outside_the_group_is_told_to_join_it():
    assert "join the group perfd" in perfctl(OUTSIDER, "list", status=1)


def test_a_member_cannot_read_the_whole_machine():
    assert perfctl(MEMBER, "list")["sessions"] == []
    for name in ("host",), ("init.scope",), ():
        assert "no session" in perfctl(MEMBER, "report", *name, status=1)


def test_a_member_records_their_own_process_and_sees_no_kernel(service, own):
    perfctl(MEMBER, "attach", own.pid)
    own.ask("first", 300)
    own.ask("kernel", 300)
    rows = perfctl(MEMBER, "report", "--children", "--limit", 0)["events"][0]["rows"]
    assert {"main", "spin_first", "run_in_kernel"} <= {row["sym"] for row in rows}
    assert {row["sym"] for row in rows if row["dso"].startswith("[kernel")} == {"[kernel]"}
    run("ls", "/var/lib/perfd", status=2, **credentials(MEMBER))


def test_a_member_reaches_nothing_of_others(service, own, puppet):
    roots = service.attach(puppet, frequency_hz=19)
    assert "ptrace" in perfctl(MEMBER, "attach", puppet.pid, status=1)
    assert "no session" in perfctl(MEMBER, "stop", roots, status=1)
    perfctl(MEMBER, "attach", "--all")
    puppet.ask("first", 200)
    own.ask("second", 200)
    pids = {row["pid"] for row in perfctl(MEMBER, "report", "--sort", "pid")["events"][0]["rows"]}
    others = puppet.pid, os.getpid(), service.call("Status")["pid"]
    assert own.pid in pids and pids.isdisjoint(others)


def test_a_member_has_a_quota(service, own):
    assert "user-max-frequency" in perfctl(MEMBER, "attach", own.pid, "-F", 1001, status=1)
    for _ in range(8):
        perfctl(MEMBER, "attach", own.pid, "-F", 1, "--stacks", "none")
    assert "user-sessions" in perfctl(MEMBER, "attach", own.pid, status=1)
