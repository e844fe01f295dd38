"""An empty answer says what did not match and what would, and is never called complete or idle."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

import promises
from harness import Workload, wait_until
from perf_tool import Tools, needs_perf

VIEWS = ["report", "snapshot", "timeline", "explain", "top --refreshes 1 --last 1h", "stat"]
VIEWS += ["stat --by thread", "flame -f svg -o /dev/null", "export", "diff"]
NO_SUCH_ID = 2**22 + 1


@pytest.fixture(scope="module")
def recording(shared_daemon, tmp_path_factory):
    """The session "busy", of two processes, and two copies of its snapshot file."""
    home = tmp_path_factory.mktemp("empty")
    with Workload("puppet") as one, Workload("puppet") as two:
        two.ask("rename", 0, b"other".hex())
        shared_daemon.perfctl("attach", f"{one.pid},{two.pid}", "-F", 499, "--name", "busy")
        one.ask("first", 100)
        two.ask("second", 100)
        shared_daemon.perfctl("stop", "busy")
    return SimpleNamespace(one=one.pid, two=two.pid, files=save(shared_daemon, "busy", home))


def save(daemon, session, home):
    first = home / "1.perfd"
    daemon.perfctl("snapshot", session, "-o", first)
    return first, shutil.copy(first, home / "2.perfd")


def explanation(daemon, view, source, *options):
    """The `unmatched` of the JSON, once the text has been seen to agree with it."""
    command = [*view.split(), *source * (2 if view == "diff" else 1), *options]
    reply = daemon.json(*command)
    unmatched = reply.get("after", reply)["quality"]["unmatched"]
    result = daemon.perfctl(*command)
    text = result.stdout + result.stderr
    assert unmatched["message"] in text
    for candidate in unmatched.get("candidates", []):  # any function of the kernel may be one
        text = text.replace(candidate, "")
    assert "complete" not in text and "idle" not in text
    return unmatched


def cases(recording):
    """Each filter's parameter, a value that matches nothing, and the first that is offered."""
    first_id = str(min(recording.one, recording.two))
    return {
        "--pid": ("pids", NO_SUCH_ID, first_id),
        "--tid": ("tids", NO_SUCH_ID, first_id),
        "--comm": ("comms", "otehr", "other"),
        "--dso": ("dsos", "pupet", "/puppet"),
        "--sym": ("syms", "spin_frist", "spin_first"),
        "--under": ("under", "RUN_SECOND", "run_second"),
        "--cpu": ("cpus", 60000, ""),
    }


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_blames_the_filter_and_offers_what_matches(shared_daemon, recording, view):
    for option, (parameter, value, offered) in cases(recording).items():
        unmatched = explanation(shared_daemon, view, ["busy"], option, value)
        assert (unmatched["what"], unmatched["parameter"]) == ("filter", parameter)
        best = unmatched["candidates"][0]
        assert best.endswith(offered) and best in unmatched["message"]
        assert f"{option} {value}" in unmatched["message"]
        assert shared_daemon.rows("busy", option, best)


@pytest.mark.parametrize("count", [1, 2])
def test_files_are_explained_as_their_session_is(shared_daemon, recording, count):
    source = [word for file in recording.files[:count] for word in ("-i", file)]
    for option, (_, value, _) in cases(recording).items():
        expected = explanation(shared_daemon, "report", ["busy"], option, value, "--jobs", 1)
        assert explanation(shared_daemon, "report", source, option, value) == expected


def test_filters_that_match_only_apart_are_blamed_together(shared_daemon, recording):
    options = "--pid", recording.one, "--comm", "other"
    unmatched = explanation(shared_daemon, "report", ["busy"], *options)
    assert unmatched["candidates"] == ["puppet"]
    assert f"with --pid {recording.one} " in unmatched["message"]


def test_an_answer_with_samples_needs_no_excuse(shared_daemon, recording):
    assert "unmatched" not in shared_daemon.json("report", "busy", "--comm", "other")["quality"]


def test_a_gate_does_not_pass_on_a_mistyped_filter(shared_daemon, recording):
    command = "diff", "busy", "busy", "--fail-above", "5%", "--sym", "spin_frist"
    assert "spin_first" in shared_daemon.perfctl(*command, status=4).stderr


