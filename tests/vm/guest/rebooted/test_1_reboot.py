"""The standing sessions after a reboot. The unit of one now spins in another function."""

import json
import math
import time

from harness import now_usec
from machine import SPIKE_NOTES, SPIKED, STANDING, assert_note_holds, systemctl


def test_history_spans_the_reboot_with_a_gap(service):
    assert systemctl("is-active", "perfd.service") == "active", "it starts without a client"
    noted_usec = assert_note_holds(service)
    service.wait_for_samples(STANDING, "spin_second")
    for function in "spin_first", "spin_second":
        service.assert_whole(STANDING, "_start", "main", function)

    booted_usec = now_usec() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000
    (gap,) = (gap for gap in service.gaps(STANDING) if gap["cause"] == "reboot")
    assert noted_usec <= gap["since_usec"] < booted_usec < gap["until_usec"]


def test_a_spike_before_the_reboot_is_found_by_the_name_of_its_unit(service):
    """The unit, its process and its program have all gone."""
    assert service.session("host")["state"] == "recording"
    since_s, until_s, pid = json.loads(SPIKE_NOTES.read_text())
    at = time.strftime("%H:%M:%S", time.localtime(since_s))
    window = "--at", at, "--for", f"{math.ceil(until_s - since_s) + 1}s"
    rows = service.rows(SPIKED, *window, "--sort", "pid,sym", "--children")
    assert {row["pid"] for row in rows if row["sym"] == "refresh_catalog"} == {pid}
    top = service.rows(SPIKED, *window)[0]
    assert (top["dso"], top["sym"]) == ("/usr/local/bin/shop", "rebuild_index")
    assert service.samples_by(SPIKED, "cgroup", *window).keys() == {
        f"/system.slice/{SPIKED}.service"
    }
