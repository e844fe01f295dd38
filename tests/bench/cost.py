"""What it costs to leave perfd on, beside perf record; docs/performance.md has the method."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import rig

CPUS = len(os.sched_getaffinity(0))
WARM_UP_S, MEASURED_S = 3, 20
FORKS, FORK_STEPS = 1_000_000, 10
TURNS, ROUNDS = 7, 9


def show(what: str, figure: str, target: str = "", is_met: bool = True) -> None:
    verdict = f"{target:<26}{'met' if is_met else 'MISSED'}" if target else ""
    print(f"  {what:<42}{figure:<30}{verdict}", flush=True)


def threads_of(pid: int) -> Iterator[Path]:
    return Path(f"/proc/{pid}/task").iterdir()


def share_of_each_cpu(pid: int) -> float:
    """In percent, once the process has settled."""

    def cpu_ns() -> int:
        """The process's CPU clock, which keeps the time of threads that have ended."""
        return time.clock_gettime_ns(~pid << 3 | 2)

    time.sleep(WARM_UP_S)
    before_ns = cpu_ns()
    time.sleep(MEASURED_S)
    return (cpu_ns() - before_ns) / (MEASURED_S * 1e9 * CPUS) * 100


@contextlib.contextmanager
def busy_cpus(build_dir: Path) -> Iterator[int]:
    """One Python process for each CPU, below one shell whose id is given."""
    script = 'exec 3<&0; for _ in $(seq "$0"); do "$@" <&3 & done; wait'
    program = [sys.executable, str(Path(__file__).with_name("busy.py")), "python", str(build_dir)]
    command = ["sh", "-c", script, str(CPUS), *program]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as shell:
        time.sleep(1)
        yield shell.pid


@contextlib.contextmanager
def perf_record(pids: list[int], frequency_hz: int) -> Iterator[int]:
    with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
        options = f"-q -B -N -e cpu-clock -F {frequency_hz} --call-graph dwarf -o {directory}/data"
        command = ["perf", "record", *options.split(), "-p", ",".join(map(str, pids))]
        with subprocess.Popen(command) as perf:
            time.sleep(0.5)
            yield perf.pid
            perf.send_signal(signal.SIGINT)


def measure_rate(daemon: rig.Daemon, pid: int, frequency_hz: int) -> float:
    with daemon.session(pid, "-F", str(frequency_hz)):
        share = share_of_each_cpu(daemon.pid)
        status = daemon.perfctl("status")
        daemon.perfctl("stop")
        quality = daemon.perfctl("report")["quality"]
        files = (daemon.sessions_dir / "bench/slices").iterdir()
        sample_bytes = sum(file.stat().st_size for file in files) / quality["samples"]
    whole = 100 - 100 * quality["truncated_stacks"] / quality["samples"]
    lost = quality["lost_samples"] + quality["lost_records"]
    resident_mb, ring_mib = status["resident_bytes"] / 1e6, status["ring_bytes"] / 2**20 / CPUS
    at = f"at {frequency_hz} Hz:"
    show(f"{at} CPU", f"{share:.3f}% of each", "0.1%" if frequency_hz == 99 else "", share <= 0.1)
    memory_target = "64 MB on 2 CPUs" if frequency_hz < 1000 else ""
    show(f"{at} resident", f"{resident_mb:.0f} MB", memory_target, resident_mb <= 64)
    ring_target = "1.5 MiB" if frequency_hz == 99 else ""
    show(f"{at} rings", f"{ring_mib:.1f} MiB for each CPU", ring_target, ring_mib <= 1.5)
    show(f"{at} on disk", f"{sample_bytes:.1f} bytes a sample", "16", sample_bytes <= 16)
    show(f"{at} lost", f"{lost} of {quality['samples']:,}; {whole:.1f}% whole", "0", lost == 0)
    return share


def measure_recording(build_dir: Path) -> None:
    """With native stacks, as perf takes them. runtimes.py measures what a language adds."""
    with busy_cpus(build_dir) as pid:
        shares = {}
        for frequency_hz in 99, 999, 10_000:
            with rig.daemon(build_dir, "[daemon]\nruntimes = no\n") as daemon:
                shares[frequency_hz] = measure_rate(daemon, pid, frequency_hz)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        with perf_record(list(map(int, children)), 999) as perf:
            ratio = shares[999] / (theirs := share_of_each_cpu(perf))
    show("at 999 Hz: CPU beside perf", f"{ratio:.2f}x of {theirs:.3f}%", "0.33x", ratio <= 1 / 3)


def measure_idling(daemon: rig.Daemon) -> None:
    def switches() -> int:
        statuses = "".join((task / "status").read_text() for task in threads_of(daemon.pid))
        return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", statuses)))

    time.sleep(WARM_UP_S)
    before = switches()
    time.sleep(MEASURED_S)
    wakes = switches() - before
    show("wake-ups after the last session", f"{wakes} in {MEASURED_S} s", "0", wakes <= 0)


def measure_forks(build_dir: Path) -> None:
    with rig.daemon(build_dir) as daemon:
        with rig.workload(build_dir, "puppet") as puppet, daemon.session(puppet.pid):
            statuses = []
            for _ in range(FORK_STEPS):
                puppet.ask(f"churn {FORKS // FORK_STEPS}")
                statuses.append(daemon.perfctl("status"))
        for key, unit, name in ("resident_bytes", 1e6, "MB"), ("descriptors", 1, "descriptors"):
            first, middle, last = (statuses[i][key] / unit for i in (0, FORK_STEPS // 2 - 1, -1))
            what = f"after {FORKS // FORK_STEPS:,}, half and {FORKS:,} forks"
            show(what, f"{first:.0f}, {middle:.0f}, {last:.0f} {name}", "flat", last <= first * 1.2)
        measure_idling(daemon)


def measure_slowdown(build_dir: Path) -> None:
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon(build_dir))
        stopwatch = stack.enter_context(rig.workload(build_dir, "stopwatch"))
        idle = stack.enter_context(rig.workload(build_dir, "puppet"))
        losses: dict[str, list[float]] = {}
        for _ in range(TURNS):
            settings: dict[str, contextlib.AbstractContextManager[object]] = {
                "alone": contextlib.nullcontext(),
                "a target": daemon.session(stopwatch.pid),
                "a bystander": daemon.session(idle.pid),
                "a target of perf": perf_record([stopwatch.pid], 99),
            }
            for name, setting in settings.items():
                with setting:
                    losses.setdefault(name, []).append(int(stopwatch.ask(str(ROUNDS))) / 10_000)
    alone = statistics.median(losses.pop("alone"))
    for name, values in losses.items():
        extra = statistics.median(values) - alone
        target = "" if "perf" in name else "0.5%"
        show(f"at the defaults, {name} loses", f"{extra:.3f}%", target, extra < 0.5)


def run(build_dir: Path) -> None:
    measure_recording(build_dir)
    measure_slowdown(build_dir)
    measure_forks(build_dir)
