"""The events of perf.data: their names in each form, and those of hybrid machines as one."""

import json
from collections import Counter

import pytest

import perf_writer as w
from perf_tool import Tools, warnings
from perf_writer import USER, Event, Recording

PID, BIG, LITTLE = 70, 0x10010, 0x20010


@pytest.fixture
def tools(directory):
    return Tools(directory)


def fill(recording, *counts):
    """Each event's samples weigh 1000. Those of the first are in /big, the others' in /little."""
    recording.comm(PID, "app")
    recording.map(PID, 0x10000, 0x1000, "/big")
    recording.map(PID, 0x20000, 0x1000, "/little")
    for event, count in enumerate(counts):
        for _ in range(count):
            ip = LITTLE if event else BIG
            recording.sample(PID, ip, [USER, ip, BIG], event=event, period=1000)
    return recording


def hybrid(names=("cpu_core/cycles/P", "cpu_atom/cycles/P"), counts=(4, 499)):
    return fill(Recording(*map(Event, names)), *counts)


def samples(reply):
    return [(event["name"], event["samples"]) for event in reply["events"]]


def ask(tools, *arguments):
    return json.loads(tools.perfctl(*arguments, "--json").stdout)


@pytest.fixture(params=["perf.data", "snapshot"])
def path(request, tools):
    path = hybrid().write(tools.home / "perf.data")
    if request.param == "snapshot":
        tools.perfctl("snapshot", "-i", path, "-o", tools.home / "kept.perfd")
        return tools.home / "kept.perfd"
    return path


@pytest.mark.parametrize("view", ["report", "snapshot", "timeline"])
def test_views_have_the_samples_of_every_type_of_core(tools, path, view):
    reply = ask(tools, view, "-i", path)
    assert samples(reply) == [("cycles:P", 503)]
    assert reply["events"][0]["total"] == 503000 and warnings(reply) == ""


def test_exports_have_the_samples_of_every_type_of_core(tools, path):
    assert sorted(tools.stacks(path).values()) == [4, 499]
    lines = tools.perfctl("export", "-i", path, "--format", "jsonl").stdout.splitlines()
    assert Counter(json.loads(line)["event"] for line in lines) == {"cycles:P": 503}
    svg = tools.perfctl("export", "-i", path, "--format", "svg")
    assert "little" in svg.stdout and "one event" not in svg.stderr


def test_one_type_of_core_is_selected_by_its_name(tools, path):
    for name in "cpu_atom/cycles/P", "cpu_atom/cycles/", "cpu_atom/*":
        assert tools.counts(path, ["dso"], "--event", name) == {
            ("cpu_atom/cycles/P", "/little"): 499
        }
    both = tools.report(path, "--event", "cpu_*")
    assert samples(both) == [("cpu_core/cycles/P", 4), ("cpu_atom/cycles/P", 499)]
    assert samples(tools.report(path, "--event", "cycles")) == [("cycles:P", 503)]
    assert "499,000" in tools.perfctl("stat", "-i", path, "--event", "cpu_atom/cycles/").stdout


def test_a_diff_and_a_merge_add_up_the_types_of_core(tools, path):
    other = hybrid(counts=(300, 0)).write(tools.home / "other")
    plain = hybrid(["cycles:P"], [7]).write(tools.home / "plain")
    whole = ask(tools, "diff", path, other)["whole"]
    assert (whole["before"]["samples"], whole["after"]["samples"]) == (503, 300)
    assert samples(tools.report(path, "-i", other, "-i", plain)) == [("cycles:P", 810)]


@pytest.mark.parametrize(
    "names, merged",
    [
        (["cpu_core/cycles:ppp/", "cpu_atom/cycles:ppp/"], {"cycles:ppp": 3}),
        (["cpu_atom/cycles/", "cpu_core/cycles/", "cpu_lowpower/cycles/"], {"cycles": 7}),
        (["armv8_cortex_a55/cpu_cycles/u", "armv9_cortex_x2/cpu_cycles/u"], {"cpu_cycles:u": 3}),
        (["apple_icestorm_pmu/cycles/", "apple_firestorm_pmu/cycles/"], {"cycles": 3}),
        (["cpu_core/cycles,period=9/upp", "cpu_atom/cycles,period=5/pu"], {"cycles:upp": 3}),
        (
            ["cpu_core/cycles/u", "cpu_core/cycles/k", "cpu_atom/cycles/k", "cpu_atom/cycles/u"],
            {"cycles:u": 9, "cycles:k": 6},
        ),
        (["cpu_core/cycles/u", "cpu_atom/cycles/k"], None),
        (["cpu_core/cycles/", "cpu_atom/instructions/"], None),
        (["cpu_core/cycles/", "cpu_core/cycles/"], None),
        (["uncore_imc_0/clockticks/", "uncore_imc_1/clockticks/"], None),
    ],
)
def test_only_the_same_event_on_different_types_of_core_is_merged(tools, names, merged):
    counts = [1, 2, 4, 8][:len(names)]
    report = tools.report("-", input=hybrid(names, counts).as_pipe())
    assert samples(report) == list(merged.items() if merged else zip(names, counts))


