"""Ruby's frames."""

import collections
import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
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

SERVER = PROGRAMS / "server.rb"
FILE = "/server.rb"
C_FILE = "[method written in C]"
TO_COMMAND = "<main>", "Server#run"
CALLS = {
    "<main>": {"Server#run"},
    "Server#run": {"Server#serve", "Server#churn", "Server#calls"},
    "Server#churn": {"Server#serve"},
    "Server#serve": {"Server#turn", "Server#make_code"},
    "Server#make_code": {"Object#spin"},  # through the code that it makes
    "Server#turn": {"Object#cpu_ns", "Server#checkout", "Server#invoice", "Server#open"},
    "Server#checkout": {"Cart#total"},
    "Server#invoice": {"Taxed#tax"},
    "Server#open": {"Cart.build"},
    "Cart#total": {"block in Cart#total"},
    "block in Cart#total": {"Object#spin"},
    "Taxed#tax": {"Object#spin"},
    "Cart.build": {"Object#spin"},
    "Server#calls": {"Server#left", "Server#right"},
    "Server#left": {"Server#left_leaf"},
    "Server#right": {"block in Server#right"},
    "block in Server#right": {"Server#right_leaf"},
}
YJIT = "--yjit", "--yjit-call-threshold=2"

each_version = pytest.mark.parametrize("ruby", versions("ruby", "ruby"))
each_mode = pytest.mark.parametrize("options", [(), YJIT], ids=["interpreted", "yjit"])


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


@pytest.fixture(autouse=True)
def bpf(daemon):
    need_bpf(daemon)


def start(ruby, *options, **environment):
    if options == YJIT and "+YJIT" not in run(ruby, "--yjit", "--version").stdout:
        pytest.skip("this build has no YJIT")
    return Workload(ruby, "--disable-gems", *options, SERVER, env=os.environ | environment)


def record(daemon, server, *question, frequency_hz=FREQUENCY_HZ):
    """Returns the session, and the server's answer."""
    session = daemon.attach(server, frequency_hz=frequency_hz)
    answer = server.ask(*question)
    daemon.perfctl("stop", session)
    return session, answer


def names_of(sample):
    return [frame["sym"] for frame in sample["stack"]]


def ruby_frames(sample):
    return [frame for frame in sample["stack"] if frame.get("language") == "ruby"]


def through(samples, function):
    found = [sample for sample in samples if function in names_of(sample)]
    assert found, f"no sample has {function}"
    return found


def line_with(text):
    (number,) = (i + 1 for i, line in enumerate(SERVER.read_text().splitlines()) if text in line)
    return number


def assert_serves(daemon, server, command):
    leading = *TO_COMMAND, *(["Server#churn"] if command == "churn" else [])
    leading += "Server#serve", "Server#turn"
    callers = {
        "Cart#total": (*leading, "Server#checkout"),
        "Taxed#tax": (*leading, "Server#invoice"),
        "Cart.build": (*leading, "Server#open"),
    }
    return assert_server_is_right(daemon, server, command, FILE, callers, CALLS)


@each_version
@each_mode
def test_a_server_has_its_true_shares(daemon, ruby, options):
    with start(ruby, *options) as server:
        session = assert_serves(daemon, server, "serve")
    for sample in through(samples_of(daemon, session), "block in Cart#total"):
        frames = ruby_frames(sample)
        names = [frame["sym"] for frame in frames]
        assert names[5:8] == ["Cart#total", "Array#each", "block in Cart#total"]
        assert frames[5]["line"] == line_with("# line of total")
        assert frames[5]["first_line"] == line_with("def total")


