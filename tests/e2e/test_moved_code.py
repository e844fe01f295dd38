"""Code that is moved onto other pages at its own address keeps its file's names and CFI."""

import functools
import mmap
import os
import shutil
import subprocess

import pytest

from debug_files import need
from harness import PATIENCE_S, ROOT, Workload, run, samples_through

SPIN_MS = 100
CALLS = "_start", "main", "call_moved", "spin_in_moved"


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """build(linker) gives the program, and the same code as a library."""
    need("gcc")

    @functools.cache
    def built(linker=None):
        directory = tmp_path_factory.mktemp("mover")
        program, library, part = (directory / name for name in ("mover", "libmover.so", "mover.o"))
        flags = "-O2", "-fPIC", "-D_GNU_SOURCE", "-fomit-frame-pointer"
        # A linker's own layout is tested without padding.
        flags += "-fno-optimize-sibling-calls", f"-DALIGN_BYTES={16 if linker else mmap.PAGESIZE}"
        run("gcc", *flags, "-c", ROOT / "tests/workloads/mover.c", "-o", part)
        for output in ("-o", program), ("-shared", "-o", library):
            run("gcc", f"-fuse-ld={linker or 'bfd'}", part, *output)
        return program, library

    return built


def assert_named_and_whole(daemon, source, path, *options):
    stacks = daemon.stacks(source, *options)
    assert samples_through(stacks, *CALLS) == samples_through(stacks, CALLS[-1]) > 0, stacks
    rows = daemon.rows(source, "--sort", "dso,sym", *options)
    assert {row["dso"] for row in rows if row["sym"] == CALLS[-1]} == {str(path)}
    assert not [row for row in rows if row["dso"].startswith(("/tmp/perf-", "/memfd:"))]


def move_and_record(daemon, command, method, extent, attached_first):
    with Workload(*command) as mover:
        session = daemon.attach(mover) if attached_first else None
        mover.ask(method, extent)
        session = session or daemon.attach(mover)
        mover.ask("child", SPIN_MS)
        assert_named_and_whole(daemon, session, command[-1])
        mover.ask("run", SPIN_MS)
        assert_named_and_whole(daemon, session, command[-1], "--tid", mover.pid)


@pytest.mark.parametrize("files", [1, 2], ids=["program", "library"])
@pytest.mark.parametrize(
    "method, extent, attached_first",
    [
        ("fixed", "page", True),
        ("memfd", "all", True),
        ("mremap", "page", False),
        ("mremap", "head", False),
        ("memfd", "tail", False),
    ],
)
def test_moved_code_keeps_its_names(daemon, build, files, method, extent, attached_first):
    move_and_record(daemon, build()[:files], method, extent, attached_first)


@pytest.mark.parametrize("linker, files", [("bfd", 1), ("gold", 2), ("lld", 1), ("mold", 2)])
def test_a_file_with_no_code_left_mapped_is_found_on_attaching(daemon, build, linker, files):
    need(f"ld.{linker}")
    move_and_record(daemon, build(linker)[:files], "mremap", "all", False)


@pytest.mark.parametrize("extent", ["page", "all"])
def test_moved_code_is_named_after_an_upgrade_deleted_its_file(daemon, build, directory, extent):
    program = shutil.copy(build()[0], directory)
    with Workload(program) as mover:
        mover.ask("mremap", extent)
        os.unlink(program)
        session = daemon.attach(mover)
        mover.ask("run", SPIN_MS)
        assert_named_and_whole(daemon, session, f"{program} (deleted)")


def test_perf_data_names_code_that_was_moved_while_it_recorded(daemon, build, directory):
    need("perf")
    program, data = build()[0], directory / "perf.data"
    record = "perf", "record", "-N", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf", "-o"
    run(*record, data, program, input=f"fixed page\nchild {SPIN_MS}\n".encode())
    assert_named_and_whole(daemon, f"--input={data}", program)


@pytest.mark.parametrize("files, extent", [(1, "head"), (2, "tail")])
def test_perf_data_names_code_that_was_moved_before(daemon, build, directory, files, extent):
    need("perf")
    command, data = build()[:files], directory / "perf.data"
    record = "perf", "record", "-N", "-e", "cpu-clock", "-F", "499", "--call-graph", "dwarf"
    with Workload(*command) as mover:
        mover.ask("mremap", extent)
        # perf starts its command once it is recording, and ends with it.
        with subprocess.Popen(
            [*record, "-o", data, "-p", str(mover.pid), "--", "sh", "-c", "echo; cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as perf:
            perf.stdout.readline()
            mover.ask("run", SPIN_MS)
            perf.communicate(timeout=PATIENCE_S)
    assert_named_and_whole(daemon, f"--input={data}", command[-1])
