"""perfctl annotate beside perf annotate, on the same perf.data: in the compiler, which is a large
binary without debug information, and in the project's own benchmark of queries, which has it."""

import itertools
import json
import re
import subprocess
from pathlib import Path

from inlined import PROGRAM
from perf_data import FRAME_POINTERS, Bench, Command, Kind, Recording, perf, show, show_speed

TARGET = 10
CHECKED_FUNCTIONS = 5
SHORT = Kind("fp", 10_000, 4_000, "2M")


def busiest(bench: Bench, recording: Recording, dso: str) -> list[str]:
    """Those with a symbol, since perf can annotate no others, and with a name of their own."""
    query: Command = ["report", "--sort", "sym", "--dso", dso, "--json"]
    rows = json.loads(bench.run(bench.perfctl(recording, query)))["events"][0]["rows"]
    names = [row["sym"] for row in rows if re.fullmatch(r"\w+", row["sym"])]

    def is_unique(name: str) -> bool:
        call = bench.perfctl(recording, ["annotate", name, "--dso", dso])
        return subprocess.run(call, capture_output=True).returncode == 0

    return list(itertools.islice(filter(is_unique, names), CHECKED_FUNCTIONS))


def perf_annotate(recording: Recording, dso: str, function: str) -> Command:
    return [*perf(recording, "annotate --stdio --show-nr-samples"), "--dsos", dso, "-s", function]


def check(bench: Bench, recording: Recording, dso: str, function: str) -> tuple[int, int]:
    """Returns the numbers of instructions and of samples."""
    text = bench.run(perf_annotate(recording, dso, function))
    rows = re.findall(r"^ +(\d+) +: +([0-9a-f]+): +\S", text, re.MULTILINE)
    expected = {int(address, 16): int(samples) for samples, address in rows}
    query: Command = ["annotate", function, "--dso", dso, "--json"]
    reply = json.loads(bench.run(bench.perfctl(recording, query)))
    found = {row["address"]: row["samples"] for row in reply["instructions"] if "text" in row}
    if found != expected or not found:
        differing = sorted(set(found.items()) ^ set(expected.items()))[:10]
        raise subprocess.SubprocessError(f"perfctl and perf disagree in {function}: {differing}")
    return len(found), sum(found.values())


def compare(bench: Bench, recording: Recording, dso: str, target: float) -> None:
    functions = busiest(bench, recording, dso)
    instructions, samples = map(sum, zip(*(check(bench, recording, dso, f) for f in functions)))
    ours, theirs = bench.race(
        bench.perfctl(recording, ["annotate", functions[0], "--dso", dso, "--whole"]),
        perf_annotate(recording, dso, functions[0]),
    )
    show_speed(f"annotate in {dso}"[:21], "perf annotate", ours, theirs, target)
    print(f"  {len(functions)} functions agree: {instructions:,} instructions, {samples:,} samples")


def run(build_dir: Path) -> None:
    bench = Bench(build_dir)
    print(bench.run(["perf", "--version"]).strip())
    for kind in FRAME_POINTERS, SHORT:
        compare(bench, bench.recording("compile", kind), "cc1", TARGET)

    program, path = bench.build_dir / PROGRAM, bench.directory / "annotate.data"
    path.unlink(missing_ok=True)
    record = "perf record --quiet -N --no-bpf-event -e cpu-clock:u -F 999"
    bench.run([*record.split(), "-o", path, "--", program])
    print(f"\n{program.name}, with debug information")
    show("work", "beside", "perfctl", "theirs", "ratio", "target")
    compare(bench, Recording(path, 0), program.name, 1)
    path.unlink()
