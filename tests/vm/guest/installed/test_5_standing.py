"""A standing session through reloads and the watchdog's restart, up to the reboot."""

import contextlib
import ctypes
import json
import os
from pathlib import Path

import pytest

from harness import now_usec, run, wait_until
from machine import STANDING, Service, leave_note, systemctl, unit_property, write_spinner_unit

CONFIG = Service().config.read_text() + f"[session {STANDING}]\nunit = {STANDING}\nkeep = 24h\n"
PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 0x4206, 0x4207, 0x40000000


@pytest.fixture(scope="module", autouse=True)
def standing():
    write_spinner_unit(Path(f"/etc/systemd/system/{STANDING}.service"), "first")
    systemctl("enable", "--now", "--no-reload", STANDING)
    Service().reload(CONFIG, lambda sessions: STANDING in sessions)


def journal(*matches):
    lines = run("journalctl", "--output=json", *matches).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_its_report_has_the_right_names(service):
    service.wait_for_samples(STANDING, "spin_first")
    service.assert_whole(STANDING, "_start", "main", "run_first", "spin_first")
    assert service.samples_by(STANDING, "dso", "--sym", "spin_first").keys() == {
        "/usr/local/bin/puppet"
    }


def test_a_reload_disturbs_no_other_session_and_the_journal_has_fields(service):
    pid = service.call("Status")["pid"]
    service.config.write_text(CONFIG + "[session bad]\nall = yes\nevent = teapots\n")
    systemctl("reload", "perfd", status=1)
    assert "bad" not in service.names()
    systemctl("kill", "--kill-whom=main", "--signal=HUP", "perfd")  # which skips the check
    wait_until(lambda: "bad" in service.names(), "it reloads")
    assert service.session("bad")["state"] == "failed"
    (entry,) = wait_until(lambda: journal("PERFD_SESSION=bad"), "the journal has it")
    assert (entry["PRIORITY"], entry["_SYSTEMD_UNIT"]) == ("3", "perfd.service")
    assert "teapots" in entry["MESSAGE"]
    service.config.write_text(CONFIG)
    assert (service.call("Status")["pid"], service.gaps(STANDING)) == (pid, [])


def test_a_bad_file_fails_the_reload_and_changes_nothing(service):
    service.config.write_text("[daemon]\nnonsense = 1\n")
    systemctl("reload", "perfd", status=1)
    service.config.write_text(CONFIG)
    wait_until(lambda: journal("--unit=perfd", "--grep=perfd.conf:2:"), "the line is named")
    assert service.session(STANDING)["state"] == "recording" and service.gaps(STANDING) == []


@contextlib.contextmanager
def reader_stuck(pid):
    """The other threads run on."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    (tid,) = (int(task.name) for task in tasks if (task / "comm").read_text() == "perfd-reader\n")
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        assert ctypes.CDLL(None).ptrace(request, tid, None, None) == 0

    def has_died():
        return os.WIFSIGNALED(os.waitpid(tid, WAIT_FOR_THREADS | os.WNOHANG)[1])

    yield
    wait_until(has_died, "the watchdog ends the daemon")


def shorten_watchdog():
    override = Path("/run/systemd/system/perfd.service.d/watchdog.conf")
    override.parent.mkdir()
    override.write_text("[Service]\nWatchdogSec=6\n")
    systemctl("daemon-reload")
    systemctl("restart", "perfd")


def test_the_watchdog_restarts_a_daemon_whose_reader_is_stuck_and_the_hole_is_a_gap(service):
    shorten_watchdog()
    with reader_stuck(service.call("Status")["pid"]):
        stuck_usec = now_usec()
    wait_until(lambda: unit_property("perfd", "NRestarts") == "1", "it restarts")
    wait_until(lambda: journal("UNIT=perfd.service", "UNIT_RESULT=watchdog"), "systemd says why")
    *earlier, gap = gaps = [g for g in service.gaps(STANDING) if g["until_usec"] > stuck_usec]
    assert gap["cause"] == "daemon restart", gaps
    # Another thread may have drained the rings meanwhile, to store a process's size.
    assert all("rings were full" in other["cause"] for other in earlier), gaps
    if (kept_usec := gaps[0]["since_usec"]) > stuck_usec + 1_000_000:
        between = "--since", f"@{stuck_usec / 1e6}", "--until", f"@{kept_usec / 1e6}"
        service.wait_for_samples(STANDING, "spin_first", *between)
    service.wait_for_samples(STANDING, "spin_first", "--since", f"@{gap['until_usec'] / 1e6}")


def test_it_is_recording_as_the_reboot_comes(service):
    session = service.session(STANDING)
    assert session["state"] == "recording"
    leave_note(service, session["since_usec"], session["until_usec"] - 1)
    write_spinner_unit(Path(f"/etc/systemd/system/{STANDING}.service"), "second")
