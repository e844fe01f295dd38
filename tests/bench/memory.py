"""What --memory costs, and whether it finds a leak, beside heaptrack.

The settings take turns, so that a change in the machine's load falls on both.
"""

import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import rig

MIB = 2**20
FAULT_ROUNDS, COMPILE_ROUNDS = 9, 5
LARGE_MIB = 8192
SERVE_S, LEAK_MIB, CHURN_MIB = 20, 1, 100
SOURCE = Path(__file__).parents[2] / "common/store/slice_writer.c"


def field_bytes(path: str, name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+)", Path(path).read_text())
    assert found
    return int(found[1]) * 1024


def daemon_cpu_s(daemon: rig.Daemon) -> float:
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def compare(
    daemon: rig.Daemon, pid: int, rounds: int, measure: Callable[[], float]
) -> tuple[float, float]:
    """The median cost in a session without --memory, and the median of what that adds to it."""
    pairs = []
    for _ in range(rounds):
        with daemon.session(pid):
            plain = measure()
        with daemon.session(pid, "--memory"):
            pairs.append((plain, measure() - plain))
    return statistics.median(p for p, _ in pairs), statistics.median(more for _, more in pairs)


def faults(build_dir: Path, daemon: rig.Daemon) -> float:
    """Returns the nanoseconds that are added to one."""
    with rig.workload(build_dir, "leaker") as leaker:

        def fault_ns() -> float:
            return min(float(leaker.ask("fault 1 16")) for _ in range(9))

        plain_ns, added_ns = compare(daemon, leaker.pid, FAULT_ROUNDS, fault_ns)
        with daemon.session(leaker.pid, "--memory"):
            before_s = daemon_cpu_s(daemon)
            leaker.ask("fault 16 128")
            daemon.perfctl("report", "bench", "--memory")
            spent_s = daemon_cpu_s(daemon) - before_s
    print(f"nothing but faults: {plain_ns:.0f} ns each, and {added_ns:.0f} ns more, which is "
          f"{added_ns / plain_ns:.1%}; the daemon takes {spent_s / 2 * 1e3:.0f} ms for each GiB")
    return added_ns


def compile_once() -> tuple[float, int]:
    """The CPU time and the faults."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    options = "-O2", "-D_GNU_SOURCE", "-I", str(SOURCE.parents[1]), "-c", "-o", os.devnull
    subprocess.run(["gcc", *options, SOURCE], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return cpu_s, after.ru_minflt - before.ru_minflt


def compiles(daemon: rig.Daemon, fault_ns: float) -> None:
    plain_s, added_s = compare(daemon, os.getpid(), COMPILE_ROUNDS, lambda: compile_once()[0])
    count = compile_once()[1]
    print(f"a compile of {plain_s:.2f} s: {added_s / plain_s:+.1%} as measured; its {count:,} "
          f"faults account for {count * fault_ns / 1e9 / plain_s:.2%}")


def large_target(build_dir: Path) -> None:
    """A machine without room for it gets a smaller one."""
    size_mib = min(LARGE_MIB, field_bytes("/proc/meminfo", "MemAvailable") // MIB // 2)
    with rig.daemon(build_dir) as daemon, rig.workload(build_dir, "leaker") as leaker:
        with daemon.session(leaker.pid, "--memory"):
            leaker.ask("fault 64 1")
            daemon.perfctl("report", "bench", "--memory")
            before = field_bytes(f"/proc/{daemon.pid}/status", "RssAnon")
            leaker.ask(f"leak {size_mib}")
            found = daemon.perfctl("report", "bench", "--memory")["events"][0]["total"]
            after = field_bytes(f"/proc/{daemon.pid}/status", "RssAnon")
            stored = sum(path.stat().st_size for path in daemon.sessions_dir.glob("*/slices/*"))
    print(f"a target of {size_mib:,} MiB: {found / MIB:,.0f} MiB found; the daemon grows by "
          f"{(after - before) / MIB:.1f} MiB to {after / MIB:.1f} MiB, and stores "
          f"{stored / 1024:.0f} KiB")


def heaptrack_bytes(leaker: Path, line: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        command = ["heaptrack", "-o", f"{directory}/trace", str(leaker)]
        subprocess.run(command, input=line, text=True, capture_output=True, check=True)
        folded = Path(directory, "folded")
        options = "--flamegraph-cost-type", "leaked", "-F", str(folded)
        trace = next(Path(directory).glob("trace*"))
        subprocess.run(["heaptrack_print", *options, trace], capture_output=True, check=True)
        lines = folded.read_text().splitlines()
    return sum(int(text.rsplit(" ", 1)[1]) for text in lines if "leak_block" in text)


def leak(build_dir: Path, daemon: rig.Daemon) -> None:
    line, true_mib = f"serve {SERVE_S} {LEAK_MIB} {CHURN_MIB}", SERVE_S * LEAK_MIB
    with rig.workload(build_dir, "leaker") as leaker, daemon.session(leaker.pid, "--memory"):
        leaker.ask(line)
        rows = daemon.perfctl("report", "bench", "--memory")["events"][0]["rows"]
    found = {row["sym"]: row["self"] / MIB for row in rows}
    print(f"a leak of {true_mib} MiB beside {CHURN_MIB} times that in mmap and munmap: "
          f"{found['leak_block']:.1f} MiB, and {found.get('churn_block', 0):.1f} MiB of the churn")
    if shutil.which("heaptrack"):
        theirs = heaptrack_bytes(build_dir / "tests/workloads/leaker", line + "\n")
        print(f"heaptrack, which has to start the program: {theirs / MIB:.1f} MiB")
    if abs(found["leak_block"] / true_mib - 1) > 0.2:
        raise subprocess.SubprocessError("the leak's size is wrong")


def run(build_dir: Path) -> None:
    with rig.daemon(build_dir) as daemon:
        compiles(daemon, faults(build_dir, daemon))
        leak(build_dir, daemon)
    large_target(build_dir)
