"""Functions that the linker folded into one are never reported under a name that did not run."""

import shutil

import pytest

from debug_files import need, warnings
from harness import Workload, assert_whole, run, samples_through
from perf_tool import Tools, needs_perf
from programs import C_FLAGS, SOURCES, SPIN_MS, address_of

SELL, PEEL = "sell_apples | sell_pears", "peel_apples | peel_pears"
FRUITS = "apples", "pears"


def build(directory, linker, *flags, compiler="gcc"):
    need(compiler, f"ld.{linker}")
    program = directory / "shop"
    folding = "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"
    run(compiler, *C_FLAGS, *folding, *flags, SOURCES / "folded.c", "-o", program, cwd=directory)
    if linker == "mold" and run("nm", program).stdout.count(" sell_") == 1:
        pytest.skip("this mold keeps only one of the names of folded functions")
    assert address_of(program, "sell_apples") == address_of(program, "sell_pears")
    return program


def record(daemon, program, *commands):
    with Workload(program) as workload:
        session = daemon.attach(workload)
        for command in commands:
            workload.ask(command, SPIN_MS)
        daemon.rows(session)  # waits for the file to be read
        daemon.perfctl("stop", session)
    return session


def assert_only(stacks, fruit):
    assert_whole(stacks, "_start", "main", f"sell_{fruit}", f"peel_{fruit}")
    other = FRUITS[fruit == "apples"]
    assert not [stack for stack, _ in stacks if other in " ".join(stack)]


@pytest.mark.parametrize(
    "compiler, linker, flags",
    [
        ("gcc", "lld", ["-g"]),
        ("gcc", "gold", ["-g"]),
        ("gcc", "mold", ["-gdwarf-4"]),
        ("gcc", "lld", ["-g", "-gsplit-dwarf"]),
        ("g++", "gold", ["-g"]),
        ("g++", "lld", ["-g"]),
        ("clang", "lld", ["-g"]),
    ],
)
def test_the_call_site_says_which_one_ran(shared_daemon, directory, compiler, linker, flags):
    program = build(directory, linker, *flags, compiler=compiler)
    for fruit in FRUITS:
        session = record(shared_daemon, program, fruit)
        stacks = shared_daemon.stacks(session)
        assert_only(stacks, fruit)
        assert_only(shared_daemon.stacks(session, "--inline"), fruit)
        leaves = sum(samples for stack, samples in stacks if stack[-1] == f"peel_{fruit}")
        assert shared_daemon.samples_by(session, "sym")[f"peel_{fruit}"] == leaves


def test_no_line_is_that_of_the_other_function(shared_daemon, directory):
    program, source = build(directory, "lld", "-g"), (SOURCES / "folded.c").read_text().split("\n")
    for fruit, other in FRUITS, FRUITS[::-1]:
        session = record(shared_daemon, program, fruit)
        options = "--inline", "--children", "--dso", "shop"
        for place in shared_daemon.samples_by(session, "srcline", *options):
            if "folded.c:" in place:
                line = int(place.rpartition(":")[2])
                assert other not in " ".join(source[line - 2:line])
        assert "folded" in warnings(shared_daemon, session, "--sort", "srcline")


@pytest.mark.parametrize(
    "linker, flags, command", [("mold", [], "pears"), ("lld", ["-g"], "indirect")]
)
def test_without_a_call_site_every_name_is_shown(shared_daemon, directory, linker, flags, command):
    session = record(shared_daemon, build(directory, linker, *flags), command)
    stacks = shared_daemon.stacks(session)
    assert_whole(stacks, "main", SELL, PEEL)
    leaves = shared_daemon.samples_by(session, "sym")[PEEL]
    for fruit in FRUITS:
        assert shared_daemon.samples_by(session, "sym", "--sym", f"peel_{fruit}") == {PEEL: leaves}
        assert shared_daemon.samples_by(session, "sym", "--under", f"sell_{fruit}")[PEEL] == leaves


@pytest.mark.parametrize("compiler, leaf", [("gcc", "rest"), ("g++", "rest::Nap::Nap")])
def test_aliases_have_one_name(shared_daemon, directory, compiler, leaf):
    program = build(directory, "lld", "-static", compiler=compiler)
    stacks = shared_daemon.stacks(record(shared_daemon, program, "rest"))
    assert_whole(stacks, "_start", "main", leaf)
    assert not [stack for stack, _ in stacks if leaf in stack and "|" in " ".join(stack)]


def test_a_debug_file_installed_later_tells_them_apart(shared_daemon, directory):
    program, debug = build(directory, "lld", "-g"), directory / "aside/shop.debug"
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    sessions = {fruit: record(shared_daemon, program, fruit) for fruit in FRUITS}
    shutil.copy(debug, directory)
    for fruit, session in sessions.items():
        assert_only(shared_daemon.stacks(session), fruit)


def test_a_snapshot_file_tells_them_apart_without_the_program(shared_daemon, directory):
    program = build(directory, "lld", "-g")
    session = record(shared_daemon, program, *FRUITS, "indirect")
    stacks, rows = shared_daemon.stacks(session), shared_daemon.samples_by(session, "sym")
    assert {"peel_apples", "peel_pears", PEEL} <= rows.keys()
    shared_daemon.perfctl("snapshot", session, "-o", directory / "saved")
    program.unlink()
    shared_daemon.perfctl("snapshot", "-i", directory / "saved", "-o", directory / "again")
    for name in "saved", "again":
        assert shared_daemon.stacks(f"--input={directory / name}") == stacks
        assert shared_daemon.samples_by(f"--input={directory / name}", "sym") == rows


@needs_perf
@pytest.mark.parametrize("fruit", FRUITS)
def test_perf_data_tells_them_apart(shared_daemon, directory, fruit):
    program, tools = build(directory, "lld", "-g"), Tools(directory)
    options = "-e", "cpu-clock:u", "--call-graph", "dwarf"
    path = tools.record("perf.data", *options, orders=[f"{fruit} {SPIN_MS}"], command=[program])
    stacks = tools.stacks(path)
    assert_only(stacks.items(), fruit)
    leaves = sum(samples for stack, samples in stacks.items() if stack[-1] == f"peel_{fruit}")
    assert shared_daemon.samples_by(f"--input={path}", "sym")[f"peel_{fruit}"] == leaves
    shared_daemon.perfctl("snapshot", "-i", path, "-o", directory / "saved")
    program.unlink()
    saved = shared_daemon.stacks(f"--input={directory / 'saved'}")
    assert samples_through(saved, f"sell_{fruit}", f"peel_{fruit}") >= leaves
