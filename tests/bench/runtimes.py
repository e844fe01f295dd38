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
TURNS, ROUNDS, MEASURED_ROUNDS = 3, 5, 60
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


def cpu_share(pid: int, stopwatch: rig.Workload) -> float:
    """Of the process and its readers, in percent of the one CPU that the stopwatch keeps busy."""
    members = with_readers(pid)

    def cpu_ns() -> int:
        return sum(time.clock_gettime_ns(~member << 3 | 2) for member in members)

    before_ns, start_ns = cpu_ns(), time.monotonic_ns()
    stopwatch.ask(str(MEASURED_ROUNDS))
    return (cpu_ns() - before_ns) / (time.monotonic_ns() - start_ns) * 100


def lost_percent(stopwatch: rig.Workload) -> float:
    return int(stopwatch.ask(str(ROUNDS))) / 10_000


def measure(daemon: rig.Daemon, stopwatch: rig.Workload) -> tuple[float, float]:
    """The time that a session takes from it, and the daemon's CPU, both in percent."""
    losses = []
    with daemon.session(stopwatch.pid):
        lost_percent(stopwatch)
        daemon.perfctl("report")  # which waits for the tables of its files
        lost_percent(stopwatch)
        share = cpu_share(daemon.pid, stopwatch)
        daemon.perfctl("stop")
        for _ in range(TURNS):
            alone = lost_percent(stopwatch)
            daemon.perfctl("attach", str(stopwatch.pid), "--name", "turn")
            losses.append(lost_percent(stopwatch) - alone)
            daemon.perfctl("remove", "turn")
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
            theirs = cpu_share(peer.pid, stopwatch)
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
    with rig.daemon(build_dir) as daemon, rig.workload(build_dir, "stopwatch") as stopwatch:
        native_loss, share = measure(daemon, stopwatch)
    show("C: loses", f"{native_loss:.3f}%")
    show("C: the daemon takes", f"{share:.3f}% of a CPU")
    for name, (program, file) in PROGRAMS.items():
        with contextlib.ExitStack() as stack:
            daemon = stack.enter_context(rig.daemon(build_dir))
            stopwatch = stack.enter_context(rig.program(program, HERE / file))
            loss, share = measure(daemon, stopwatch)
            extra = loss - native_loss
            show(f"{name}: loses more than C", f"{extra:+.3f}%", "0.3%", extra <= 0.3)
            show(f"{name}: the daemon takes", f"{share:.3f}% of a CPU", "0.2%", share <= 0.2)
            if name == "Python":
                compare_with_py_spy(stopwatch, share)
    measure_workers(build_dir)
