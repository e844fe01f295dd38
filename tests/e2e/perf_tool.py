"""perf as the maker of recordings and as the judge of what perfctl reads from them."""

import json
import os
import re
import shutil
import struct
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest

from harness import BUILD, PATIENCE_S, WORKLOADS, run

needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")

RECORD_SAMPLE = 9
KERNEL = "[kernel.kallsyms]"
# Without BPF events, perf neither looks at the machine's programs nor waits a second at its end.
RECORD = "perf", "record", "--quiet", "--no-bpf-event", "-F", "999"

HEADING = re.compile(
    r" *(?P<comm>.*?) +(?P<pid>-?\d+)/(?P<tid>-?\d+) +(?:\[(?P<cpu>\d+)\] +)?"
    r"(?:(?P<time>\d+\.\d+): +)?(?P<period>\d+) +(?P<event>\S+): (?P<frame>.*)"
)
FRAME = re.compile(r"\s*[0-9a-f]+ (?P<sym>.*?) \((?P<dso>[\[/].*|\S*)\)")


class Frame(NamedTuple):
    sym: str
    dso: str


class Sample(NamedTuple):
    event: str
    comm: str
    pid: int
    tid: int
    cpu: int | None
    time_ns: int | None
    period: int
    frames: list[Frame]  # the leaf first

    @property
    def sym(self):
        return self.frames[0].sym

    @property
    def dso(self):
        return self.frames[0].dso


def parse_script(text):
    samples = []
    for line in filter(None, text.split("\n")):
        if not line.startswith("\t"):
            match = HEADING.fullmatch(line)
            assert match, f"perf script printed {line!r}"
            cpu = match["cpu"] and int(match["cpu"])
            time_ns = match["time"] and int(match["time"].replace(".", ""))
            task = match["comm"], int(match["pid"]), int(match["tid"])
            samples.append(Sample(match["event"], *task, cpu, time_ns, int(match["period"]), []))
            line = match["frame"]
        if line.strip():
            samples[-1].frames.append(Frame(**FRAME.fullmatch(line).groupdict()))
    return samples


class Tools:
    """perf and perfctl with `home` for their build-id cache and recordings, and with no daemon."""

    def __init__(self, home):
        self.home = home
        self.environment = {**os.environ, "HOME": str(home), "PERFD_SOCKET": str(home / "none")}
        for name in "PERF_BUILDID_DIR", "DEBUGINFOD_URLS":
            self.environment.pop(name, None)

    def record(self, name, *options, orders, command=(WORKLOADS / "puppet",), pipe=False):
        """Records a puppet that follows `orders`. Nothing is put in the build-id cache."""
        path = self.home / name
        if "dwarf" in options and "-z" not in options:
            # The default ring holds 60 ms of stacks, and perf may wait longer than that for a CPU.
            options = "--mmap-pages", "8M", *options
        with open(path if pipe else os.devnull, "wb") as output:
            result = subprocess.run(
                [*RECORD, "-N", "-o", "-" if pipe else path, *options, "--", *command],
                input="".join(f"{order}\n" for order in orders).encode(),
                stdout=output,
                stderr=subprocess.PIPE,
                env=self.environment,
                timeout=PATIENCE_S,
            )
        assert result.returncode == 0, result.stderr.decode()
        return path

    def perf(self, *arguments):
        return run("perf", *arguments, env=self.environment).stdout

    def script(self, path, *options, fields=""):
        fields = f"comm,pid,tid,period,event,ip,sym,dso{fields}"
        options = "--force", "--no-inline", "--ns", "-F", fields, *options
        return parse_script(self.perf("script", "-i", path, *options))

    def perfctl(self, *arguments, **options):
        return run(BUILD / "perfctl", *arguments, env=self.environment, **options)

    def report(self, path, *arguments, **options):
        arguments = "report", "-i", path, "--json", "--limit", 0, *arguments
        return json.loads(self.perfctl(*arguments, **options).stdout)

    def counts(self, path, keys, *arguments, **options):
        return count_rows(self.report(path, "--sort", ",".join(keys), *arguments, **options), keys)

    def folded(self, path, *arguments, **options):
        return self.perfctl("export", "-i", path, "--format", "folded", *arguments, **options)

    def stacks(self, path, *arguments, **options):
        """Samples by (comm, outermost frame, ..., leaf)."""
        lines = self.folded(path, *arguments, **options).stdout.splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines)
        return Counter({tuple(stack.split(";")): int(samples) for stack, samples in pairs})


def count_rows(report, keys, column="samples"):
    """A column of perfctl's report by (event, *keys)."""
    counts = Counter()
    for event in report["events"]:
        for row in event["rows"]:
            counts[event["name"], *(row[key] for key in keys)] += row[column]
    return counts


def count_samples(samples, keys):
    """perf's samples by (event, *keys)."""
    return Counter((sample.event, *(getattr(sample, key) for key in keys)) for sample in samples)


def sum_periods(samples, keys):
    sums = Counter()
    for sample in samples:
        sums[sample.event, *(getattr(sample, key) for key in keys)] += sample.period
    return sums


def sample_count(report):
    return sum(event["samples"] for event in report["events"])


def warnings(report):
    return "\n".join(report["quality"]["warnings"])


class Record(NamedTuple):
    type: int
    start: int
    end: int


def records(data):
    """The whole records of a perf.data file in either form, found by their lengths alone."""
    (header_bytes,) = struct.unpack_from("<Q", data, 8)
    start, size = (16, 0) if header_bytes == 16 else struct.unpack_from("<QQ", data, 40)
    limit = min(start + size, len(data)) if size else len(data)
    while start + 8 <= limit:
        kind, _, length = struct.unpack_from("<IHH", data, start)
        if length < 8 or start + length > limit:
            return
        yield Record(kind, start, start + length)
        start += length


def sample_records(data):
    return [record for record in records(data) if record.type == RECORD_SAMPLE]
