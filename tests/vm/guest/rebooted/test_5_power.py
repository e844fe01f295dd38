"""The last test before the power is cut."""

from harness import now_usec, wait_until
from machine import STANDING, leave_note

# perfd(8) promises all but the last 60 s. A slice may be closed a second after that is due.
SYNC_USEC = 61 * 10**6


def test_there_is_history_older_than_the_sync_interval(service):
    since_usec = service.gaps(STANDING)[-1]["until_usec"]
    wait_until(lambda: now_usec() - SYNC_USEC // 2 > since_usec, "there is half of it")
    wait_until(lambda: now_usec() - SYNC_USEC > since_usec + 5 * 10**6, "there is enough of it")
    leave_note(service, since_usec, now_usec() - SYNC_USEC)
