"""What the commands make of a language's frames. How each runtime's are found is tested by itself."""

import shutil
import xml.etree.ElementTree as ElementTree

import pytest

import languages
from harness import Workload

PROGRAM = languages.PROGRAMS / "frames.py"
LOOP = "_PyEval_EvalFrameDefault"


@pytest.fixture(scope="module")
def recorded(shared_daemon):
    languages.need_bpf(shared_daemon)
    with Workload("/usr/bin/python3", PROGRAM) as program:
        session = shared_daemon.attach(program, "--off-cpu", frequency_hz=999)
        program.ask(400)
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


def test_the_picture_has_the_language_in_its_legend(recorded, directory):
    daemon, session = recorded
    daemon.perfctl("flame", session, "-o", directory / "python.svg")
    texts = {text.text for text in ElementTree.parse(directory / "python.svg").iterfind(".//{*}text")}
    assert {"Python", "add_prices"} <= texts and "Java" not in texts
