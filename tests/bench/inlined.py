"""Stacks with inlined calls, beside perf script, on a program with debug information: the
project's own benchmark of queries."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from perf_data import FOLDED, Bench, Command, Recording, perf, show, show_speed

PROGRAM = "tests/bench/bench_query"
TARGET = 10


def check_calls(bench: Bench, recording: Recording, program: Path) -> None:
    """perf gives each sample's place in the file, and addr2line what is there."""
    own = ["--dsos", program.name]
    places = bench.run([*perf(recording, "script --no-inline --max-stack 1 -F ip,dso"), *own])
    offsets = re.findall(rf"([0-9a-f]+) \({re.escape(str(program))}\)", places)
    headers = bench.run(["readelf", "-lW", program])
    offset, address = re.findall(r"LOAD +(\w+) (\w+) .* R E", headers)[0]
    samples = Counter(int(text, 16) - int(offset, 16) + int(address, 16) for text in offsets)
    expected: Counter[str] = Counter()
    blocks = re.split(
        r"^0x\w+\n",
        bench.run(["addr2line", "-afi", "-e", program, *map(hex, samples)]),
        flags=re.MULTILINE,
    )
    for count, block in zip(samples.values(), blocks[1:]):
        inlined = block.splitlines()[:-2:2]
        if inlined:
            expected[";".join(reversed(inlined))] += count

    query: Command = [*FOLDED, "--inline", "--dso", program.name]
    found: Counter[str] = Counter()
    for line in bench.run(bench.perfctl(recording, query)).splitlines():
        stack, weight = line.rsplit(" ", 1)
        # A function may be inlined in one place and called in another, so several can fit.
        for calls in expected:
            if stack.endswith(f";{calls}"):
                found[calls] += int(weight)
    missing = expected - found
    if missing or not expected:
        raise subprocess.SubprocessError(f"perfctl and addr2line disagree on {dict(missing)}")
    print(f"{expected.total():,} samples in {len(expected)} inlined calls agree with addr2line")


def run(build_dir: Path) -> None:
    bench = Bench(build_dir)
    program, path = bench.build_dir / PROGRAM, bench.directory / "inline.data"
    path.unlink(missing_ok=True)
    record = "perf record --quiet -N --no-bpf-event -e cpu-clock:u -F 999 --call-graph dwarf"
    bench.run([*record.split(), "-o", path, "--", program])
    stats = bench.run(["perf", "report", "--stats", "--force", "-i", path])
    recording = Recording(path, int(re.findall(r"SAMPLE events: +(\d+)", stats)[0]))
    print(f"{bench.run(['perf', '--version']).strip()}, {recording.samples:,} samples")
    check_calls(bench, recording, program)

    ours, theirs = bench.race(
        bench.perfctl(recording, [*FOLDED, "--inline"]), perf(recording, "script --inline")
    )
    show("work", "beside", "perfctl", "theirs", "ratio", "target")
    show_speed("folded, --inline", "perf script", ours, theirs, TARGET)
    path.unlink()
