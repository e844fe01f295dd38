"""What counting costs a context switch, and whether the daemon keeps up with a storm of them.

Two threads bound to one CPU hand a semaphore back and forth, and their own clocks give the cost.
The settings take turns, so that a change in the machine's load falls on all of them.
"""

import contextlib
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import rig

ROUNDS = 7
ROUND_S = 0.4
STORM_HZ = 200_000
STORM_S = 5
SETTINGS: dict[str, list[str] | None] = {
    "no session": None,
    "attach": [],
    "attach --count": ["--count"],
}


class Storm(NamedTuple):
    tids: set[int]
    switches: int
    cpu_ns: int
    elapsed_s: float


def make_storm(counted: rig.Workload, period_ns: int, duration_s: float) -> Storm:
    start_s = time.monotonic()
    counted.ask(f"storm {period_ns}")
    time.sleep(duration_s)
    threads = json.loads(counted.ask("calm"))
    return Storm(
        {thread["tid"] for thread in threads},
        sum(thread["switches"] for thread in threads),
        sum(thread["cpu_ns"] for thread in threads),
        time.monotonic() - start_s,
    )


def measure_cost(daemon: rig.Daemon, workload: rig.Workload) -> None:
    costs_us: dict[str, list[float]] = {name: [] for name in SETTINGS}
    for _ in range(ROUNDS):
        for name, options in SETTINGS.items():
            session = daemon.session(workload.pid, *options or [])
            with contextlib.nullcontext() if options is None else session:
                storm = make_storm(workload, 0, ROUND_S)
            costs_us[name].append(storm.cpu_ns / storm.switches / 1000)
    medians_us = {name: statistics.median(costs) for name, costs in costs_us.items()}
    alone_us = medians_us["no session"]
    for name, cost_us in medians_us.items():
        print(
            f"{name:15} {cost_us:5.2f} us a switch  {cost_us - alone_us:+5.2f} us  "
            f"{cost_us / alone_us:4.2f}x  ({min(costs_us[name]):.2f} to {max(costs_us[name]):.2f})"
        )


def measure_loss(daemon: rig.Daemon, workload: rig.Workload) -> None:
    with daemon.session(workload.pid, "--count"):
        daemon_ns = -daemon.perfctl("status")["cpu_ns"]
        storm = make_storm(workload, 10**9 // STORM_HZ, STORM_S)
        daemon_ns += daemon.perfctl("status")["cpu_ns"]
        stat = daemon.perfctl("stat", "bench", "--by", "thread")
    rows = (row for row in stat["rows"] if row["tid"] in storm.tids)
    counted = sum(row["counts"]["context-switches"]["value"] for row in rows)
    unattributed_ns = stat["quality"]["unattributed_ns"]
    print(
        f"at {storm.switches / storm.elapsed_s:,.0f} switches a second: {storm.switches:,} made, "
        f"{counted:,} counted, {unattributed_ns / 1e6:.1f} ms charged to no thread; "
        f"the daemon took {daemon_ns / storm.switches / 1000:.2f} us for each"
    )
    if counted < storm.switches and unattributed_ns == 0:
        raise subprocess.SubprocessError("switches are missing, and the answer does not say so")


def run(build_dir: Path) -> None:
    with rig.daemon(build_dir) as daemon, rig.workload(build_dir, "counted") as workload:
        os.sched_setaffinity(workload.pid, {max(os.sched_getaffinity(0))})
        measure_cost(daemon, workload)
        measure_loss(daemon, workload)
