"""Stacks from perf.data are whole, or marked and explained, wherever their callers were kept."""

import re

import pytest

import perf_writer as w
from harness import ROOT, run
from perf_tool import Tools, needs_perf, warnings
from perf_writer import DEFERRED, KERNEL, USER, Event, Recording

PID, KTHREAD = 70, 9
TEXT = 0xFFFFFFFF81000000
# Each function is 0x100 bytes long, and these are addresses within them.
LEAF, MIDDLE, MAIN, OTHER = (0x10010 + 0x100 * i for i in range(4))
COPY, READ = TEXT + 0x110, TEXT + 0x210
IN_KERNEL = [KERNEL, COPY, READ]
CUT = "[truncated]"
LBR = {"fields": w.CALLCHAIN | w.BRANCH_STACK, "branches": w.USER_CALL_STACK}
# Calls from the first byte of a function, to the first byte of another.
CALLS = [(MIDDLE - 0x10, LEAF - 0x10), (MAIN - 0x10, MIDDLE - 0x10)]


class Reader(Tools):
    def __init__(self, home):
        super().__init__(home)
        (home / "tmp").mkdir()
        names = enumerate(["leaf", "middle", "main", "other"])
        lines = [f"{0x10000 + 0x100 * i:x} 100 {name}\n" for i, name in names]
        (home / f"tmp/perf-{PID}.map").write_text("".join(lines))
        names = enumerate(["_text", "copy", "read", "_etext"])
        (home / "kallsyms").write_text("".join(f"{TEXT + 0x100 * i:x} T {n}\n" for i, n in names))
        self.naming = "--symfs", home, "--kallsyms", home / "kallsyms"

    def read(self, recording, *options):
        """The stacks and the warnings, which the file and the pipe must agree on."""
        path = recording.write(self.home / "perf.data")
        options = *self.naming, *options
        stacks = self.stacks(path, *options)
        assert self.stacks("-", *options, input=recording.as_pipe()) == stacks
        report = self.report(path, "--children", *options)
        cut = sum(count for stack, count in stacks.items() if CUT in stack)
        assert report["quality"]["truncated_stacks"] == cut
        assert report["quality"]["invalid_chains"] == report["quality"]["unknown_records"] == 0
        return {";".join(stack): count for stack, count in stacks.items()}, warnings(report)


@pytest.fixture
def reader(directory):
    return Reader(directory)


def begin(*events):
    recording = Recording(*events)
    recording.map(2**32 - 1, TEXT, 0x1000, "[kernel.kallsyms]_text", w.KERNEL_MODE)
    recording.comm(KTHREAD, "kswapd0")
    recording.comm(PID, "app")
    recording.map(PID, 0x10000, 0x1000, "//anon")
    return recording


def test_with_kernel_chains_only_a_kernel_threads_stack_alone_is_whole(reader):
    recording = begin(Event(flags=w.NO_USER_CHAIN))
    recording.comm(71, "starting", is_exec=True)
    for pid in PID, KTHREAD, 0, 71, 72:
        recording.sample(pid, COPY, IN_KERNEL)
    recording.sample(PID, LEAF)
    stacks, said = reader.read(recording)
    assert stacks == {
        f"app;{CUT};read_[k];copy_[k]": 1,
        f"app;{CUT};leaf": 1,
        f"starting;{CUT};read_[k];copy_[k]": 1,
        f":72;{CUT};read_[k];copy_[k]": 1,
        "kswapd0;read_[k];copy_[k]": 1,
        "swapper;read_[k];copy_[k]": 1,
    }
    assert "--kernel-callchains" in said


def test_a_chain_without_callers_in_user_space_is_truncated(reader):
    recording = begin(Event())
    recording.sample(PID, COPY, IN_KERNEL)
    recording.sample(PID, LEAF, [USER, LEAF])
    recording.sample(PID, LEAF, [USER, LEAF, MAIN])
    recording.sample(KTHREAD, COPY, IN_KERNEL)
    assert reader.read(recording)[0] == {
        f"app;{CUT};read_[k];copy_[k]": 1,
        f"app;{CUT};leaf": 1,
        "app;main;leaf": 1,
        "kswapd0;read_[k];copy_[k]": 1,
    }


def test_with_user_chains_only_the_function_that_entered_the_kernel_is_kept(reader):
    recording = begin(Event(flags=w.NO_KERNEL_CHAIN))
    recording.sample(PID, COPY, [USER, LEAF, MAIN])
    recording.sample(KTHREAD, COPY)
    stacks, said = reader.read(recording)
    assert stacks == {"app;main;leaf;copy_[k]": 1, f"kswapd0;{CUT};copy_[k]": 1}
    assert "--user-callchains" in said


