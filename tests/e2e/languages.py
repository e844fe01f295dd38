"""What the tests of every language runtime share.

Each runtime is tested as the machine has it. `./dev runtimes` installs the other versions, each in
a folder such as python-3.12, and names the folder that has those in PERFD_RUNTIMES_DIR.

A language's server is in tests/workloads/languages. It prints "ready", and answers "serve ROUNDS"
and "churn ROUNDS" with the nanoseconds of CPU time that its three hot functions took, as JSON. It
works for about a millisecond in each, and sleeps between. With "churn" it also makes code and
throws it away.
"""

import collections
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, assert_within_sampling_error, stolen_ns

PROGRAMS = ROOT / "tests/workloads/languages"
FREQUENCY_HZ = 999
ROUNDS = 250


def versions(package, program):
    """For pytest.mark.parametrize: the machine's `program`, and each of `package`'s."""
    own = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    lacks = pytest.mark.skipif(not own, reason=f"this machine has no {program}")
    directory = os.environ.get("PERFD_RUNTIMES_DIR")
    pattern = f"{package}-*/*bin/{Path(program).name}"
    others = sorted(Path(directory).glob(pattern)) if directory else []
    return [
        pytest.param(own, id="system", marks=lacks),
        *(pytest.param(path, id=path.parents[1].name) for path in others),
    ]


def need_bpf(daemon):
    status = daemon.call("Status")
    if status["source"] != "bpf":
        pytest.skip(f"this needs BPF, and {status['source_reason']}")


def samples_of(daemon, session, *options):
    """Each is an object of the JSON Lines export, with its stack root first."""
    text = daemon.perfctl("export", session, "--format", "jsonl", *options).stdout
    samples = [json.loads(line) for line in text.splitlines()]
    for sample in samples:
        sample["stack"].reverse()
    return samples


def own_functions(sample, file):
    """The names of its frames in that source file, root first."""
    return tuple(frame["sym"] for frame in sample["stack"] if frame["dso"].endswith(file))


def assert_server_is_right(daemon, server, command, file, callers, calls):
    """Attaches to a server that is running. `callers` gives, for each hot function, the functions
    of `file` that lead to it, root first. `calls` has all that each of its functions can call."""
    server.ask(command, ROUNDS // 5)
    session = daemon.attach(server, frequency_hz=FREQUENCY_HZ)
    slack_ns = -stolen_ns()
    truth_ns = json.loads(server.ask(command, ROUNDS))
    slack_ns += stolen_ns()
    daemon.perfctl("stop", session)

    found_ns, whole = collections.Counter(), 0
    samples = samples_of(daemon, session)
    for sample in samples:
        names = own_functions(sample, file)
        has_unknown = any(frame["sym"] == "[unknown ruby]" for frame in sample["stack"])
        for caller, callee in () if has_unknown else zip(names, names[1:]):
            assert callee in calls.get(caller, ()), f"{caller} cannot call {callee}: {names}"
        for function in truth_ns.keys() & names:
            found_ns[function] += sample["period"]
            leading = names[: names.index(function)]
            assert leading == tuple(callers[function]) or sample.get("truncated"), names
        whole += not sample.get("truncated")
    assert truth_ns.keys() == callers.keys()
    for function, true_ns in truth_ns.items():
        slack = slack_ns + 0.05 * true_ns
        assert_within_sampling_error(found_ns[function], true_ns, FREQUENCY_HZ, slack, function)
    assert whole >= 0.99 * len(samples) - 2, f"{whole} of {len(samples)} stacks are whole"

    saved = daemon.socket.parent / f"{session}.perfd"
    daemon.perfctl("snapshot", session, "-o", saved)
    live = daemon.perfctl("export", session, "-f", "folded").stdout
    assert daemon.perfctl("export", "-i", saved, "-f", "folded").stdout == live
    return session
