"""Fresh recordings in each form that perf writes, judged by `perf script`."""

import itertools
import os
import shutil
from collections import Counter

import pytest

from harness import BUILD, ROOT, WORKLOADS, assert_whole, run
from perf_tool import (
    Tools,
    count_rows,
    count_samples,
    needs_perf,
    sample_count,
    sum_periods,
    warnings,
)

pytestmark = needs_perf

CLOCK = "-e", "cpu-clock"
DWARF = *CLOCK, "--call-graph", "dwarf", "--mmap-pages", "8M"
TASK_AND_FILE = ["pid", "tid", "comm", "dso"]
# Two libraries at one address, a new name and a new thread: records whose order matters.
TOUR = [
    "first 30",
    "recursive 20",
    f"plugin 20 {WORKLOADS}/plugin_one.so",
    f"plugin 20 {WORKLOADS}/plugin_two.so",
    f"rename 0 {b'new name'.hex()}",
    "handler 20",
    "vdso 20",
    "kernel 20",
    "leave",
    "second 30",
]
ODD_FIELDS = (
    "--data --phys-data --data-page-size --code-page-size --weight --transaction --intr-regs "
    "--raw-samples --sample-cpu --sample-identifier --stat --switch-events --clockid monotonic"
).split()

with open("/proc/kallsyms") as kallsyms:
    KERNEL_SYMBOLS = {line.split()[2]: line.split()[0] for line in kallsyms}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("perf"))


@pytest.fixture(scope="module")
def dwarf(tools):
    """A shell's two children, one on the tour and one beside it."""
    shell = "sh", "-c", 'echo first 60 | "$0" & "$0"; wait', WORKLOADS / "puppet"
    return tools.record("dwarf", *DWARF, "--sample-cpu", orders=TOUR, command=shell)


@pytest.fixture(scope="module")
def dwarf_leaves(tools, dwarf):
    return tools.script(dwarf, "--hide-call-graph", fields=",cpu,time")


@pytest.fixture(scope="module")
def alone(tools):
    """perf 6.1 can judge the stacks of one process only: in a second one that maps the same files
    elsewhere, its unwinding stops early."""
    return tools.record("alone", *DWARF, orders=TOUR)


@pytest.fixture(scope="module")
def alone_samples(tools, alone):
    return tools.script(alone)


def is_own(function):
    """Whether the workload's source names it. In the C library and the kernel one function often
    has several names, of which perf and perfctl may each choose another."""
    return function in ("main", "serve", "take_over", "recurse", "on_signal") or (
        function.startswith(("spin_", "run_", "plugin_run")) and function not in KERNEL_SYMBOLS
    )


def outline(frames):
    """Every frame of a stack, with the names of only the workload's own."""
    return tuple(frame if is_own(frame) else "*" for frame in frames)


def spinning(stacks):
    """The outlines of the stacks that end in one of the workload's loops."""
    outlines = Counter()
    for (comm, *frames), samples in stacks.items():
        if frames and frames[-1].startswith("spin_") and is_own(frames[-1]):
            outlines[comm, *outline(frame for frame in frames if frame != "[truncated]")] += samples
    assert outlines
    return outlines


def fold(samples):
    return Counter((s.comm, *(frame.sym for frame in reversed(s.frames))) for s in samples)


def own_functions(counts):
    own = {key: count for key, count in counts.items() if is_own(key[-1])}
    assert own
    return own


def assert_counts_agree(tools, path, samples, **options):
    keys = [*TASK_AND_FILE, "sym"]
    report = tools.report(path, "--sort", ",".join(keys), **options)
    assert count_rows(report, TASK_AND_FILE) == count_samples(samples, TASK_AND_FILE)
    assert count_rows(report, ["tid"], "self") == sum_periods(samples, ["tid"])
    assert own_functions(count_rows(report, keys)) == own_functions(count_samples(samples, keys))
    assert report["quality"]["unknown_records"] == report["quality"]["invalid_chains"] == 0
    return report


def test_a_dwarf_recording_agrees_with_perf_script(tools, dwarf, dwarf_leaves):
    assert warnings(assert_counts_agree(tools, dwarf, dwarf_leaves)) == ""
    assert tools.counts(dwarf, ["cpu"]) == count_samples(dwarf_leaves, ["cpu"])


def test_dwarf_stacks_are_those_that_perf_unwinds(tools, alone, alone_samples):
    assert spinning(tools.stacks(alone)) == spinning(fold(alone_samples))


def test_stacks_are_whole_in_every_process(tools, dwarf):
    stacks = tools.stacks(dwarf).items()
    assert_whole(stacks, "_start", "main", "run_first", "spin_first")
    assert_whole(stacks, "_start", "main", "run_plugin", "spin_in_plugin_one")
    assert_whole(stacks, "_start", "main", "serve", "run_in_vdso")


