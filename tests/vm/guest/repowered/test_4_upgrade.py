"""An upgrade, with the configuration as the earlier boots have edited it."""

from harness import run
from machine import STANDING


def test_what_was_turned_off_stays_off_and_the_upgrade_says_so(service):
    script = "/var/lib/dpkg/info/perfd.postinst"
    said = run("env", "DPKG_MAINTSCRIPT_PACKAGE=perfd", script, "configure", "0.1.0").stdout
    assert "what your /etc/perfd/perfd.conf declares" in said and "now records" not in said
    assert service.session(STANDING)["state"] == "recording"
    host = service.session("host")
    assert host["state"] == "stopped" and host["size_bytes"] > 0
