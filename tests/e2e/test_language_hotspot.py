"""Java frames, from a JVM that was given no flag for them."""

import collections
import functools
import json
import re
import zipfile
from pathlib import Path

import pytest

from debug_files import need
from harness import Workload, run
from languages import FREQUENCY_HZ, PROGRAMS, assert_server_is_right, own_functions, samples_of, versions

SOURCES = PROGRAMS / "java"
SERVER, FEATURES = "com/shop/Server.java", "com/shop/Features.java"
SPIN_MS = 300
MODES = {
    "interpreted": ["-Xint"],
    "c1": ["-Xbatch", "-XX:TieredStopAtLevel=1"],
    "c2": ["-Xbatch", "-XX:-TieredCompilation"],
}
JNI = """
#include <jni.h>
__attribute__((noinline)) jlong in_c(jlong x) {
    for (volatile int i = 0; i < 100000; i++) x += i;
    return x;
}
JNIEXPORT jlong Java_com_shop_Features_down(JNIEnv *env, jclass class, jlong x) {
    jmethodID up = (*env)->GetStaticMethodID(env, class, "up", "(J)J");
    return (*env)->CallStaticLongMethod(env, class, up, in_c(x)) + 1;
}
"""

pytestmark = pytest.mark.parametrize("java", versions("openjdk", "java"))


def home(java):
    return Path(java).resolve().parents[1]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    need("javac")
    directory = tmp_path_factory.mktemp("classes")
    run("javac", "-J-XX:TieredStopAtLevel=1", "--release", 11, "-d", directory, *SOURCES.rglob("*.java"))
    return directory


@pytest.fixture
def start(java, classes):
    return lambda name, *flags, wrapper=(): Workload(
        "/usr/bin/env", *wrapper, java, *flags, "-cp", classes, f"com.shop.{name}"
    )


@pytest.fixture
def record(daemon, start):
    """The samples of one command of Features."""

    def samples(command, *flags, options=(), wrapper=(), ms=SPIN_MS, frequency_hz=FREQUENCY_HZ):
        with start("Features", *flags, wrapper=wrapper) as jvm:
            samples.session = daemon.attach(jvm, *options, frequency_hz=frequency_hz)
            jvm.ask(command, ms)
            daemon.perfctl("stop", samples.session)
        return samples_of(daemon, samples.session)

    return samples


@functools.cache
def line_of(file, mark):
    lines = (SOURCES / file).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return number


def names(sample):
    return [frame["sym"] for frame in sample["stack"]]


def short_names(sample):
    return [name.removeprefix("com.shop.Features")[1:] for name in own_functions(sample, FEATURES)]


def through(samples, method):
    found = [sample for sample in samples if method in short_names(sample)]
    assert len(found) > SPIN_MS / 10, f"{len(found)} of {len(samples)} samples are in {method}"
    return found


def assert_mostly_whole(samples):
    cut = [names(sample) for sample in samples if sample.get("truncated")]
    assert len(cut) <= 0.01 * len(samples) + 2, cut


def assert_lines(sample, file, *marks):
    lines = {frame["sym"].rsplit(".")[-1]: frame.get("line") for frame in sample["stack"]}
    assert [lines[mark] for mark in marks] == [line_of(file, mark) for mark in marks]


@pytest.mark.parametrize("command", ["serve", "churn"])
def test_a_server_has_its_true_shares_and_callers(daemon, start, command):
    def qualify(methods):
        return [f"com.shop.Server{'' if '$L' in method else '.'}{method}" for method in methods.split()]

    calls = {
        "<clinit>": "",
        "main": "serve",
        "serve": "handle churn",
        "handle": "parse checkout lambda$handle$0",
        "checkout": "total",
        "lambda$handle$0": "render",
        "churn": "even odd $Loader.<init> $Loader.define",
    }
    calls = {qualify(caller)[0]: qualify(callees) for caller, callees in calls.items()}
    ways = {"parse": "", "total": "checkout", "render": "lambda$handle$0"}
    callers = {qualify(method)[0]: qualify(f"main serve handle {way}") for method, way in ways.items()}
    with start("Server", "-Xmx64m") as server:
        session = assert_server_is_right(daemon, server, command, SERVER, callers, calls)

    samples = samples_of(daemon, session)
    plugins = 0
    for sample in samples:
        stack = " ".join(names(sample))
        if "Server.total" in stack and not sample.get("truncated"):
            assert_lines(sample, SERVER, "handle", "checkout")
        for caller, number in re.findall(r"Server\.(even|odd) com\.shop\.Plugin(\d+)", stack):
            assert caller == ("even", "odd")[int(number) % 2], stack
            plugins += 1
    assert command == "serve" or plugins or "was freed" in daemon.perfctl("report", session).stdout