@pytest.mark.parametrize(
    "name, pmus, atom",
    [
        ("cycles", True, "cpu_atom/cycles/"),
        (None, True, "cpu_atom/cycles/"),
        (None, False, "cpu_type8/cycles/"),
    ],
    ids=["one name for both", "no names", "no features"],
)
def test_types_of_core_are_told_by_their_pmus_number_too(tools, name, pmus, atom):
    recording = fill(Recording(Event(name, config=4 << 32), Event(name, config=8 << 32)), 1, 2)
    if pmus:
        recording.features[w.PMU_MAPPINGS] = w.pmu_mappings(cpu_core=4, cpu_atom=8)
    path = recording.write(tools.home / "perf.data")
    assert samples(tools.report(path)) == [("cycles", 3)]
    assert samples(tools.report(path, "--event", atom)) == [(atom, 2)]


def test_the_groups_of_each_type_of_core_become_one(tools):
    names = [f"cpu_{core}/{event}/" for core in ("core", "atom") for event in ("cycles", "slots")]
    recording = hybrid(names, [1, 2, 4, 8])
    recording.features[w.GROUP_DESC] = w.groups((0, 2), (2, 2))
    report = tools.report("-", "--sort", "comm", input=recording.as_pipe())
    assert report["events"][0]["group"] == ["cycles", "slots"]
    assert report["events"][0]["rows"][0]["group_self"] == [5000, 10000]


def test_a_view_of_one_event_tells_of_the_others_samples(tools):
    two = hybrid(["cycles", "instructions"]).write(tools.home / "two")
    one = hybrid(["cycles"], [9]).write(tools.home / "one")
    for view in ["snapshot", "-i", two], ["timeline", "-i", two], ["diff", two, one]:
        assert "499 samples of instructions" in tools.perfctl(*view).stdout
    assert warnings(ask(tools, "snapshot", "-i", two, "--event", "cycles")) == ""


def test_top_tells_of_the_other_events_samples(tools):
    two = hybrid(["cycles", "instructions"]).write(tools.home / "two")
    assert "499 more are of other events" in tools.perfctl("top", "-i", two).stdout


def test_a_summary_is_of_the_first_event_that_has_samples(tools):
    path = hybrid(["cycles", "instructions"], [0, 5]).write(tools.home / "perf.data")
    assert "little" in tools.perfctl("snapshot", "-i", path).stdout.partition("Quality")[0]


def test_a_stream_may_describe_its_events_before_it_lists_them(tools):
    recording = fill(Recording(Event("uops_retired.any:p", w.RAW, 0x1C2), Event("mine")), 1, 2)
    recording.features[w.GROUP_DESC] = w.groups((0, 2))
    report = tools.report("-", input=recording.as_pipe(features_first=True))
    assert samples(report) == [("uops_retired.any:p", 1), ("mine", 2)]
    assert report["events"][0]["group"] == ["uops_retired.any:p", "mine"]


def test_an_update_names_the_event_with_its_id(tools):
    recording = fill(Recording(Event(None), Event(None, w.RAW, 0x1C2)), 1, 2)
    recording.records.insert(0, w.record(78, w.words(2, 2) + w.padded("mine")))
    assert samples(tools.report("-", input=recording.as_pipe())) == [("cycles", 1), ("mine", 2)]


@pytest.mark.parametrize("place", ["tracing data", "event types"])
def test_tracepoints_are_named_without_a_description(tools, place):
    recording = fill(Recording(Event(None, w.TRACEPOINT, 316), Event(None, w.RAW, 316)), 1, 2)
    if place == "tracing data":
        recording.features[w.TRACING_DATA] = w.tracing_data("sched", waking=315, switch=316)
    else:
        recording.event_types = w.words(316) + b"sched:switch".ljust(64, b"\0")
    for form in recording.as_file(), recording.as_pipe():
        assert samples(tools.report("-", input=form)) == [("sched:switch", 1), ("raw 0x13c", 2)]
