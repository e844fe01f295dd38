"""Other tools' views of what perfctl exports."""

import functools
import json
import re
import shutil
from collections import Counter
from typing import NamedTuple

import pytest

from harness import run

needs_pprof = pytest.mark.skipif(not shutil.which("go"), reason="golang-go is not installed")


@functools.cache
def pprof_program():
    return run("go", "tool", "-n", "pprof").stdout.strip()


def pprof(path, *options):
    return run(pprof_program(), *options, path).stdout


CALL = re.compile(r" *(?:(\d+): 0x\w+ M=\d+ )?(.*) (\S*?):(\d+)(?::\d+)? s=(\d+).*")


class PprofSample(NamedTuple):
    values: dict
    stack: tuple  # the leaf first
    labels: dict


class Pprof:
    """A profile as `go tool pprof -raw` prints it."""

    def __init__(self, path):
        self.text = pprof(path, "-raw")
        _, body, locations, mappings = re.split(
            r"^(?:Samples:|Locations|Mappings)\n", self.text, flags=re.MULTILINE
        )
        self.mappings = [line.split()[2:] for line in mappings.splitlines()]
        self.calls = {}  # of each location: name, file, line and first line, innermost first
        for line in locations.splitlines():
            number, name, file, *lines = CALL.fullmatch(line).groups()
            call = name, file, *map(int, lines)
            self.calls.setdefault(number or next(reversed(self.calls)), []).append(call)
        names = {number: calls[-1][0] for number, calls in self.calls.items()}
        heading, *lines = body.split("\n")
        self.types = heading.replace("[dflt]", "").split()
        self.samples = []
        for line in filter(None, lines):
            if match := re.fullmatch(r"([ \d]+): ([ \d]*)", line):
                values = dict(zip(self.types, map(int, match[1].split()), strict=True))
                stack = tuple(names[location] for location in match[2].split())
                self.samples.append(PprofSample(values, stack, {}))
            else:
                self.samples[-1].labels.update(re.findall(r"(\w+):\[(.*?)\](?= \w+:\[|$)", line))

    def total(self, kind="samples/count"):
        return sum(sample.values[kind] for sample in self.samples)

    def by(self, key):
        counts = Counter()
        for sample in self.samples:
            counts[key(sample)] += sample.values["samples/count"]
        return counts


class ScriptSample(NamedTuple):
    comm: str
    pid: int
    tid: int
    time_usec: int
    stack: tuple


def import_script(text):
    """Reads perf script's text by the rules that speedscope and the Firefox Profiler have. Where
    one would skip a line or read it otherwise than the other, this fails."""
    assert not text.startswith("{") and text.endswith("\n\n")
    samples = []
    for block in text[:-2].split("\n\n"):
        heading, *frames = block.split("\n")
        assert heading[0] not in "# \t"
        before, time = heading.rsplit(": ", 1)[0].rsplit(" ", 1)
        comm, ids = re.sub(r" \[\d+\]$", "", before).rsplit(None, 1)
        # One takes the last number before the time for the thread, and the other the first.
        assert re.search(r"\s(\d+/?\d*)\s", heading[2:])[1] == ids
        stack = []
        for frame in frames:
            _, name, dso = re.fullmatch(r"\s+([0-9a-f]+) (.+) \((\S*)\)", frame).groups()
            assert not name.startswith("(")
            stack.append(re.sub(r"\+0x[0-9a-f]+$", "", name))
        assert stack
        pid, tid = map(int, ids.split("/"))
        samples.append(ScriptSample(comm, pid, tid, int(time.replace(".", "")), tuple(stack)))
    return samples


def json_lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]
