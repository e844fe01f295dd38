"""What the session that the package declares costs a busy host; docs/performance.md has the method.

Its settings are read from the shipped perfd.conf, and applied to these programs alone.
"""

import configparser
import contextlib
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import rig
from cost import CPUS, show
from runtimes import HERE as STOPWATCHES
from runtimes import with_readers
from switches import calibrate

ROOT = Path(__file__).resolve().parents[2]
AIM_PERCENT = 0.5
WARM_UP_S, MEASURED_S, TURNS = 2, 6, 9
SERVER_SWITCHES_HZ = 20_000
# At the session's own rate, what the kernel takes is lost in the noise. It is the same for each
# sample, so it is measured at these rates and scaled down.
STOPWATCH_HZ, SERVER_HZ = 99, 1999
LONGEST_JUMP_USEC = 400
# A server cannot watch the clock for jumps, so its CPU time for this many switches is taken.
BATCH = 2000
PROCESSES = 200
STARTER = """
import subprocess, sys, time
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        subprocess.run("true")
        time.sleep(0.02)
    print("done", flush=True)
"""


def shipped_frequency_hz() -> int:
    config = configparser.ConfigParser()
    config.read(ROOT / "systemd/perfd.conf")
    host = config["session host"]
    if set(host) != {"enabled", "all", "frequency", "keep", "max-size"}:
        raise subprocess.SubprocessError("perfd.conf has settings that are not measured here")
    return int(host["frequency"])


def cpu_ns(pid: int) -> int:
    """With that of the children which it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    children_ns = (int(fields[13]) + int(fields[14])) * 10**9 // os.sysconf("SC_CLK_TCK")
    return time.clock_gettime_ns(~pid << 3 | 2) + children_ns


class Usage(NamedTuple):
    forks: int  # of the whole machine
    daemon_ns: int
    programs_ns: int


def daemon_percent(
    daemon: rig.Daemon, pids: list[int], frequency_hz: int, counted_s: int = MEASURED_S // 2
) -> float:
    """The CPU time of the daemon, its readers and its inspectors, beside that of the programs. Any
    fork on the machine wakes the daemon, so the seconds with the fewest are the ones counted."""

    def usage() -> Usage:
        forks = int(Path("/proc/stat").read_text().split("processes ")[1].split()[0])
        return Usage(forks, sum(map(cpu_ns, with_readers(daemon.pid))), sum(map(cpu_ns, pids)))

    daemon.perfctl("attach", ",".join(map(str, pids)), "-F", str(frequency_hz), "--name", "host")
    time.sleep(WARM_UP_S / 2)
    daemon.perfctl("report")  # which waits for the tables of their files
    time.sleep(WARM_UP_S / 2)
    seconds = []
    for _ in range(MEASURED_S):
        before = usage()
        time.sleep(1)
        seconds.append(Usage(*(now - then for now, then in zip(usage(), before))))
    counted = sorted(seconds, key=lambda second: second.forks)[:counted_s]
    quality = daemon.perfctl("report")["quality"]
    if quality["lost_samples"] or not quality["samples"]:
        raise subprocess.SubprocessError(f"the recording is not complete: {quality}")
    daemon.perfctl("stop", "host")  # and it stays, with its tables
    return 100 * sum(each.daemon_ns for each in counted) / sum(each.programs_ns for each in counted)


@contextlib.contextmanager
def kept_busy(workloads: list[rig.Workload], line: str) -> Iterator[list[int]]:
    done = threading.Event()

    def repeat(workload: rig.Workload) -> None:
        while not done.is_set():
            workload.ask(line)

    with ThreadPoolExecutor(len(workloads)) as threads:
        for workload in workloads:
            threads.submit(repeat, workload)
        try:
            yield [workload.pid for workload in workloads]
        finally:
            done.set()


def added(daemon: rig.Daemon, pid: int, measure: Callable[[], float], *options: str) -> float:
    """What a session adds to a measure: the median of turns with it and without."""
    differences = []
    alone = measure()
    for _ in range(TURNS):
        with daemon.session(pid, *options):
            recorded = measure()
        earlier, alone = alone, measure()
        differences.append(recorded - (earlier + alone) / 2)
    return statistics.median(differences)


def measure_stopwatch(build_dir: Path, frequency_hz: int, *command: str | Path) -> list[float]:
    """The kernel's part and the daemon's, in percent. Likewise the next."""
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon(build_dir))
        programs = [stack.enter_context(rig.program(*command)) for _ in range(CPUS)]
        with kept_busy(programs, "10") as pids:
            ours = daemon_percent(daemon, pids, frequency_hz)
        line = f"3 {LONGEST_JUMP_USEC}"
        ppm = added(daemon, pids[0], lambda: int(programs[0].ask(line)), "-F", str(STOPWATCH_HZ))
    return [ppm / 10_000 * frequency_hz / STOPWATCH_HZ, ours]


def measure_server(build_dir: Path, frequency_hz: int) -> list[float]:
    """The third figure is what wall time would add in the kernel."""
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon(build_dir))
        servers = [stack.enter_context(rig.workload(build_dir, "waiter")) for _ in range(CPUS)]
        for server, cpu in zip(servers, sorted(os.sched_getaffinity(0))):
            os.sched_setaffinity(server.pid, {cpu})
        server = servers[-1]
        loops = calibrate(server, SERVER_SWITCHES_HZ)
        with kept_busy(servers, f"turns {SERVER_SWITCHES_HZ} {loops}") as pids:
            ours = daemon_percent(daemon, pids, frequency_hz)

        def switch_ns(loops: int) -> float:
            before_ns = cpu_ns(server.pid)
            server.ask(f"turns {BATCH} {loops}")
            return (cpu_ns(server.pid) - before_ns) / BATCH

        def bare_switch_ns() -> float:
            return statistics.median(switch_ns(0) for _ in range(9))

        sampled_ns = added(daemon, server.pid, lambda: switch_ns(loops), "-F", str(SERVER_HZ))
        wall_ns = added(daemon, server.pid, bare_switch_ns, "-F", "1", "--off-cpu")
    percent_per_ns = SERVER_SWITCHES_HZ / 1e7
    return [sampled_ns * percent_per_ns * frequency_hz / SERVER_HZ, ours, wall_ns * percent_per_ns]


def measure_compiler(build_dir: Path, frequency_hz: int) -> float:
    """Only the daemon's part."""
    command = [sys.executable, str(Path(__file__).with_name("busy.py")), "compile", str(build_dir)]
    with rig.daemon(build_dir) as daemon, subprocess.Popen(command, stdin=subprocess.PIPE) as make:
        return daemon_percent(daemon, [make.pid], frequency_hz, MEASURED_S)


