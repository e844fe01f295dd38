"""What installing the package leaves running, on a kernel at Debian's defaults."""

import grp
import json
import os
import pwd
import shutil
import stat
from pathlib import Path

import pytest

from harness import run
from machine import Service, checks, systemctl, unit_property


def test_only_the_socket_and_the_service_are_enabled():
    units = json.loads(systemctl("list-unit-files", "--output=json", "perfd*"))
    enabled = {unit["unit_file"] for unit in units if unit["state"] == "enabled"}
    assert enabled == {"perfd.service", "perfd.socket"}
    assert systemctl("is-active", *enabled).split() == ["active", "active"]


def test_the_whole_machine_is_recorded_as_the_installation_said():
    (host,) = Service().call("List")["sessions"]
    assert (host["name"], host["state"], host["all"]) == ("host", "recording", True)
    said = " ".join(Path("/payload/installation.log").read_text().split())
    for words in (
        "records the whole machine",
        f"{host['frequency_hz']} times a second",
        f"{host['keep_ns'] // (86400 * 10**9)} days",
        f"{host['max_size_bytes'] >> 30} GiB",
        "enabled = no",
    ):
        assert words in said
    assert "already" not in said


def test_the_daemon_has_its_own_user_and_private_data():
    service = Service()
    assert os.stat(f"/proc/{service.call('Status')['pid']}").st_uid == pwd.getpwnam("perfd").pw_uid
    assert stat.S_IMODE(os.stat("/var/lib/perfd").st_mode) == 0o700
    socket = service.socket.stat()
    assert (socket.st_gid, stat.S_IMODE(socket.st_mode)) == (grp.getgrnam("perfd").gr_gid, 0o660)


@pytest.mark.skipif(not shutil.which("varlinkctl"), reason="this systemd has no varlinkctl")
def test_varlinkctl_is_a_client():
    def varlinkctl(verb, *arguments, status=0):
        return run("varlinkctl", verb, Service().socket, *arguments, status=status)

    assert "io.perfd" in varlinkctl("info").stdout
    # It prints this only if it could parse the description of the interface.
    assert "io.perfd.Report" in varlinkctl("list-methods", "io.perfd").stdout.split()
    (host,) = json.loads(varlinkctl("call", "io.perfd.List", "{}").stdout)["sessions"]
    assert host["name"] == "host"
    parts = varlinkctl("call", "--more", "io.perfd.Export", '{"format":"folded"}').stdout
    assert "quality" in json.loads(parts.split("\x1e")[-1])
    refused = varlinkctl("call", "io.perfd.Describe", '{"session":"absent"}', status=1)
    assert "io.perfd.NoSuchSession" in refused.stderr


def test_a_client_starts_the_daemon_through_its_socket():
    systemctl("stop", "perfd.service")
    assert unit_property("perfd", "Result") == "success"
    assert unit_property("perfd", "MainPID") == "0"
    assert Service().json("status")["pid"] == int(unit_property("perfd", "MainPID"))


def test_doctor_misses_only_hardware_counters(service):
    assert Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"
    found = checks(service.json("doctor"))
    assert [name for name in found if found[name]["verdict"] != "ok"] == ["counters"]


def test_doctor_knows_that_debian_wants_more_than_cap_perfmon():
    without = "setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"
    result = run(*without, "perfctl", "doctor", "--json", "--socket", "/nowhere", status=1)
    found = checks(json.loads(result.stdout))
    assert found["paranoid"]["verdict"] == "failed" and "CAP_SYS_ADMIN" in found["paranoid"]["cure"]
    assert "CAP_SYS_ADMIN" in found["capabilities"]["finding"]


def test_the_running_service_is_exposed_no_more_than_3_5():
    run("systemd-analyze", "security", "--threshold=35", "perfd.service")
