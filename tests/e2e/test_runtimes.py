"""The JIT maps of real runtimes."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from debug_files import need
from harness import Workload, run, samples_through

# Each says "ready", and then spins in `churn` for as many milliseconds as a line asks.
JAVASCRIPT = """
function churn(x) { for (let i = 0; i < 100000; i++) x = (x * 31 + i) | 0; return x; }
function serve(ms) {
    let x = 1;
    for (const end = Date.now() + ms; Date.now() < end;) x = churn(x);
    return x;
}
const input = require("readline").createInterface({input: process.stdin});
input.on("line", ms => console.log(serve(+ms)));
console.log("ready");
"""
JAVA = """
public class Server {
    static int churn(int x) { for (int i = 0; i < 100000; i++) x = x * 31 + i; return x; }
    static int serve(long ms) {
        int x = 1;
        long end = System.currentTimeMillis() + ms;
        while (System.currentTimeMillis() < end) x = churn(x);
        return x;
    }
    public static void main(String[] arguments) {
        System.out.println("ready");
        var in = new java.util.Scanner(System.in);
        while (in.hasNextLong()) System.out.println(serve(in.nextLong()));
    }
}
"""
# Its methods are little more than a prologue and an epilogue.
JAVA_CALLS = """
public class Calls {
    static int rounds = 2;
    static int third(int x) { return x + 1; }
    static int second(int x) { return third(x) + 1; }
    static int first(int x) { for (int i = 0; i < rounds; i++) x = second(x); return x; }
    public static void main(String[] arguments) {
        for (int i = 0; i < 50000; i++) first(i); // so that all three are compiled
        rounds = 10000;
        System.out.println("ready");
        var in = new java.util.Scanner(System.in);
        for (int x = 0; in.hasNextLong(); System.out.println(x))
            for (long end = System.nanoTime() + in.nextLong() * 1000000; System.nanoTime() < end;)
                x = first(x);
    }
}
"""
OWN_TMP = 'mount -t tmpfs none /tmp; exec "$@"'
CONTAINED = "unshare", "-mpf", "--mount-proc", "sh", "-ec", OWN_TMP, "sh"


@contextlib.contextmanager
def started(*command, **options):
    with Workload("/usr/bin/env", *command, **options) as workload:
        try:
            yield workload
        finally:
            Path(f"/tmp/perf-{workload.pid}.map").unlink(missing_ok=True)


def generated(daemon, source, *options):
    rows = daemon.rows(source, "--sort", "dso,sym", *options)
    return {row["sym"]: row["samples"] for row in rows if row["dso"].startswith("/tmp/perf-")}


@pytest.mark.parametrize("wrapper", [(), CONTAINED], ids=["plain", "contained"])
def test_node_is_named_after_it_has_gone(daemon, directory, wrapper):
    need("node")
    flags = "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"
    with started(*wrapper, "node", *flags, "-e", JAVASCRIPT, cwd=directory) as node:
        node.ask(100)  # so that code is there before the attach
        session = daemon.attach(node)
        node.ask(500)
        node.finish()
        daemon.wait_until_stopped(session)
    native = "--frames", "native"
    names = generated(daemon, session, *native)
    hottest = max(names, key=names.get)
    # Each tier's code has a name of its own, and on a busy machine the last tier comes late.
    in_churn = sum(samples for name, samples in names.items() if "churn" in name)
    assert "churn" in hottest and in_churn > 0.8 * sum(names.values())
    stacks = [pair for pair in daemon.stacks(session, *native) if pair[0][-1] == hottest]
    served = [pair for pair in stacks if any("serve" in frame for frame in pair[0])]
    assert samples_through(served, "_start") > 0.9 * names[hottest]

    daemon.perfctl("snapshot", session, "-o", directory / "saved")
    assert generated(daemon, f"--input={directory}/saved", *native) == names


def test_stacks_are_whole_through_the_builtins_of_node(daemon):
    need("node")
    sort = "Array.from({length: 2000}, (_, i) => i * 7919 % 10007).sort((a, b) => a - b)"
    script = f"while (process.cpuUsage().user < 1500000) {sort}"
    daemon.perfctl("run", "--name", "sorting", "--", "node", "-e", script)
    stacks = daemon.stacks("sorting")
    assert samples_through(stacks, "[truncated]") < 0.1 * sum(samples for _, samples in stacks)


def test_java_is_named_once_jcmd_has_written_its_map(daemon, directory):
    need("java", "javac", "jcmd")
    (directory / "Server.java").write_text(JAVA)
    run("javac", directory / "Server.java")
    flags, native = ("-XX:-Inline", "-cp", directory), ("--frames", "native")
    with started("java", *flags, "Server") as java:
        java.ask(300)
        session = daemon.attach(java)
        java.ask(500)
        report = daemon.perfctl("report", session, *native).stdout
        assert "Compiler.perfmap" in " ".join(report.split())
        run("jcmd", java.pid, "Compiler.perfmap", stdin=subprocess.DEVNULL)
        java.finish()
        daemon.wait_until_stopped(session)
    names = generated(daemon, session, *native)
    hottest = max(names, key=names.get)
    assert "Server.churn" in hottest
    stacks = [pair for pair in daemon.stacks(session, *native) if pair[0][-1] == hottest]
    assert samples_through(stacks, "JavaMain") > 0.9 * names[hottest]


FIRST, SECOND, THIRD = (f"int Calls.{name}(int)" for name in ("first", "second", "third"))


def record_calls(daemon, directory, flags, *options):
    """The stacks whose leaf is one of the three methods."""
    need("java", "javac", "jcmd")
    (directory / "Calls.java").write_text(JAVA_CALLS)
    run("javac", directory / "Calls.java")
    with started("java", *flags, "-XX:-Inline", "-Xbatch", "-cp", directory, "Calls") as java:
        session = daemon.attach(java, *options)
        java.ask(500)
        run("jcmd", java.pid, "Compiler.perfmap", stdin=subprocess.DEVNULL)
        stacks = daemon.stacks(session, "--frames", "native")
        return [row for row in stacks if row[0][-1] in (FIRST, SECOND, THIRD)]


def skips_a_caller(stack):
    callers = {THIRD: SECOND, SECOND: FIRST}
    return any(
        callee in callers and caller not in (callers[callee], "[truncated]")
        for caller, callee in zip(stack, stack[1:])
    )


@pytest.mark.parametrize("stacks_by", ["dwarf", "fp"])
def test_a_java_method_keeps_its_caller_in_its_prologue(daemon, directory, stacks_by):
    flags = "-XX:+PreserveFramePointer", "-XX:-TieredCompilation"
    stacks = record_calls(daemon, directory, flags, "--stacks", stacks_by)
    assert samples_through(stacks, FIRST, SECOND, THIRD) > 0
    assert not [stack for stack, _ in stacks if skips_a_caller(stack)]


def test_java_without_frame_pointers_is_truncated_and_skips_no_caller(daemon, directory):
    stacks = record_calls(daemon, directory, ["-XX:TieredStopAtLevel=1"], "--stacks", "fp")
    assert samples_through(stacks, "[truncated]", THIRD) > 0
    assert not [stack for stack, _ in stacks if skips_a_caller(stack)]
