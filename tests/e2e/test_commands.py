"""Every command with every one of its options: the exit status, and the fields of its JSON. The
lines below are what scripts may already be running, so they are added to and never changed."""

import json
import re
import shlex
import shutil

import pytest

import promises
from harness import BUILD, WORKLOADS, Daemon, run
from pyroscope import Pyroscope

RELEASE = promises.RELEASES / "0.1.0"
PROMISED = promises.read_table(RELEASE / "interface.json")

# The options that queries share, on the released session. Each gives other samples than all.
NARROWING = [
    "--last 1s",
    "--since deploy",
    "--until deploy",
    "--at deploy --for 1s",
    "--pid {shop}",
    "--tid {shop}",
    "--comm worker",
    "--service worker",
    "--uid 61999",
    "--cpu 0",
    "--dso shop",
    "--sym render_page",
    "--under handle_request",
]
NEUTRAL = ["--event *-clock", "--jobs 1", "--full-names", "--frames all"]
FROM_A_FILE = "--input {release}/shop.perfd --symfs {scratch} --kallsyms /dev/null"
QUERIES = {
    "snapshot": "Snapshot",
    "explain": "Explain",
    "timeline": "Timeline",
    "top --refreshes 1": "Report",
    "report": "Report",
    "stat": "Stat",
    "flame": "Export",
    "diff shop": "Diff",
    "export": "Export",
    "marks": "Marks",
}

