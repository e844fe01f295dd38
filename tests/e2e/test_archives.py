"""Libraries that are mapped from inside a zip archive have names, callers and lines."""

import struct
import zipfile

import pytest

from harness import Workload, assert_whole
from perf_tool import Tools, needs_perf
from programs import SOURCES, SPIN_MS, gcc

NAMES = "first", "second"
LAUNCHER = b"#!/bin/sh\n".ljust(4096, b"\n")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("members")
    for name in NAMES:
        options = "-g", "-shared", "-fPIC", "-nostdlib", f"-DNAME={name}", f"-Wl,-e,{name}"
        gcc(SOURCES / "member.c", directory / f"lib{name}.so", "-fno-stack-protector", *options)
    gcc(SOURCES / "member_loader.c", directory / "loader")
    return directory


def pack(built, path, prefix=b""):
    """Stores each library at the start of a page. Returns the loader's command."""
    offsets = []
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("packed.so", (built / "libfirst.so").read_bytes(), zipfile.ZIP_DEFLATED)
        for name in NAMES:
            member = zipfile.ZipInfo(f"lib/lib{name}.so")
            contents = (built / f"lib{name}.so").read_bytes()
            zip64_bytes = 20 if len(contents) > zipfile.ZIP64_LIMIT else 0
            start = archive.fp.tell() + 30 + len(member.filename) + 4 + zip64_bytes
            padding = -start % 4096
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            archive.writestr(member, contents)
            offsets.append(str(len(prefix) + start + padding))
    path.write_bytes(prefix + path.read_bytes())
    return built / "loader", path, *offsets


def assert_named(daemon, source, archive):
    for name in NAMES:
        own = "--dso", f"lib{name}.so"
        assert_whole(daemon.stacks(source, *own), "_start", "main", name, "member_leaf")
        assert_whole(daemon.stacks(source, "--inline", *own), name, "member_leaf", "member_inlined")
        assert list(daemon.samples_by(source, "dso", *own)) == [f"{archive}!/lib/lib{name}.so"]


@pytest.mark.parametrize("form", ["plain", "zip64", "after a launcher"])
def test_a_session_and_its_snapshot_file(shared_daemon, directory, built, monkeypatch, form):
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    archive = directory / "app.apk"
    with Workload(*pack(built, archive, LAUNCHER if form == "after a launcher" else b"")) as loader:
        session = shared_daemon.attach(loader)
        loader.ask(SPIN_MS)
        assert_named(shared_daemon, session, archive)
    shared_daemon.perfctl("snapshot", session, "-o", directory / "saved")
    archive.unlink()
    assert_named(shared_daemon, f"--input={directory / 'saved'}", archive)


@needs_perf
def test_perf_data(shared_daemon, directory, built):
    archive, options = directory / "app.jar", ("-e", "cpu-clock:u", "--call-graph", "dwarf")
    command = pack(built, archive)
    path = Tools(directory).record("perf.data", *options, orders=[SPIN_MS], command=command)
    assert_named(shared_daemon, f"--input={path}", archive)
