"""The frames of V8 in Node.js."""

import collections
import contextlib
import functools
import itertools
import json
import re
from pathlib import Path

import pytest

from harness import Workload, run, wait_until
from languages import (
    FREQUENCY_HZ,
    PROGRAMS,
    assert_server_is_right,
    need_bpf,
    own_functions,
    samples_of,
    versions,
)

SUPPORTED = 20, 22, 24
SERVER = PROGRAMS / "server.js"
FILE = "/server.js"
TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")
CALLS = {
    "main": {"nextLine", "execute"},
    "execute": {"serve", "churn", "calls"},
    "churn": {"serve"},
    "serve": {"readRequest", "checkOut", "respond", "makeAndDiscard"},
    "readRequest": {"threadNs", "parse"},
    "checkOut": {"threadNs", "Cart", "Cart.total"},
    "respond": {"threadNs", "render"},
    "parse": {"spin"},
    "Cart.total": {"spin"},
    "render": {"spin"},
    "calls": {"repeat", "middle", "otherMiddle"},
    "repeat": {"threadNs", "calls"},
    "middle": {"leaf"},
    "otherMiddle": {"otherLeaf"},
}
IGNITION = "--no-opt", "--no-maglev", "--no-sparkplug"
TIERS = {
    "default": (),
    "ignition": IGNITION,
    "ignition-copies": (*IGNITION, "--interpreted-frames-native-stack"),
    "sparkplug": ("--no-opt", "--no-maglev", "--always-sparkplug"),
    "maglev": ("--maglev", "--no-turbofan"),
    "not-inlined": ("--no-turbo-inlining", "--no-maglev"),
    "large-pages": ("--use-largepages=silent",),
}
RUNS = itertools.count()

each_version = pytest.mark.parametrize("node", versions("nodejs", "node"))


@functools.cache
def version_of(node):
    """Of Node.js, and of its V8."""
    text = run(node, "-p", "process.versions.node + ' ' + process.versions.v8").stdout
    return re.match(r"(\d+)\S* (\d+\.\d+)", text).groups()


@pytest.fixture
def daemon(shared_daemon):
    """One for all, since the table of node's file takes seconds to make."""
    return shared_daemon


@pytest.fixture
def supported(daemon, node):
    need_bpf(daemon)
    if int(version_of(node)[0]) not in SUPPORTED:
        pytest.skip(f"perfd does not read Node.js {version_of(node)[0]}")


def need_maglev(node):
    if run(node, "-p", "process.config.variables.v8_enable_maglev").stdout != "1\n":
        pytest.skip("this node was built without Maglev")


@contextlib.contextmanager
def serving(daemon, node, *options):
    """A server whose runtime the daemon has found, and keeps for as long as it is in a session."""

    def is_named():
        server.ask("calls", 20)
        return any(own_functions(sample, FILE) for sample in samples_of(daemon, session))

    with Workload(node, *options, SERVER) as server:
        session = daemon.attach(server, frequency_hz=FREQUENCY_HZ)
        wait_until(is_named, "the server's frames are named")
        yield server


def record(daemon, server, *question):
    session = daemon.attach(server, frequency_hz=FREQUENCY_HZ)
    server.ask(*question)
    daemon.perfctl("stop", session)
    return session


def record_command(daemon, *command):
    session = f"run-{next(RUNS)}"
    daemon.perfctl("run", "--name", session, "-F", FREQUENCY_HZ, "--", *command)
    return session


def names_of(sample):
    return [frame["sym"] for frame in sample["stack"]]


def through(samples, function):
    found = [sample for sample in samples if function in names_of(sample)]
    assert found, f"no sample has {function}"
    return found


def marked_line(function):
    lines = SERVER.read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if line.endswith(f"// in {function}"))


def assert_at_marked_lines(samples, *functions, share=0.9):
    for function in functions:
        frames = [frame for sample in samples for frame in sample["stack"]]
        lines = collections.Counter(f.get("line") for f in frames if f["sym"] == function)
        del lines[None]
        assert lines[marked_line(function)] > share * lines.total(), f"{function}: {lines}"


def missing_frames(daemon, session):
    return daemon.json("report", session)["quality"].get("missing_frames") or []


@each_version
@pytest.mark.usefixtures("supported")
@pytest.mark.parametrize("command", ["serve", "churn"])
def test_a_server_has_its_true_shares_under_its_true_callers(daemon, node, command):
    root = "main", "execute", *(["churn"] if command == "churn" else []), "serve"
    callers = {
        "parse": (*root, "readRequest"),
        "Cart.total": (*root, "checkOut"),
        "render": (*root, "respond"),
    }
    with serving(daemon, node) as server:
        session = assert_server_is_right(daemon, server, command, FILE, callers, CALLS)
    samples = samples_of(daemon, session)
    assert_at_marked_lines(through(samples, "parse"), "readRequest", "parse")
    assert_at_marked_lines(through(samples, "Cart.total"), "checkOut", "Cart.total")
    assert_at_marked_lines(samples, "spin")
    if command == "churn":
        assert_made_code_is_never_misnamed(samples)
    else:
        assert sum(row["samples"] for row in missing_frames(daemon, session)) < 0.05 * len(samples)


