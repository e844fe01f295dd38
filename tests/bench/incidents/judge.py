"""Records what is not yet recorded, and holds the findings of perfctl explain to the truth."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from . import cgroups, record
from .catalog import HELD_OUT, INCIDENTS, Incident
from .servers import SERVERS
from .truth import load_truth

TARGET_PERCENT, MAX_QUIET_FINDINGS = 90, 1
# Starting six sessions takes the CPUs from the servers, so the quiet part is judged after this.
SETTLING_S = 3


def findings_in(build_dir: Path, copy: Path, *window: str) -> list[Any]:
    perfctl = build_dir / "perfctl"
    reply = subprocess.check_output([perfctl, "explain", "--json", "-i", copy, *window])
    return list(json.loads(reply)["findings"])


def is_explained(build_dir: Path, copy: Path) -> bool:
    truth, findings = load_truth(copy.with_suffix(".json")), findings_in(build_dir, copy)
    faults = [truth.faults_of(finding) for finding in findings]
    if not findings:
        verdict = "MISSED: no finding"
    elif not faults[0]:
        verdict = "right" + (f", and {len(findings) - 1} more" if findings[1:] else "")
    else:
        verdict = f"MISSED: wrong {' and '.join(faults[0])}"
        verdict += f"; finding {faults.index([]) + 1} is right" if [] in faults else ""
    print(f"    {copy.stem:<24}{truth.kinds[0]:<12}{verdict}", flush=True)
    if findings and faults[0]:
        first = findings[0]
        since, until = ((first[k] - truth.since_usec) / 1e6 for k in ("since_usec", "until_usec"))
        length = (truth.until_usec - truth.since_usec) / 1e6
        print(f"      planted: 0.0 to {length:.1f} s, {truth.cause}")
        print(f"      found: {since:.1f} to {until:.1f} s, {first['kind']}, {first.get('sym')}")
        print(f"      {first['summary']}")
    return bool(findings) and not faults[0]


def show_score(what: str, results: list[bool]) -> None:
    verdict = "met" if 100 * sum(results) >= TARGET_PERCENT * len(results) else "MISSED"
    print(f"  {what}: {sum(results)} of {len(results)} right; {TARGET_PERCENT}% {verdict}")


def need_root() -> None:
    if os.geteuid() != 0:
        raise subprocess.SubprocessError("recording needs root")


def run_incidents(build_dir: Path, directory: Path, seed: str) -> None:
    def part_of(incident: Incident) -> str:
        return "held-out" if incident in HELD_OUT else "open"

    copies = {i.name: directory / part_of(i) / f"{i.name}.session" for i in INCIDENTS}
    missing = []
    for incident in INCIDENTS:
        if copies[incident.name].with_suffix(".json").exists():
            continue
        need_root()
        if incident.controller and (obstacle := cgroups.obstacle(incident.controller)):
            print(f"  the incident with a {incident.controller} limit is left out: {obstacle}")
        else:
            missing.append(incident)
    if missing:
        print(f"  recording {len(missing)} incidents in {directory}", flush=True)
        record.record_incidents(build_dir, missing, copies, seed)

    parts = ["open"] if os.environ.get("PERFD_INCIDENTS_HIDE_HELD_OUT") else ["open", "held-out"]
    results: list[bool] = []
    for part in parts:
        print(f"  {part}")
        truths = sorted((directory / part).glob("*.json"))
        of_part = [is_explained(build_dir, truth.with_suffix(".session")) for truth in truths]
        show_score(part, of_part)
        results += of_part
    if len(parts) > 1:
        show_score("both", results)


def run_quiet(build_dir: Path, directory: Path, seed: str, duration_s: int) -> None:
    copies = {s.name: directory / f"quiet-{duration_s}" / f"{s.name}.session" for s in SERVERS}
    if not all(copy.exists() for copy in copies.values()):
        need_root()
        print(f"  recording {duration_s} s without an incident", flush=True)
        record.record_quiet(build_dir, duration_s, copies, seed)
    window = f"--last={max(1, duration_s - SETTLING_S)}s"
    found = [(name, f) for name in copies for f in findings_in(build_dir, copies[name], window)]
    verdict = "met" if len(found) <= MAX_QUIET_FINDINGS else "MISSED"
    print(f"  findings in {duration_s} quiet seconds: {len(found)}; {MAX_QUIET_FINDINGS} {verdict}")
    for name, finding in found:
        print(f"    {name:<12}{finding['kind']:<12}{finding['summary']}")


def run(build_dir: Path) -> None:
    seed = os.environ.get("PERFD_INCIDENTS_SEED", "1")
    kept = Path(os.environ.get("PERFD_INCIDENTS_DIR", build_dir / "incidents"))
    directory = kept.resolve() / f"seed-{seed}"
    run_incidents(build_dir.resolve(), directory, seed)
    if duration_s := int(os.environ.get("PERFD_INCIDENTS_QUIET_SECONDS", 3600)):
        run_quiet(build_dir.resolve(), directory, seed, duration_s)