def test_a_chain_at_max_stack_is_truncated_even_if_it_holds_a_zero(reader):
    recording = begin(Event(max_stack=4))
    recording.sample(PID, LEAF, [USER, LEAF, MIDDLE, MAIN])
    recording.sample(PID, LEAF, [USER, LEAF, OTHER, 0, MAIN])
    recording.sample(PID, COPY, [*IN_KERNEL, USER, LEAF, MIDDLE])
    stacks, said = reader.read(recording)
    assert stacks == {
        "app;main;middle;leaf": 1,
        f"app;{CUT};main;other;leaf": 1,
        f"app;{CUT};middle;leaf;read_[k];copy_[k]": 1,
    }
    assert "max-stack" in said


def test_a_recording_without_stacks_says_so_in_views_of_callers_only(reader):
    recording = begin(Event(fields=0))
    recording.sample(PID, LEAF)
    path, kept = recording.write(reader.home / "perf.data"), reader.home / "kept.perfd"
    reader.perfctl("snapshot", "-i", path, "-o", kept, *reader.naming)
    for source in path, kept:
        assert warnings(reader.report(source)) == ""
        for view in ["report", "--children"], ["report", "-g"], ["export", "--format", "folded"]:
            result = reader.perfctl(*view, "-i", source)
            assert "without call stacks" in result.stdout + result.stderr


@pytest.mark.parametrize("extras", [0, w.HW_INDEX, w.COUNTERS, w.HW_INDEX | w.COUNTERS])
def test_lbr_call_stacks_give_the_callers(reader, extras):
    recording = begin(Event(fields=LBR["fields"], branches=w.USER_CALL_STACK | extras))
    recording.sample(PID, LEAF, [USER, LEAF], CALLS)
    recording.sample(PID, LEAF, [], CALLS)
    recording.sample(PID, COPY, [*IN_KERNEL, USER, LEAF, OTHER], CALLS)
    recording.sample(PID, COPY, IN_KERNEL, CALLS)
    recording.sample(PID, LEAF, [USER, LEAF], [])
    recording.sample(KTHREAD, COPY, IN_KERNEL, CALLS)
    assert reader.read(recording)[0] == {
        "app;main;middle;leaf": 2,
        "app;main;middle;leaf;read_[k];copy_[k]": 2,
        f"app;{CUT};leaf": 1,
        "kswapd0;read_[k];copy_[k]": 1,
    }


def test_branches_that_are_no_call_stack_are_not_taken_for_callers(reader):
    recording = begin(Event(fields=LBR["fields"], branches=1 | 1 << 3))
    recording.sample(PID, LEAF, [USER, LEAF, OTHER], CALLS)
    assert reader.read(recording)[0] == {"app;other;leaf": 1}


@pytest.mark.parametrize(
    "features, config, full",
    [
        ({}, 0, {16, 32}),
        ({w.PMU_MAPPINGS: w.pmu_mappings(cpu=4), w.CPU_PMU_CAPS: w.capabilities(32)}, 0, {32}),
        (
            {
                w.PMU_MAPPINGS: w.pmu_mappings(cpu_core=4, cpu_atom=8),
                w.PMU_CAPS: w.ints(2) + w.capabilities(64) + w.string("cpu_core")
                + w.capabilities(8) + w.string("cpu_atom"),
            },
            8 << 32,
            {8, 16, 31, 32},
        ),
    ],
    ids=["unknown depth", "one PMU", "hybrid"],
)
def test_a_full_lbr_is_truncated(reader, features, config, full):
    recording = begin(Event(config=config, **LBR))
    recording.features.update(features)
    for depth in 7, 8, 16, 31, 32:
        recording.sample(PID, LEAF, [USER, LEAF], CALLS[:1] * depth)
    stacks, said = reader.read(recording)
    assert {stack.count("middle") for stack in stacks if CUT in stack} == full
    assert len(stacks) == 5 and "LBR" in said


def test_a_chain_whose_last_function_has_a_caller_is_truncated(reader):
    program = reader.home / "program"
    source = "void inner(void) {} void outer(void) { inner(); } int main(void) { outer(); }"
    run("cc", "-O0", "-pie", "-fPIE", "-x", "c", "-o", program, "-", input=source.encode())
    symbols = re.findall(r"(\w+) T (\w+)", run("nm", program).stdout)
    at = {name: 0x400000 + int(address, 16) + 5 for address, name in symbols}
    recording = begin(Event(**LBR), Event("instructions"))
    recording.map(PID, 0x400000, 0x100000, "/program")
    recording.map(PID, 0x600000, 0x1000, "/lib/libc.so.6")
    calls = [(at["outer"], at["inner"]), (at["main"], at["outer"]), (at["_start"], at["main"])]
    chain = [USER, at["inner"], at["outer"], at["main"], 0x600010]
    for missing in 0, 1:
        recording.sample(PID, at["inner"], [], calls[:3 - missing])
        recording.sample(PID, at["inner"], chain[:5 - 2 * missing], event=1)
    stacks, _ = reader.read(recording, "--event", "cycles")
    assert stacks == {"app;_start;main;outer;inner": 1, f"app;{CUT};main;outer;inner": 1}
    stacks, said = reader.read(recording, "--event", "instructions")
    assert len(stacks) == 2 and [s for s in stacks if CUT in s] == [f"app;{CUT};outer;inner"]
    assert "frame pointers" in said