def test_kernel_frames_are_those_that_perf_names(tools, alone, alone_samples):
    def reads(stacks):
        """By address, since a kernel function may have several names."""
        counts = Counter()
        for (_, *frames), samples in stacks.items():
            names = [frame.removesuffix("_[k]") for frame in frames]
            if "ksys_read" in names:
                within = itertools.dropwhile(lambda name: name != "ksys_read", names)
                counts[tuple(map(KERNEL_SYMBOLS.get, within))] += samples
        return counts

    assert reads(tools.stacks(alone)) == reads(fold(alone_samples)) != {}


def test_children_count_a_function_once_in_each_sample_that_has_it(tools, alone, alone_samples):
    children = count_rows(tools.report(alone, "--children", "--sort", "sym"), ["sym"], "children")
    # Without a copy of the vDSO in its cache, perf cannot unwind out of it, and perfctl can.
    undecided = sum(s.period for s in alone_samples if all(f.sym != "serve" for f in s.frames))
    for function in "main", "recurse", "on_signal":
        known = sum(s.period for s in alone_samples if any(f.sym == function for f in s.frames))
        assert 0 < known <= children["cpu-clock", function] <= known + undecided


def test_a_stack_deeper_than_its_copy_is_marked_and_counted(tools):
    path = tools.record("deep", *DWARF, orders=["deep 30"])
    stacks = tools.stacks(path)
    deep = {stack[1] for stack in stacks if stack[-1] == "spin_leaf"}
    assert deep == {"[truncated]"}
    truncated = sum(samples for stack, samples in stacks.items() if stack[1] == "[truncated]")
    assert tools.report(path, "--children")["quality"]["truncated_stacks"] == truncated


def test_frame_pointer_stacks_are_those_that_perf_prints(tools):
    program = tools.home / "framed"
    flags = "-D_GNU_SOURCE", "-O0", "-fno-omit-frame-pointer", "-pthread"
    run("cc", *flags, "-o", program, ROOT / "tests/workloads/puppet.c")
    orders = ["first 30", "recursive 30", "leave", "second 30"]
    path = tools.record("fp", *CLOCK, "-g", orders=orders, command=[program])
    stacks = tools.stacks(path)
    assert spinning(stacks) == spinning(fold(tools.script(path)))
    assert_whole(stacks.items(), "main", "run_recursive", *["recurse"] * 20, "spin_leaf")


