"""Image tables and JIT logs on a full disk, and the limits of the logs."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, Daemon, samples_through, wait_until
from programs import gcc, need_to_run

MIB = 1 << 20
SPIN_MS = 120
USER = 54327


@pytest.fixture
def generators(launch):
    """Starts workloads whose map has `padding_bytes` of other lines after the one for `hot`."""
    maps = []

    def start(padding_bytes=0, user=None, program="generator"):
        workload = launch(program, env={"LIBRARY": WORKLOADS / "plugin_one.so"})
        lines = [f"{int(workload.ask('anonymous')):x} 40 hot\n"]
        lines += (f"{n + 1:08x}0 8 {n:01011}\n" for n in range(padding_bytes // 1024))
        maps.append(Path(f"/tmp/perf-{workload.pid}.map"))
        maps[-1].write_text("".join(lines))
        if user:
            assert workload.ask("become", user) == "0"
        return workload

    yield start
    for path in maps:
        path.unlink()


def names_and_report(daemon, workload, *options):
    session = daemon.attach(workload, *options)
    workload.ask("run", SPIN_MS)
    report = daemon.perfctl("report", session)
    return set(daemon.samples_by(session, "sym")), " ".join((report.stdout + report.stderr).split())


def logs_bytes(daemon):
    return sum(path.stat().st_size for path in (daemon.state_dir / "images").glob("jit-*"))


def test_a_program_first_seen_on_a_full_disk_gets_its_names_and_stacks(directory, generators):
    need_to_run("a mount namespace", "unshare", "--mount", "true")
    state = directory / "state"
    state.mkdir()
    mount = 'mount -t tmpfs -o size=64m none "$0" && exec "$@"'
    with Daemon(directory, wrapper=("unshare", "--mount", "sh", "-c", mount, state)) as daemon:
        program = shutil.copy(WORKLOADS / "generator", directory / f"late{os.getpid()}")
        session = daemon.json("attach", "--comm", program.name, "-F", 997)["session"]["name"]
        fill = Path(f"/proc/{daemon.process.pid}/root{state}/fill")
        with open(fill, "wb", buffering=0) as file, pytest.raises(OSError) as refusal:
            while True:
                file.write(bytes(MIB))
        assert refusal.value.errno == errno.ENOSPC

        workload = generators(program=program)
        workload.ask("run", SPIN_MS)
        maps = Path(f"/proc/{daemon.process.pid}/maps")
        wait_until(lambda: "/memfd:perfd-table" in maps.read_text(), "a table is in memory")
        fill.unlink()
        workload.ask("run", SPIN_MS)
        stacks = daemon.stacks(session)
        whole = samples_through(stacks, "_start", "main", "run_generated", "hot")
        assert whole >= 0.9 * samples_through(stacks, "hot") > 0
        wait_until(lambda: "/memfd:perfd-table" not in maps.read_text(), "the tables are stored")


def test_a_map_larger_than_the_memory_for_waiting_lines_is_stored_whole(daemon, generators):
    names, _ = names_and_report(daemon, generators(24 * MIB))
    assert "hot" in names
    wait_until(lambda: logs_bytes(daemon) > 23 * MIB, "the whole map is in the log")


def test_a_map_too_large_for_its_session_is_not_stored_until_a_larger_one_joins(daemon, generators):
    workload = generators(3 * MIB)
    names, report = names_and_report(daemon, workload, "--max-size", "8M")
    assert "hot" not in names
    assert "over a quarter of the session's --max-size" in report
    assert logs_bytes(daemon) < MIB
    assert "hot" in names_and_report(daemon, workload, "--max-size", "16M")[0]


def test_the_maps_of_one_user_are_limited_together(daemon, generators):
    def record(user):
        return names_and_report(daemon, generators(3 * MIB, user), "--max-size", "16M")

    assert "hot" in record(USER)[0]
    assert "hot" in record(USER)[0]
    names, report = record(USER)
    assert "hot" not in names
    assert "the maps of this user's processes are over half" in report
    assert "hot" in record(USER + 1)[0]


def test_a_table_too_large_for_its_session_still_names_its_samples(daemon, directory, generators):
    padding = directory / "padding.s"
    names = (f"unused_{n:0200}" for n in range(12000))
    padding.write_text(
        '.section .note.GNU-stack, ""\n.text\n'
        + "".join(f".type {name}, %function\n{name}: nop\n.size {name}, 1\n" for name in names)
    )
    source = Path(__file__).parent.parent / "workloads" / "generator.c"
    workload = generators(program=gcc(source, directory / "large", "-D_GNU_SOURCE", padding))
    session = daemon.attach(workload, "--max-size", "4M")
    workload.ask("run", SPIN_MS)
    assert samples_through(daemon.stacks(session), "main", "run_generated", "hot") > 0

    # New addresses in the same slice make its excerpt grow.
    workload.ask("alternate", 1)
    daemon.perfctl("stop", session)
    stacks = daemon.stacks(session)
    for caller in "call_odd", "call_even":
        assert samples_through(stacks, "_start", "main", caller, "run_generated") > 0
    tables = list((daemon.state_dir / "sessions" / session / "images").iterdir())
    assert max(table.stat().st_size for table in tables) < 2 * MIB
    assert any(table.suffix and b"call_odd" in table.read_bytes() for table in tables)

    snapshot = directory / "large.perfd"
    daemon.perfctl("snapshot", session, "-o", snapshot)
    (directory / "large").unlink()
    assert sorted(daemon.stacks(f"--input={snapshot}")) == sorted(stacks)
