"""Every linker's PLT stubs have names and callers, with section headers and without."""

import os
import platform

import pytest

from harness import Workload, assert_whole, run, wait_until
from programs import SOURCES, SPIN_MS, gcc, need

LAZY = [(linker, "-Wl,-z,lazy") for linker in ("bfd", "gold", "lld", "mold")]
OTHERS = [("bfd", "-Wl,-z,now"), ("mold", "-Wl,-z,now"), ("gold", "-no-pie")]
OTHERS += [("lld", "-Wl,--hash-style=sysv")]
if platform.machine() == "x86_64":
    LAZY += [("bfd", "-Wl,-z,ibtplt,-z,lazy"), ("lld", "-Wl,-z,force-ibt,-z,lazy")]
    OTHERS += [("lld", f"-Wl,-z,retpolineplt,-z,{when}") for when in ("lazy", "now")]
STUBS = {"abs@plt", "labs@plt", "chosen@plt"}
OTHER_STUBS = {f"{name}@plt" for name in ("clock_gettime", "strtol", "dprintf", "fgets", "strcspn")}


@pytest.fixture(scope="module")
def stubs_object(tmp_path_factory):
    path = tmp_path_factory.mktemp("object") / "stubs.o"
    return gcc(SOURCES / "stubs.c", path, "-c", "-fPIE", "-fno-builtin")


def remove_section_headers(program):
    """As sstrip does: nothing is left beyond the last segment."""
    lines = map(str.split, run("readelf", "-lW", program).stdout.splitlines())
    end = max(int(words[1], 16) + int(words[4], 16) for words in lines if words[:1] == ["LOAD"])
    contents = bytearray(program.read_bytes()[:end])
    contents[40:48], contents[60:64] = bytes(8), bytes(4)
    program.write_bytes(contents)


def record(daemon, program, wanted, **options):
    """Runs it until each of the `wanted` functions has been sampled."""
    with Workload(program, **options) as workload:
        session = daemon.attach(workload, frequency_hz=4999)

        def stacks_if_complete():
            workload.ask(SPIN_MS // 2)
            stacks = daemon.stacks(session, "--dso", program.name)
            assert not [stack for stack, _ in stacks if "[truncated]" in stack]
            return wanted <= {frame for stack, _ in stacks for frame in stack} and stacks

        stacks = wait_until(stacks_if_complete, f"{wanted} have been sampled")
        leaves = daemon.samples_by(session, "sym", "--dso", program.name)
        daemon.perfctl("stop", session)
    return session, stacks, leaves


@pytest.mark.parametrize("has_sections", [True, False])
@pytest.mark.parametrize("linker, options", LAZY + OTHERS)
def test_stubs_have_names_and_callers(
    shared_daemon, directory, stubs_object, linker, options, has_sections
):
    need(f"ld.{linker}")
    options = f"-fuse-ld={linker}", "-rdynamic", options
    program = gcc(stubs_object, directory / "stubs", *options)
    lines = map(str.split, run("nm", program).stdout.splitlines())
    local = next(int(words[0], 16) for words in lines if words[-1] == "implementation")
    if not has_sections:
        remove_section_headers(program)
    _, stacks, leaves = record(shared_daemon, program, STUBS)
    for stub in STUBS:
        assert_whole(stacks, "_start", "main", "call_stubs", stub)
    assert all(stack[-2] in ("call_stubs", "main") for stack, _ in stacks if stack[-1] == "[plt]")
    target = "implementation" if has_sections else f"stubs+{local:#x}"
    assert leaves.keys() <= STUBS | OTHER_STUBS | {"[plt]", "main", "call_stubs", target}


@pytest.mark.parametrize("linker, options", LAZY)
def test_the_way_to_the_lazy_resolver_keeps_the_caller(
    shared_daemon, directory, stubs_object, linker, options
):
    """With LD_BIND_NOT, every call takes that way."""
    need(f"ld.{linker}")
    program = gcc(stubs_object, directory / "stubs", f"-fuse-ld={linker}", options)
    _, stacks, _ = record(shared_daemon, program, {"[plt]"}, env={**os.environ, "LD_BIND_NOT": "1"})
    assert all(stack[-2] in ("call_stubs", "main") for stack, _ in stacks if stack[-1] == "[plt]")
    assert_whole(stacks, "_start", "main", "[plt]")


def test_a_file_without_section_headers_finds_its_debug_file(daemon, directory, stubs_object):
    program = gcc(stubs_object, directory / "stubs", "-Wl,--build-id=0xabcdef0123456789")
    debug = directory / "symfs/usr/lib/debug/.build-id/ab/cdef0123456789.debug"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug)
    remove_section_headers(program)
    session, _, leaves = record(daemon, program, {"abs@plt"})
    assert "call_stubs" not in leaves
    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    stacks = daemon.stacks(f"--input={directory / 'saved'}", "--symfs", directory / "symfs")
    assert_whole(stacks, "_start", "main", "call_stubs", "abs@plt")
