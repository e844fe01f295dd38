"""The standing session after the power was cut."""

from machine import STANDING, assert_note_holds


def test_all_but_the_sync_interval_is_readable_and_recording_goes_on(service):
    noted_usec = assert_note_holds(service)
    gap = service.gaps(STANDING)[-1]
    assert gap["cause"] == "reboot" and gap["since_usec"] >= noted_usec
    service.wait_for_samples(STANDING, "spin_second", "--since", f"@{gap['until_usec'] / 1e6}")
