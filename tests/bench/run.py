"""Runs perfd's benchmarks. Each prints its own figures, and fails if it finds a wrong answer."""

import argparse
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cost
import flame
import inlined
import perf_data
import stacks


class Benchmark(NamedTuple):
    summary: str
    # Gets the build directory. Raises SubprocessError to fail.
    run: Callable[[Path], None]


def build(build_dir: Path, *targets: str) -> None:
    result = subprocess.run(["ninja", "-C", build_dir, *targets], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        print(result.stdout, file=sys.stderr)
    result.check_returncode()


def program(name: str) -> Callable[[Path], None]:
    """A benchmark that is one C program in this folder."""

    def run(build_dir: Path) -> None:
        target = f"tests/bench/{name}"
        build(build_dir, target)
        subprocess.run([build_dir / target], check=True)

    return run


def read_perf_data(build_dir: Path) -> None:
    build(build_dir, "perfctl")
    perf_data.run(build_dir)


def expand_inlined_calls(build_dir: Path) -> None:
    build(build_dir, "perfctl", inlined.PROGRAM)
    inlined.run(build_dir)


def switches(build_dir: Path) -> None:
    build(build_dir, "perfd", "perfctl", "tests/workloads/counted")
    subprocess.run([sys.executable, Path(__file__).with_name("switches.py"), build_dir], check=True)


def record_real_programs(build_dir: Path) -> None:
    build(build_dir, "perfd", "perfctl")
    stacks.run(build_dir)


def draw_flame_graph(build_dir: Path) -> None:
    build(build_dir, "perfctl", "tests/bench/many_stacks")
    flame.run(build_dir)


def measure_cost(build_dir: Path) -> None:
    build(build_dir, "perfd", "perfctl", "tests/workloads/puppet", "tests/workloads/stopwatch")
    cost.run(build_dir)


BENCHMARKS = {
    "stacks": Benchmark("whole stacks and right names, beside perf", record_real_programs),
    "cost": Benchmark("the daemon's CPU, memory and disk, beside perf record", measure_cost),
    "perf-data": Benchmark("reports from perf.data, beside perf and samply", read_perf_data),
    "inline": Benchmark("stacks with inlined calls, beside perf script", expand_inlined_calls),
    "unwind": Benchmark("the unwinder against libdw on the same stacks", program("bench_unwind")),
    "flame": Benchmark("100,000 stacks in Chromium, beside flamegraph.pl", draw_flame_graph),
    "query": Benchmark("aggregation of stored samples", program("bench_query")),
    "switches": Benchmark("context switches with and without --count", switches),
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
            BENCHMARKS[name].run(options.build_dir)
        except subprocess.SubprocessError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