def test_deferred_chains_join_the_samples_that_have_their_cookie(reader):
    recording = begin(Event(flags=w.DEFER, max_stack=127))
    recording.sample(PID, LEAF, [DEFERRED, 1])
    recording.deferred(PID, 1, [LEAF, MAIN])
    for cookie in 2, 2, 3:
        recording.sample(PID, COPY, [*IN_KERNEL, DEFERRED, cookie])
    recording.deferred(PID, 2, [MIDDLE, MAIN])
    for cookie in 200, 510:
        recording.sample(PID, OTHER, [DEFERRED, cookie])
        recording.deferred(PID, cookie, [OTHER] * cookie)
    stacks, said = reader.read(recording)
    assert stacks == {
        "app;main;leaf": 1,
        "app;main;middle;read_[k];copy_[k]": 2,
        f"app;{CUT};read_[k];copy_[k]": 1,
        "app" + ";other" * 200: 1,
        f"app;{CUT}" + ";other" * 510: 1,
    }
    assert "deferred call chains are not in the recording" in said and "510" in said


@pytest.fixture(scope="module")
def far_apart():
    """Megabytes lie between two samples and their chains: one thread slept meanwhile, and the
    other's chain is in the ring that perf emptied first."""
    recording = begin(Event(flags=w.DEFER))
    recording.sample(PID, COPY, [*IN_KERNEL, DEFERRED, 1])
    recording.sample(PID, READ, [KERNEL, READ, DEFERRED, 2])
    recording.deferred(PID, 2, [OTHER, MAIN])
    late = recording.records.pop(-2)
    for cookie in range(3, 3003):
        recording.sample(PID, LEAF, [DEFERRED, cookie])
        recording.deferred(PID, cookie, [LEAF, MAIN] + [0] * 400)
        if cookie == 1000:
            recording.records.append(late)
        if cookie >= 1000 and cookie % 100 == 0:
            recording.round()
    recording.sample(PID, COPY, [*IN_KERNEL, DEFERRED, 1])
    recording.deferred(PID, 1, [MIDDLE, MAIN])
    return recording


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_deferred_chains_are_found_far_before_and_after_their_samples(reader, far_apart, jobs):
    stacks = {
        "app;main;leaf": 3000,
        "app;main;middle;read_[k];copy_[k]": 2,
        "app;main;other;read_[k]": 1,
    }
    assert reader.read(far_apart, "--jobs", jobs) == (stacks, "")


def test_a_deferred_chain_is_found_beyond_the_end_of_the_window(reader, far_apart):
    stacks = {"app;main;middle;read_[k];copy_[k]": 1}
    assert reader.read(far_apart, "--since", "@1", "--until", "@1.0055") == (stacks, "")


def test_a_groups_readings_share_the_leaders_deferred_chain(reader):
    fields = w.CALLCHAIN | w.READ
    recording = begin(Event(fields=fields, flags=w.DEFER), Event("instructions", fields=fields))
    recording.sample(PID, LEAF, [DEFERRED, 1], readings=[10, 100])
    for i in range(300):
        recording.deferred(PID, 10 + i, [0] * 1000)
    recording.sample(PID, LEAF, [DEFERRED, 2], readings=[30, 150])
    recording.deferred(PID, 2, [LEAF, OTHER])
    recording.deferred(PID, 1, [LEAF, MAIN])
    path = recording.write(reader.home / "perf.data")
    options = "--children", "--sort", "sym", "--event", "instructions"
    rows = reader.report(path, *options, *reader.naming)["events"][0]["rows"]
    assert {row["sym"]: row["children"] for row in rows} == {"leaf": 150, "main": 100, "other": 50}


@needs_perf
def test_perfs_own_kernel_and_user_callchains_are_read(directory):
    tools, program = Tools(directory), directory / "framed"
    flags = "-D_GNU_SOURCE", "-O0", "-fno-omit-frame-pointer", "-pthread"
    run("cc", *flags, "-o", program, ROOT / "tests/workloads/puppet.c")

    def record(option):
        options = "-e", "cpu-clock", "-g", option
        path = tools.record(option, *options, orders=["kernel 60"], command=[program])
        return tools.stacks(path)

    assert {stack[1] for stack in record("--kernel-callchains")} == {CUT}
    entering = [s for s in record("--user-callchains") if s[-1].endswith("_[k]") and "main" in s]
    # Since glibc 2.41, read() makes its call in a function that it shares.
    assert any("read" in stack[-2] or "syscall_cancel" in stack[-2] for stack in entering)
