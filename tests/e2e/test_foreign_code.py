"""Stacks through musl, fibers, signal handlers, 32-bit code, and code without frame pointers."""

import platform
import subprocess

import pytest

from harness import assert_whole, run, samples_through, wait_until
from programs import C_FLAGS, SHELL, SOURCES, SPIN_MS, ask_shell, gcc, need

SOURCE = SOURCES / "foreign.c"
PLACES = {
    "plain": ["_start", "main", "run_plain"],
    "sorting": ["_start", "main", "run_sorting", "compare"],
    "thread": ["in_thread"],
    "signal": ["_start", "main", "raise_signal", "on_signal"],
}
# Long enough for a stack to be read, and for a later sample to bear that out.
VISIT_MS = 600


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def record(daemon, launch, program, places, *options):
    shell = launch(SHELL)
    session = daemon.attach(shell, *options)
    for place in places:
        ask_shell(shell, program, place, SPIN_MS)
    daemon.perfctl("stop", session)
    return [row for row in daemon.stacks(session) if "spin_leaf" in row[0]]


def assert_all_places_whole(stacks):
    assert samples_through(stacks, "[truncated]") == 0, stacks
    for frames in PLACES.values():
        assert_whole(stacks, *frames)


def musl_gcc(output, *options):
    need("musl-gcc")
    run("musl-gcc", *C_FLAGS, SOURCE, "-o", output, *options)
    return output


@pytest.mark.parametrize(
    "options", [[], ["-static"], ["-static", "-fno-asynchronous-unwind-tables"]], ids=" ".join
)
def test_a_musl_program_has_whole_stacks(daemon, launch, directory, options):
    program = musl_gcc(directory / "foreign", *options)
    assert_all_places_whole(record(daemon, launch, program, PLACES))


@pytest.mark.parametrize("options", [[], ["-static"]], ids=" ".join)
def test_a_fibers_stack_is_whole(daemon, launch, directory, options):
    stacks = record(daemon, launch, gcc(SOURCE, directory / "foreign", *options), ["fiber"])
    assert stacks and all(stack[2:4] == ("run_plain", "spin_leaf") for stack, _ in stacks)
    assert samples_through(stacks, "[truncated]") == 0, stacks


@pytest.mark.parametrize("library", ["glibc", "musl"])
def test_a_handler_on_an_alternate_stack_has_its_callers(daemon, launch, directory, library):
    output = directory / "foreign"
    program = gcc(SOURCE, output) if library == "glibc" else musl_gcc(output, "-static")
    shell = launch(SHELL)
    session = daemon.attach(shell)

    def unmarked():
        ask_shell(shell, program, "altstack", VISIT_MS)
        stacks = daemon.stacks(session)
        return [row for row in stacks if "on_signal" in row[0] and "[truncated]" not in row[0]]

    assert_whole(wait_until(unmarked, "a stack is whole"), *PLACES["signal"])


def build_32_bit(directory, *options):
    program = directory / "foreign"
    build = ["gcc", "-m32", *C_FLAGS, *options, SOURCE, "-o", program]
    # Debian's link to the kernel's headers is in a package that excludes cross compilers.
    build += "-idirafter", "/usr/include/x86_64-linux-gnu"
    if platform.machine() != "x86_64" or subprocess.run(build, capture_output=True).returncode:
        pytest.skip("gcc cannot build for i386 here")
    try:
        run(program, "plain", 0)
    except OSError:
        pytest.skip("this kernel does not run 32-bit programs")
    return program


@pytest.mark.parametrize("options", [[], ["-fno-omit-frame-pointer"]], ids=" ".join)
def test_a_32_bit_program_has_whole_stacks(daemon, launch, directory, options):
    program = build_32_bit(directory, *options)
    stacks = record(daemon, launch, program, PLACES)
    # Its vDSO, where it reads the clock, has no rules.
    assert_all_places_whole([row for row in stacks if row[0][-1] == "spin_leaf"])


@pytest.mark.parametrize("bits", [64, 32])
def test_by_frame_pointers_a_leaf_without_one_keeps_its_caller(daemon, launch, directory, bits):
    options = ["-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"]
    program = (
        build_32_bit(directory, *options)
        if bits == 32
        else gcc(SOURCE, directory / "foreign", *options)
    )
    shell = launch(SHELL)
    session = daemon.attach(shell, "--stacks", "fp")
    ask_shell(shell, program, "frameless", SPIN_MS)
    stacks = [row for row in daemon.stacks(session) if row[0][-1] == "count_down"]
    assert_whole(stacks, "main", "run_frameless", "count_down")
    assert samples_through(stacks, "[truncated]") == 0, stacks
