"""Runs perfd's benchmarks. Each prints its own figures, and fails if it finds a wrong answer."""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import annotate
import cost
import default
import flame
import heap
import history
import incidents.judge
import inlined
import listing
import memory
import perf_data
import runtimes
import stacks
import switches
import web


class Benchmark(NamedTuple):
    summary: str
    # Gets the build directory. Raises SubprocessError to fail.
    run: Callable[[Path], None]
    # What to build first, besides perfd and perfctl.
    targets: tuple[str, ...] = ()


def build(build_dir: Path, *targets: str) -> None:
    result = subprocess.run(["ninja", "-C", build_dir, *targets], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        print(result.stdout, file=sys.stderr)
    result.check_returncode()


def program(summary: str, name: str) -> Benchmark:
    """A benchmark that is one C program in this folder."""
    target = f"tests/bench/{name}"

    def run(build_dir: Path) -> None:
        subprocess.run([build_dir / target], check=True)

    return Benchmark(summary, run, (target,))


def host(build_dir: Path) -> None:
    busy = [sys.executable, str(Path(__file__).with_name("busy.py"))]
    commands = [shlex.join([*busy, name, str(build_dir)]) for name in ("compile", "python")]
    subprocess.run([build_dir / "tests/bench/bench_host", *commands], check=True)


def workloads(*names: str) -> tuple[str, ...]:
    return tuple(f"tests/workloads/{name}" for name in names)


BENCHMARKS = {
    "perf-data": Benchmark("reports from perf.data, beside perf and samply", perf_data.run),
    "inline": Benchmark("inlined calls, beside perf script", inlined.run, (inlined.PROGRAM,)),
    "annotate": Benchmark("annotate, beside perf annotate", annotate.run, (inlined.PROGRAM,)),
    "listing": Benchmark("script and jsonl, beside perf script", listing.run, (listing.PROGRAM,)),
    "unwind": program("the unwinder against libdw on the same stacks", "bench_unwind"),
    "query": program("aggregation of stored samples", "bench_query"),
    "history": Benchmark("a stored day, week and year", history.run, history.MAKERS),
    "incidents": Benchmark("explain, on incidents planted in six servers", incidents.judge.run),
    "flame": Benchmark(
        "100,000 stacks in Chromium, beside flamegraph.pl", flame.run, ("tests/bench/many_stacks",)
    ),
    "web": Benchmark("a stored day and a million stacks in Chromium", web.run, history.MAKERS),
    "stacks": Benchmark("whole stacks and right names, beside perf", stacks.run),
    "cost": Benchmark("the daemon, beside perf record", cost.run, workloads("puppet", "stopwatch")),
    "default": Benchmark(
        "the package's session of the whole machine", default.run, workloads("stopwatch", "waiter")
    ),
    "runtimes": Benchmark("language frames, beside py-spy", runtimes.run, workloads("stopwatch")),
    "heap": Benchmark("a leak, beside heaptrack and Go's pprof", heap.run, workloads("leaky")),
    "host": Benchmark("the records of 256 busy CPUs", host, ("tests/bench/bench_host",)),
    "memory": Benchmark("--memory, beside heaptrack", memory.run, workloads("leaker")),
    "switches": Benchmark(
        "context switches with --off-cpu and --count, beside offcputime",
        switches.run,
        workloads("counted", "puppet", "waiter"),
    ),
}


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
        f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build-dir", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    options = parser.parse_args()
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"unknown benchmark '{name}'; choose from {', '.join(BENCHMARKS)}")

    print(describe_machine())
    status = 0
    for name in options.names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].summary}", flush=True)
        try:
            build(options.build_dir, "perfd", "perfctl", *BENCHMARKS[name].targets)
            BENCHMARKS[name].run(options.build_dir)
        except subprocess.SubprocessError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
