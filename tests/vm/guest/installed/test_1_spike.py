"""A service spikes and is restarted, on a machine where the package was only installed.
The next boot asks what it was doing."""

import json
import os
import signal
import time
from pathlib import Path

from harness import WORKLOADS, run, wait_until
from machine import SPIKE_NOTES, SPIKED, systemctl, unit_property


def test_a_service_spikes_and_is_restarted_while_nobody_watches():
    program = Path("/usr/local/bin/shop")
    run("cp", WORKLOADS / "shop", program)
    unit = Path(f"/run/systemd/system/{SPIKED}.service")
    unit.write_text(f"[Service]\nExecStart={program}\n")
    systemctl("start", SPIKED)
    pid = int(unit_property(SPIKED, "MainPID"))
    task = Path(f"/proc/{pid}/task")
    wait_until(lambda: len(list(task.iterdir())) == 2, "it takes signals")

    since_s = time.time()
    os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: int((task / f"{pid}/schedstat").read_text().split()[0]) > 2e9, "it is over")
    SPIKE_NOTES.write_text(json.dumps([since_s, time.time(), pid]))
    systemctl("restart", SPIKED)
    assert int(unit_property(SPIKED, "MainPID")) != pid

    systemctl("stop", SPIKED)
    unit.unlink()
    program.unlink()
