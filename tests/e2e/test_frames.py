"""What the commands make of a language's frames. Each runtime has tests of its own."""

import re
import shutil
import xml.etree.ElementTree as ElementTree

import pytest

import languages
from debug_files import need
from harness import Workload, run
from readers import needs_pprof, pprof
from snapshot_reader import Snapshot
from terminal import Tmux

PROGRAM = languages.PROGRAMS / "frames.py"
LOOP = "_PyEval_EvalFrameDefault"


@pytest.fixture(scope="module")
def recorded(shared_daemon):
    languages.need_bpf(shared_daemon)
    with Workload("/usr/bin/python3", PROGRAM) as program:
        session = shared_daemon.attach(program, "--off-cpu", frequency_hz=999)
        program.ask(400)
        shared_daemon.perfctl("mark", "rested", session)
        shared_daemon.perfctl("stop", session)
    return shared_daemon, session


def test_time_in_the_interpreter_goes_to_the_function_that_it_runs(recorded):
    daemon, session = recorded
    mixed, every, native = (
        daemon.samples_by(session, "sym", "--frames", mode) for mode in ("mixed", "all", "native")
    )
    assert mixed == daemon.samples_by(session, "sym")
    assert sum(mixed.values()) == sum(every.values()) == sum(native.values())
    assert mixed["add_prices"] > 0.6 * sum(mixed.values())
    assert native[LOOP] > mixed.get(LOOP, 0) and "add_prices" not in native
    assert daemon.samples_by(session, "language")["python"] >= mixed["add_prices"]

    def names(mode):
        return {frame for stack, _ in daemon.stacks(session, "--frames", mode) for frame in stack}

    assert {"checkout", LOOP} <= names("all") and "checkout" not in names("native")
    under = daemon.samples_by(session, "sym", "--under", "checkout", "--dso", "frames.py")
    assert under["add_prices"] == mixed["add_prices"]


def test_a_snapshot_file_answers_as_its_session_does(recorded, directory):
    daemon, session = recorded
    file = directory / "python.perfd"
    daemon.perfctl("snapshot", session, "-o", file)
    for mode in ("mixed", "all", "native"):
        options = "--children", "--sort", "language,dso,sym", "--frames", mode
        assert daemon.rows(f"--input={file}", *options) == daemon.rows(session, *options)
    once = daemon.samples_by(session, "sym")["add_prices"]
    copy = shutil.copy(file, directory / "copy.perfd")
    assert daemon.samples_by(f"--input={file}", "sym", "-i", copy)["add_prices"] == 2 * once


def test_a_snapshot_file_has_no_name_from_outside_its_window(recorded, directory):
    daemon, session = recorded
    for name, window, has_it in ("all", (), True), ("end", ("--since", "rested"), False):
        daemon.perfctl("snapshot", session, *window, "-o", directory / f"{name}.perfd")
        assert (b"add_prices" in Snapshot(directory / f"{name}.perfd").text) == has_it


def test_the_picture_has_the_language_in_its_legend(recorded, directory):
    daemon, session = recorded
    daemon.perfctl("flame", session, "-o", directory / "python.svg")
    picture = ElementTree.parse(directory / "python.svg")
    texts = {text.text for text in picture.iterfind(".//{*}text")}
    assert {"Python", "add_prices"} <= texts and "Java" not in texts


def lines_of(function):
    """From its definition to its last statement."""
    pattern = rf"(.*?\n)(def {function}.*?)\n\n"
    before, body = re.match(pattern, PROGRAM.read_text(), re.S).groups()
    return range(before.count("\n") + 1, (before + body).count("\n") + 2)


def test_lines_need_no_debug_information(recorded):
    daemon, session = recorded
    reply = daemon.json("report", session, "--sort", "srcline", "--sym", "add_prices")
    places = {row["srcline"] for row in reply["events"][0]["rows"]}
    assert places and places <= {f"{PROGRAM}:{line}" for line in lines_of("add_prices")}
    assert not any("python3" in warning for warning in reply["quality"]["warnings"])


@needs_pprof
def test_pprof_has_each_functions_file_and_lines(recorded, directory):
    daemon, session = recorded
    daemon.perfctl("export", session, "-o", directory / "python.pb.gz")
    text = pprof(directory / "python.pb.gz", "-raw")
    found = re.findall(r" add_prices (\S+?):(\d+)\S* s=(\d+)", text)
    lines = lines_of("add_prices")
    assert {(file, int(first)) for file, _, first in found} == {(str(PROGRAM), lines[0])}
    assert {int(line) for _, line, _ in found} <= set(lines)


def test_a_pool_is_idle_and_a_wait_for_a_lock_is_not(recorded):
    daemon, session = recorded
    activities = daemon.json("report", session, "--wall", "--limit", 0)["overview"]["activities"]
    waits = {row["callers"][0]: row for row in activities if row["callers"]}
    assert (waits["pool"]["state"], waits["pool"]["call"]) == ("idle", "Queue.get")
    assert (waits["book"]["state"], waits["book"]["dso"]) == ("blocked", str(PROGRAM))


def test_a_key_of_top_switches_frames(recorded):
    daemon, session = recorded
    with Tmux(daemon, "top", session) as tmux:
        tmux.wait_for("add_prices", without="native frames")
        tmux.press("f", "f")
        tmux.wait_for("native frames", LOOP, without="add_prices")


def test_perf_data_says_that_it_lacks_the_languages_frames(daemon, directory):
    need("perf")
    data = directory / "perf.data"
    record = "perf", "record", "-N", "-e", "cpu-clock", "-o", data
    run(*record, "/usr/bin/python3", PROGRAM, input=b"100\n")
    for mode, is_said in ("mixed", True), ("native", False):
        warnings = daemon.json("report", "-i", data, "--frames", mode)["quality"]["warnings"]
        assert any("perf.data does not hold" in warning for warning in warnings) == is_said
