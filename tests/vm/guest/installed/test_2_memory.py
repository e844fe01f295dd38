"""Memory on the oldest kernel with BPF, under the service's own sandbox."""

import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, Workload, wait_until
from machine import systemctl, unit_property

MIB = 2**20
UNIT = """
[Service]
ExecStart=/usr/bin/python3 -S {script}
StandardInputText=1000 0.1
MemoryMax=64M
MemorySwapMax=0
DynamicUser=yes
"""


def test_a_python_service_that_its_cgroup_killed_is_explained_down_to_its_function(service):
    script, unit = Path("/run/hoarder.py"), Path("/run/systemd/system/hoarder.service")
    shutil.copy(WORKLOADS / "hoarder.py", script)
    unit.write_text(UNIT.format(script=script))
    systemctl("daemon-reload")
    session = service.json("attach", "--unit", unit.name, "--memory")["session"]["name"]
    systemctl("start", unit.name)

    def explain_its_death():
        """systemd may hear of the kill before the process has ended."""
        findings = service.json("explain", session)["findings"]
        return any(row["kind"] == "exit" or row.get("oom_kill") for row in findings) and findings

    try:
        wait_until(lambda: unit_property(unit.name, "Result") == "oom-kill", "it is killed")
        findings = wait_until(explain_its_death, "that is found")
        assert findings[0]["kind"] == "memory" and findings[0].get("oom_kill"), findings
        assert findings[0]["sym"] == "remember_order", findings
        assert "remember_order" in service.perfctl(*findings[0]["evidence"]).stdout
    finally:
        service.perfctl("remove", session)
        systemctl("reset-failed", unit.name)
        unit.unlink()
        script.unlink()


def test_huge_pages_and_moved_pages_have_their_stacks(service):
    with Workload("leaker") as leaker:
        session = service.attach(leaker, "--memory", frequency_hz=19)
        for line in "huge 16", "grow 16", "zero 16":
            leaker.ask(line)
        found = {row["sym"]: row["self"] for row in service.rows(session, "--memory")}
        service.perfctl("remove", session)
    assert found["take_huge_pages"] == pytest.approx(16 * MIB, rel=0.15), found
    assert found["grow_by_mremap"] == pytest.approx(16 * MIB, rel=0.15), found
    assert "read_zero_pages" not in found
