"""CPython's frames."""

import collections
import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Workload, run, wait_until
from languages import (
    FREQUENCY_HZ,
    PROGRAMS,
    assert_server_is_right,
    need_bpf,
    own_functions,
    samples_of,
    versions,
)

SERVER = PROGRAMS / "server.py"
FILE = "/server.py"
TO_COMMAND = "<module>", "main"
CALLS = {
    "<module>": {"main"},
    "main": {"serve", "churn", "calls"},
    "churn": {"serve"},
    "serve": {"read_request", "check_out", "respond", "make_and_discard"},
    "read_request": {"timed"},
    "check_out": {"timed"},
    "respond": {"timed"},
    "timed": {"parse", "Cart.total", "render"},
    "parse": {"spin"},
    "Cart.total": {"spin"},
    "render": {"spin"},
    "calls": {"narrow", "wide", "consume", "through_c", "Point.__init__"},
    "narrow": {"leaf"},
    "wide": {"wide_leaf"},
    "consume": {"produce", "wide_leaf"},
    "through_c": {"narrow", "produce"},
    "produce": {"leaf"},
    "Point.__init__": {"leaf"},
}
EMBEDDER = """
#include <pthread.h>
int Py_BytesMain(int count, char **arguments);
int main(int count, char **arguments) {
    for (int i = 0; i < KEYS; i++)
        pthread_key_create(&(pthread_key_t){0}, 0);
    return Py_BytesMain(count, arguments);
}
"""

each_version = pytest.mark.parametrize("python", versions("python", "/usr/bin/python3"))


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture(autouse=True)
def bpf(daemon):
    need_bpf(daemon)


@functools.cache
def minor_of(python):
    return int(run(python, "-c", "import sys; print(sys.version_info.minor)").stdout)


def start(python, *options, **environment):
    return Workload(python, "-B", *options, SERVER, env=os.environ | environment)


def record(daemon, server, *question, frequency_hz=FREQUENCY_HZ):
    """Returns the session, and the server's answer."""
    session = daemon.attach(server, frequency_hz=frequency_hz)
    answer = json.loads(server.ask(*question))
    daemon.perfctl("stop", session)
    return session, answer


def through(samples, function):
    found = [sample for sample in samples if function in names_of(sample)]
    assert found, f"no sample has {function}"
    return found


def names_of(sample):
    return [frame["sym"] for frame in sample["stack"]]


def line_of(sample, function):
    return next(frame["line"] for frame in sample["stack"] if frame["sym"] == function)


def marked_line(function):
    lines = SERVER.read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if line.endswith(f"# in {function}"))


def missing_frames(daemon, session):
    return daemon.json("report", session)["quality"].get("missing_frames") or []


def assert_serves(daemon, server, command):
    leading = *TO_COMMAND, *(["churn"] if command == "churn" else []), "serve"
    callers = {
        "parse": (*leading, "read_request", "timed"),
        "Cart.total": (*leading, "check_out", "timed"),
        "render": (*leading, "respond", "timed"),
    }
    return assert_server_is_right(daemon, server, command, FILE, callers, CALLS)


def assert_names_parse(daemon, server):
    session, _ = record(daemon, server, "serve", 30)
    for sample in through(samples_of(daemon, session), "parse"):
        assert own_functions(sample, FILE)[:5] == (*TO_COMMAND, "serve", "read_request", "timed")
        assert not sample.get("truncated")
    return session


@each_version
def test_a_server_has_its_true_shares(daemon, python):
    with start(python) as server:
        assert_serves(daemon, server, "serve")


@each_version
def test_code_that_is_thrown_away_never_has_anothers_name(daemon, python):
    with start(python) as server:
        session = assert_serves(daemon, server, "churn")
    named = set()
    for sample in samples_of(daemon, session):
        made = [frame for frame in sample["stack"] if frame["dso"].startswith("<made")]
        assert len({frame["dso"] for frame in made}) <= 1, made
        for frame in made:
            digits = frame["dso"][5:-1]
            first_line = int(digits) % 5 + 1
            lines = {f"Made{digits}.run": first_line + 1, f"made{digits}": first_line + 2}
            lines["run"] = first_line + 1  # before 3.11
            assert frame["sym"] in {*lines, "<module>", f"Made{digits}"}, frame
            if frame["sym"] in lines and frame.get("line"):
                assert frame["line"] == lines[frame["sym"]], frame
                named.add(digits)
    assert len(named) >= 10


