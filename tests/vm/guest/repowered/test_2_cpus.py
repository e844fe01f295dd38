"""Counts on several CPUs, with the kernel that Debian ships."""

from counting import accounts, values

OPENAT = "syscalls:sys_enter_openat"


def test_each_cell_has_exactly_the_calls_made_on_its_cpu(service, counted):
    session = service.attach(counted, f"--count={OPENAT}", frequency_hz=99)
    (tid,) = accounts(counted, "openat")
    rows = service.json("stat", session, "--by", "thread,cpu")["rows"]
    cells = {(row["tid"], row["cpu"]): values(row)[OPENAT] for row in rows if values(row)[OPENAT]}
    assert cells == {(tid, cpu): 100 + cpu for cpu in range(3)}
