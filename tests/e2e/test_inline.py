"""Inlined calls and lines, with addr2line as the judge."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from debug_files import SPIN_MS, Program, hottest, need, record, session_directory, warnings
from harness import assert_whole, run
from perf_tool import Tools, needs_perf
from readers import Pprof, needs_pprof, pprof

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def addr2line(debug, address):
    """Pairs of function and line, outermost first."""
    lines = run("addr2line", "-fiC", "-e", debug, address).stdout.splitlines()
    pairs = zip(lines[::2], lines[1::2])
    return [(name.split("(")[0], line.split(" (")[0]) for name, line in pairs][::-1]


def compress(kind):
    return lambda program: run("objcopy", f"--compress-debug-sections={kind}", program.debug)


def share_with_dwz(program, *options):
    """Returns the file of shared entries."""
    need("dwz")
    twin = shutil.copy(program.debug, program.debug.with_name("twin"))
    shared = program.path.with_name("shared.dwz")
    run("dwz", *options, "-m", shared, "-M", shared.name, program.debug, twin)
    return shared


def share_with_supplement(program):
    run("objcopy", "--compress-debug-sections=zstd", share_with_dwz(program, "-5"))


@pytest.mark.parametrize(
    "compiler, flags, prepare",
    [
        ("gcc", ["-gdwarf-5"], None),
        ("gcc", ["-gdwarf-4", "-no-pie"], compress("zlib")),
        ("gcc", [], compress("zlib-gnu")),
        ("gcc", [], compress("zstd")),
        ("g++", [], share_with_supplement),
        ("gcc", [], share_with_dwz),
        ("g++", [], None),
        ("clang", ["-gdwarf-4"], None),
    ],
)
def test_calls_and_lines_agree_with_addr2line(daemon, directory, compiler, flags, prepare):
    program = Program(directory, *flags, compiler=compiler)
    judge = shutil.copy(program.debug, directory / "judge")
    session = record(daemon, program.path)
    own = "--dso", "server"
    calls, lines, pairs = Counter(), Counter(), Counter()
    for place, samples in daemon.samples_by(session, "srcline", *own).items():
        frames = addr2line(judge, re.fullmatch(r"server\+(0x\w+)", place)[1])
        if frames[0][0] == "churn":
            calls[tuple(name for name, _ in frames)] += samples
            lines[frames[-1][1]] += samples
            pairs[frames[-1]] += samples
    assert calls["churn", "blend", "stir"] > 0
    assert "install the debug symbols" in warnings(daemon, session, "--sort", "srcline")

    if prepare:
        prepare(program)
    program.install(program.beside)
    for source in session, f"--input={session_directory(daemon)}":
        assert daemon.samples_by(source, "srcline", "--sym", "churn") == lines
        # The stubs through which churn calls the C library are in the program, but not in churn.
        stacks = [(stack, samples) for stack, samples in daemon.stacks(source, "--inline", *own)
                  if "churn" in stack and not stack[-1].endswith("@plt")]
        assert {stack[stack.index("churn"):]: samples for stack, samples in stacks} == calls
        assert_whole(stacks, "main", "serve", "churn")
        rows = daemon.rows(source, "--inline", "--sort", "sym,srcline", *own)
        assert pairs.items() <= {((r["sym"], r["srcline"]), r["samples"]) for r in rows}
        assert str(program.path) not in warnings(daemon, source, "--inline")


def test_clang_dwarf_5_needs_no_address_index(daemon, directory):
    program = Program(directory, "-gdwarf-5", compiler="clang", split=False)
    assert ".debug_aranges" not in run("readelf", "-SW", program.path).stdout
    stacks = daemon.stacks(record(daemon, program.path), "--inline")
    assert_whole(stacks, "main", "serve", "churn", "blend", "stir")


def test_inlined_calls_count_as_callers_in_rows_and_trees(daemon, directory):
    session = record(daemon, Program(directory, split=False).path)
    plain = {row["sym"]: row for row in daemon.rows(session, "--children", "--sort", "sym")}
    event = daemon.json("report", session, "--inline", "--children", "-g", "-s", "sym")["events"][0]
    rows = {row["sym"]: row for row in event["rows"]}
    assert "stir" not in plain
    assert rows["serve"]["children"] >= rows["churn"]["children"] == plain["churn"]["children"]
    depth = {node["sym"]: node["depth"] for node in event["tree"]}
    names = "serve", "churn", "blend", "stir"
    assert [depth[name] - depth["main"] for name in names] == [1, 2, 3, 4]


def test_a_rebuilt_program_gives_no_lines_to_the_old_one(daemon, directory):
    program = Program(directory, split=False)
    session = record(daemon, program.path)
    shutil.copy(Program(directory / "new", "-Dstir=never_ran", split=False).path, program.path)
    assert hottest(daemon, session, "--inline") == "churn"
    assert "another build" in warnings(daemon, session, "--inline")


@pytest.mark.parametrize("options", [[], ["-5"]])
def test_a_missing_dwz_file_is_named(daemon, directory, options):
    program = Program(directory)
    share_with_dwz(program, *options).unlink()
    program.install(program.beside)
    session = record(daemon, program.path)
    assert hottest(daemon, session, "--inline") == "churn"
    assert "shared.dwz" in warnings(daemon, session, "--inline")


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line"])
def test_corrupt_debug_information_is_reported(daemon, directory, section):
    program = Program(directory)
    (directory / "noise").write_bytes(b"\xfe" * 500)
    run("objcopy", f"--update-section={section}={directory / 'noise'}", program.debug)
    program.install(program.beside)
    session = record(daemon, program.path)
    assert hottest(daemon, session) == "churn"
    assert "damaged" in warnings(daemon, session, "--sort", "srcline")


@needs_perf
@pytest.mark.parametrize("split", [False, True])
def test_perf_data_gets_inlined_calls_too(directory, split):
    program, tools = Program(directory, split=split), Tools(directory)
    program.install(program.beside)
    options = "-e", "cpu-clock:u", "--call-graph", "dwarf"
    path = tools.record("perf.data", *options, orders=[SPIN_MS], command=[program.path])
    assert_whole(tools.stacks(path).items(), "main", "churn")
    assert_whole(tools.stacks(path, "--inline").items(), "main", "serve", "churn", "blend", "stir")


@pytest.mark.parametrize("installed", ["before", "after", "never"])
def test_a_snapshot_file_carries_what_debug_files_said(daemon, directory, installed):
    program, saved, again = Program(directory), directory / "saved", directory / "again"
    if installed == "before":
        program.install(program.beside)
    session = record(daemon, program.path)
    if installed == "after":
        program.install(program.beside)
    questions = [
        ("report", "--children", "--limit", 0),
        ("report", "--sort", "sym,srcline", "--limit", 0),
        ("report", "--inline", "-g", "--sort", "sym,srcline", "--limit", 0),
        ("export", "--format", "folded", "--inline"),
    ]
    answers = [daemon.json(*question, session) for question in questions]
    assert ("churn;blend;stir" in answers[-1]["data"]) == (installed != "never")
    daemon.perfctl("snapshot", session, "-o", saved)
    shutil.rmtree(program.path.parent)
    daemon.perfctl("snapshot", "-i", saved, "-o", again)
    for path in saved, again:
        assert [daemon.json(*question, "-i", path) for question in questions] == answers

    program.install(program.beside)
    assert hottest(daemon, "-i", saved, "--inline") in ("stir", "blend")


@needs_pprof
def test_pprof_lists_the_source_even_when_the_files_are_gone(daemon, directory):
    program = Program(directory)
    program.install(program.beside)
    session = record(daemon, program.path)
    lines = daemon.samples_by(session, "srcline", "--sym", "churn")
    snapshot, path = directory / "saved.perfd", directory / "x.pb.gz"
    daemon.perfctl("snapshot", session, "-o", snapshot)
    program.beside.unlink()
    twice = "-i", snapshot, "-i", shutil.copy(snapshot, directory / "copy.perfd")
    daemon.perfctl("export", *twice, "--sym", "churn", "-o", path)

    calls = {call for calls in Pprof(path).calls.values() for call in calls}
    for name, file, _, first_line in calls:
        if name in ("stir", "blend", "churn", "serve", "main"):
            declaration = Path(file).read_text().splitlines()[first_line - 1]
            assert re.match(rf"\w.* {name}\(", declaration)
    listing = pprof(path, "-sample_index=samples", "-list", "^stir$")
    listed = re.findall(r"^ +(\d+) +\d+ +(\d+): .*value", listing, re.MULTILINE)
    (file,) = {file for name, file, *_ in calls if name == "stir"}
    assert listed and all(int(count) == 2 * lines[f"{file}:{line}"] for count, line in listed)