# Each is the exit status, the method whose reply --json prints, and a command line.
LINES = [
    (0, "Start", "attach {pid} --name one --frequency 49 --event task-clock --stacks fp --for 1h"),
    (0, "Start", "attach --pid {pid} --no-children --stack-size 8k --keep 1h --max-size 10M"),
    (0, "Start", "attach {pid} --keep 9d --keep-samples 1h --keep-minutes 2d --name levels"),
    (0, "Start", "start --tid {pid} --count=page-faults --off-cpu --name two"),
    (0, "Start", "attach --comm nothing-{pid} --uid 61999 --name rules"),
    (1, None, "attach {pid} --name one"),
    (1, None, "attach 4194303"),
    (2, None, "attach"),
    (2, None, "attach {pid} --frequency fast"),
    (0, "Threads", "threads one"),
    (0, "Mark", "mark here one"),
    (0, "Mark", "mark later shop --at deploy"),
    (4, None, "mark now-then shop"),
    (0, "Trigger", "trigger one --when 'cpu > 9 cores' --before 1m --after 1s --cooldown 1h"),
    (0, "Trigger", "trigger add one --when 'cpu > 9 cores for 1m' --name busy"),
    (2, None, "trigger one --when never"),
    (0, "Triggers", "trigger list one"),
    (0, "RemoveTrigger", "trigger remove busy"),
    (1, None, "trigger remove busy"),
    (0, "KeptSnapshots", "trigger snapshots"),
    (0, "FetchSnapshot", "trigger fetch 1 --output {scratch}/kept.perfd"),
    (0, "DeleteSnapshot", "trigger delete 1"),
    (1, None, "watch no-such-session"),
    (0, "Stop", "stop one"),
    (0, "Stop", "stop one"),
    (0, "Remove", "remove one"),
    (0, "Remove", "rm rules"),
    (1, None, "remove one"),
    (2, None, "remove"),
    (0, "List", "list"),
    (0, "List", "ls"),
    (0, "Status", "status"),
    (0, "Events", "events clock"),
    (0, "Doctor", "doctor"),
    (0, "Describe", "call Describe '{{\"session\": \"shop\"}}'"),
    (2, None, "call NoSuchMethod"),
    (0, None, "run --no-children --name job --frequency 49 --event cpu-clock --for 1h -- true"),
    (0, None, "run --count --off-cpu --stacks dwarf --stack-size 8k --keep 1h --max-size 9M true"),
    (0, None, "run --keep-samples 1h --keep-minutes 1d true"),
    (7, None, "run -- sh -c 'exit 7'"),
    (126, None, "run -- /dev/null"),
    (127, None, "run -- ./no-such-program"),
    (0, "Snapshot", "snapshot shop --limit 1 --output {scratch}/shop.perfd"),
    (0, "Explain", "explain shop --limit 1"),
    (0, "Timeline", "timeline shop --interval 1s --limit 1"),
    (0, "Report", "top shop --threads --sort children --interval 1s --limit 1 --refreshes 1"),
    (0, "Report", "report shop --sort sym --children --inline --limit 1"),
    (0, "Report", "report shop --wall --call-graph --min-percent 5"),
    (0, "Report", "report shop --idle --wakers"),
    (0, "Annotate", "annotate render_page shop --children --wall --only source --whole"),
    (0, "Annotate", "annotate render_page shop --source-dir {scratch} --source-map /a=/b"),
    (1, "Annotate", "annotate render_page shop --build ff --start 1"),
    (4, None, "annotate render_page shop --memory"),
    (4, None, "annotate render_page shop --heap"),
    (2, None, "annotate"),
    (0, "Start", "attach {pid} --memory --name pages"),
    (0, None, "run --memory true"),
    (2, None, "attach {pid} --heap --max-slowdown much"),
    (2, None, "run --heap --max-slowdown much true"),
    (0, "Timeline", "timeline shop --memory"),
    *[
        (4, None, f"{query} shop {option}")
        for query in ("report", "flame", "export", "top --refreshes 1", "diff --around deploy")
        for option in ("--memory", "--heap")
    ],
    (0, "Snapshot", "snapshot shop --no-code --output {scratch}/bare.perfd"),
    (0, "Timeline", "timeline shop --wall --idle"),
    (0, "Snapshot", "snapshot shop --titles --output {scratch}/titled.perfd"),
    (2, None, "snapshot shop --titles"),
    (0, "Export", "flame shop --wakers --titles --output {scratch}/x.html"),
    (0, "Export", "export shop --wakers --titles --output {scratch}/x.jsonl"),
    (0, "Diff", "diff shop --around deploy --for 1s --wakers"),
    (0, "Stat", "stat shop --by process --interval 1s --limit 1"),
    (2, None, "stat shop --csv"),
    (0, "Stat", "stat --pid {pid} --no-children --for 100ms"),
    (0, "Stat", "stat --uid 61999 --for 100ms"),
    (0, "Stat", "stat -- {workloads}/instant"),
    (0, "Export", "flame shop --format svg --title Shop --wall --inline --output {scratch}/x"),
    (0, "Export", "export shop --no-lines --attribute a=b --output {scratch}/x.otlp"),
    (0, "Export", "export shop --format pprof --labels tid --wall --inline --output {scratch}/x"),
    (0, "Diff", "diff shop --around deploy --for 1s --basis total --sort comm --children --wall"),
    (0, "Diff", "diff shop --since deploy --against start --against-for 1s --inline --limit 1"),
    (0, "Diff", "diff shop shop --min-change 1 --fail-above 10% --output {scratch}/x.html"),
    (1, None, "diff shop --at deploy --for 1s --against start --against-for 2s --fail-above 10%"),
    (0, None, "metrics --output {scratch}/perfd.prom"),
    (0, None, "push two --url {url} --state-dir {scratch} --interval 1s --max-age 1h --name web"),
    (0, None, "push two --url {url} --state-dir {scratch} --label a=b --thread-names --tenant t"),
    (1, None, "push --otlp {url} --state-dir {scratch} --lines --header-file absent"),
    (1, None, "push --url {url} --state-dir {scratch} --follow --basic-auth-file absent"),
    (1, None, "push --url {url} --state-dir {scratch} --bearer-token-file absent --ca-file absent"),
    (0, "Start", "attach {forking} --name forks"),
    (0, "Watch", "watch forks --topic process --limit 1"),
    (0, None, "help report"),
    (2, None, "web --listen nowhere --source-dir {scratch} --source-map /a=/b"),
    (2, None, "no-such-command"),
]
# These cover tasks that are not the test's own, so they are tried in the virtual machine; and
# test_debug_access.py has a server for the last.
TRIED_ELSEWHERE = {"--all", "--unit", "--cgroup", "--container", "--pod", "--debuginfod"}

