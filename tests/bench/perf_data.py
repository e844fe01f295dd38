"""perfctl beside perf and samply on the same perf.data files; docs/performance.md has the method.

PERFD_BENCH_SCALE multiplies the numbers of samples. The targets are for a scale of 1.
PERFD_BENCH_DATA_DIR is where the recordings are kept, and found again.
PERFD_BENCH_QUICK=1 measures only folded stacks and the flat report, and runs perf once."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

Command = list[str | Path]

# Contenders take turns, and the best run of each counts. Slow ones get only the fewest rounds.
FEWEST_ROUNDS, MOST_ROUNDS, ENOUGH_S = 2, 5, 6
MEMORY_TARGET_MB = 150

DATA_OFFSET_FIELD = 40
RECORD_HEADER = struct.Struct("=I2xH")
RECORD_SAMPLE = 9


class Kind(NamedTuple):
    stacks: str
    samples: int
    frequency_hz: int
    ring: str


DWARF = Kind("dwarf", 50_000, 4_000, "16M")
FRAME_POINTERS = Kind("fp", 1_000_000, 40_000, "2M")
TENFOLD = FRAME_POINTERS._replace(samples=10 * FRAME_POINTERS.samples)


class Recording(NamedTuple):
    path: Path
    samples: int


class Cost(NamedTuple):
    wall_s: float
    peak_mb: float


FOLDED: Command = ["export", "--format", "folded"]
FLAT: Command = ["report", "--limit", "0"]
CHILDREN: Command = [*FLAT, "--children"]


def show(work: str, beside: str, ours: str, theirs: str, result: str, target: str) -> None:
    print(f"  {work:<22}{beside:<14}{ours:>9}{theirs:>10}{result:>9}  {target}", flush=True)


def verdict(target: str, is_met: bool) -> str:
    return f"{target:<15}{'met' if is_met else 'MISSED'}"


def show_speed(work: str, beside: str, ours: Cost, theirs: Cost, target: float) -> None:
    ratio = theirs.wall_s / ours.wall_s
    times = f"{ours.wall_s:.3f} s", f"{theirs.wall_s:.3f} s"
    show(work, beside, *times, f"{ratio:.2f}x", verdict(f"{target}x", ratio >= target))


def show_memory(beside: str, ours: list[Cost], theirs: list[Cost], has_target: bool) -> None:
    our_mb, their_mb = (max(cost.peak_mb for cost in costs) for costs in (ours, theirs))
    target = verdict(f"{MEMORY_TARGET_MB} MB", our_mb <= MEMORY_TARGET_MB) if has_target else ""
    show("peak memory", beside, f"{our_mb:.0f} MB", f"{their_mb:.0f} MB", "", target)


def count_new_samples(path: Path, offset: int) -> tuple[int, int]:
    """In a file that perf is writing, from `offset`, which is 0 at first. Returns the next offset
    and the count."""
    with open(path, "rb") as file:
        file.seek(DATA_OFFSET_FIELD)
        offset = offset or int.from_bytes(file.read(8), sys.byteorder)
        file.seek(offset)
        data = file.read() if offset else b""
    at = count = 0
    while at + RECORD_HEADER.size <= len(data):
        kind, size = RECORD_HEADER.unpack_from(data, at)
        count += kind == RECORD_SAMPLE
        at += max(size, RECORD_HEADER.size)
    return offset + at, count


class Bench:
    def __init__(self, build_dir: Path) -> None:
        self.build_dir = build_dir.resolve()
        self.directory = Path(os.environ.get("PERFD_BENCH_DATA_DIR", self.build_dir / "perf-data"))
        self.directory.mkdir(parents=True, exist_ok=True)
        self.scale = float(os.environ.get("PERFD_BENCH_SCALE", 1))
        self.is_quick = os.environ.get("PERFD_BENCH_QUICK") == "1"

    def run(self, command: Command, output: int = subprocess.PIPE) -> str:
        """In a new, empty home, so that no tool finds a cache or settings from an earlier run."""
        with tempfile.TemporaryDirectory() as home:
            environment = {"PATH": os.environ["PATH"], "HOME": home}
            result = subprocess.run(
                command, stdout=output, stderr=subprocess.PIPE, text=True, env=environment
            )
        if result.returncode != 0:
            print(result.stderr, file=sys.stderr)
        result.check_returncode()
        return result.stdout

    def record(self, program: str, kind: Kind, samples: int, path: Path) -> None:
        # The kernel lowers this limit by itself where sampling is slow, and throttles above it.
        limit_hz = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
        frequency_hz = min(kind.frequency_hz, limit_hz * 9 // 10)
        print(f"\nrecording {path.name} at {frequency_hz} Hz", flush=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(b"")  # perf would keep a longer one as a backup
        command: Command = ["perf", "record", "--quiet", "-N", "--no-bpf-event", "-e", "cpu-clock"]
        command += ["-F", str(frequency_hz), "--call-graph", kind.stacks, "-m", kind.ring]
        command += ["-o", partial, "--", sys.executable, Path(__file__).with_name("busy.py")]
        command += [program, self.build_dir]
        # Samples are counted as they come, since a machine may not keep up with the frequency.
        with subprocess.Popen(command, stdin=subprocess.PIPE) as recorder:
            offset = seen = 0
            while seen < samples and recorder.poll() is None:
                time.sleep(0.1)
                offset, more = count_new_samples(partial, offset)
                seen += more
        if recorder.returncode != 0:
            raise subprocess.CalledProcessError(recorder.returncode, command)
        partial.rename(path)
        # Or the kernel would write it out during the measurements.
        with open(path) as file:
            os.fsync(file)

    def recording(self, program: str, kind: Kind) -> Recording:
        """Made if it is not there yet. Checking it also brings it into the page cache."""
        wanted = round(kind.samples * self.scale)
        path = self.directory / f"{program}-{kind.stacks}-{wanted}.data"
        if not path.exists():
            self.record(program, kind, wanted, path)
        stats = self.run(["perf", "report", "--stats", "--force", "-i", path])
        samples = int(re.findall(r"SAMPLE events: +(\d+)", stats)[0])
        recording = Recording(path, samples)
        reply = json.loads(self.run(self.perfctl(recording, ["report", "--children", "--json"])))
        quality = reply["quality"]
        if quality["samples"] != samples:
            raise subprocess.SubprocessError(
                f"perfctl finds {quality['samples']} samples in {path}, and perf {samples}"
            )
        print(
            f"\n{program}, {kind.stacks}: {samples:,} samples, {path.stat().st_size / 1e6:.0f} MB; "
            f"{quality['unnamed_samples'] / samples:.0%} unnamed, "
            f"{quality['truncated_stacks'] / samples:.0%} truncated"
        )
        show("work", "beside", "perfctl", "theirs", "ratio", "target")
        return recording

    def perfctl(self, recording: Recording, query: Command) -> Command:
        return [self.build_dir / "perfctl", *query, "-i", recording.path]

    def measure(self, command: Command) -> Cost:
        # A child of this process would start with the interpreter's peak memory as its own.
        with tempfile.NamedTemporaryFile("r") as peak_kib:
            started = time.perf_counter()
            self.run(["time", "-f", "%M", "-o", peak_kib.name, *command], subprocess.DEVNULL)
            return Cost(time.perf_counter() - started, int(peak_kib.read()) * 1024 / 1e6)

    def race(self, *commands: Command) -> list[Cost]:
        """The least time and the most memory of each."""
        if self.is_quick:
            ours = min(self.measure(commands[0]) for _ in range(MOST_ROUNDS))
            return [ours, *map(self.measure, commands[1:])]
        rounds: list[list[Cost]] = []
        deadline = time.monotonic() + ENOUGH_S
        while len(rounds) < (MOST_ROUNDS if time.monotonic() < deadline else FEWEST_ROUNDS):
            rounds.append([self.measure(command) for command in commands])
        return [
            Cost(min(cost.wall_s for cost in costs), max(cost.peak_mb for cost in costs))
            for costs in zip(*rounds)
        ]

    def compare_dwarf(self, program: str) -> None:
        recording = self.recording(program, DWARF)
        contenders = [self.perfctl(recording, FOLDED), perf(recording, "script --no-inline")]
        if shutil.which("samply") and not self.is_quick:
            contenders.append(["samply", "import", "--save-only", "-o", os.devnull, recording.path])
        folded, script, *samply = self.race(*contenders)
        show_speed("folded stacks", "perf script", folded, script, 30)
        if self.is_quick:
            show_memory("perf", [folded], [script], has_target=True)
            return
        if samply:
            show_speed("folded stacks", "samply", folded, samply[0], 5)
        else:
            show("folded stacks", "samply", "", "", "", "5x; samply is not on PATH")
        children, report = self.race(
            self.perfctl(recording, CHILDREN), perf(recording, "report --stdio --no-inline")
        )
        show_speed("report --children", "perf report", children, report, 30)
        show_memory("perf", [folded, children], [script, report], has_target=True)

    def compare_frame_pointers(self, program: str) -> Recording:
        recording = self.recording(program, FRAME_POINTERS)
        folded, script = self.race(
            self.perfctl(recording, FOLDED), perf(recording, "script --no-inline")
        )
        show_speed("folded stacks", "perf script", folded, script, 25)
        flat, report = self.race(
            self.perfctl(recording, FLAT), perf(recording, "report --stdio --no-children -g none")
        )
        show_speed("flat report", "perf report", flat, report, 15)
        show_memory("perf", [folded, flat], [script, report], has_target=False)
        return recording

    def compare_sizes(self, program: str, small: Recording) -> None:
        large = self.recording(program, TENFOLD)
        for work, query in ("folded", FOLDED), ("flat", FLAT):
            two, one, tenth = self.race(
                self.perfctl(large, [*query, "--jobs", "2"]),
                self.perfctl(large, [*query, "--jobs", "1"]),
                self.perfctl(small, [*query, "--jobs", "2"]),
            )
            show_speed(f"{work}, --jobs 2", "--jobs 1", two, one, 1.7)
            # The recordings are only about ten to one.
            growth = two.wall_s / tenth.wall_s * 10 * small.samples / large.samples
            times = f"{two.wall_s:.3f} s", f"{tenth.wall_s:.3f} s"
            target = verdict("at most 11x", growth <= 11)
            show(f"{work}, growth", "a tenth", *times, f"{growth:.2f}x", target)
            show_memory("a tenth", [two], [tenth], has_target=False)


def perf(recording: Recording, arguments: str) -> Command:
    return ["perf", *arguments.split(), "--force", "-i", recording.path]


def run(build_dir: Path) -> None:
    bench = Bench(build_dir)
    for tool in filter(shutil.which, ["perf", "samply"]):
        print(bench.run([tool, "--version"]).strip())
    for program in "compile", "python":
        bench.compare_dwarf(program)
    bench.compare_frame_pointers("python")
    recording = bench.compare_frame_pointers("compile")
    if not bench.is_quick:
        bench.compare_sizes("compile", recording)