def test_a_window_outside_merged_files_is_told_their_span(shared_daemon, recording):
    source = "-i", promises.RELEASES / "0.1.0/shop.perfd", "-i", recording.files[0]
    window = shared_daemon.json("report", *source)["window"]
    refusal = shared_daemon.perfctl("report", *source, "--at", "@1000", "--for", "1s", status=4)
    for end in "since_usec", "until_usec":
        assert time.strftime("%T", time.localtime(window[end] // 10**6)) in refusal.stderr


def test_exact_counts_are_explained_too(daemon, puppet):
    session = daemon.attach(puppet, "--count")
    puppet.ask("first", 20)
    daemon.perfctl("stop", session)
    assert "unmatched" not in daemon.json("stat", session, "--comm", "puppet")["quality"]
    assert explanation(daemon, "stat", [session], "--comm", "pupet")["candidates"][0] == "puppet"
    assert explanation(daemon, "stat", [session], "--cpu", 60000)["parameter"] == "cpus"


def test_a_thread_that_is_asked_for_as_a_process_is_pointed_out(daemon, launch):
    waiter = launch("waiter")
    session = daemon.attach(waiter, "--off-cpu")
    tid = waiter.ask("hang")
    wait_until(lambda: daemon.rows(session, "--wall", "--tid", tid), "the thread has wall time")
    daemon.perfctl("stop", session)
    message = explanation(daemon, "report", [session], "--wall", "--pid", tid)["message"]
    assert f"{tid} is a thread of process {waiter.pid}" in message


def test_an_event_without_samples_is_told_of_the_others(daemon, puppet):
    session = daemon.attach(puppet, "-e", "cpu-clock,emulation-faults")
    puppet.ask("first", 50)
    daemon.perfctl("stop", session)
    unmatched = explanation(daemon, "report", [session], "-e", "emulation-faults")
    assert unmatched["candidates"] == ["cpu-clock"]


def test_a_sleeping_target_is_idle_but_a_window_without_samples_is_explained(daemon, puppet):
    session = daemon.attach(puppet, "-e", "emulation-faults", "--for", "100ms")
    daemon.wait_until_stopped(session)
    assert "unmatched" not in daemon.json("report", session)["quality"]
    assert "idle" in daemon.perfctl("snapshot", session).stdout
    unmatched = explanation(daemon, "snapshot", [session], "--last", "10ms")
    assert unmatched["what"] == "window" and "runs from" in unmatched["message"]


@pytest.mark.parametrize("rule, value", [("--comm", "zq{}"), ("--uid", "61998")])
def test_a_rule_that_matched_no_task_is_named(daemon, directory, rule, value):
    value = value.format(os.getpid())
    daemon.perfctl("attach", rule, value, "--name", "vacant", "--for", "1h")
    assert value in daemon.json("threads")["unmatched"]["message"]
    assert value in daemon.perfctl("threads").stdout
    daemon.perfctl("stop", "vacant")
    assert daemon.json("threads")["reason"] in daemon.perfctl("threads").stdout
    for view in VIEWS if rule == "--comm" else ["report"]:
        unmatched = explanation(daemon, view, ["vacant"])
        assert unmatched["what"] == "target" and value in unmatched["message"]
    first, second = save(daemon, "vacant", directory)
    assert value in explanation(daemon, "report", ["-i", first])["message"]
    assert explanation(daemon, "report", ["-i", first, "-i", second])["what"] == "target"


def test_a_rule_whose_task_only_slept_is_not_blamed(daemon, puppet):
    name = f"zqsleep{os.getpid()}"
    puppet.ask("rename", 0, name.encode().hex())
    daemon.perfctl("attach", "--comm", name, "--name", "asleep", "-e", "emulation-faults")
    daemon.perfctl("stop", "asleep")
    quality = daemon.json("report", "asleep")["quality"]
    assert quality["samples"] == 0 and "unmatched" not in quality


def test_a_mistyped_rule_is_offered_the_name_that_is_running(daemon, puppet):
    name = f"zqworker{os.getpid()}"
    puppet.ask("rename", 0, name.encode().hex())
    daemon.perfctl("attach", "--comm", name.replace("worker", "wroker"), "--name", "vacant")
    assert daemon.json("threads")["unmatched"]["candidates"][0] == name
    daemon.perfctl("stop", "vacant")
    for view in "report", "top --refreshes 1", "stat", "diff":
        assert name in explanation(daemon, view, ["vacant"])["message"]


@needs_perf
def test_perf_data_is_explained_even_from_a_pipe(tmp_path):
    tools = Tools(tmp_path)
    piped = tools.record("x", "--sample-cpu", orders=["first 50"], pipe=True).read_bytes()

    def offered(*options):
        return tools.report("-", *options, input=piped)["quality"]["unmatched"]["candidates"]

    assert offered("--comm", "pupet")[0] == "puppet"
    assert offered("--sym", "first")[0] == "spin_first"
    cpus = {str(cpu) for _, cpu in tools.counts("-", ["cpu"], input=piped)}
    assert set(offered("--cpu", 60000)) <= cpus and offered("--cpu", 60000)


@needs_perf
def test_perf_data_without_cpus_says_so(tmp_path):
    tools = Tools(tmp_path)
    reply = tools.report(tools.record("x", orders=["first 50"]), "--cpu", 0)
    assert "--sample-cpu" in reply["quality"]["unmatched"]["message"]