FORMS = {
    "plain": CLOCK,
    "threads": (*DWARF, "--threads"),
    "compressed": (*DWARF, "-z"),
    "compressed threads": (*CLOCK, "--threads", "-z"),
    "build ids in mappings": (*DWARF, "--buildid-mmap"),
    "odd fields": (*DWARF, *ODD_FIELDS),
    "fixed period": ("-e", "cpu-clock/period=1000000/", "--no-period"),
    "unlike events": ("-e", "cpu-clock/call-graph=fp/,task-clock,page-faults/period=1/"),
    "dummy event": ("-e", "dummy,cpu-clock"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_agrees_with_perf_script(tools, form):
    path = tools.record(form, *FORMS[form], orders=TOUR)
    samples = tools.script(path, "--hide-call-graph")
    report = assert_counts_agree(tools, path, samples)
    assert {event["name"] for event in report["events"]} == {sample.event for sample in samples}
    if "dwarf" in FORMS[form]:
        stacks = tools.stacks(path).items()
        assert_whole(stacks, "main", "run_plugin", "spin_in_plugin_two")
        assert_whole(stacks, "take_over", "run_second", "spin_second")


@pytest.mark.parametrize("options", [(), ("-z",)], ids=["plain", "compressed"])
def test_the_pipe_form_is_read_from_a_file_and_from_standard_input(tools, options):
    path = tools.record("pipe", *DWARF, *options, orders=TOUR, pipe=True)
    samples = tools.script(path, "--hide-call-graph")
    assert_counts_agree(tools, path, samples)
    assert_counts_agree(tools, "-", samples, input=path.read_bytes())
    stacks = tools.stacks("-", input=path.read_bytes())
    assert stacks == tools.stacks(path)
    assert_whole(stacks.items(), "main", "run_first", "spin_first")


def test_short_processes_in_parallel_agree_with_perf_script(tools):
    loop = 'for i in $(seq 60); do echo first 3 | "$0" & done; wait'
    command = "sh", "-c", loop, WORKLOADS / "puppet"
    path = tools.record("many", *CLOCK, orders=[], command=command)
    assert_counts_agree(tools, path, tools.script(path))


def test_the_file_form_is_read_from_standard_input(tools, dwarf):
    with open(dwarf, "rb") as file:
        assert tools.stacks("-", stdin=file) == tools.stacks(dwarf)


def test_a_groups_events_stand_side_by_side_with_the_values_that_were_read(tools):
    events = ["cpu-clock", "task-clock", "page-faults"]
    orders = ["first 30", "kernel 20", "second 30"]
    path = tools.record("group", "-e", f"{{{','.join(events)}}}:S", orders=orders)
    expected = sum_periods(tools.script(path), ["dso"])
    leader = tools.report(path, "--sort", "dso")["events"][0]
    assert leader["group"] == events
    read = Counter()
    for row in leader["rows"]:
        read.update({(event, row["dso"]): n for event, n in zip(events, row["group_self"])})
    assert +read == expected
    heading = tools.perfctl("report", "-i", path).stdout.splitlines()
    assert any(all(event in line for event in events) for line in heading)


def test_without_timestamps_the_files_order_is_used_and_said(tools):
    # One buffer for the thread, so that the file's order is the true one.
    options = *CLOCK, "--no-timestamp", "--per-thread"
    path = tools.record("untimed", *options, orders=TOUR[:-2])
    report = assert_counts_agree(tools, path, tools.script(path))
    assert "order" in warnings(report)


@pytest.mark.parametrize(
    "query",
    [("export", "--format", "folded"), ("report", "--children", "-g", "--json"), ("snapshot",)],
    ids=lambda query: query[0],
)
def test_the_answer_is_the_same_for_any_number_of_jobs(tools, dwarf, query):
    answers = {tools.perfctl(*query, "-i", dwarf, "--jobs", jobs).stdout for jobs in (1, 2, 7)}
    assert len(answers) == 1


@pytest.mark.parametrize("key", ["pid", "tid", "comm", "cpu", "dso", "sym"])
def test_a_filter_keeps_the_samples_that_match_it(tools, dwarf, dwarf_leaves, key):
    value = getattr(next(s for s in dwarf_leaves if s.sym == "spin_second"), key)
    matching = [sample for sample in dwarf_leaves if getattr(sample, key) == value]
    assert tools.counts(dwarf, ["tid"], f"--{key}", value) == count_samples(matching, ["tid"])


def test_an_event_filter_keeps_that_event(tools):
    path = tools.record("two", "-e", "cpu-clock,task-clock", orders=["first 30"])
    matching = [sample for sample in tools.script(path) if sample.event == "task-clock"]
    assert tools.counts(path, ["dso"], "--event", "task-clock") == count_samples(matching, ["dso"])


def instant(usec):
    return f"@{usec // 10**6}.{usec % 10**6:06}"


def test_a_window_holds_its_start_and_not_its_end(tools, dwarf, dwarf_leaves):
    times_usec = sorted(sample.time_ns // 1000 for sample in dwarf_leaves)
    since, until = times_usec[len(times_usec) // 3], times_usec[-len(times_usec) // 3]
    inside = [sample for sample in dwarf_leaves if since <= sample.time_ns // 1000 < until]
    window = "--since", instant(since), "--until", instant(until)
    assert tools.counts(dwarf, TASK_AND_FILE, *window) == count_samples(inside, TASK_AND_FILE)


def test_last_counts_back_from_the_recordings_end(tools, dwarf, dwarf_leaves):
    end = tools.report(dwarf)["window"]["until_usec"]
    last_ms = (end - dwarf_leaves[len(dwarf_leaves) // 2].time_ns // 1000) // 1000
    inside = [sample for sample in dwarf_leaves if sample.time_ns // 1000 >= end - last_ms * 1000]
    assert 0 < len(inside) < len(dwarf_leaves)
    assert sample_count(tools.report(dwarf, "--last", f"{last_ms}ms")) == len(inside)


def test_a_window_outside_the_recording_has_its_own_exit_status(tools, dwarf):
    tools.perfctl("report", "-i", dwarf, "--since", "@4000000000", "--for", "1s", status=4)


def test_a_recording_that_names_its_clock_is_placed_in_calendar_time(tools, dwarf):
    assert tools.report(dwarf)["window"]["wall_clock"] is False
    assert "not the time of day" in run(BUILD / "perfctl", "report", "-i", dwarf).stdout
    (tools.home / "before").touch()
    path = tools.record("dated", *CLOCK, "--clockid", "monotonic", orders=["first 30"])
    window = tools.report(path)["window"]
    # Files are stamped by a clock that lags by up to a tick.
    before, after = (os.stat(p).st_mtime_ns // 1000 for p in (tools.home / "before", path))
    assert before <= window["since_usec"] < window["until_usec"] <= after + 100_000
    assert window.get("wall_clock", True)


def test_a_user_without_privileges_reads_a_file(directory):
    directory.chmod(0o755)
    tools = Tools(directory)
    perfctl = shutil.copy(BUILD / "perfctl", directory)
    puppet = shutil.copy(WORKLOADS / "puppet", directory)
    path = tools.record("perf.data", *DWARF, orders=["first 30"], command=[puppet])
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "env": tools.environment}
    export = perfctl, "export", "-i", path, "--format", "folded"
    assert "Permission denied" in run(*export, status=1, **nobody).stderr
    path.chmod(0o644)
    assert ";main;serve;run_first;spin_first " in run(*export, **nobody).stdout
