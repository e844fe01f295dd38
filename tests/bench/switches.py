"""What counting costs a context switch, and whether the daemon keeps up with a storm of them.

Two threads bound to one CPU hand a semaphore back and forth, and their own clocks give the cost.
The settings take turns, so that a change in the machine's load falls on all of them.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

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


class Bench:
    def __init__(self, build: Path, socket: str, workload: subprocess.Popen[str]) -> None:
        self.client = [str(build / "perfctl"), "--socket", socket, "--json"]
        self.workload = workload

    def perfctl(self, *arguments: str) -> Any:
        return json.loads(subprocess.check_output([*self.client, *arguments]))

    def ask(self, line: str) -> str:
        assert self.workload.stdin and self.workload.stdout
        self.workload.stdin.write(line)
        return self.workload.stdout.readline()

    def storm(self, period_ns: int, duration_s: float) -> Storm:
        start_s = time.monotonic()
        self.ask(f"storm {period_ns}\n")
        time.sleep(duration_s)
        threads = json.loads(self.ask("calm\n"))
        return Storm(
            {thread["tid"] for thread in threads},
            sum(thread["switches"] for thread in threads),
            sum(thread["cpu_ns"] for thread in threads),
            time.monotonic() - start_s,
        )

    @contextlib.contextmanager
    def session(self, options: list[str] | None) -> Iterator[None]:
        if options is not None:
            self.perfctl("attach", str(self.workload.pid), "--name", "bench", *options)
        yield
        if options is not None:
            self.perfctl("remove", "bench")


def measure_cost(bench: Bench) -> None:
    costs_us: dict[str, list[float]] = {name: [] for name in SETTINGS}
    for _ in range(ROUNDS):
        for name, options in SETTINGS.items():
            with bench.session(options):
                storm = bench.storm(0, ROUND_S)
            costs_us[name].append(storm.cpu_ns / storm.switches / 1000)
    medians_us = {name: statistics.median(costs) for name, costs in costs_us.items()}
    alone_us = medians_us["no session"]
    for name, cost_us in medians_us.items():
        print(
            f"{name:15} {cost_us:5.2f} us a switch  {cost_us - alone_us:+5.2f} us  "
            f"{cost_us / alone_us:4.2f}x  ({min(costs_us[name]):.2f} to {max(costs_us[name]):.2f})"
        )


def measure_loss(bench: Bench) -> bool:
    """False if switches are missing from the answer and it does not say so."""
    with bench.session(["--count"]):
        daemon_ns = -bench.perfctl("status")["cpu_ns"]
        storm = bench.storm(10**9 // STORM_HZ, STORM_S)
        daemon_ns += bench.perfctl("status")["cpu_ns"]
        stat = bench.perfctl("stat", "bench", "--by", "thread")
    rows = (row for row in stat["rows"] if row["tid"] in storm.tids)
    counted = sum(row["counts"]["context-switches"]["value"] for row in rows)
    unattributed_ns = stat["quality"]["unattributed_ns"]
    print(
        f"at {storm.switches / storm.elapsed_s:,.0f} switches a second: {storm.switches:,} made, "
        f"{counted:,} counted, {unattributed_ns / 1e6:.1f} ms charged to no thread; "
        f"the daemon took {daemon_ns / storm.switches / 1000:.2f} us for each"
    )
    return bool(counted >= storm.switches or unattributed_ns > 0)


def main(build: Path) -> int:
    if os.geteuid() != 0:
        print("skipped: recording needs root")
        return 0
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="perfd-"))
        socket = f"{directory}/perfd.sock"
        options = "--socket", socket, "--state-dir", f"{directory}/state"
        daemon = stack.enter_context(
            subprocess.Popen([build / "perfd", *options], stderr=subprocess.DEVNULL)
        )
        stack.callback(daemon.terminate)
        pipe = subprocess.PIPE
        workload = stack.enter_context(
            subprocess.Popen(
                build / "tests/workloads/counted", stdin=pipe, stdout=pipe, text=True, bufsize=1
            )
        )
        os.sched_setaffinity(workload.pid, {max(os.sched_getaffinity(0))})
        bench = Bench(build, socket, workload)
        bench.ask("")  # for its "ready"
        while subprocess.run([*bench.client, "status"], capture_output=True).returncode != 0:
            if daemon.poll() is not None:
                sys.exit("perfd did not start")
            time.sleep(0.05)
        measure_cost(bench)
        honest = measure_loss(bench)
    return 0 if honest else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
