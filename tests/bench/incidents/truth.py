"""What was planted in a recording, and whether a finding says so."""

import fnmatch
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

# How far a finding may reach beyond the incident, and how far it may lie from it.
OVERHANG_USEC, GAP_USEC = 2_000_000, 500_000


class Cause(NamedTuple):
    """A finding has the right cause if it meets either of these."""

    # Patterns for the finding's sym.
    functions: tuple[str, ...] = ()
    # A regular expression for its summary, which names a neighbour, a waker, a limit or a signal.
    words: str = ""

    def is_named_by(self, finding: Any) -> bool:
        if any(fnmatch.fnmatchcase(finding.get("sym") or "", name) for name in self.functions):
            return True
        return bool(self.words and re.search(self.words, finding["summary"], re.IGNORECASE))


class Truth(NamedTuple):
    # The kind that was planted, and then any that describe it fairly too.
    kinds: tuple[str, ...]
    cause: Cause
    since_usec: int
    until_usec: int

    def save(self, path: Path) -> None:
        fields = self._asdict() | {"cause": self.cause._asdict()}
        path.write_text(json.dumps(fields, indent=2) + "\n")

    def faults_of(self, finding: Any) -> list[str]:
        since, until = finding["since_usec"], finding["until_usec"]
        is_near = since <= self.until_usec + GAP_USEC and until >= self.since_usec - GAP_USEC
        overhang = max(self.since_usec - since, until - self.until_usec)
        checks = {
            "kind": finding["kind"] in self.kinds,
            "time": is_near and overhang <= OVERHANG_USEC,
            "cause": self.cause.is_named_by(finding),
        }
        return [name for name, is_right in checks.items() if not is_right]


def load_truth(path: Path) -> Truth:
    fields = json.loads(path.read_text())
    cause = Cause(tuple(fields["cause"]["functions"]), fields["cause"]["words"])
    return Truth(tuple(fields["kinds"]), cause, fields["since_usec"], fields["until_usec"])