@pytest.mark.parametrize("mode", MODES)
def test_inlined_calls_have_their_names_and_lines(daemon, record, mode):
    samples = through(record("nested", *MODES[mode]), "spin")
    assert_mostly_whole(samples)
    for sample in samples:
        if not sample.get("truncated"):
            assert short_names(sample) == ["main", "run", "nested", "outer", "inner", "spin"]
            assert "JavaMain" in names(sample)
            assert_lines(sample, FEATURES, "nested", "outer", "inner")
    leaves = collections.Counter(sample["stack"][-1].get("line") for sample in samples)
    assert leaves[line_of(FEATURES, "spin")] > 0.9 * len(samples)

    native = {name for stack, _ in daemon.stacks(record.session, "--frames", "native") for name in stack}
    assert "[anonymous code]" in native and not any("com.shop" in name for name in native)


@pytest.mark.parametrize(
    "flags",
    [
        *MODES.values(),
        ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*::area"],
    ],
    ids=[*MODES, "adapters"],
)
def test_no_caller_is_lost_between_two_frames(record, flags):
    calls = {
        "main": {"run"},
        "run": {"calls", "cpuNs"},
        "calls": {"measure", "cpuNs"},
        "measure": {"Square.area", "Circle.area", "Line.area"},
        "Square.area": {"leaf"},
        "Circle.area": {"wide"},
        "Line.area": {"copy"},
        "wide": {"leaf"},
    }
    samples = record("calls", "-XX:-Inline", *flags)
    for sample in samples:
        methods = short_names(sample)
        for caller, callee in zip(methods, methods[1:]):
            assert callee in calls.get(caller, ()), methods
    assert_mostly_whole(samples)
    assert len(through(samples, "measure")) > 0.9 * len(through(samples, "calls"))


