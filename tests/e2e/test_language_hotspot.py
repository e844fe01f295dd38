"""Java frames, from a JVM that was given no flag for them."""

import collections
import functools
import json
import re
import zipfile
from pathlib import Path

import pytest

from debug_files import need
from harness import Daemon, Workload, run
from languages import (
    FREQUENCY_HZ, PROGRAMS, assert_server_is_right, own_functions, samples_of, versions,
)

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

# Of its tables, it has as much as tells the version.
NEW_JVM = """
#include <stdint.h>
static int threads = 2, version = 99;
static const char *description = "OpenJDK 64-Bit Server VM for linux-amd64 JRE (99+1)";
static struct { const char *type, *field; uint64_t is_static; void *address; } entries[] = {
    {"Threads", "_number_of_threads", 1, &threads},
    {"Abstract_VM_Version", "_vm_major_version", 1, &version},
    {"Abstract_VM_Version", "_s_internal_vm_info_string", 1, &description},
    {0},
};
void *gHotSpotVMStructs = entries;
uint64_t gHotSpotVMStructEntryArrayStride = 32, gHotSpotVMStructEntryFieldNameOffset = 8,
    gHotSpotVMStructEntryIsStaticOffset = 16, gHotSpotVMStructEntryAddressOffset = 24;
"""
JAVA_8 = NEW_JVM.replace("(99+1)", "(1.8.0_392-b08)").replace("99", "25")


@pytest.fixture(params=versions("openjdk", "java"))
def java(request):
    return request.param


@pytest.fixture
def daemon(shared_daemon):
    """So that each libjvm is read once."""
    return shared_daemon


def home(java):
    return Path(java).resolve().parents[1]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    need("javac")
    directory = tmp_path_factory.mktemp("classes")
    options = "-J-XX:TieredStopAtLevel=1", "--release", 11, "-d", directory
    run("javac", *options, *SOURCES.rglob("*.java"))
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
        return [f"com.shop.Server{'' if name[0] == '$' else '.'}{name}" for name in methods.split()]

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
    callers = {qualify(hot)[0]: qualify(f"main serve handle {way}") for hot, way in ways.items()}
    # A method that is compiled while other code is being freed is unknown for a moment.
    flags = ["-Xbatch", "-Dwarm=30000"] if command == "churn" else []
    with start("Server", "-Xmx64m", *flags) as server:
        session = assert_server_is_right(daemon, server, command, SERVER, callers, calls)

    samples = samples_of(daemon, session)
    for sample in samples:
        if "com.shop.Server.total" in names(sample) and not sample.get("truncated"):
            assert_lines(sample, SERVER, "handle", "checkout")
    assert_plugins_have_their_callers(samples)


def assert_plugins_have_their_callers(samples):
    digits = {"com.shop.Server.even": "02468", "com.shop.Server.odd": "13579"}
    for sample in samples:
        methods = [frame["sym"] for frame in sample["stack"] if frame.get("language") == "java"]
        for caller, callee in zip(methods, methods[1:]):
            if caller in digits and callee != "[unknown java]" and "ClassLoader" not in callee:
                assert re.fullmatch(rf"com\.shop\.Plugin\d+[{digits[caller]}]\.applyAsLong", callee)


@pytest.mark.parametrize("mode", ["interpreted", "c1"])
def test_an_unloaded_class_does_not_get_the_name_of_its_successor(daemon, start, mode):
    with start("Server", *MODES[mode]) as server:
        session = daemon.attach(server, frequency_hz=FREQUENCY_HZ)
        server.ask("churn", 1)
        daemon.rows(session)
        with daemon.paused():
            for _ in range(8):
                server.ask("churn", 6)
        daemon.perfctl("stop", session)
    samples = samples_of(daemon, session)
    assert_plugins_have_their_callers(samples)
    assert any({"com.shop.Server.odd", "[unknown java]"} <= set(names(s)) for s in samples)
    assert "was freed" in " ".join(daemon.perfctl("report", session).stdout.split())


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

    stacks = daemon.stacks(record.session, "--frames", "native")
    native = {name for stack, _ in stacks for name in stack}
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