def assert_made_code_is_never_misnamed(samples):
    named = 0
    for sample in samples:
        frames = [frame for frame in sample["stack"] if re.fullmatch(r"made\d+\.js", frame["dso"])]
        for frame in frames:
            number = frames[0]["dso"][4:-3]
            assert frame["dso"] == frames[0]["dso"]
            assert re.fullmatch(rf"(outer|inner){number}|\(anonymous\)(:1)?", frame["sym"]), frames
        named += bool(frames)
    assert named > 10


@each_version
@pytest.mark.usefixtures("supported")
@pytest.mark.parametrize("tier", TIERS)
def test_every_tier_has_its_calls_and_lines(daemon, node, tier):
    if tier == "maglev":
        need_maglev(node)
    with serving(daemon, node, *TIERS[tier]) as server:
        session = record(daemon, server, "calls", 400)
    samples = through(samples_of(daemon, session), "repeat")
    assert len(samples) > 250
    for sample in samples:
        names = own_functions(sample, FILE)
        assert names[:2] == ("main", "execute"), names
        for caller, callee in zip(names, names[1:]):
            assert callee in CALLS.get(caller, ()), names
    if tier == "maglev":
        assert "records only at calls" in json.dumps(missing_frames(daemon, session))
        return
    through(samples, "otherLeaf")
    in_leaf = through(samples, "leaf")
    assert_at_marked_lines(in_leaf, "middle")
    assert_at_marked_lines(in_leaf, "leaf", share=0.5)
    innermost = [[f for f in s["stack"] if f["sym"] == "calls"][-1] for s in in_leaf]
    assert {frame["line"] for frame in innermost} == {marked_line("calls")}


@each_version
@pytest.mark.usefixtures("supported")
def test_maglev_has_the_inlined_callers_of_a_call(daemon, node):
    need_maglev(node)
    with serving(daemon, node, *TIERS["maglev"]) as server:
        server.ask("nested", 300)
        session = record(daemon, server, "nested", 300)
    samples = through(samples_of(daemon, session), "(anonymous):1")
    assert {own_functions(sample, FILE)[-2:] for sample in samples} == {("nested", "wrapper")}
    assert_at_marked_lines(samples, "wrapper")


@each_version
@pytest.mark.usefixtures("supported")
def test_functions_are_named_as_the_language_writes_them(daemon, node):
    with serving(daemon, node) as server:
        session = record(daemon, server, "features", 400)
    samples = samples_of(daemon, session)
    anonymous = f"(anonymous):{marked_line('anonymous')}"
    computed = f"(anonymous):{marked_line('computed')}"
    methods = "Legacy.assigned", "Größe.get 合計", computed
    for name in *methods, "produce", anonymous, "compare", "revive":
        for sample in through(samples, name):
            names = own_functions(sample, FILE)
            assert names[names.index(name) - 1] == "features", names
    through(samples, "awaiting")
    hostile = {name for sample in samples for name in names_of(sample) if name.startswith("a;b")}
    assert len(hostile) == 1 and hostile.pop().endswith("<i>\ufffd")
    assert "\x1b" not in daemon.perfctl("report", session, "--children", "--limit", 0).stdout

    # V8's own functions are left out, but zlib, which is in the same file or beside it, stays.
    assert any("deflate" in " ".join(names_of(s)) for s in through(samples, "compress"))
    own = re.compile(r"Builtins_|v8::internal::|\[anonymous code")
    inside = through(samples, "features")
    assert sum(any(map(own.match, names_of(sample))) for sample in inside) < 0.02 * len(inside)
    everything = through(samples_of(daemon, session, "--frames", "all"), "revive")
    order = r"features .*JsonParse.* revive"
    whole = [sample for sample in everything if not sample.get("truncated")]
    assert whole and all(re.search(order, " ".join(names_of(sample))) for sample in whole)
    native = samples_of(daemon, session, "--frames", "native")
    assert not any(own_functions(sample, FILE) for sample in native)


@each_version
@pytest.mark.usefixtures("supported")
def test_workers_have_their_own_frames(daemon, node):
    with serving(daemon, node) as server:
        session = record(daemon, server, "worker", 400)
    samples = through(samples_of(daemon, session), "inWorker")
    assert len(samples) > 150
    for sample in samples:
        assert sample["tid"] != server.pid
        assert own_functions(sample, FILE)[:3] == ("(anonymous):1", "repeat", "inWorker")