@pytest.mark.parametrize("flags", [["-Xint"], ["-Xbatch", "-XX:CompileThresholdScaling=0.01"]], ids=["slow", "fast"])
def test_java_and_c_call_each_other(java, record, directory, flags):
    (directory / "down.c").write_text(JNI)
    include = home(java) / "include"
    library = directory / "libdown.so"
    run("cc", "-O2", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux", "-o", library, directory / "down.c")
    samples = through(record("jni", f"-Dlibrary={library}", *flags, ms=2 * SPIN_MS), "down")
    assert_mostly_whole(samples)
    stacks = [" ".join(names(sample)).replace("com.shop.Features.", "") for sample in samples]
    way = "JavaMain main run jni down Java_com_shop_Features_down"
    assert any(stack.endswith(f"{way} in_c") for stack in stacks)
    assert any(stack.endswith(f"{way} up spin") for stack in stacks)


def test_a_deoptimized_frame_keeps_its_name_and_line(record):
    samples = through(record("deoptimized", "-Xbatch", "-XX:CompileCommand=quiet",
                             "-XX:CompileCommand=dontinline,*::betray"), "nested")
    assert_mostly_whole(samples)
    for sample in samples:
        if not sample.get("truncated"):
            assert short_names(sample)[:6] == ["main", "run", "deoptimized", "hopeful", "betray", "nested"]
            assert_lines(sample, FEATURES, "hopeful")


def test_deep_recursion_is_truncated_and_says_so(record):
    samples = through(record("deep", frequency_hz=199), "spin")
    assert all(sample.get("truncated") for sample in samples)
    assert sum(short_names(sample).count("recurse") > 100 for sample in samples) > 0.9 * len(samples)


def test_a_name_need_not_be_ascii(record):
    through(record("name"), "größe_合計_𐐀")


@pytest.mark.parametrize("wrapper", [(), ("unshare", "-pf", "--mount-proc")], ids=["plain", "contained"])
def test_threads_have_their_whole_names(record, wrapper):
    samples = through(record("threads", wrapper=wrapper, ms=2 * SPIN_MS), "spin")
    assert {"a-worker-with-a-long-name-1", "a-worker-with-a-long-name-合"} <= {
        sample["comm"] for sample in samples
    }


def test_the_collector_and_the_compiler_have_whole_stacks(record):
    samples = record("collect", "-XX:+UseParallelGC")
    for prefix in "GC Thread", "C1 Compiler":
        own = [sample for sample in samples if sample["comm"].startswith(prefix)]
        assert any("Thread::call_run" in " ".join(names(sample)) for sample in own), prefix
        assert_mostly_whole(own)


def test_waits_and_threads_asleep_at_the_attach_have_their_frames(daemon, start):
    with start("Server") as server:
        server.ask("serve", 1)
        session = daemon.attach(server, "--off-cpu")
        daemon.rows(session, "--wall")
        server.ask("serve", 50)
        daemon.perfctl("stop", session)
    stacks = [stack for stack, _ in daemon.stacks(session, "--wall")]
    for frames in (
        {"JavaMain", "com.shop.Server.serve", "java.lang.Thread.sleep"},
        {"JavaMain", "com.shop.Server.main", "java.io.FileInputStream.readBytes"},
        {"Reference Handler", "start_thread", "java.lang.ref.Reference.waitForReferencePendingList"},
    ):
        assert any(frames <= set(stack) for stack in stacks), (frames, stacks)


def test_frame_pointers_give_the_compiled_methods(record):
    flags = "-XX:+PreserveFramePointer", "-XX:CompileThresholdScaling=0.01", *MODES["c1"]
    through(record("nested", *flags, options=("--stacks", "fp")), "inner")


def test_a_command_is_named_from_its_start(daemon, java, classes):
    command = java, "-cp", classes, "com.shop.Features", "nested", 2 * SPIN_MS
    daemon.perfctl("run", "--name", "short", "-F", FREQUENCY_HZ, "--", *command)
    through(samples_of(daemon, "short"), "spin")


def shares(stacks):
    """Of each method: as the leaf, and anywhere."""
    own = collections.Counter(stack[-1] for stack in stacks)
    under = collections.Counter(name for stack in stacks for name in set(stack))
    return [{name: count / len(stacks) for name, count in counts.most_common()} for counts in (own, under)]


def test_javac_has_the_top_methods_that_jfr_finds(daemon, directory, java):
    """JFR samples only a thread that runs Java code, and leaves out the methods of hidden classes."""
    archive, tools = home(java) / "lib/src.zip", home(java) / "bin"
    if not archive.exists() or not (tools / "jfr").exists():
        pytest.skip("this JDK has no jfr, or no sources for javac to compile")
    with zipfile.ZipFile(archive) as sources:
        files = [sources.extract(name, directory) for name in sources.namelist()
                 if re.fullmatch(r"java.base/java/(util|time)/.*\.java", name)]
    flight = directory / "flight.jfr"
    javac = (
        tools / "javac", f"-J-XX:StartFlightRecording=settings=profile,filename={flight}",
        "-J-XX:FlightRecorderOptions=stackdepth=2048", "-nowarn", "-d", directory / "out",
        "--patch-module", f"java.base={directory}/java.base", *files,
    )
    daemon.perfctl("run", "--name", "javac", "-F", 199, "--", *javac)

    printed = run(tools / "jfr", "print", "--json", "--stack-depth", 2048, "--events", "jdk.ExecutionSample", flight)
    theirs = [
        [f"{frame['method']['type']['name'].replace('/', '.')}.{frame['method']['name']}"
         for frame in reversed(event["values"]["stackTrace"]["frames"])]
        for event in json.loads(printed.stdout)["recording"]["events"]
    ]
    samples = [sample for sample in samples_of(daemon, "javac") if sample["comm"] == "javac"]
    ours = [names(sample) for sample in samples if sample["stack"][-1]["dso"].endswith(".java")]
    root = "com.sun.tools.javac.main.JavaCompiler.compile"
    ours, theirs = ([stack for stack in stacks if root in stack] for stacks in (ours, theirs))
    assert sum(not sample.get("truncated") for sample in samples) > 0.95 * len(samples)
    for our_shares, their_shares in zip(shares(ours), shares(theirs)):
        for name, share in [pair for pair in their_shares.items() if "$$Lambda" not in pair[0]][:30]:
            error = (share * (1 - share) * (1 / len(ours) + 1 / len(theirs))) ** 0.5
            print(f"{our_shares.get(name, 0):6.1%} {share:6.1%} {name}")
            assert abs(our_shares.get(name, 0) - share) < 4 * error + 0.05, name
