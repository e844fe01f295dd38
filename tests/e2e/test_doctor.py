"""perfctl doctor, against what was really taken from the daemon."""

import json
import shutil
from pathlib import Path

import pytest

from harness import BUILD, Daemon, run

NAMES = "daemon kernel capabilities paranoid memory connector kallsyms counters tracefs cpus"
WITHOUT = "setpriv", "--inh-caps=-all", "--bounding-set"


def by_name(reply):
    checks = {check["name"]: check for check in reply["checks"]}
    own = ["source", "priority", "storage"] if reply["subject"] == "daemon" else []
    assert list(checks) == NAMES.split() + own
    assert all(("cure" in check) == (check["verdict"] != "ok") for check in checks.values())
    return checks


def test_its_verdicts_agree_with_what_a_session_then_finds(daemon, puppet):
    checks = by_name(daemon.json("doctor"))
    daemon.attach(puppet)
    events = daemon.json("events")
    names = {event["name"] for event in events["events"]}
    assert checks["paranoid"]["verdict"] == "ok"
    assert ("cure" not in checks["connector"]) == (daemon.call("Status")["watcher"] == "connector")
    assert ("cure" not in checks["counters"]) == ("cycles" in names)
    assert ("cure" not in checks["tracefs"]) == bool(events["subsystems"])
    assert all(check["finding"] in daemon.perfctl("doctor").stdout for check in checks.values())


@pytest.mark.parametrize(
    "wrapper, name, cure",
    [
        (("prlimit", "--memlock=0", *WITHOUT, "-ipc_lock"), "memory", "CAP_IPC_LOCK"),
        ((*WITHOUT, "-sys_ptrace"), "capabilities", "perfd.service"),
        (("unshare", "--net"), "connector", "namespaces"),
    ],
)
def test_it_finds_the_daemons_lack_and_not_the_clients_plenty(directory, wrapper, name, cure):
    if name == "connector" and "cannot" in run("sh", "-c", "unshare -n true || echo cannot").stdout:
        pytest.skip("this machine allows no network namespace")
    with Daemon(directory, wrapper=wrapper) as daemon:
        check = by_name(daemon.json("doctor"))[name]
    assert check["verdict"] == "limited" and cure in check["cure"]


def test_without_a_daemon_it_checks_what_the_user_could_do(directory):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
        pytest.skip("this machine lets every user sample")
    directory.chmod(0o755)
    command = shutil.copy(BUILD / "perfctl", directory), "doctor", "--socket", directory / "none"
    reply = json.loads(run(*command, "--json", status=1, user=65534, cwd="/").stdout)
    checks = by_name(reply)
    assert reply["subject"] == "client" and "does not exist" in checks["daemon"]["cure"]
    assert checks["paranoid"]["verdict"] == "failed" and "CAP_PERFMON" in checks["paranoid"]["cure"]
    assert "Cure: " in run(*command).stdout
