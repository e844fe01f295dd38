"""Names in a perf.data file come from the build that ran, or from nowhere."""

import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, assert_whole, samples_through
from perf_tool import KERNEL, Tools, needs_perf

pytestmark = needs_perf


class Recording:
    """Of a copy of the puppet, which a test may then change."""

    def __init__(self, home, *options):
        self.tools = Tools(home)
        self.program = Path(shutil.copy(WORKLOADS / "puppet", home / "service"))
        options = "-e", "cpu-clock", "--call-graph", "dwarf", *options
        orders = ["first 30", "kernel 30"]
        self.path = self.tools.record("perf.data", *options, orders=orders, command=[self.program])

    def rebuild(self):
        """Leaves every function where it was, so that only the build id tells the two apart."""
        listing = self.tools.perf("buildid-list", "-i", self.program)
        build_id, contents = bytes.fromhex(listing.split()[0]), self.program.read_bytes()
        contents = contents.replace(build_id, build_id[::-1])
        # As a linker does; perf's cache holds a hard link to the old file.
        self.program.unlink()
        self.program.write_bytes(contents.replace(b"spin_first", b"never_ran_"))

    def assert_named(self, *options):
        stacks = self.tools.stacks(self.path, *options).items()
        assert_whole(stacks, "main", "run_first", "spin_first")

    def assert_unnamed(self, cause, *options):
        report = self.tools.report(self.path, "--dso", self.program, *options)
        rows = report["events"][0]["rows"]
        assert rows and all(re.fullmatch(r"service\+0x[0-9a-f]+", row["sym"]) for row in rows)
        assert report["quality"]["unnamed_samples"] == report["events"][0]["samples"]
        [file] = report["quality"]["unnamed_files"]
        assert file["dso"] == str(self.program) and re.search(cause, file["cause"])

    def kernel_names(self, *options):
        counts = self.tools.counts(self.path, ["dso", "sym"], *options)
        return {sym: samples for (_, dso, sym), samples in counts.items() if dso == KERNEL}


@pytest.fixture
def recording(directory):
    return Recording(directory)


@pytest.mark.parametrize("options", [(), ("--buildid-mmap",), ("-z",)], ids=" ".join)
def test_another_build_at_the_same_path_supplies_no_names(directory, options):
    recording = Recording(directory, *options)
    recording.assert_named()
    recording.rebuild()
    recording.assert_unnamed("build")
    assert samples_through(recording.tools.stacks(recording.path).items(), "main") == 0


def test_a_missing_file_is_named_as_the_cause(recording):
    recording.program.unlink()
    recording.assert_unnamed("No such file|not found|missing|not on this")


def test_perfs_build_id_cache_supplies_the_build_that_ran(recording):
    recording.tools.perf("buildid-cache", "--add", recording.program)
    recording.rebuild()
    recording.assert_named()


def test_symfs_supplies_the_build_that_ran_and_no_other(recording):
    root = recording.tools.home / "root"
    copy = root / recording.program.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(recording.program, copy)
    recording.rebuild()
    stacks = recording.tools.stacks(recording.path, "--symfs", root).items()
    assert_whole(stacks, "main", "run_first", "spin_first")
    shutil.copy(recording.program, copy)
    recording.assert_unnamed("build", "--symfs", root)


@pytest.mark.parametrize("shift", [0, 0x200000], ids=["same boot", "another boot"])
def test_kallsyms_supplies_the_kernels_names(recording, shift):
    def rewrite(line):
        address, kind, name, *module = line.split()
        name = name if name in ("_text", "_stext", "_etext") else f"their_{name}"
        return " ".join([f"{(int(address, 16) + shift) % 2**64:016x}", kind, name, *module])

    kallsyms = recording.tools.home / "kallsyms"
    lines = Path("/proc/kallsyms").read_text().splitlines()
    kallsyms.write_text("".join(f"{rewrite(line)}\n" for line in lines))
    local, theirs = recording.kernel_names(), recording.kernel_names("--kallsyms", kallsyms)
    assert local and all(name.startswith("their_") for name in theirs)
    # Of a function's several names, the prefix may change which is preferred.
    assert sorted(theirs.values()) == sorted(local.values())
    assert {name.removeprefix("their_") for name in theirs} & set(local)


@pytest.mark.parametrize("option", ["--symfs", "--kallsyms"])
def test_a_source_of_names_that_does_not_exist_is_an_error(recording, option):
    result = recording.tools.perfctl("report", "-i", recording.path, option, "/no/such", status=1)
    assert "/no/such" in result.stderr
