"""Comparisons of workloads whose CPU time is known."""

import json
import shutil
import subprocess

import pytest

from harness import BUILD, WORKLOADS, Workload, run
from perf_tool import Tools, needs_perf
from web_page import Page, browser

FREQUENCY_HZ = 1999
# Milliseconds in spin_first and in spin_second. In all, the slower does 52% more.
USUAL, SLOWER = (300, 200), (300, 460)


def orders(plan):
    return [f"first {plan[0]}", f"second {plan[1]}"]


def by_name(reply):
    return {row["sym"]: row for row in reply["rows"]}


def assert_only_second_grew(reply):
    """The bounds leave room for the time that a hypervisor steals."""
    first, second = by_name(reply)["spin_first"], reply["rows"][0]
    assert second["sym"] == "spin_second" and second["changed"] and not first["changed"]
    assert second["total_percent"] == pytest.approx(130, abs=45)
    assert reply["whole"]["total_percent"] == pytest.approx(52, abs=20)


@pytest.fixture(scope="module")
def jobs(shared_daemon, tmp_path_factory):
    """Three runs as sessions and as files. The slower is another file, in another folder."""
    folder = tmp_path_factory.mktemp("diff")
    shutil.copy(WORKLOADS / "puppet", folder / "puppet-2")
    for name, program, plan in [
        ("old", WORKLOADS / "puppet", USUAL),
        ("again", WORKLOADS / "puppet", USUAL),
        ("new", folder / "puppet-2", SLOWER),
    ]:
        command = "run", "--name", name, "-F", FREQUENCY_HZ, "--stack-size", "4k", "--", program
        lines = "".join(f"{order}\n" for order in orders(plan)).encode()
        run(BUILD / "perfctl", *command, input=lines, env=shared_daemon.environment)
        shared_daemon.perfctl("snapshot", name, "-o", folder / f"{name}.perfd")
    return folder


def test_a_job_that_does_52_percent_more_reads_so_and_its_cause_comes_first(shared_daemon, jobs):
    reply = shared_daemon.json("diff", "old", "new", "--limit", 0)
    assert reply["basis"] == "total" and reply["whole"]["changed"]
    assert_only_second_grew(reply)
    for side, session in ("before", "old"), ("after", "new"):
        event = shared_daemon.json("report", session)["events"][0]
        assert reply["whole"][side]["total"] == event["total"]
        rate = event["total"] * 1e9 / reply[side]["recorded_ns"]
        assert reply["whole"][side]["rate"] == pytest.approx(rate)

    lines = shared_daemon.perfctl("diff", "old", "new").stdout.splitlines()
    assert lines[2].split()[:2] == ["Total", f"{reply['whole']['total_percent']:+.1f}%:"]
    assert lines[3].startswith("Rate") and lines[4].split()[:3] == ["Basis", "the", "total,"]
    assert lines[7].endswith("spin_second")


def test_two_runs_of_one_program_show_no_change(shared_daemon, jobs):
    """Time outside the spinners depends on how often the machine's other work preempts them."""
    options = "--sym", "spin_*", "--children", "--fail-above", "10%"
    result = shared_daemon.perfctl("diff", "old", "again", *options)
    assert "No row changed" in result.stdout and "within noise" in result.stdout


def test_fail_above_fails_for_growth_beyond_it_and_for_nothing_else(shared_daemon, jobs):
    failed = shared_daemon.perfctl("diff", "old", "new", "--fail-above", "10%", "--json", status=1)
    assert "over 10%" in failed.stderr and json.loads(failed.stdout)["regression"]["changed"]
    shared_daemon.perfctl("diff", "old", "new", "--fail-above", "150")
    shared_daemon.perfctl("diff", "new", "old", "--fail-above", "10%")
    shared_daemon.perfctl("diff", "old", "new", "--fail-above", 10, "--sym", "spin_first")


def test_sessions_and_files_give_one_answer_in_the_order_typed(shared_daemon, jobs):
    expected = shared_daemon.json("diff", "old", "new")["rows"]
    for operands in [
        ("old.perfd", "new.perfd"),
        ("-i", "old.perfd", "-i", "new.perfd"),
        ("-i", "old.perfd", "new"),
        ("old", "-i", "new.perfd"),
        ("old", "./new.perfd"),
    ]:
        command = BUILD / "perfctl", "diff", *operands, "--json"
        result = run(*command, cwd=jobs, env=shared_daemon.environment)
        assert json.loads(result.stdout)["rows"] == expected, operands