@each_version
@pytest.mark.usefixtures("supported")
def test_waits_have_their_frames_even_if_they_began_before_the_attach(daemon, node):
    with Workload(node, SERVER) as server:
        call = Path(f"/proc/{server.pid}/syscall")
        wait_until(lambda: call.read_text().startswith("0 0x0 "), "it reads its input")
        session = daemon.attach(server, "--off-cpu")
        wait_until(lambda: blocked_ns(daemon, session, "nextLine"), "it is seen")
        server.ask("serve", 30)
        daemon.perfctl("stop", session)
    assert blocked_ns(daemon, session, "serve") > 20 * 10**6


def blocked_ns(daemon, session, function):
    rows = daemon.rows(session, "--wall", "--children", "--sort", "sym")
    return sum(row["blocked"] for row in rows if row["sym"] == function)


@each_version
@pytest.mark.usefixtures("supported")
def test_deep_recursion_is_truncated_and_says_so(daemon, node):
    with serving(daemon, node) as server:
        session = daemon.attach(server, frequency_hz=199)
        server.ask("deep", 6000)
        daemon.perfctl("stop", session)
    for sample in through(samples_of(daemon, session), "spin"):
        assert sample.get("truncated")
        assert set(own_functions(sample, FILE)) == {"descend", "spin"}


@each_version
@pytest.mark.usefixtures("supported")
def test_a_short_script_is_named(daemon, directory, node):
    script = directory / "short é.mjs"
    script.write_text(
        "function brief() { let x = 0; for (let i = 0; i < 100000; i++) x ^= i; return x; }\n"
        "const end = process.cpuUsage().user + 100000;\n"
        "while (process.cpuUsage().user < end) brief();\n"
    )
    session = record_command(daemon, node, "--no-turbo-inlining", script)
    samples = through(samples_of(daemon, session), "brief")
    assert len(samples) > 20
    assert {f["dso"] for s in samples for f in s["stack"] if f["sym"] == "brief"} == {str(script)}


@each_version
def test_another_version_is_named_as_unsupported(daemon, directory, node):
    """For a version that is supported, a program that only claims to be V8 10.2 stands in."""
    need_bpf(daemon)
    major, v8 = version_of(node)
    if int(major) in SUPPORTED:
        node, v8 = directory / "node", "10.2"
        (directory / "node.c").write_text(
            "#include <time.h>\n"
            "int _ZN2v88internal7Version6major_E = 10, _ZN2v88internal7Version6minor_E = 2;\n"
            "void _ZN2v87Isolate10GetCurrentEv(void) { while (clock() < CLOCKS_PER_SEC / 3); }\n"
            "int main(void) { _ZN2v87Isolate10GetCurrentEv(); }\n"
        )
        run("cc", directory / "node.c", "-o", node)
    session = record_command(daemon, node, "-e", "while (process.cpuUsage().user < 3e5);")
    assert f"cannot read V8 {v8}" in json.dumps(missing_frames(daemon, session))


@each_version
@pytest.mark.usefixtures("supported")
def test_the_typescript_compiler_agrees_with_cpu_prof(daemon, directory, node):
    """Both watch the same run. V8 counts the collector apart, so its samples are left out.
    It samples by the wall clock, so the compiler must not wait for a CPU."""
    compiler = TYPESCRIPT / "tsc.js"
    if not compiler.exists():
        pytest.skip("Debian's node-typescript is not installed")
    profiling = "--cpu-prof", f"--cpu-prof-dir={directory}", "--cpu-prof-name=peer.json"
    (directory / "empty.ts").write_text("export const one: number = 1;\n")
    arguments = "--noEmit", "--typeRoots", directory, "--lib", "es2020,dom", directory / "empty.ts"
    session = record_command(daemon, "nice", "-n", -10, node, *profiling, compiler, *arguments)

    profile = json.loads((directory / "peer.json").read_text())
    nodes = {entry["id"]: entry for entry in profile["nodes"]}
    parents = {child: entry for entry in nodes.values() for child in entry.get("children", ())}
    theirs = collections.Counter()
    for entry in map(nodes.get, profile["samples"]):
        names = set()
        while entry:
            if entry["callFrame"]["url"].endswith("/tsc.js"):
                names.add(entry["callFrame"]["functionName"])
            entry = parents.get(entry["id"])
        theirs.update(names)
    ours, whole = collections.Counter(), 0
    samples = samples_of(daemon, session, "--frames", "all")
    samples = [sample for sample in samples if own_functions(sample, "/tsc.js")]
    for sample in samples:
        if not any("Heap::CollectGarbage" in name for name in names_of(sample)):
            ours.update(set(own_functions(sample, "/tsc.js")))
        whole += not sample.get("truncated")
    root = "executeCommandLine"
    for name, count in theirs.most_common(40):
        if re.fullmatch(r"[a-z]\w+", name):
            assert abs(ours[name] / ours[root] - count / theirs[root]) < 0.15, name
    is_stripped = not any("Builtins_" in name for sample in samples for name in names_of(sample))
    assert whole >= (0.85 if is_stripped else 0.95) * len(samples)