@each_version
def test_code_that_is_thrown_away_or_moved_never_has_anothers_name(daemon, ruby):
    with start(ruby) as server:
        session = assert_serves(daemon, server, "churn")
    named = set()
    for sample in samples_of(daemon, session):
        made = [frame for frame in sample["stack"] if frame["dso"].startswith("made")]
        assert len({frame["dso"] for frame in made}) <= 1, made
        for frame in made:
            digits = frame["dso"].removeprefix("made")
            first_line = int(digits) % 5 + 1
            lines = {
                f"Made{digits}#outer{digits}": first_line + 1,
                f"block in Made{digits}#outer{digits}": first_line + 1,
                f"Made{digits}#inner{digits}": first_line + 2,
                f"block in <class:Made{digits}>": first_line + 3,
            }
            assert frame["sym"] in {*lines, "<main>", "<compiled>", f"<class:Made{digits}>"}, frame
            if frame["sym"] in lines and frame.get("line"):
                assert frame["line"] == lines[frame["sym"]], frame
                named.add(digits)
    assert len(named) >= 10


@each_version
@each_mode
def test_no_stack_is_torn_by_a_call_or_a_return(daemon, ruby, options):
    with start(ruby, *options) as server:
        server.ask("calls", 100)
        session, _ = record(daemon, server, "calls", 1_000_000, frequency_hz=4999)
    samples = through(samples_of(daemon, session), "Server#calls")
    c_callers = {"Array#each": "Server#right", "Integer#pred": "Server#left"}
    for sample in samples:
        names = own_functions(sample, FILE)
        assert names[:3] == (*TO_COMMAND, "Server#calls")
        for caller, callee in zip(names, names[1:]):
            assert callee in CALLS.get(caller, ()), names
        names = [frame["sym"] for frame in ruby_frames(sample)]
        for caller, callee in zip(names, names[1:]):
            assert c_callers.get(callee, caller) == caller, names
    assert sum(bool(sample.get("truncated")) for sample in samples) <= 0.01 * len(samples)
    unknown = sum("[unknown ruby]" in names_of(sample) for sample in samples)
    assert unknown <= (0.15 if options else 0.01) * len(samples)


def assert_kinds_are_named(daemon, server):
    session, _ = record(daemon, server, "kinds", 60)
    samples = through(samples_of(daemon, session), "Object#spin")
    to_kinds = *TO_COMMAND, "Server#kinds", "block in Server#kinds"
    inner = "block (2 levels) in Server#kinds"
    for *callers, function, text in [
        ("Cart#defined", "define_method(:defined)"),
        ("Cart#rescuing", "rescue in Cart#rescuing", "# line of rescue"),
        (
            "Cart#matching",
            "block in Cart#matching",
            "block (2 levels) in Cart#matching",
            "[1].each { [1].each",
        ),
        (inner, "Größe#価格", "def 価格"),
        (inner, "Größe#a;b\x1b[31m\n\ufffd", ".b.to_sym"),
        ("Point#norm", "def norm"),
        ("single", "def alone.single"),
        ("Server::Encoded#to_json", "def to_json"),
    ]:
        for sample in through(samples, function):
            names = own_functions(sample, FILE)
            assert names == (*to_kinds, *callers, function, "Object#spin")
            assert sample["stack"][names_of(sample).index(function)]["line"] == line_with(text)
    assert "\x1b" not in daemon.perfctl("report", session, "--children").stdout

    for sample in through(samples, "Server#lengthy"):
        assert [f["line"] for f in sample["stack"] if f["dso"] == "lengthy.rb"] == [3002]
    for sample in through(samples, "Server#in_fiber"):
        assert own_functions(sample, FILE) == (inner, "Server#in_fiber", "Object#spin")
        assert not sample.get("truncated")
    for sample in through(samples, "Server::Encoded#to_json"):
        names = names_of(sample)
        end = names.index("Server::Encoded#to_json")
        before = sample["stack"][names.index("JSON.generate"):end]
        assert re.fullmatch(r"JSON::Ext::Generator::State[#.]generate", before[1]["sym"])
        assert {Path(frame["dso"]).name for frame in before[2:]} == {"generator.so"}
    for sample in through(samples, "Array#sort"):
        names = names_of(sample)
        assert names.index("Array#sort") < names.index("qsort_r") < names.index(inner)


@each_version
def test_each_kind_of_frame_has_its_name_its_line_and_its_place(daemon, ruby):
    with start(ruby) as server:
        assert_kinds_are_named(daemon, server)