@pytest.mark.parametrize(
    "flags", [["-Xint"], ["-Xbatch", "-XX:CompileThresholdScaling=0.1"]], ids=["slow", "fast"]
)
def test_java_and_c_call_each_other(java, record, directory, flags):
    (directory / "down.c").write_text(JNI)
    include = home(java) / "include"
    library = directory / "libdown.so"
    options = "-O2", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux"
    run("cc", *options, "-o", library, directory / "down.c")
    samples = through(record("jni", f"-Dlibrary={library}", *flags, ms=2 * SPIN_MS), "down")
    assert_mostly_whole(samples)
    stacks = [" ".join(names(sample)).replace("com.shop.Features.", "") for sample in samples]
    way = " main run jni down Java_com_shop_Features_down"
    assert any(stack.endswith(f"{way} in_c") for stack in stacks)
    assert any(stack.endswith(f"{way} up spin") for stack in stacks)


def test_a_deoptimized_frame_keeps_its_name_and_line(record):
    samples = through(record("deoptimized", "-Xbatch", "-XX:CompileCommand=quiet",
                             "-XX:CompileCommand=dontinline,*::betray"), "nested")
    assert_mostly_whole(samples)
    for sample in samples:
        if not sample.get("truncated"):
            assert short_names(sample)[:6] == "main run deoptimized hopeful betray nested".split()
            assert_lines(sample, FEATURES, "hopeful")


def test_deep_recursion_is_truncated_and_says_so(record):
    samples = through(record("deep", frequency_hz=199), "spin")
    assert all(sample.get("truncated") for sample in samples)
    assert max(short_names(sample).count("recurse") for sample in samples) > 400


def test_a_name_need_not_be_ascii(record):
    through(record("name"), "größe_合計_𐐀")


@pytest.mark.parametrize("wrapper", [(), ("unshare", "-pf")], ids=["plain", "pid-namespace"])
def test_threads_have_their_whole_names(record, wrapper):
    samples = through(record("threads", wrapper=wrapper, ms=2 * SPIN_MS), "spin")
    assert {"a-worker-with-a-long-name-1", "a-worker-with-a-long-name-合"} <= {
        sample["comm"] for sample in samples
    }


@pytest.mark.parametrize(
    "command, flags, kind",
    [
        ("collect", ["-XX:+UseParallelGC", "-XX:ParallelGCThreads=2"], "GC Thread"),
        ("threads", ["-XX:CompileThresholdScaling=0.05", *MODES["c1"]], "C1 Compiler"),
    ],
    ids=["collector", "compiler"],
)
def test_the_jvms_own_threads_have_whole_stacks(record, command, flags, kind):
    own = [sample for sample in record(command, *flags, ms=100) if kind in sample["comm"]]
    assert any("Thread::call_run" in names(sample) for sample in own)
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
        {"Reference Handler", "start_thread", "java.lang.ref.Reference.processPendingReferences"},
    ):
        assert any(frames <= set(stack) for stack in stacks), (frames, stacks)


def test_frame_pointers_give_the_compiled_methods(record):
    flags = "-XX:+PreserveFramePointer", "-XX:CompileThresholdScaling=0.01", *MODES["c1"]
    through(record("nested", *flags, options=("--stacks", "fp")), "inner")


def test_a_command_is_named_from_its_start(daemon, directory, java, classes):
    command = java, "-cp", classes, "com.shop.Features", "nested", 2 * SPIN_MS
    daemon.perfctl("run", "--name", directory.name, "-F", FREQUENCY_HZ, "--", *command)
    through(samples_of(daemon, directory.name), "spin")


