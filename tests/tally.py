"""Counts the test cases of one `dev test`, from the directory that its steps left results in.

NAME.meson.json is a log of cmocka programs, NAME.junit.xml is pytest's, and NAME.failed marks a
step that failed. A unit test runs in several builds, but counts once for each architecture, by
its worst outcome.
"""

import json
import re
import sys
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

MAX_REASON = 900


class Outcome(IntEnum):
    PASSED = 0
    SKIPPED = 1
    FAILED = 2


class Case(NamedTuple):
    name: str
    outcome: Outcome
    reason: str = ""


def cmocka_cases(program: str, output: str) -> Iterator[Case]:
    """A case that began and has no verdict crashed. What a skipped case printed is its reason."""
    for section in output.split("[ RUN      ] ")[1:]:
        name, _, rest = section.partition("\n")
        verdict = re.search(rf"\[ +(OK|SKIPPED) +\] {re.escape(name)}$", rest, re.MULTILINE)
        if not verdict:
            yield Case(f"{program}: {name}", Outcome.FAILED)
        elif verdict[1] == "OK":
            yield Case(f"{program}: {name}", Outcome.PASSED)
        else:
            yield Case(f"{program}: {name}", Outcome.SKIPPED, rest[: verdict.start()].strip())


def meson_cases(path: Path) -> Iterator[Case]:
    for line in path.read_text(errors="replace").splitlines():
        run = json.loads(line)
        program = run["name"].split(" / ")[-1]
        if path.name.startswith("aarch64."):
            program += " on aarch64"
        cases = list(cmocka_cases(program, run.get("stdout", "")))
        yield from cases
        # A program can fail outside its cases, as when a leak is found at its exit.
        failed = run["result"] not in ("OK", "SKIP")
        if failed and all(case.outcome != Outcome.FAILED for case in cases):
            yield Case(program, Outcome.FAILED, run["result"])


def pytest_cases(path: Path) -> Iterator[Case]:
    for case in ElementTree.parse(path).iter("testcase"):
        name = f"{case.get('classname')}: {case.get('name')}"
        skipped = case.find("skipped")
        failures = case.findall("failure") + case.findall("error")
        if failures:
            message = " ".join(failures[0].get("message", "").split())
            yield Case(name, Outcome.FAILED, message[:MAX_REASON])
        elif skipped is not None:
            yield Case(name, Outcome.SKIPPED, skipped.get("message", ""))
        else:
            yield Case(name, Outcome.PASSED)


def all_cases(results: Path) -> Iterator[Case]:
    for path in sorted(results.glob("*.meson.json")):
        yield from meson_cases(path)
    for path in sorted(results.glob("*.junit.xml")):
        yield from pytest_cases(path)
    for path in sorted(results.glob("*.failed")):
        yield Case(f"step {path.stem}", Outcome.FAILED, f"see {path.with_suffix('.log')}")


def main(results: Path) -> int:
    worst = {case.name: case for case in sorted(all_cases(results), key=lambda c: c.outcome)}
    counts = dict.fromkeys(Outcome, 0)
    for case in worst.values():
        counts[case.outcome] += 1
        if case.outcome != Outcome.PASSED:
            print(f"{case.outcome.name} {case.name}" + (f" ({case.reason})" if case.reason else ""))
    if counts[Outcome.SKIPPED]:
        print(f"{counts[Outcome.SKIPPED]} skipped")
    print(f"{counts[Outcome.PASSED]} passed, {counts[Outcome.FAILED]} failed")
    return 1 if counts[Outcome.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