def copy_library(ruby, directory):
    library = re.search(r"libruby\S* => (\S+)", run("ldd", ruby).stdout)[1]
    return Path(shutil.copy(library, directory))


@each_version
def test_a_stripped_library_has_the_same_frames(daemon, ruby, directory):
    library = copy_library(ruby, directory)
    run("strip", library)
    load_path = run(ruby, "-e", "print $LOAD_PATH.join(':')").stdout
    with start(ruby, LD_PRELOAD=str(library), RUBYLIB=load_path) as server:
        assert_kinds_are_named(daemon, server)


@each_version
def test_deep_recursion_is_whole_or_says_that_it_is_truncated(daemon, ruby):
    with start(ruby) as server:
        shallow, _ = record(daemon, server, "descend", 100)
        deep, _ = record(daemon, server, "descend", 5000)
    for sample in through(samples_of(daemon, shallow), "Object#spin"):
        names = own_functions(sample, FILE)
        assert names == (*TO_COMMAND, *["Server#descend"] * 101, "Object#spin")
    for sample in through(samples_of(daemon, deep), "Object#spin"):
        assert set(own_functions(sample, FILE)) == {"Server#descend", "Object#spin"}
        assert sample["truncated"]


@each_version
def test_each_thread_has_its_own_frames(daemon, ruby):
    with start(ruby) as server:
        session, tids = record(daemon, server, "contend", 60)
    samples = samples_of(daemon, session)
    for tid, function in zip(json.loads(tids), ["Cart#total", "Taxed#tax"]):
        own = through(samples, function)
        assert {sample["tid"] for sample in own} == {tid}
        assert not any(sample.get("truncated") for sample in own)
        assert len(own) >= 0.7 * sum(sample["tid"] == tid for sample in samples)


@each_version
def test_waits_have_frames_even_if_they_began_before_the_session(daemon, ruby):
    with start(ruby) as server:
        server.ask("sleepers", 0)
        tasks = list(Path(f"/proc/{server.pid}/task").iterdir())
        wait_until(lambda: all(") S " in (t / "stat").read_text() for t in tasks), "all sleep")
        session = daemon.attach(server, "--off-cpu", frequency_hz=99)
        server.ask("serve", 30)

        def are_blocked():
            rows = daemon.rows(session, "--wall", "--children", "--sort", "sym")
            blocked = {row["sym"] for row in rows if row["blocked"]}
            asleep_before = {"Server#wait_for_work", "Thread::Queue#pop", "Server#doze"}
            return asleep_before <= blocked and "Server#turn" in blocked

        wait_until(are_blocked, "the waits have their methods")


@each_version
def test_a_worker_that_is_forked_and_soon_ends_has_names(daemon, ruby):
    with start(ruby) as server:
        session, pid = record(daemon, server, "forked", 60)
    samples = [sample for sample in samples_of(daemon, session) if sample["pid"] == int(pid)]
    assert len(through(samples, "block in Cart#total")) >= 0.5 * len(samples)


@each_version
def test_a_short_script_has_names(daemon, ruby, directory):
    script = directory / "short.rb"
    script.write_text("class Job\n  def work\n    1_000_000.times { }\n  end\nend\nJob.new.work\n")

    def has_names():
        """A busy machine may end the script before its probe is there."""
        name = f"short{len(daemon.call('List')['sessions'])}"
        daemon.perfctl("run", "--name", name, "-F", FREQUENCY_HZ, "--", ruby, script)
        stacks = [[(f["sym"], f.get("line")) for f in s["stack"]] for s in samples_of(daemon, name)]
        return any(("Job#work", 3) in stack and "Integer#times" in dict(stack) for stack in stacks)

    wait_until(has_names, "the script's method is named")