@each_version
def test_no_stack_is_torn_by_a_call_or_a_return(daemon, python):
    with start(python) as server:
        session, _ = record(daemon, server, "calls", 700, frequency_hz=4999)
    samples = samples_of(daemon, session)
    complete = 0
    for sample in samples:
        names = own_functions(sample, FILE)
        assert not names or names[0] == "<module>" or sample.get("truncated"), names
        for caller, callee in zip(names, names[1:]):
            assert callee in CALLS.get(caller, ()), names
        complete += "calls" in names and not sample.get("truncated")
    assert complete >= 0.99 * len(samples) - 5, missing_frames(daemon, session)


@each_version
def test_generators_coroutines_methods_and_callbacks_have_their_callers_and_lines(daemon, python):
    with start(python) as server:
        session, _ = record(daemon, server, "kinds", 0)
    samples = through(samples_of(daemon, session), "spin")
    wrapper = "logged.<locals>.wrapper" if minor_of(python) >= 11 else "wrapper"
    for *callers, function in [
        ("delegate", "generate"),
        ("handle", "fetch"),
        ("sort_in_c", "compare"),
        ("Shelf.count",),
        (wrapper, "Shelf.restock"),
    ]:
        for sample in through(samples, function):
            assert own_functions(sample, FILE) == (*TO_COMMAND, "kinds", *callers, function, "spin")
            for marked in {*callers, function} - {wrapper}:
                assert line_of(sample, marked) == marked_line(marked)
    for sample in through(samples, "fetch"):
        assert "BaseEventLoop._run_once" in names_of(sample)
    for sample in through(samples, "compare"):
        names = names_of(sample)
        between = sample["stack"][names.index("sort_in_c") + 1:names.index("compare")]
        assert re.search(r"libffi.* \S*libc\.so.*libffi", " ".join(f["dso"] for f in between))
    for sample in through(samples_of(daemon, session, "--frames", "all"), "Shelf.count"):
        names = names_of(sample)
        assert names.index("_PyEval_EvalFrameDefault") == names.index("<module>") - 1


@each_version
def test_a_long_function_has_its_lines(daemon, python):
    with start(python) as server:
        session, _ = record(daemon, server, "lengthy", 0)
    for sample in through(samples_of(daemon, session), "spin"):
        assert [f["line"] for f in sample["stack"] if f["dso"] == "lengthy.py"] == [3502]


@each_version
def test_any_name_stays_text(daemon, python):
    names = {name: name for name in ["größe", "合計", "🛒", '"</script>;\x1b[2J\n']}
    names |= {"a\0b": "a\ufffdb", "\ud800": "\ufffd", "é" * 400: "é" * 255, "": "[unnamed]"}
    with start(python, ODD_NAMES=json.dumps(list(names))) as server:
        session, _ = record(daemon, server, "odd_names", 0)
    frames = {(f["sym"], f["dso"]) for s in samples_of(daemon, session) for f in s["stack"]}
    assert set(names.values()) <= {name for name, _ in frames}
    assert {("größe", "größe.py"), ("🛒", "🛒.py")} <= frames
    assert "\x1b" not in daemon.perfctl("report", session, "--children").stdout


@each_version
def test_deep_recursion_is_whole_or_says_that_it_is_truncated(daemon, python):
    with start(python) as server:
        shallow, _ = record(daemon, server, "recurse", 50)
        deep, _ = record(daemon, server, "recurse", 5000)
    for sample in through(samples_of(daemon, shallow), "spin"):
        assert own_functions(sample, FILE) == (*TO_COMMAND, "recurse", *["descend"] * 51, "spin")
    for sample in through(samples_of(daemon, deep), "spin"):
        assert set(own_functions(sample, FILE)) == {"descend", "spin"} and sample["truncated"]


