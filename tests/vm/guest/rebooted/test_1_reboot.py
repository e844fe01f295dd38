"""The standing session after a reboot. Its unit now spins in another function."""

import time

from harness import now_usec
from machine import STANDING, assert_note_holds, systemctl


def test_history_spans_the_reboot_with_a_gap(service):
    assert systemctl("is-active", "perfd.service") == "active", "it starts without a client"
    noted_usec = assert_note_holds(service)
    service.wait_for_samples(STANDING, "spin_second")
    for function in "spin_first", "spin_second":
        service.assert_whole(STANDING, "_start", "main", function)

    booted_usec = now_usec() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000
    (gap,) = (gap for gap in service.gaps(STANDING) if gap["cause"] == "reboot")
    assert noted_usec <= gap["since_usec"] < booted_usec < gap["until_usec"]
