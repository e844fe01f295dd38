"""One program gives the same names however it is linked, and no wrong ones when it is stripped."""

import lzma
import os
import platform

import pytest

from harness import WORKLOADS, assert_whole, run, samples_through, wait_until
from programs import SOURCES, SPIN_MS, address_of, assert_mostly_in, gcc, need, total
from programs import unnamed_causes

RECURSIVE = "_start", "main", "serve", "run_recursive", "recurse", "recurse", "spin_leaf"


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture(scope="module")
def puppet_object(tmp_path_factory):
    return gcc(SOURCES / "puppet.c", tmp_path_factory.mktemp("object") / "puppet.o", "-c", "-fPIE")


def record(daemon, workload, command):
    session = daemon.attach(workload)
    workload.ask(command, SPIN_MS)
    return daemon.stacks(session)


@pytest.mark.parametrize(
    "linker, options",
    [
        ("bfd", "-pie"),
        ("bfd", "-no-pie"),
        ("bfd", "-static"),
        ("bfd", "-static-pie"),
        ("bfd", "-Wl,--build-id=none"),
        ("bfd", "-Wl,--no-eh-frame-hdr"),
        ("bfd", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000"),
        ("gold", "-pie"),
        ("gold", "-no-pie"),
        ("lld", "-pie"),
        ("lld", "-no-pie"),
        ("lld", "-static-pie"),
        ("lld", "-Wl,--no-rosegment"),
        ("mold", "-pie"),
        ("mold", "-no-pie"),
        ("mold", "-static"),
    ],
)
def test_every_link_gives_the_same_stack(daemon, launch, directory, puppet_object, linker, options):
    need(f"ld.{linker}")
    program = gcc(puppet_object, directory / "linked", f"-fuse-ld={linker}", options)
    stacks = record(daemon, launch(program), "recursive")
    assert_whole(stacks, *RECURSIVE)
    assert_mostly_in(stacks, *RECURSIVE)


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_rules_in_debug_frame_alone_give_whole_stacks(daemon, launch, directory, compression):
    options = "-g1", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"
    program = gcc(SOURCES / "puppet.c", directory / "debug_frame", *options)
    run("objcopy", f"--compress-debug-sections={compression}", program)
    assert "debug_frame" in run("readelf", "-SW", program).stdout
    assert_whole(record(daemon, launch(program), "recursive"), *RECURSIVE)


def test_a_sizeless_symbol_does_not_name_the_next_function(daemon, launch, directory):
    source = directory / "marked.s"
    gcc(SOURCES / "puppet.c", source, "-S")
    marker = ".globl marker\n.type marker, %function\nmarker: nop\n"
    source.write_text(source.read_text().replace("\nspin_first:", f"\n{marker}spin_first:"))
    program = gcc(source, directory / "marked", "-rdynamic")
    start = address_of(program, "spin_first")
    assert 0 < start - address_of(program, "marker") <= 4
    run("strip", program)

    workload = launch(program)
    session = daemon.attach(workload)
    workload.ask("first", SPIN_MS)
    stacks = daemon.stacks(session)
    assert_mostly_in(stacks, "main", f"marked+{start:#x}")
    assert samples_through(stacks, "marker") == 0
    assert str(program) in unnamed_causes(daemon, session)


def test_minidebuginfo_names_a_stripped_program(daemon, launch, directory):
    symbols, packed, program = directory / "symbols", directory / "symbols.xz", directory / "mini"
    run("objcopy", "--only-keep-debug", WORKLOADS / "puppet", symbols)
    run("strip", "--strip-debug", symbols)
    packed.write_bytes(lzma.compress(symbols.read_bytes()))
    section = f"--add-section=.gnu_debugdata={packed}"
    run("objcopy", "--strip-all", section, WORKLOADS / "puppet", program)
    assert_whole(record(daemon, launch(program), "recursive"), *RECURSIVE)


@pytest.fixture(scope="module")
def stripped_go(tmp_path_factory):
    need("go")
    directory = tmp_path_factory.mktemp("go")
    environment = {**os.environ, "GOCACHE": str(directory / "cache"), "GOPROXY": "off"}
    options = "-ldflags=-s -w", "-o", directory / "stripped"
    run("go", "build", *options, SOURCES / "spin.go", env=environment)
    return directory / "stripped"


@pytest.mark.parametrize(
    "command, frames",
    [
        ("work", ["main.work", "main.leaf"]),
        ("deep", ["main.deep", "main.work", "main.leaf"]),
        ("dump", ["main.dump", "runtime.systemstack", "runtime.traceback1"]),
    ],
)
def test_a_stripped_go_program_has_names_and_whole_stacks(
    daemon, launch, stripped_go, command, frames
):
    if command != "work" and platform.machine() != "x86_64":
        pytest.skip("Go is followed beyond the copied stack only on x86-64")
    workload = launch(stripped_go)
    session = daemon.attach(workload)
    workload.ask(command)
    stacks = daemon.stacks(session)
    marked = [row for row in stacks if "[truncated]" in row[0]]
    whole = [row for row in stacks if "[truncated]" not in row[0]]
    # The runtime also walks stacks for its own ends: to grow them, and to collect garbage.
    # And seen from its signal stack, the caller of a function without a frame is unknown.
    others = {"runtime.copystack", "runtime.scanstack", "runtime.sigtramp"}
    asked = [row for row in whole if not others & set(row[0])]
    assert_whole(asked, "runtime.goexit", "runtime.main", "main.main", *frames)
    # The runtime has some assembly code that leaves no way back.
    assert total(marked) < total(whole) / 2


def test_a_32_bit_process_has_names_and_callers(daemon, launch, directory):
    if platform.machine() != "x86_64":
        pytest.skip("the workload is for x86")
    program = gcc(SOURCES / "spin32.S", directory / "spin32", "-m32", "-nostdlib", "-static")
    try:
        workload = launch(program)
    except OSError:
        pytest.skip("this kernel does not run 32-bit programs")
    session = daemon.attach(workload)
    wait_until(lambda: total(daemon.stacks(session)) >= 30, "it has been sampled")
    stacks = daemon.stacks(session)
    assert_whole(stacks, "_start", "spin_32")
    assert_mostly_in(stacks, "spin_32")
