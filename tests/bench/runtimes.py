"""What the frames of each language cost its program and the daemon, at 99 Hz.

Each program is busy 30 calls deep, and measures the time that it loses to interruptions.
"""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig
from cost import show, threads_of

HERE = Path(__file__).with_name("stopwatches")
PROGRAMS = {
    "Python": ("/usr/bin/python3", "stopwatch.py"),
    "Java": ("java", "Stopwatch.java"),
    "JavaScript": ("node", "stopwatch.js"),
    "PHP": ("php", "stopwatch.php"),
    "Ruby": ("ruby", "stopwatch.rb"),
}
TURNS, ROUNDS, MEASURED_ROUNDS = 7, 7, 60
WORKERS = 200
PREFORK = """
import json, os, sys, time
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        while os.getppid() > 1 and not time.sleep(0.2):
            json.loads(json.dumps([{"n": n} for n in range(500)], indent=1))
print("ready", flush=True)
sys.stdin.read()
os.killpg(0, 9)
"""


def with_readers(pid: int) -> list[int]:
    children = "".join((task / "children").read_text() for task in threads_of(pid)).split()
    commands = {int(child): Path(f"/proc/{child}/cmdline").read_bytes() for child in children}
    return [pid, *(child for child, command in commands.items() if b"--read-runtimes" in command)]


def cpu_share(pid: int, stopwatches: list[rig.Workload]) -> float:
    """Of the process and its readers, in percent of each CPU that a stopwatch keeps busy."""
    members = with_readers(pid)

    def cpu_ns() -> int:
        return sum(time.clock_gettime_ns(~member << 3 | 2) for member in members)

    before_ns, start_ns = cpu_ns(), time.monotonic_ns()
    run_all(stopwatches, MEASURED_ROUNDS)
    return (cpu_ns() - before_ns) / (time.monotonic_ns() - start_ns) * 100 / len(stopwatches)


def run_all(stopwatches: list[rig.Workload], rounds: int) -> None:
    with ThreadPoolExecutor(len(stopwatches)) as threads:
        list(threads.map(rig.Workload.ask, stopwatches, [str(rounds)] * len(stopwatches)))


def lost_percent(stopwatch: rig.Workload) -> float:
    return int(stopwatch.ask(str(ROUNDS))) / 10_000


def measure(daemon: rig.Daemon, stopwatches: list[rig.Workload]) -> tuple[float, float]:
    """The time that a session takes from one, and the daemon's CPU with all, both in percent."""
    pids = ",".join(str(stopwatch.pid) for stopwatch in stopwatches)
    daemon.perfctl("attach", pids, "--name", "every")
    run_all(stopwatches, ROUNDS)
    daemon.perfctl("report")  # which waits for the tables of their files
    run_all(stopwatches, ROUNDS)
    share = cpu_share(daemon.pid, stopwatches)
    daemon.perfctl("attach", str(stopwatches[-1].pid), "-F", "1", "--name", "keeps-tables")
    daemon.perfctl("remove", "every")
    losses = []
    for _ in range(TURNS):
        alone = lost_percent(stopwatches[0])
        with daemon.session(stopwatches[0].pid):
            losses.append(lost_percent(stopwatches[0]) - alone)
    return statistics.median(losses), share


def compare_with_py_spy(stopwatch: rig.Workload, share: float) -> None:
    directory = os.environ.get("PERFD_RUNTIMES_DIR", "build-dev/runtimes")
    py_spy = shutil.which("py-spy", path=f"{os.environ['PATH']}:{directory}/peers/bin")
    if not py_spy:
        show("Python: beside py-spy", "skipped: ./dev runtimes installs it")
        return
    with tempfile.TemporaryDirectory(prefix="perfd-") as scratch:
        options = f"record --rate 99 --format raw --output {scratch}/out --pid {stopwatch.pid}"
        with subprocess.Popen([py_spy, *options.split()], stdout=subprocess.DEVNULL) as peer:
            lost_percent(stopwatch)
            theirs = cpu_share(peer.pid, [stopwatch])
            peer.send_signal(signal.SIGINT)
    ratio = share / theirs
    show("Python: CPU beside py-spy", f"{ratio:.2f}x of {theirs:.2f}%", "0.2x", ratio <= 0.2)


def measure_workers(build_dir: Path) -> None:
    resident_mb = []
    for workers in 1, WORKERS:
        command = "setsid", sys.executable, "-c", PREFORK, str(workers)
        with rig.daemon(build_dir) as daemon, rig.program(*command) as server:
            with daemon.session(server.pid):
                time.sleep(15 if workers > 1 else 3)
                rows = daemon.perfctl("report", "--sort", "pid", "-n", "0")["events"][0]["rows"]
                resident_mb.append(daemon.perfctl("status")["resident_bytes"] / 1e6)
    added_mb = resident_mb[1] - resident_mb[0]
    what = f"{WORKERS} Python workers, {len(rows)} sampled"
    show(what, f"add {added_mb:.1f} MB to {resident_mb[0]:.0f}", "50 MB", added_mb <= 50)


def run(build_dir: Path) -> None:
    commands: dict[str, list[str | Path]] = {"C": [build_dir / "tests/workloads/stopwatch"]}
    commands |= {name: [program, HERE / file] for name, (program, file) in PROGRAMS.items()}
    for name, command in commands.items():
        with contextlib.ExitStack() as stack:
            daemon = stack.enter_context(rig.daemon(build_dir))
            cpus = os.sched_getaffinity(0)
            stopwatches = [stack.enter_context(rig.program(*command)) for _ in cpus]
            loss, share = measure(daemon, stopwatches)
            if name == "C":
                native_loss = loss
                show("C: loses", f"{loss:.3f}%")
            else:
                extra = loss - native_loss
                show(f"{name}: loses more than C", f"{extra:+.3f}%", "0.3%", extra <= 0.3)
            show(f"{name}: the daemon takes", f"{share:.3f}% of each CPU", "0.2%", share <= 0.2)
            if name == "Python":
                compare_with_py_spy(stopwatches[0], share)
    measure_workers(build_dir)