@each_version
def test_each_thread_has_its_own_frames_with_or_without_the_gil(daemon, python):
    with start(python) as server:
        server.ask("sleepers", 200)
        session, tids = record(daemon, server, "threads", 0)
    samples = samples_of(daemon, session)
    for tid, function in zip(tids, ["hash_without_gil", "count_with_gil"]):
        own = through(samples, function)
        assert {sample["tid"] for sample in own} == {tid}
        assert len(own) >= 0.8 * sum(sample["tid"] == tid for sample in samples)
        assert all("Thread.run" in names_of(sample) for sample in own)


@each_version
def test_waits_have_frames_even_if_they_began_before_the_session(daemon, python):
    def is_asleep(task):
        return "State:\tS" in (task / "status").read_text()

    with start(python) as server:
        server.ask("sleepers", 3)
        tasks = Path(f"/proc/{server.pid}/task")
        wait_until(lambda: all(map(is_asleep, tasks.iterdir())), "the threads sleep")
        session = daemon.attach(server, "--off-cpu", frequency_hz=99)
        server.ask("serve", 30)

        def blocked_ns(function):
            rows = daemon.rows(session, "--wall", "--children", "--sort", "sym")
            return sum(row["blocked"] for row in rows if row["sym"] == function)

        wait_until(lambda: blocked_ns("rest") > 3 * 10**8, "the sleepers have their function")
        assert blocked_ns("check_out") > 0


@each_version
def test_a_worker_that_is_forked_and_soon_ends_has_names(daemon, python):
    with start(python) as server:
        session, pid = record(daemon, server, "fork", 0)
    samples = [sample for sample in samples_of(daemon, session) if sample["pid"] == pid]
    stacks = collections.Counter(own_functions(sample, FILE) for sample in samples)
    assert stacks[(*TO_COMMAND, "fork", "in_worker", "spin")] >= 0.7 * len(samples) > 0


@each_version
def test_a_subinterpreters_frames_are_under_those_that_run_it(daemon, python):
    with start(python) as server:
        session, _ = record(daemon, server, "subinterpreter", 0)
    for sample in through(samples_of(daemon, session), "inside"):
        names = [frame["sym"] for frame in sample["stack"] if "language" in frame]
        assert names == [*TO_COMMAND, "subinterpreter", "<module>", "inside"]


@each_version
def test_a_short_script_has_names(daemon, python, directory):
    script = directory / "short.py"
    script.write_text("def work():\n    sum(range(10_000_000))\n\n\nwork()\n")

    def has_names():
        """A busy machine may end the script before its probe is there."""
        name = f"short{len(daemon.call('List')['sessions'])}"
        daemon.perfctl("run", "--name", name, "-F", FREQUENCY_HZ, "--", python, script)
        samples = samples_of(daemon, name)
        return any("work" in names_of(s) and line_of(s, "work") == 2 for s in samples)

    wait_until(has_names, "the script's function is named")


@each_version
def test_stacks_are_whole_through_perf_trampolines(daemon, python):
    if minor_of(python) < 12:
        pytest.skip("-X perf came with 3.12")
    with start(python, "-X", "perf") as server:
        try:
            session = assert_names_parse(daemon, server)
        finally:
            Path(f"/tmp/perf-{server.pid}.map").unlink(missing_ok=True)
    for sample in through(samples_of(daemon, session), "spin"):
        assert not any(name.startswith("py::") for name in names_of(sample)[:-1])


@pytest.mark.parametrize("keys", [0, 40])
def test_a_program_that_embeds_the_library_has_names(daemon, directory, keys):
    """With 40 pthread keys before CPython's, its threads are found in its lists."""
    library = f"libpython3.{sys.version_info.minor}.so.1.0"
    if library not in run("/sbin/ldconfig", "--print-cache").stdout:
        pytest.skip(f"{library} is not installed")
    program = directory / "embedder"
    options = f"-DKEYS={keys}", "-xc", "-", f"-l:{library}", "-o", program
    run("cc", *options, input=EMBEDDER.encode())
    with start(program) as server:
        server.ask("sleepers", 3)
        assert_names_parse(daemon, server)


