"""Whether --heap finds a leak, beside heaptrack and Go's pprof, and what its probes cost."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig

SOURCES = Path(__file__).resolve().parents[1] / "workloads/heap"
ROUNDS_PER_S = 15
LEAK_S, GO_LEAK_S = 30, 120
MIB = 1 << 20
UNLIMITED = "--heap", "--max-slowdown", "10000"
# Steps of other work for each malloc and free.
PACES = 30_000, 10_000, 3000, 0
PACE_MS, REPEATS = 300, 5


def compile_all(build_dir: Path, directory: Path) -> dict[str, Path]:
    commands: dict[str, list[str | Path]] = {
        "C++": ["g++", "-O2", "-fno-optimize-sibling-calls", SOURCES / "leaky.cc"],
        "Rust": ["rustc", "-O", "--edition=2021", SOURCES / "leaky.rs"],
        "Go": ["go", "build", SOURCES / "leaky.go", SOURCES / "profile.go"],
    }
    for name, command in commands.items():
        at = 2 if name == "Go" else 1
        subprocess.run([*command[:at], "-o", directory / name, *command[at:]], check=True)
    return {"C": build_dir / "tests/workloads/leaky", **{n: directory / n for n in commands}}


def by_heaptrack(program: Path, rounds: int, directory: Path) -> int:
    """It must be there from the start, so this is a run of its own."""
    data, folded = directory / f"{program.name}-trace", directory / f"{program.name}.folded"
    command: list[str | Path] = ["heaptrack", "-o", data, program]
    subprocess.run(command, input=f"rounds {rounds}\n".encode(), capture_output=True, check=True)
    command = ["heaptrack_print", "-f", next(directory.glob(f"{data.name}.*")), "-F", folded]
    subprocess.run([*command, "--flamegraph-cost-type", "leaked"], capture_output=True, check=True)
    lines = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    return sum(int(size) for stack, size in lines if re.search(r"\bleak\b", stack))


def by_pprof(workload: rig.Workload, directory: Path) -> int:
    workload.ask(f"profile {directory}/heap.pprof")
    command = "go", "tool", "pprof", "-top", "-unit=B", "-noinlines", f"{directory}/heap.pprof"
    found = re.search(r"(\d+)B.* main\.leak$", subprocess.check_output(command, text=True), re.M)
    return int(found[1]) if found else 0


def find_leak(daemon: rig.Daemon, name: str, program: Path, directory: Path) -> str:
    rounds = ROUNDS_PER_S * (GO_LEAK_S if name == "Go" else LEAK_S)
    with rig.program(program) as workload:
        session = daemon.perfctl("attach", str(workload.pid), "--heap")["session"]["name"]
        leaked = int(workload.ask(f"rounds {rounds}"))
        time.sleep(2)  # for the next reading of Go's profile
        rows = daemon.perfctl("report", session, "--heap", "--sort", "sym")["events"][0]["rows"]
        peer = by_pprof(workload, directory) if name == "Go" else None
    if peer is None and shutil.which("heaptrack"):
        peer = by_heaptrack(program, rounds, directory)
    found, total = rows[0]["self"], sum(row["self"] for row in rows)
    harmless = sum(row["self"] for row in rows if "harmless" in row["sym"])
    if not re.search(r"\bleak\b", rows[0]["sym"]) or harmless > 0.05 * total:
        raise subprocess.SubprocessError(f"the leak does not stand out in {name}: {rows}")
    beside = f"{'pprof' if name == 'Go' else 'heaptrack'} {peer / MIB:.2f}" if peer else "no peer"
    return (
        f"{name:5} leaked {leaked / MIB:.2f} MiB; perfd {found / MIB:.2f} "
        f"({found / leaked - 1:+.1%}), harmless {harmless / total:.1%}; {beside}"
    )


def pair_ns(workload: rig.Workload, steps: int) -> float:
    asked = (int(workload.ask(f"pace {steps} {PACE_MS}")) for _ in range(REPEATS))
    return statistics.median(asked)


def measure_cost(build_dir: Path, daemon: rig.Daemon) -> None:
    for steps in PACES:
        with rig.workload(build_dir, "leaky") as workload:
            bare_ns = pair_ns(workload, steps)
            print(f"pace {steps} 1500", file=workload.input, flush=True)
            with daemon.session(workload.pid, *UNLIMITED) as reply:
                workload.output.readline()
                probed_ns = pair_ns(workload, steps)
        stated = reply["heap_cost"]
        print(
            f"{stated['rate']:8,} calls a second: a pair takes {bare_ns / 1000:.2f} us, and "
            f"{(probed_ns - bare_ns) / 1000:.1f} us more with probes; "
            f"slowdown {probed_ns / bare_ns - 1:.0%}, stated {stated['slowdown_percent']:.0f}%"
        )


def cpu_ns(pid: int) -> int:
    """With its threads that have exited."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, ticks)) * 10**9 // os.sysconf("SC_CLK_TCK")


def measure_daemon(build_dir: Path, daemon: rig.Daemon) -> None:
    with rig.workload(build_dir, "leaky") as workload, daemon.session(workload.pid, "--heap"):
        workload.ask(f"rounds {ROUNDS_PER_S}")
        before_ns, start_ns = cpu_ns(daemon.pid), time.monotonic_ns()
        workload.ask(f"rounds {5 * ROUNDS_PER_S}")
        spent_ns = cpu_ns(daemon.pid) - before_ns
        share = spent_ns / (time.monotonic_ns() - start_ns)
    print(f"the daemon: {share:.1%} of a CPU, {spent_ns / (505 * ROUNDS_PER_S):.0f} ns a sample")


def run(build_dir: Path) -> None:
    os.environ.setdefault("GOCACHE", str(build_dir / "go-cache"))
    with tempfile.TemporaryDirectory() as name, rig.daemon(build_dir) as daemon:
        directory = Path(name)
        measure_cost(build_dir, daemon)
        measure_daemon(build_dir, daemon)
        with ThreadPoolExecutor(4) as pool:
            programs = compile_all(build_dir, directory).items()
            for found in [pool.submit(find_leak, daemon, n, p, directory) for n, p in programs]:
                print(found.result())