@pytest.mark.parametrize(
    "version, patch_level, platform, message",
    [
        ("2.7.8", 225, "x86_64-linux", "perfd reads Ruby 3.1 to 3.4, and this is 2.7.8"),
        ("3.4.0", -1, "x86_64-linux", "perfd cannot read a prerelease of Ruby 3.4.0"),
        ("3.3.6", 108, "x86_64-linux-musl", "perfd cannot read Ruby 3.3.6 built for musl"),
        ("3.3.6", 108, "x86_64-linux", "perfd cannot read this build of Ruby 3.3.6"),
    ],
    ids=["version", "prerelease", "musl", "build"],
)
def test_what_is_unsupported_is_named(daemon, directory, version, patch_level, platform, message):
    source = f"""
        #include <stdio.h>
        const char ruby_version[] = "{version}", ruby_platform[] = "{platform}";
        const int ruby_api_version[] = {{{version.replace(".", ",")}}};
        const int ruby_patchlevel = {patch_level};
        void ruby_init(void) {{ for (volatile int i = 0; i < 30000000; i++) {{}} }}
        int main(void) {{ while (puts("ready"), fflush(stdout), getchar() != EOF) ruby_init(); }}
    """
    run("cc", "-xc", "-", "-o", directory / "ruby", input=source.encode())
    with Workload(directory / "ruby") as workload:
        session = daemon.attach(workload)

        def is_named():
            workload.ask()
            return message in daemon.perfctl("report", session).stdout

        wait_until(is_named, "the quality line has the cause")


def rack_options():
    """Both libraries are all Ruby, so the machine's serve for every version."""
    script = "puts %w[rack webrick].map { |name| Gem.find_files(name + '.rb').first }"
    files = run("ruby", "-e", script).stdout.split() if shutil.which("ruby") else []
    if len(files) != 2:
        pytest.skip("Rack or WEBrick is not installed")
    return [f"-I{Path(file).parent}" for file in files]


@each_version
def test_a_rack_app_agrees_with_rbspy(daemon, ruby, directory):
    peers = Path(os.environ.get("PERFD_RUNTIMES_DIR", "")) / "peers/bin"
    spy = shutil.which("rbspy", path=f"{peers}:{os.environ['PATH']}")
    if not spy:
        pytest.skip("rbspy is not installed; ./dev runtimes installs it")
    output = directory / "spy.txt"
    options = "--silent", "--format", "collapsed", "--rate", "200", "--duration", "6"
    # With --nonblocking, it gives a fifth of a method's samples to the one that was called before.
    options += "--file", output, "--raw-file", directory / "spy.raw"
    with Workload(ruby, *rack_options(), PROGRAMS / "shop_app.rb") as server:
        port = int(server.receive())
        session = daemon.attach(server, frequency_hz=499)
        with subprocess.Popen([spy, "record", "--pid", str(server.pid), *options]) as peer:
            while peer.poll() is None:
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as web:
                    web.request("GET", "/?items=2000")
                    assert b"Item &lt;1999&gt;" in web.getresponse().read()
        daemon.perfctl("stop", session)

    # rbspy has classes in only some names, and no names for methods written in C on Debian. It also
    # loses some callers of those, so only leaves are compared.
    ours, theirs = collections.Counter(), collections.Counter()
    samples = samples_of(daemon, session)
    for sample in through(samples, "Shop#call"):
        leaf = ruby_frames(sample)[-1]
        ours[C_FILE if leaf["dso"] == C_FILE else re.sub(r"\S+[#.]", "", leaf["sym"])] += 1
    for stack, count in (line.rsplit(" ", 1) for line in output.read_text().splitlines()):
        if "shop_app.rb" in stack.partition("content_length.rb")[2]:
            leaf = stack.split(";")[-1].split(" - ")[0]
            theirs[C_FILE if "[c function]" in leaf else re.sub(r"\S+[#.]", "", leaf)] += int(count)
    assert sum(bool(sample.get("truncated")) for sample in samples) <= 0.01 * len(samples)
    assert ours.most_common(1)[0][0] == theirs.most_common(1)[0][0] == "discount"
    for name in dict(ours.most_common(4) + theirs.most_common(4)):
        shares = ours[name] / ours.total(), theirs[name] / theirs.total()
        print(f"{name}: {shares[0]:.1%} here, {shares[1]:.1%} in rbspy")
        assert abs(shares[0] - shares[1]) <= 0.03 + 2.25 / theirs.total() ** 0.5, name
