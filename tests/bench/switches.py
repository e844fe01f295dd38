"""What wall time and counts cost a context switch, and whether they keep up with a storm of them.

Two threads bound to one CPU hand a semaphore back and forth, with some work between. The settings
take turns, so that a change in the machine's load falls on all of them.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import rig

SWITCHES_HZ = 100_000
TURNS, REPEATS, ROUNDS = 3000, 5, 11
STORM_HZ, STORM_S = 200_000, 5
BOTH = "--off-cpu", "--count"
AIMS = {"a target": 6, "a bystander": 3}

Setting = Callable[[], contextlib.AbstractContextManager[Any]]


def calibrate(waiter: rig.Workload, switches_hz: int = SWITCHES_HZ) -> int:
    """How much work between two switches gives the wanted rate."""
    bare_ns, loaded_ns = (
        statistics.median(int(waiter.ask(f"turns {TURNS} {loops}")) for _ in range(REPEATS)) / TURNS
        for loops in (0, 10_000)
    )
    return max(round((1e9 / switches_hz - bare_ns) / (loaded_ns - bare_ns) * 10_000), 0)


def has_attached(pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any("link_type" in fd.read_text() for fd in Path(f"/proc/{pid}/fdinfo").iterdir())
    return False


@contextlib.contextmanager
def offcputime(pid: int) -> Iterator[None]:
    """Of bcc's libbpf-tools."""
    with subprocess.Popen(["offcputime", "-p", str(pid)], stdout=subprocess.DEVNULL) as tool:
        while not has_attached(tool.pid):
            if tool.poll() is not None:
                raise subprocess.SubprocessError("offcputime did not start")
            time.sleep(0.01)
        yield
        tool.kill()


def measure_slowdown(build_dir: Path, stack: contextlib.ExitStack) -> None:
    daemon = stack.enter_context(rig.daemon(build_dir))
    plain = stack.enter_context(rig.daemon(build_dir, "[daemon]\nbpf = no\n"))
    waiter = stack.enter_context(rig.workload(build_dir, "waiter"))
    idle = stack.enter_context(rig.workload(build_dir, "puppet"))
    os.sched_setaffinity(waiter.pid, {max(os.sched_getaffinity(0))})
    settings: dict[str, Setting] = {
        "a target": lambda: daemon.session(waiter.pid, *BOTH),
        "a bystander": lambda: daemon.session(idle.pid, *BOTH),
        "a target, without BPF": lambda: plain.session(waiter.pid, *BOTH),
        "a bystander, without BPF": lambda: plain.session(idle.pid, *BOTH),
    }
    if shutil.which("offcputime"):
        settings["a target of offcputime"] = lambda: offcputime(waiter.pid)
        settings["a bystander of offcputime"] = lambda: offcputime(idle.pid)
    loops = calibrate(waiter)

    def switch_ns() -> float:
        times_ns = [int(waiter.ask(f"turns {TURNS} {loops}")) for _ in range(REPEATS)]
        return statistics.median(times_ns) / TURNS

    for each in daemon, plain:  # so that the tables of the files outlast each session
        each.perfctl("attach", str(waiter.pid), "--name", "tables", *BOTH)
        switch_ns()
        each.perfctl("stop", "tables")
    alone_ns: list[float] = []
    added_ns: dict[str, list[float]] = {name: [] for name in settings}
    stated_ns: dict[str, list[int]] = {name: [] for name in settings}
    for _ in range(ROUNDS):
        loops = calibrate(waiter)  # the machine's speed drifts
        for name, setting in settings.items():
            alone_ns.append(switch_ns())
            with setting() as reply:
                switch_ns()  # while the sampling of short waits settles
                with_ns = switch_ns()
            alone_ns.append(switch_ns())
            added_ns[name].append(with_ns - statistics.mean(alone_ns[-2:]))
            if cost := (reply or {}).get("switch_cost"):
                stated_ns[name].append(cost["member_ns" if "target" in name else "other_ns"])

    period_ns = statistics.median(alone_ns)
    print(f"  alone: {1e9 / period_ns:,.0f} switches a second; perfd uses {source_of(daemon)}")
    for name in settings:
        cost_ns = statistics.median(added_ns[name])
        slowdown = cost_ns / period_ns * 100
        line = f"  {name:<27}{slowdown:5.1f}% slower  {cost_ns:5.0f} ns a switch"
        if stated_ns[name]:
            line += f"; attach says {statistics.median(stated_ns[name]):4.0f}"
        if name in AIMS:
            line += f"  {AIMS[name]}% {'met' if slowdown <= AIMS[name] else 'MISSED'}"
        print(line, flush=True)


def source_of(daemon: rig.Daemon) -> str:
    return str(daemon.perfctl("status")["source"])


def measure_storm(build_dir: Path, stack: contextlib.ExitStack) -> None:
    daemon = stack.enter_context(rig.daemon(build_dir))
    counted = stack.enter_context(rig.workload(build_dir, "counted"))
    os.sched_setaffinity(counted.pid, {max(os.sched_getaffinity(0))})
    with daemon.session(counted.pid, *BOTH):
        daemon_ns, elapsed_s = -daemon.perfctl("status")["cpu_ns"], -time.monotonic()
        counted.ask(f"storm {10**9 // STORM_HZ}")
        time.sleep(STORM_S)
        threads = {thread["tid"]: thread for thread in json.loads(counted.ask("calm"))}
        elapsed_s += time.monotonic()
        daemon_ns += daemon.perfctl("status")["cpu_ns"]
        stat = daemon.perfctl("stat", "bench", "--by", "thread")
    made = sum(thread["switches"] for thread in threads.values())
    rows = (row for row in stat["rows"] if row["tid"] in threads)
    found = sum(row["counts"]["context-switches"]["value"] for row in rows)
    unattributed_ns = stat["quality"]["unattributed_ns"]
    print(
        f"  at {made / elapsed_s:,.0f} switches a second: {made:,} made, {found:,} counted, "
        f"{unattributed_ns / 1e6:.1f} ms in no row; "
        f"the daemon took {daemon_ns / elapsed_s / 1e7:.1f}% of a CPU"
    )
    if found < made and unattributed_ns == 0:
        raise subprocess.SubprocessError("switches are missing, and the answer does not say so")


def run(build_dir: Path) -> None:
    for measure in measure_slowdown, measure_storm:
        with contextlib.ExitStack() as stack:
            measure(build_dir, stack)
