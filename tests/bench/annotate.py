"""perfctl annotate beside perf annotate, on the same perf.data: in Node.js, which is a large
binary; in a long recording of the compiler; and in a small program with debug information."""

import itertools
import json
import re
import subprocess
from pathlib import Path

from inlined import PROGRAM
from perf_data import FRAME_POINTERS, Bench, Command, Recording, perf, show, show_speed

TARGET = 10
CHECKED_FUNCTIONS = 5
SCRIPT = "for (let i = 0; i < 1e6; i++) JSON.parse(JSON.stringify({a: [i, 'x'.repeat(100)]}))"


def busiest(bench: Bench, recording: Recording, dso: str) -> list[str]:
    """Those with a symbol, since perf can annotate no others, and with a name of their own."""
    query: Command = ["report", "--sort", "sym", "--dso", dso, "--json"]
    rows = json.loads(bench.run(bench.perfctl(recording, query)))["events"][0]["rows"]
    names = [row["sym"] for row in rows if re.fullmatch(r"[\w:]+", row["sym"])]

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
    show_speed("annotate", "perf annotate", ours, theirs, target)
    print(f"  {len(functions)} functions agree: {instructions:,} instructions, {samples:,} samples")


def record_and_compare(bench: Bench, command: Command, target: float) -> None:
    path = bench.directory / "annotate.data"
    path.unlink(missing_ok=True)
    record = "perf record --quiet -N --no-bpf-event -e cpu-clock:u -F 3999"
    bench.run([*record.split(), "-o", path, "--", *command])
    report = bench.run(bench.perfctl(Recording(path, 0), ["report", "--sort", "dso", "--json"]))
    (event,) = json.loads(report)["events"]
    file = Path(next(row["dso"] for row in event["rows"] if row["dso"].startswith("/")))
    print(f"\n{file.name}, {file.stat().st_size / 1e6:.0f} MB: {event['samples']:,} samples")
    show("work", "beside", "perfctl", "theirs", "ratio", "target")
    compare(bench, Recording(path, event["samples"]), file.name, target)
    path.unlink()


def run(build_dir: Path) -> None:
    bench = Bench(build_dir)
    print(bench.run(["perf", "--version"]).strip())
    record_and_compare(bench, ["node", "-e", SCRIPT], TARGET)
    record_and_compare(bench, [bench.build_dir / PROGRAM], 1)
    compare(bench, bench.recording("compile", FRAME_POINTERS), "cc1", 1)