@pytest.mark.source("perf")
def test_bpf_is_not_needed(directory, start):
    with Daemon(directory) as daemon, start("Features") as jvm:
        session = daemon.attach(jvm, frequency_hz=FREQUENCY_HZ)
        jvm.ask("nested", SPIN_MS)
        assert_mostly_whole(through(samples_of(daemon, session), "spin"))


@pytest.mark.parametrize(
    "tables, words",
    [("", "this is another JVM"), (NEW_JVM, "this is 99"), (JAVA_8, "this is Java 8")],
    ids=["other", "new", "old"],
)
def test_an_unsupported_jvm_is_named(daemon, directory, launch, tables, words):
    (directory / "jvm.c").write_text(tables + "void JNI_CreateJavaVM(void) {}")
    run("cc", "-shared", "-fPIC", "-o", directory / "libjvm.so", directory / "jvm.c")
    jvm = launch("generator", env={"LD_PRELOAD": directory / "libjvm.so"})
    session = daemon.attach(jvm)
    jvm.ask("anonymous")
    jvm.ask("run", SPIN_MS)
    assert words in " ".join(daemon.perfctl("report", session).stdout.split())


def shares(stacks):
    """Of each method: as the leaf, and anywhere."""
    own = collections.Counter(stack[-1] for stack in stacks)
    under = collections.Counter(name for stack in stacks for name in set(stack))
    return [{name: n / len(stacks) for name, n in counts.most_common()} for counts in (own, under)]


def test_javac_has_the_top_methods_that_jfr_finds(daemon, directory, java):
    """JFR samples only a thread that runs Java code. It goes by the wall clock, so on a busy
    machine its phases have other lengths."""
    archive, tools = home(java) / "lib/src.zip", home(java) / "bin"
    if not archive.exists() or not (tools / "jfr").exists():
        pytest.skip("this JDK has no jfr, or no sources for javac to compile")
    with zipfile.ZipFile(archive) as sources:
        files = [sources.extract(name, directory) for name in sources.namelist()
                 if re.fullmatch(r"java.base/java/util/(concurrent|regex)/.*\.java", name)]
    flight = directory / "flight.jfr"
    javac = (
        tools / "javac", f"-J-XX:StartFlightRecording=settings=profile,filename={flight}",
        "-J-XX:FlightRecorderOptions=stackdepth=2048", "-nowarn", "-d", directory / "out",
        "--patch-module", f"java.base={directory}/java.base", *files,
    )
    daemon.perfctl("run", "--name", directory.name, "-F", 199, "--", *javac)

    options = "--json", "--stack-depth", 2048, "--events", "jdk.ExecutionSample"
    printed = run(tools / "jfr", "print", *options, flight)
    theirs = [
        [f"{frame['method']['type']['name'].replace('/', '.')}.{frame['method']['name']}"
         for frame in reversed(event["values"]["stackTrace"]["frames"])]
        for event in json.loads(printed.stdout)["recording"]["events"]
    ]
    samples = samples_of(daemon, directory.name, "--frames", "all")
    samples = [sample for sample in samples if sample["comm"] == "javac"]
    in_java = (sample for sample in samples if sample["stack"][-1]["sym"] == "[anonymous code]")
    ours = [own_functions(sample, ".java") for sample in in_java]
    root = "com.sun.tools.javac.main.JavaCompiler.compile"
    ours, theirs = ([stack for stack in stacks if root in stack] for stacks in (ours, theirs))
    assert sum(not sample.get("truncated") for sample in samples) > 0.95 * len(samples)
    for our_shares, their_shares, slack in zip(shares(ours), shares(theirs), (0.01, 0.08)):
        for name, share in [pair for pair in their_shares.items() if "$$" not in pair[0]][:30]:
            error = (share * (1 - share) * (1 / len(ours) + 1 / len(theirs))) ** 0.5
            print(f"{our_shares.get(name, 0):6.1%} {share:6.1%} {name}")
            assert abs(our_shares.get(name, 0) - share) < 4 * error + slack, name
