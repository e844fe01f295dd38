"""The last test before the power is cut."""

from harness import now_usec, wait_until
from machine import STANDING, leave_note

# perfd(8) promises all but the last 30 s. A flush may come a second after it is due.
SYNC_USEC = 31 * 10**6


def test_there_is_history_older_than_the_sync_interval(service):
    since_usec = service.gaps(STANDING)[-1]["until_usec"]
    wait_until(lambda: now_usec() - SYNC_USEC > since_usec + 5 * 10**6, "there is enough of it")
    leave_note(service, since_usec, now_usec() - SYNC_USEC)
