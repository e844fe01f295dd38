"""A name that is no session's is a service of the session `host`, which here covers only the
test's own workloads."""

import contextlib
import os
import re
import shutil

import pytest

from harness import BUILD, WORKLOADS, Workload, run

ALICE = 4_100_000 + os.getpid()
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": []}


@pytest.fixture
def pids(daemon, directory):
    """Of root's `shop` and Alice's `cart`, which have both ended."""
    directory.chmod(0o755)
    for name in "shop", "cart":
        shutil.copy(WORKLOADS / "puppet", directory / name)
    with Workload(directory / "shop") as shop, Workload(directory / "cart", **AS_ALICE) as cart:
        daemon.attach(shop, "--pid", cart.pid, "--name", "host", "--count")
        daemon.perfctl("mark", "begin", "host")
        shop.ask("first", 100)
        cart.ask("second", 100)
    daemon.perfctl("stop", "host")
    return {"shop": shop.pid, "cart": cart.pid}


def test_every_query_finds_a_service_that_has_ended(daemon, directory, pids):
    assert daemon.samples_by("shop", "pid", "--since", "begin").keys() == {pids["shop"]}
    assert {stack[0] for stack, _ in daemon.stacks("cart")} == {"cart"}
    for query in "report", "timeline", "snapshot", "stat":
        assert "shop as the process name shop" in daemon.perfctl(query, "shop").stdout
    screen = daemon.perfctl("top", "shop", "--refreshes", 1).stdout
    assert "spin_second" not in screen and "shop as the process name" in " ".join(screen.split())
    assert "begin" in daemon.perfctl("marks", "shop").stdout
    sides = daemon.json("diff", "shop", "cart")
    assert [sides[side]["services"][0]["name"] for side in ("before", "after")] == ["shop", "cart"]
    with contextlib.chdir(directory):  # which has their programs
        assert daemon.json("diff", "shop", "cart")["before"]["services"]
    assert "Did you mean shop?" in daemon.perfctl("report", "shpo", status=1).stderr

    saved = directory / "saved.perfd"
    assert "the rest of" in daemon.perfctl("snapshot", "shop", "-o", saved, status=2).stderr
    daemon.perfctl("snapshot", "host", "-o", saved)
    mixed = daemon.json("diff", "cart", saved)["before"]["quality"]["samples"]
    assert mixed == daemon.samples_by("cart", "pid")[pids["cart"]]


def test_samples_and_counts_have_their_user(daemon, pids):
    rows = daemon.rows("host", "--sort", "pid,uid")
    assert {row["pid"]: row["uid"] for row in rows} == {pids["shop"]: 0, pids["cart"]: ALICE}
    counted = daemon.json("stat", "host", "--uid", ALICE, "--by", "process")["rows"]
    assert [row["pid"] for row in counted] == [pids["cart"]]


def test_an_ordinary_user_learns_nothing_of_host(daemon, directory, pids):
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    daemon.socket.chmod(0o666)
    for query in ("report", "cart"), ("report", "cart", "--at", "03:12"), ("top", "cart"):
        refusal = run(perfctl, *query, env=daemon.environment, status=1, **AS_ALICE).stderr
        assert "there is no session cart" in refusal and "host" not in refusal


def test_a_file_that_only_a_container_has_gives_lines_while_that_runs(daemon, directory):
    if run("sh", "-c", "unshare --mount true && echo may; true").stdout == "":
        pytest.skip("this machine allows no mount namespace")
    inside = directory / "inside"
    inside.mkdir()
    start = f"mount -t tmpfs x {inside} && cp {WORKLOADS}/puppet {inside} && exec {inside}/puppet"
    with Workload(shutil.which("unshare"), "--mount", "sh", "-c", start) as puppet:
        question = daemon.attach(puppet), "--sym", "spin_first", "--sort", "srcline"
        puppet.ask("first", 100)
        assert re.search(r"\.[ch]:\d+$", daemon.rows(*question)[0]["srcline"])
    assert "container that has ended" in str(daemon.json("report", *question)["quality"])
