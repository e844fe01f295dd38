"""Exports that list every sample: memory and time as the samples grow tenfold, beside perf script.
One real recording is repeated with later times, so that only the number of samples changes."""

import struct
import subprocess
import tempfile
from pathlib import Path

PROGRAM = "tests/workloads/puppet"
SIZES = 100_000, 1_000_000
RECORD_SAMPLE, RECORD_ROUND = 9, 68
PIPE_HEADER_BYTES = 16
TIME_AT = 24  # after a record's header, its address and its task
STEP_NS = 10**6


def record(build: Path) -> tuple[bytes, list[bytes]]:
    """All that is no sample, and the samples."""
    options = "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "999", "-g", "-o", "-"
    data = subprocess.run(
        ["perf", "record", *options, "--", build / PROGRAM],
        input=b"first 200\nrecursive 200\nmangled 100\n",
        capture_output=True,
        check=True,
    ).stdout
    head, samples, at = data[:PIPE_HEADER_BYTES], [], PIPE_HEADER_BYTES
    while at < len(data):
        kind, _, length = struct.unpack_from("<IHH", data, at)
        if kind == RECORD_SAMPLE:
            samples.append(data[at:at + length])
        elif not samples:
            head += data[at:at + length]
        at += length
    return head, samples[len(samples) // 10:]


def write_repeated(path: Path, head: bytes, samples: list[bytes], count: int) -> None:
    (start_ns,) = struct.unpack_from("<Q", samples[0], TIME_AT)
    with path.open("wb") as output:
        output.write(head)
        for number in range(count):
            sample = bytearray(samples[number % len(samples)])
            struct.pack_into("<Q", sample, TIME_AT, start_ns + number * STEP_NS)
            output.write(sample)
            if number % len(samples) == 0:
                output.write(struct.pack("<IHH", RECORD_ROUND, 0, 8))


def measure(command: list[str | Path], path: Path, count: int) -> tuple[float, float]:
    """CPU seconds and peak MiB, with the recording on a pipe. The samples are counted."""
    usage = path.with_suffix(".usage")
    timed: list[str | Path] = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage, *command]
    script = 'cat "$0" | "$@" 2>/dev/null | grep -c cpu-clock'
    listed = subprocess.check_output(["sh", "-c", script, path, *timed])
    if int(listed) != count:
        raise subprocess.SubprocessError(f"{command} listed {int(listed)} of {count} samples")
    user, system, peak_kib = map(float, usage.read_text().split())
    return user + system, peak_kib / 1024


def run(build: Path) -> None:
    export: list[str | Path] = [build / "perfctl", "export", "-i", "-", "--format"]
    commands: dict[str, list[str | Path]] = {
        "perf script": ["perf", "script", "-i", "-", "--no-inline", "-F", "+pid"],
        "export script": [*export, "script"],
        "export jsonl": [*export, "jsonl"],
    }
    head, samples = record(build)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "perf.data")
        for count in SIZES:
            write_repeated(path, head, samples, count)
            costs = {name: measure(command, path, count) for name, command in commands.items()}
            for name, (seconds, peak_mib) in costs.items():
                print(
                    f"{count:>9,} samples  {name:<14} {peak_mib:5.1f} MiB {seconds:6.2f} s of CPU,"
                    f" {seconds / costs['perf script'][0]:.2f} of perf's"
                )