# The source does not matter here, and this one starts faster.
pytestmark = pytest.mark.source("perf")


def long_options(command):
    return set(re.findall(r"--[a-z-]+", " ".join(promises.options(command))))


@pytest.fixture
def perfctl(directory, puppet, launch):
    """Runs a line with --json, and returns the reply of `method`."""
    shutil.copytree(RELEASE / "state", directory / "state")
    with Daemon(directory) as daemon, Pyroscope(directory) as server:
        places = {"pid": puppet.pid, "shop": daemon.session("shop")["pids"][0], "url": server.url}
        places |= {"release": RELEASE, "scratch": directory, "workloads": WORKLOADS}
        places["forking"] = (forking := launch("puppet")).pid

        def perfctl(status, method, line):
            if method == "Watch":
                forking.send("churn", 10**9)
            words = shlex.split(line.format(**places))
            command = BUILD / "perfctl", "--json", "--socket", daemon.socket, *words
            result = run(*command, status=status, cwd=directory, env={"no_proxy": "*"})
            if method:
                reply = json.loads(result.stdout.splitlines()[-1])
                types = PROMISED if f"{method} reply" in PROMISED else promises.interface(daemon)
                promises.assert_is_of(types[f"{method} reply"], reply, types, line)
                return reply
            assert status in (0, 7) or result.stderr.startswith("perfctl: "), line

        yield perfctl


def test_each_line_exits_and_replies_as_promised(perfctl):
    for line in LINES:
        perfctl(*line)


def without_evidence(reply):
    """A finding's evidence is a command line, which repeats the options that were given."""
    return json.loads(
        json.dumps(reply), object_hook=lambda o: {k: o[k] for k in o if k != "evidence"}
    )


@pytest.mark.parametrize("query", QUERIES)
def test_the_options_that_queries_share(perfctl, query):
    method, offered = QUERIES[query], long_options(query.split()[0])
    whole = perfctl(0, method, f"{query} shop")
    for options in NARROWING + NEUTRAL:
        if options.split()[0] in offered:
            reply = perfctl(0, method, f"{query} shop {options}")
            if query not in ("marks", "stat"):
                is_same = without_evidence(reply) == without_evidence(whole)
                assert is_same == (options in NEUTRAL), options
    perfctl(0, method, f"{query} {FROM_A_FILE}")
    perfctl(1, None, f"{query} no-such-session")
    perfctl(2, None, f"{query} shop --last soon")
    if query != "marks":
        perfctl(4, None, f"{query} shop --at @1000000000 --for 1s")


@pytest.mark.parametrize("command", promises.commands())
def test_the_options_that_all_share(command, directory):
    assert "Usage:" in run(BUILD / "perfctl", command, "--help").stdout
    assert re.fullmatch(r"perfctl [\d.]+\n", run(BUILD / "perfctl", command, "--version").stdout)
    assert "did you mean '--socket'" in run(BUILD / "perfctl", command, "--sock=x", status=2).stderr


@pytest.mark.parametrize(
    "line",
    [f"{query} shop" for query in QUERIES]
    + ["attach 1", "run true", "mark x", "list", "threads", "stop", "remove x", "events", "status"]
    + ["metrics", "trigger", "watch", "web", "call List"],
)
def test_no_daemon_is_status_3(line, directory):
    run(BUILD / "perfctl", "--socket", directory / "absent", *line.split(), status=3)


def test_no_option_is_left_out_of_these_tests():
    shared = " ".join([*NARROWING, *NEUTRAL, FROM_A_FILE, "--json --socket --help --version"])
    for command in promises.commands():
        names = (command, "start") if command == "attach" else (command,)
        own = " ".join(line for _, _, line in LINES if line.split()[0] in names)
        tried = set(re.findall(r"--[a-z-]+", f"{own} {shared}")) | TRIED_ELSEWHERE
        assert long_options(command) <= tried, command