def test_an_unsupported_version_is_named_and_has_no_frames(daemon, directory):
    """Only what the file exports as its version is changed."""
    program = Path(shutil.copy(os.path.realpath(sys.executable), directory / "python3"))
    symbols = run("nm", "--dynamic", program).stdout
    address = int(re.search(r"(\w+) . Py_Version", symbols)[1], 16)
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", program).stdout)
    with program.open("r+b") as file:
        for offset, start_address, size_bytes in ([int(n, 16) for n in load] for load in loads):
            if 0 <= address - start_address < size_bytes:
                file.seek(offset + address - start_address)
                file.write((0x036300F0).to_bytes(4, "little"))
    with start(program, PYTHONHOME=sys.base_prefix) as server:
        session, _ = record(daemon, server, "serve", 20)
    assert not any(own_functions(sample, FILE) for sample in samples_of(daemon, session))
    assert "perfd cannot read CPython 3.99" in daemon.perfctl("report", session).stdout


@contextlib.contextmanager
def gunicorn():
    """Gives the worker's id, and a function that makes a request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = sys.executable, "-Bm", "gunicorn", "--bind", f"fd://{listener.fileno()}"
        with subprocess.Popen(
            [*command, "--chdir", PROGRAMS, "shop_app:app"],
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ) as master:

            def request():
                with contextlib.closing(http.client.HTTPConnection(*listener.getsockname())) as web:
                    web.request("GET", "/cart/2000")
                    assert b"Item 1999" in web.getresponse().read()

            try:
                request()
                children = run("pgrep", "--parent", master.pid).stdout
                yield int(children), request
            finally:
                os.killpg(master.pid, signal.SIGKILL)


def test_flask_under_gunicorn_agrees_with_py_spy(daemon, directory):
    peers = Path(os.environ.get("PERFD_RUNTIMES_DIR", "")) / "peers/bin"
    spy = shutil.which("py-spy", path=f"{peers}:{os.environ['PATH']}")
    if not spy:
        pytest.skip("py-spy is not installed; ./dev runtimes installs it")
    pytest.importorskip("flask")
    pytest.importorskip("gunicorn")
    output = directory / "spy.txt"
    with gunicorn() as (worker, request):
        session = daemon.json("attach", worker, "-F", 499)["session"]["name"]
        options = "--format", "raw", "--rate", "100", "--duration", "15", "--output", output
        with subprocess.Popen([spy, "record", "--pid", str(worker), *options]) as peer:
            while peer.poll() is None:
                request()
        daemon.perfctl("stop", session)

    # py-spy has no classes in its names.
    ours, theirs = collections.Counter(), collections.Counter()
    samples = samples_of(daemon, session)
    for sample in samples:
        frames = [frame for frame in sample["stack"] if frame.get("language") == "python"]
        if "cart" in names_of(sample):
            ours[frames[-1]["sym"].split(".")[-1]] += 1
    for stack, count in (line.rsplit(" ", 1) for line in output.read_text().splitlines()):
        if ";cart (" in stack:
            theirs[stack.split(";")[-1].split(" (")[0]] += int(count)
    assert sum(bool(sample.get("truncated")) for sample in samples) <= 0.01 * len(samples)
    assert ours.most_common(1)[0][0] == theirs.most_common(1)[0][0] == "discount"
    for name, _ in ours.most_common(5) + theirs.most_common(5):
        shares = ours[name] / ours.total(), theirs[name] / theirs.total()
        print(f"{name}: {shares[0]:.1%} here, {shares[1]:.1%} in py-spy")
        assert abs(shares[0] - shares[1]) <= 0.03 + 2.25 / theirs.total() ** 0.5, name
