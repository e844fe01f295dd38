"""A file that cannot be read costs its own names, and recording goes on."""

import os
import random
import re
import shutil
import struct
import sys

import pytest

from harness import WORKLOADS, assert_whole, run
from programs import SHELL, SOURCES, SPIN_MS, ask_shell, need_to_run, unnamed_causes

PLUGIN, SPINNER = WORKLOADS / "plugin_one.so", "spin_in_plugin_one"
HUGE_BYTES = 64 << 30
# In the headers of a 64-bit ELF file and of its sections.
E_SHOFF, E_SHNUM, SH_OFFSET, SH_SIZE, SECTION_HEADER_BYTES = 40, 60, 24, 32, 64


def header_of(data, section):
    index = re.search(rf"\[ *(\d+)\] {section} ", run("readelf", "-SW", PLUGIN).stdout)[1]
    return struct.unpack_from("=Q", data, E_SHOFF)[0] + int(index) * SECTION_HEADER_BYTES


def scramble(data, section):
    offset, size = struct.unpack_from("=QQ", data, header_of(data, section) + SH_OFFSET)
    struct.pack_into(f"{size}s", data, offset, random.Random(0).randbytes(size))


def inflate(data, section):
    struct.pack_into("=Q", data, header_of(data, section) + SH_SIZE, HUGE_BYTES // 2)


# The loader reads none of these parts. With each: whether the function's name survives.
DAMAGE = {
    "random symbols": (lambda data: scramble(data, ".symtab"), False),
    "random rules": (lambda data: scramble(data, ".eh_frame"), True),
    "huge symbols": (lambda data: inflate(data, ".symtab"), False),
    "huge names": (lambda data: inflate(data, ".strtab"), False),
    "headers beyond the end": (lambda data: struct.pack_into("=q", data, E_SHOFF, -64), False),
    "65535 sections": (lambda data: struct.pack_into("=H", data, E_SHNUM, 65535), True),
    "nothing but its size": (lambda data: None, True),
}


def assert_recording_goes_on(daemon, session, puppet):
    puppet.ask("first", SPIN_MS)
    puppet.ask("plugin", SPIN_MS, WORKLOADS / "plugin_two.so")
    stacks = daemon.stacks(session)
    assert_whole(stacks, "_start", "main", "spin_first")
    assert_whole(stacks, "_start", "main", "spin_in_plugin_two")
    assert daemon.session(session)["state"] == "recording"


def assert_sampled_without_names(daemon, session, library):
    """Returns the cause that the answer gives."""
    functions = daemon.samples_by(session, "sym", "--dso", library)
    assert max(functions, key=functions.get).startswith(f"{library.name}+0x"), functions
    return unnamed_causes(daemon, session)[str(library)]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_and_huge_file_costs_only_its_own_names(daemon, puppet, directory, damage):
    spoil, keeps_names = DAMAGE[damage]
    library, data = directory / "bad.so", bytearray(PLUGIN.read_bytes())
    spoil(data)
    library.write_bytes(data)
    os.truncate(library, HUGE_BYTES)
    session = daemon.attach(puppet)
    puppet.ask("plugin", SPIN_MS, library)

    assert_recording_goes_on(daemon, session, puppet)
    if keeps_names:
        assert SPINNER in daemon.samples_by(session, "sym")
    else:
        assert_sampled_without_names(daemon, session, library)


def test_a_file_truncated_before_it_is_read_costs_only_its_own_names(daemon, puppet, directory):
    library = shutil.copy(PLUGIN, directory / "bad.so")
    session = daemon.attach(puppet)
    with daemon.paused():
        puppet.ask("plugin", SPIN_MS, library)
        os.truncate(library, 100)
    assert_recording_goes_on(daemon, session, puppet)
    assert "changed" in assert_sampled_without_names(daemon, session, library)


@pytest.mark.parametrize("fault, cause", [("shrinking", ""), ("silent", "did not answer")])
@pytest.mark.mostly_waits
def test_a_failing_file_system_costs_only_its_own_names(daemon, launch, directory, fault, cause):
    need_to_run("FUSE in a mount namespace", "unshare", "--mount", "sh", "-c", ": </dev/fuse")
    library = directory / "mount/bad.so"
    library.parent.mkdir()
    puppet = launch(SHELL)
    file_system = sys.executable, SOURCES / "faulty_fs.py", fault, PLUGIN, library.parent
    ask_shell(puppet, "exec", "unshare", "--mount", *file_system, WORKLOADS / "puppet")
    session = daemon.attach(puppet)
    with daemon.paused():
        puppet.ask("plugin", SPIN_MS, library)

    assert_recording_goes_on(daemon, session, puppet)
    assert cause in assert_sampled_without_names(daemon, session, library)
