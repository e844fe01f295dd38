"""Counts on several CPUs, with the kernel that Debian ships."""

from counting import accounts, assert_spinner_is_up_to_date, bind, values

OPENAT = "syscalls:sys_enter_openat"


def test_each_cell_has_exactly_the_calls_made_on_its_cpu(service, counted):
    session = service.attach(counted, f"--count={OPENAT}", frequency_hz=99)
    (tid,) = accounts(counted, "openat")
    rows = service.json("stat", session, "--by", "thread,cpu")["rows"]
    cells = {(row["tid"], row["cpu"]): values(row)[OPENAT] for row in rows if values(row)[OPENAT]}
    assert cells == {(tid, cpu): 100 + cpu for cpu in range(3)}


def test_a_spinner_with_a_cpu_to_itself_is_up_to_date(service, puppet):
    bind(puppet, 2)
    session = service.attach(puppet, "--count", frequency_hz=19)
    assert_spinner_is_up_to_date(service, session, puppet)
