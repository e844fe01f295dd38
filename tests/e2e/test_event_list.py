"""perfctl events."""

from pathlib import Path

import pytest

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def test_software_events_come_with_their_aliases_and_units(daemon):
    events = {event["name"]: event for event in daemon.json("events")["events"]}
    assert events["context-switches"]["aliases"] == ["cs"]
    assert events["task-clock"]["unit"] == "ns"
    assert not any(event["kind"] == "tracepoint" for event in events.values())


def test_hardware_events_are_listed_only_with_a_pmu_for_them(daemon):
    pmus = Path("/sys/bus/event_source/devices")
    has_pmu = any(pmus.glob("cpu*")) or any(pmus.glob("*/cpus"))
    assert has_pmu or not daemon.json("events", "hardware")["events"]


def test_a_pattern_narrows_the_table_in_any_case(daemon):
    screen = daemon.perfctl("events", " Faults ").stdout
    assert "minor-faults" in screen and "task-clock" not in screen
    assert "No event matches" in daemon.perfctl("events", "nothing-like-it").stdout


def test_an_overlong_pattern_is_refused(daemon):
    assert "200 bytes" in daemon.perfctl("events", "x" * 201, status=2).stderr