def measure_process_usec(build_dir: Path, frequency_hz: int) -> float:
    """The daemon's CPU time for one, if they come too far apart to share its wake-ups."""
    with rig.daemon(build_dir) as daemon, rig.program(sys.executable, "-c", STARTER) as starter:
        with daemon.session(starter.pid, "-F", str(frequency_hz)):
            starter.ask("20")
            daemon.perfctl("report")
            before_ns = cpu_ns(daemon.pid)
            starter.ask(str(PROCESSES))
            return (cpu_ns(daemon.pid) - before_ns) / PROCESSES / 1000


def run(build_dir: Path) -> None:
    frequency_hz = shipped_frequency_hz()
    totals = []

    def show_cost(name: str, kernel: float, daemon: float) -> None:
        totals.append(kernel + daemon)
        figure = f"{kernel:.2f}% + {daemon:.2f}% = {totals[-1]:.2f}%"
        show(name, figure, f"{AIM_PERCENT}%", totals[-1] < AIM_PERCENT)

    show(f"at {frequency_hz} Hz", "the kernel + the daemon")
    native = measure_stopwatch(build_dir, frequency_hz, build_dir / "tests/workloads/stopwatch")
    show_cost("C", *native)
    for name, program, file in ("Python", "/usr/bin/python3", "py"), ("Node.js", "node", "js"):
        script = STOPWATCHES / f"stopwatch.{file}"
        show_cost(name, *measure_stopwatch(build_dir, frequency_hz, program, script))
    compiler = measure_compiler(build_dir, frequency_hz)
    show_cost("gcc, with the kernel's part of C", native[0], compiler)
    kernel, daemon, wall = measure_server(build_dir, frequency_hz)
    show_cost(f"a server, {SERVER_SWITCHES_HZ:,} switches a second", kernel, daemon)
    mean = statistics.mean(totals)
    show("equal parts of these", f"{mean:.2f}%", f"{AIM_PERCENT}%", mean < AIM_PERCENT)
    show("wall time would add, to that server", f"{wall:.2f}%")
    process_usec = measure_process_usec(build_dir, frequency_hz)
    show("each short process costs the daemon", f"{process_usec:.0f} us")
