"""attach --heap, through probes on each allocator and from Go's own profile."""

import contextlib
import os
import platform
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import why_no_bpf
from harness import BUILD, WORKLOADS, Daemon, Workload, run, wait_until
from programs import C_FLAGS, SOURCES, need

HEAP = SOURCES / "heap"
LIBRARIES = Path("/usr/lib", f"{platform.machine()}-linux-gnu")
JEMALLOC, TCMALLOC = LIBRARIES / "libjemalloc.so.2", LIBRARIES / "libtcmalloc_minimal.so.4"
MIB, BLOCK_BYTES, ROUNDS = 1 << 20, 1 << 16, 8
UNLIMITED = "--max-slowdown", 10000

C = *C_FLAGS, HEAP / "leaky.c"
GO = "go", "build", "-o", "{}"
BUILDS = {
    "static": ("gcc", *C, "-static", "-o", "{}"),
    "musl": ("musl-gcc", *C, "-o", "{}"),
    "musl-static": ("musl-gcc", *C, "-static", "-o", "{}"),
    "jemalloc-static": ("gcc", *C, LIBRARIES / "libjemalloc_pic.a", "-lm", "-o", "{}"),
    "c++": ("g++", *C_FLAGS, HEAP / "leaky.cc", "-o", "{}"),
    "rust": ("rustc", "-O", "--edition=2021", HEAP / "leaky.rs", "-o", "{}"),
    "go": (*GO, HEAP / "leaky.go", HEAP / "profile.go"),
    "go-unprofiled": (*GO, HEAP / "leaky.go"),
    "go-stripped": (*GO, "-ldflags=-s", HEAP / "leaky.go"),
}
# Each is a program, and the library that is loaded before it.
SUBJECTS = {
    "glibc": ("c", None),
    "static": ("static", None),
    "musl": ("musl", None),
    "musl-static": ("musl-static", None),
    "jemalloc": ("c", JEMALLOC),
    "jemalloc-static": ("jemalloc-static", None),
    "tcmalloc": ("c", TCMALLOC),
    "c++": ("c++", None),
    "c++-jemalloc": ("c++", JEMALLOC),
    "c++-tcmalloc": ("c++", TCMALLOC),
    "rust": ("rust", None),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Those that this machine can build, by name."""
    directory = tmp_path_factory.mktemp("heap")
    environment = {"GOCACHE": str(BUILD / "go-cache"), **os.environ, "CGO_ENABLED": "0"}

    def build(name):
        command = BUILDS[name]
        if shutil.which(command[0]) and all(p.exists() for p in command if isinstance(p, Path)):
            run(*(directory / name if word == "{}" else word for word in command), env=environment)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, BUILDS))
    return {"c": WORKLOADS / "leaky", **{path.name: path for path in directory.iterdir()}}


@pytest.fixture(scope="module")
def probing(shared_daemon):
    if why_no_bpf():
        pytest.skip(f"no BPF: {why_no_bpf()}")
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        pytest.skip("this kernel has no uprobes")
    return shared_daemon


def warnings(daemon):
    """Once every process has been searched, for which a start waits only so long."""

    def settled():
        shown = daemon.perfctl("status").stdout
        return "once its files have been read" not in shown and shown

    return wait_until(settled, "the processes' files have been read")


@pytest.fixture(scope="module")
def subjects(probing, programs):
    """All in the one session "all", since each start takes half a second to measure."""
    with contextlib.ExitStack() as stack:
        started = {}
        for name, (program, library) in SUBJECTS.items():
            if program in programs and (not library or library.exists()):
                environment = {"LD_PRELOAD": str(library)} if library else {}
                started[name] = stack.enter_context(Workload(programs[program], env=environment))
        pids = (workload.pid for workload in started.values())
        probing.perfctl("attach", *pids, "--heap", "--name", "all", *UNLIMITED)
        warnings(probing)
        yield started


def pick(available, name):
    if name not in available:
        pytest.skip(f"what it takes to build {name} is not installed")
    return available[name]


def held(daemon, session, *options):
    """Bytes by function."""
    rows = daemon.rows(session, "--heap", "--sort", "sym", *options)
    return {row["sym"]: row["self"] for row in rows if row["self"]}


def gaps(daemon, session):
    quality = daemon.json("report", session, "--heap")["quality"]
    return " ".join(gap["cause"] for gap in quality["gaps"])


def wait_for_probes(daemon, session, workload):
    """Of a process that was not there at the start."""

    def is_recorded():
        workload.ask("threads")
        return held(daemon, session).get("in_thread")

    wait_until(is_recorded, "its allocations are recorded")


@pytest.mark.parametrize("name", ["glibc", "c++", "rust"])
def test_a_leak_is_told_from_a_hundred_times_as_much_churn(probing, subjects, name):
    workload, program = pick(subjects, name), name.strip("+")
    probing.perfctl("mark", "before-" + program, "all")
    leaked = int(workload.ask("rounds", ROUNDS))
    window = "--pid", workload.pid, "--since", "before-" + program
    by_function = held(probing, "all", *window)
    first = next(iter(by_function))
    assert re.match(r"(leaky::)?leak\b", first), by_function
    assert by_function[first] == pytest.approx(leaked, rel=0.2)
    assert sum(by_function.values()) - by_function[first] < 0.05 * leaked
    stack, _ = max(probing.stacks("all", "--heap", *window), key=lambda pair: pair[1])
    assert stack[1] == "_start" and any("serve_rounds" in frame for frame in stack), stack


@pytest.mark.parametrize("name", [name for name in SUBJECTS if name != "rust"])
def test_each_function_of_an_allocator_counts_once(probing, subjects, name):
    workload = pick(subjects, name)
    kept = int(workload.ask("forms"))
    by_function = held(probing, "all", "--pid", workload.pid, "--children")
    rows = probing.rows("all", "--heap", "--pid", workload.pid, "--children", "--sort", "sym")
    forms = {row["sym"]: row["children"] for row in rows if row["sym"].startswith("by_")}
    assert list(forms.values()) == [MIB] * (kept // MIB), by_function
    assert ("by_xallocx" in forms) == (name in ("jemalloc", "jemalloc-static"))


@pytest.mark.parametrize("name", ["c++", "c++-jemalloc", "c++-tcmalloc"])
def test_the_exception_of_a_failed_new_is_still_caught(subjects, name):
    assert pick(subjects, name).ask("fail") == "1"


def test_a_block_is_released_by_whichever_thread_frees_it(probing, subjects):
    workload = subjects["glibc"]
    workload.ask("threads")
    workload.ask("rounds", 1)
    assert held(probing, "all", "--pid", workload.pid)["leak"] >= BLOCK_BYTES
    workload.ask("drop")
    by_function = held(probing, "all", "--pid", workload.pid)
    assert by_function["in_thread"] == MIB and "leak" not in by_function


def test_small_blocks_are_sampled_without_bias(probing, subjects):
    workload = pick(subjects, "musl")
    kept = int(workload.ask("small", 5000))
    rows = probing.rows("all", "--heap", "--pid", workload.pid, "--sym", "keep_small")
    assert 30 < rows[0]["samples"] < 1000
    assert rows[0]["self"] == pytest.approx(kept, rel=4.5 / rows[0]["samples"] ** 0.5)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there is the address put back")
def test_a_sample_inside_a_probed_function_keeps_its_callers(probing, subjects):
    def in_memset():
        """Which calloc jumps to, with the kernel's address to return to."""
        subjects["glibc"].ask("clear", 50)
        stacks = probing.stacks("all", "--under", "clear")
        return [stack for stack, _ in stacks if re.search(r"memset|libc\.so", stack[-1])]

    stacks = wait_until(in_memset, "a sample there has its caller")
    assert all(stack[1] == "_start" for stack in stacks)


def test_probes_that_cost_too_much_come_off_and_leave_a_gap(probing, subjects, launch):
    workload, bystander = launch("leaky"), launch("leaky")
    shown = probing.perfctl("attach", workload.pid, "--heap", "--name", "slow").stdout
    assert re.search(r"allocator calls a second.* by about 0\.0%, and come off above 10%", shown)
    assert (workload.ask("probed"), bystander.ask("probed")) == ("1", "0")
    workload.ask("rounds", 1)
    wait_until(lambda: workload.ask("hurry", 100) and workload.ask("probed") == "0", "they do")
    workload.ask("forms")
    assert "--max-slowdown" in gaps(probing, "slow")
    assert held(probing, "slow")["leak"] == BLOCK_BYTES
    assert "by_malloc" not in held(probing, "slow")
    assert f"came off PID {workload.pid} (leaky)" in probing.perfctl("status").stdout


def test_the_probes_follow_a_fork_an_exec_and_a_loaded_allocator(probing, launch):
    workload = launch("leaky", env={"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"})
    session = probing.attach(workload, "--heap")
    child = workload.ask("fork")
    wait_for_probes(probing, session, workload)
    assert set(probing.samples_by(session, "pid", "--heap")) == {int(child)}
    workload.ask("rounds", 1)
    assert workload.ask("exec") == "ready"
    assert "leak" not in held(probing, session)
    wait_for_probes(probing, session, workload)
    assert "had no probes yet" in gaps(probing, session)
    if JEMALLOC.exists():
        workload.ask("load", JEMALLOC)
        wait_until(lambda: workload.ask("rounds", 1) and "leak" in held(probing, session), "it is")
    probing.perfctl("stop", session)
    wait_until(lambda: workload.ask("probed") == "0", "the probes are off")


def test_a_child_that_is_not_covered_loses_the_breakpoints_that_it_inherits(probing, launch):
    workload = launch("leaky")
    probing.attach(workload, "--heap", "--no-children")
    wait_until(lambda: workload.ask("probed") == "1", "the probes are on")
    workload.ask("fork")
    wait_until(lambda: workload.ask("threads") and workload.ask("probed") == "0", "they are gone")


def test_a_process_without_its_first_thread_is_probed(probing, launch):
    """It gets perf events, as every process does on Linux 6.1."""
    workload = launch("leaky")
    assert workload.ask("retire") == "ready"
    wait_until(lambda: "zombie" in Path(f"/proc/{workload.pid}/status").read_text(), "it exits")
    session = probing.attach(workload, "--heap")
    wait_for_probes(probing, session, workload)
    workload.ask("forms")
    assert held(probing, session)["by_realloc_of_nothing"] == MIB


PYTHON_HOARDER = """
def hoard(): return bytearray(1 << 20)
kept = []
print('ready')
while input():
    kept.append(hoard())
    print()
"""
NODE_HOARDER = """
const kept = [];
function hoard() { return Buffer.alloc(1 << 20); }
process.stdin.on("data", () => { kept.push(hoard()); console.log(); });
console.log("ready");
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runtimes are read only on x86-64")
@pytest.mark.parametrize("language", ["python", "node"])
def test_an_allocation_ends_at_the_languages_function_that_wanted_it(probing, language):
    command = sys.executable, "-uSc", PYTHON_HOARDER
    if language == "node":
        need("node")
        command = shutil.which("node"), "-e", NODE_HOARDER
    with Workload(*command) as workload:
        session = probing.attach(workload, "--heap")

        def is_named():
            workload.ask("more")
            return held(probing, session).get("hoard", 0) >= MIB

        wait_until(is_named, "its function is named")


def test_a_user_probes_only_their_own_and_a_killed_daemon_leaves_nothing(probing, directory):
    uid = 3_600_000 + os.getpid()
    as_user = {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}
    directory.chmod(0o755)
    name = f"leaky-{os.getpid()}"
    program, perfctl = shutil.copy(WORKLOADS / "leaky", directory / name), directory / "perfctl"
    shutil.copy(BUILD / "perfctl", perfctl)
    config = "[daemon]\nuser-probes = yes\n"
    with Daemon(directory, config=config) as daemon, Workload(program, **as_user) as own:
        with Workload(program) as roots:
            daemon.socket.chmod(0o666)
            attach = perfctl, "attach", "--heap", "--comm", name, "--name", "own"
            run(*attach, env=daemon.environment, **as_user)
            warnings(daemon)
            assert (own.ask("probed"), roots.ask("probed")) == ("1", "0")
        own.ask("rounds", 1)
        assert held(daemon, "own")["leak"] == BLOCK_BYTES
        daemon.kill()
        wait_until(lambda: own.ask("probed") == "0", "the probes are off")


@pytest.mark.source("perf")
def test_a_user_gets_no_probes_by_default(daemon, directory):
    uid = 3_600_000 + os.getpid()
    as_user = {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}
    directory.chmod(0o755)
    daemon.socket.chmod(0o666)
    program, perfctl = (shutil.copy(p, directory) for p in (WORKLOADS / "leaky", BUILD / "perfctl"))
    with Workload(program, **as_user) as own:
        run(perfctl, "attach", "--heap", own.pid, env=daemon.environment, **as_user)
        assert "user-probes = yes" in warnings(daemon)


def test_what_heap_cannot_be_asked_for(shared_daemon):
    assert "whole host" in shared_daemon.perfctl("attach", "--all", "--heap", status=1).stderr
    assert "--heap" in shared_daemon.perfctl("attach", 1, "--max-slowdown", 5, status=2).stderr


@pytest.fixture
def go(programs):
    if platform.machine() != "x86_64":
        pytest.skip("Go's profile is read only on x86-64")
    pick(programs, "go")
    return programs


def in_use_by_pprof(workload, directory):
    workload.ask("profile", directory / "heap.pprof")
    options = "-top", "-unit=B", "-noinlines", "-sample_index=inuse_space"
    text = run("go", "tool", "pprof", *options, directory / "heap.pprof").stdout
    return int(re.search(r"(\d+)B.* main\.leak$", text, re.MULTILINE)[1])


@pytest.mark.source("perf")
def test_gos_own_profile_is_read_without_bpf(daemon, go, directory):
    """With this rate every block is sampled, so the sums are exact."""
    with Workload(go["go"], "2048") as workload:
        earlier = int(workload.ask("rounds", 2))
        session = daemon.attach(workload, "--heap")
        wait_until(lambda: held(daemon, session).get("main.leak") == earlier, "its heap is read")
        assert "held already" in daemon.perfctl("report", session, "--heap").stdout

        daemon.perfctl("mark", "later", session)
        leaked = int(workload.ask("rounds", ROUNDS))
        later = session, "--since", "later"
        wait_until(lambda: held(daemon, *later).get("main.leak") == leaked, "the leak is read")
        assert held(daemon, *later).get("main.harmless", 0) < 0.05 * leaked
        stacks = daemon.stacks(session, "--heap", "--sym", "main.leak")
        callers = "runtime.main", "main.main", "main.serveRounds", "main.leak"
        assert {stack[2:6] for stack, _ in stacks} == {callers}

        workload.ask("drop", 3)
        left = leaked - 3 * BLOCK_BYTES
        wait_until(lambda: held(daemon, *later)["main.leak"] == left, "the newest are released")
        in_use = in_use_by_pprof(workload, directory)
        assert held(daemon, session)["main.leak"] == in_use

        daemon.stop()
        daemon.start()
        assert held(daemon, session)["main.leak"] == in_use


@pytest.mark.source("perf")
def test_a_process_that_cannot_be_followed_is_named_with_the_reason(daemon, go, launch):
    reasons = {
        launch(go["go-unprofiled"]).pid: "keeps no heap profile",
        launch(go["go-stripped"]).pid: "is stripped",
        launch("leaky").pid: "BPF",
    }
    reply = daemon.json("attach", *reasons, "--heap")
    assert "heap_cost" not in reply
    for pid, reason in reasons.items():
        wait_until(lambda: re.search(f"PID {pid} .*{reason}", warnings(daemon)), reason)
    session = reply["session"]["name"]
    wait_until(lambda: re.search("|".join(reasons.values()), gaps(daemon, session)), "it is a gap")
