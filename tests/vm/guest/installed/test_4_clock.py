"""Steps of the wall clock."""

import time

import pytest

from harness import now_usec, wait_until
from machine import window

HOUR_S = 3600


@pytest.mark.parametrize("step_s", [HOUR_S, -HOUR_S])
def test_samples_keep_the_time_that_the_clock_showed(service, puppet, step_s):
    session = service.attach(puppet, frequency_hz=99)

    def spin(command):
        since_usec = now_usec()
        puppet.ask(command, 300)
        return window(since_usec, now_usec())

    def spinners(*options):
        samples = service.samples_by(session, "sym", *options)
        return {name: count for name, count in samples.items() if name.startswith("spin_")}

    before = spin("first")
    first = spinners()
    time.clock_settime(time.CLOCK_REALTIME, time.time() + step_s)
    wait_until(lambda: "the clock was set" in str(service.gaps(session)), "it says so")
    after = spin("second")

    whole = spinners()
    assert whole.keys() == {"spin_first", "spin_second"}
    assert spinners(*before) == first == {"spin_first": whole["spin_first"]}
    assert spinners(*after) == {"spin_second": whole["spin_second"]}
    assert spinners("--last", "10m") == spinners(*after)