def test_keys_and_children_make_the_rows(shared_daemon, jobs):
    rows = by_name(shared_daemon.json("diff", "old", "new", "--children", "--limit", 0))
    assert rows["run_second"]["changed"] and not rows["run_first"]["changed"]
    grown, shrunk = shared_daemon.json("diff", "old", "new", "--sort", "dso", "--limit", 2)["rows"]
    assert (grown["dso"], shrunk["dso"]) == ("puppet-2", "puppet")
    assert "change_percent" not in grown and shrunk["change_percent"] == -100


@needs_perf
def test_perf_data_of_another_build_and_rate_is_matched_by_name(shared_daemon, jobs, directory):
    program = directory / "puppet"
    renaming = "--redefine-sym=spin_second=spin_second.constprop.0"
    subprocess.run(["objcopy", renaming, WORKLOADS / "puppet", program], check=True)
    path = Tools(directory).record("a", "-e", "cpu-clock", orders=orders(SLOWER), command=[program])
    reply = shared_daemon.json("diff", "old", path, "--sort", "dso,sym", "--limit", 0)
    assert reply["basis"] == "total" and reply["rows"][0]["dso"] == "puppet"
    assert_only_second_grew(reply)


def test_windows_of_one_session_are_compared_by_rate(shared_daemon):
    daemon, marks = shared_daemon, {}
    with Workload("puppet") as puppet:
        session = daemon.attach(puppet, "--name", "service", frequency_hz=FREQUENCY_HZ)
        for name, order in ("start", "first"), ("deploy", "second"), ("end", "vdso"):
            marks[name] = daemon.json("mark", name)["mark"]["time_usec"]
            puppet.ask(order, 200)
        daemon.perfctl("stop")
    deploy = marks["deploy"]

    def windows(*options):
        reply = daemon.json("diff", session, *options)
        assert reply["basis"] == "rate"
        return [tuple(reply[side]["window"].values()) for side in ("before", "after")]

    around = [(deploy - 150_000, deploy), (deploy, deploy + 150_000)]
    assert windows("--around", "deploy", "--for", "150ms") == around
    assert windows("--at", "deploy", "--for", "150ms") == around
    assert windows("--at", "deploy", "--for", "150ms", "--against", "start")[0] == (
        marks["start"],
        marks["start"] + 150_000,
    )
    rows = daemon.json("diff", session, "--around", "deploy", "--sym", "spin_*")["rows"]
    assert [row["sym"] for row in rows[:2]] == ["spin_second", "spin_first"]
    early = "--until", "start", "--for", "1h"
    assert "before: nothing" in daemon.perfctl("diff", session, *early, status=4).stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["old"], "say what to compare"),
        (["old", "new", "--around", "now"], "one recording"),
        (["old", "--around", "now", "--last", "1m"], "only --for"),
        (["old", "--around", "nowhere"], "--around: "),
        (["old", "new", "-i", "third"], "two recordings"),
        (["old", "new", "-o", "x.svg"], ".html"),
        (["old", "new", "--fail-above", "lots"], "not a percentage"),
    ],
)
def test_wrong_usage_is_explained(shared_daemon, jobs, arguments, words):
    assert words in shared_daemon.perfctl("diff", *arguments, status=2).stderr


def test_the_flame_graph_colours_what_the_table_says_has_changed(shared_daemon, jobs):
    reply = shared_daemon.json("diff", "old", "new", "--children", "-o", jobs / "diff.html")
    with browser("chromium") as driver:
        page = Page(driver, jobs / "diff.html")
        for _ in "top down", "inverted":
            red, _, blue = page.colour("spin_second")
            assert red > blue + 50 and "within noise" not in page.hover("spin_second")
            red, _, blue = page.colour("spin_first")
            assert abs(red - blue) < 30 and "within noise" in page.hover("spin_first")
            page.press("i")
        change = by_name(reply)["spin_second"]["change_percent"]
        shown = page.hover("spin_second").split("Change ▲ ")[1]
        assert float(shown.rstrip("%")) == pytest.approx(change, abs=0.06)
        for side in "before", "after":
            page.click(f"#widths-{side}")
            assert page.box("all")["amount"] == reply["whole"][side]["total"]
        assert page.text("#title") == "old → new"
        assert page.texts("#changes button")[0].split()[::2] == ["▲", "spin_second"]
        page.click("button", "Changes")
        assert page.texts(".name")[0] == "spin_second" and "▲" in page.texts("tbody tr")[0]
