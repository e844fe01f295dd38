"""Go's profile-guided optimization, and its pprof."""

import re
import shutil
from pathlib import Path

from harness import Workload, run
from tools import ENVIRONMENT, TOOLS

SOURCE = Path(__file__).with_name("hot_call.go")


def go(directory, *arguments):
    settings = {"GOCACHE": TOOLS / "go-cache", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    environment = ENVIRONMENT | settings | {"HOME": directory, "GOPROXY": "off"}
    return run(TOOLS / "tools/bin/go", *arguments, cwd=directory, env=environment, timeout=900)


def inlined_lines(directory, profile):
    """The comments of the lines at which the compiler inlines mix()."""
    said = go(directory, "build", f"-pgo={profile}", "-gcflags=-m", SOURCE.name).stderr
    lines = SOURCE.read_text().splitlines()
    numbers = re.findall(r":(\d+):\d+: inlining call to mix$", said, re.MULTILINE)
    return {lines[int(number) - 1].partition("// ")[2] for number in numbers}


def test_go_inlines_the_hot_call_and_not_the_cold_one(daemon, directory):
    shutil.copy(SOURCE, directory)
    assert inlined_lines(directory, "off") == set()
    with Workload(directory / "hot_call") as workload:
        daemon.attach(workload, "--name", "go")
        workload.ask(1000)
    daemon.perfctl("export", "go", "-o", directory / "cpu.pprof")
    listing = go(directory, "tool", "pprof", "-list", "main.step", "cpu.pprof").stdout
    assert re.search(r"\ds +\d+:\s+return mix\(value\) // hot", listing.replace("ms", "s"))
    inlined = inlined_lines(directory, "cpu.pprof")
    assert "hot" in inlined and "cold" not in inlined
