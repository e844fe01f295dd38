"""Generated code is named from the jitdump file that its process has mapped."""

import os
import struct
import time
from pathlib import Path

import pytest

from debug_files import need
from harness import Workload, now_usec

SPIN_MS = 120
STEP_MS = 250
UNNAMED = "[anonymous code]"
HEADER = struct.pack("=6I2Q", 0x4A695444, 1, 40, 62, 0, 0, 0, 0)


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def record(kind, body):
    return struct.pack("=2IQ", kind, 16 + len(body), time.monotonic_ns()) + body


def load(address, name, index=1):
    fields = struct.pack("=2I4Q", 0, 0, int(address), int(address), 64, index)
    return record(0, fields + name.encode() + b"\0" + bytes(64))


def move(old, new, index=1):
    return record(1, struct.pack("=2I5Q", 0, 0, int(new), int(old), int(new), 64, index))


@pytest.fixture
def generator(launch, directory):
    workload = launch("generator", cwd=directory)
    workload.dump = directory / f"jit-{workload.pid}.dump"
    workload.dump.touch()
    return workload


def generated(daemon, session, *options):
    rows = daemon.rows(session, "--sort", "dso,sym", "--frames", "native", *options)
    return {row["sym"] for row in rows if row["dso"].startswith("/tmp/perf-")}


def report(daemon, session):
    return " ".join(daemon.perfctl("report", session).stdout.split())


@pytest.mark.parametrize("before_attach", [True, False])
def test_loaded_and_moved_code_is_named(daemon, generator, before_attach):
    session = None if before_attach else daemon.attach(generator)
    first, second = generator.ask("anonymous"), generator.ask("anonymous")
    large = record(2, bytes(700_000))
    generator.dump.write_bytes(HEADER + large + load(first, "hot\n") + large + move(first, second))
    assert generator.ask("dump") == "0"
    session = session or daemon.attach(generator)
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {"hot\n"}


def test_records_that_were_held_back_name_the_samples_of_their_own_time(daemon, generator):
    session = daemon.attach(generator)
    address = generator.ask("anonymous")
    generator.ask("dump")
    held, windows = HEADER, {}
    for index, name in enumerate(("first", "second")):
        held += load(address, name, index)
        since_usec = now_usec()
        generator.ask("run", 2 * STEP_MS)
        windows[name] = "--since", f"@{since_usec / 1e6}", "--until", f"@{now_usec() / 1e6}"
    assert generated(daemon, session) == {UNNAMED}
    assert "the jitdump file has no record" in report(daemon, session)

    generator.dump.write_bytes(held)
    for name, window in windows.items():
        assert generated(daemon, session, *window) - {UNNAMED} == {name}


@pytest.mark.parametrize("fault", ["owner", "replaced", "damaged"])
def test_a_file_that_cannot_be_trusted_names_nothing(daemon, generator, fault):
    contents = HEADER + load(generator.ask("anonymous"), "hot")
    generator.dump.write_bytes(contents[1:] if fault == "damaged" else contents)
    generator.ask("dump")
    if fault == "owner":
        os.chown(generator.dump, 54321, 54321)
    if fault == "replaced":
        generator.dump.unlink()
        generator.dump.write_bytes(contents)
    session = daemon.attach(generator)
    generator.ask("run", SPIN_MS)
    assert generated(daemon, session) == {UNNAMED}
    causes = {"owner": "is not owned by", "replaced": "there is no map", "damaged": "is damaged"}
    assert causes[fault] in report(daemon, session)


def test_a_map_serves_though_there_is_a_jitdump_file_too(daemon, generator):
    address = generator.ask("anonymous")
    generator.dump.write_bytes(HEADER + load(address, "dumped"))
    generator.ask("dump")
    path = Path(f"/tmp/perf-{generator.pid}.map")
    try:
        path.write_text(f"{int(address):x} 40 mapped\n")
        session = daemon.attach(generator)
        generator.ask("run", SPIN_MS)
        assert generated(daemon, session) == {"mapped"}
    finally:
        path.unlink()


NODE_PROGRAM = """
function addPrices() {
  let sum = 0;
  for (let i = 0; i < 1e6; i++) sum = (sum + i * i) % 1009;
  return sum;
}
process.stdin.on("data", () => { for (let i = 0; i < 20; i++) addPrices(); console.log("done"); });
console.log("ready");
"""


def test_node_names_its_functions(daemon, directory):
    need("node")
    with Workload("/usr/bin/env", "node", "--perf-prof", "-e", NODE_PROGRAM, cwd=directory) as node:
        session = daemon.attach(node, frequency_hz=999)
        node.ask("work")
        node.finish()
        daemon.wait_until_stopped(session)
    assert any("addPrices" in name for name in generated(daemon, session))
