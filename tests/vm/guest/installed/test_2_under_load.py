"""The service's priority, which it has from its unit and not from a capability."""

from pathlib import Path

from machine import checks, systemctl


def test_thousands_of_runnable_threads_lose_no_samples(service, launch):
    assert checks(service.call("Doctor"))["priority"]["verdict"] == "ok"
    own_unit = Path("/proc/self/cgroup").read_text().strip().rsplit("/", 1)[1]
    systemctl("set-property", "--runtime", own_unit, "TasksMax=infinity")
    crowd = launch("crowd")
    session = service.attach(crowd, frequency_hz=29)
    service.rows(session)
    cpu_ns = int(crowd.ask(3000, 6000))
    quality = service.json("report", session)["quality"]
    assert quality["lost_samples"] < 0.01 * quality["samples"], quality
    assert quality["samples"] > 0.8 * cpu_ns * 29 / 1e9


def test_the_service_may_return_to_its_priority(service):
    pid = service.call("Status")["pid"]
    with open(f"/proc/{pid}/limits") as limits:
        rows = list(map(str.split, limits))
    assert ["Max", "nice", "priority", "40", "40"] in rows
    assert ["Max", "realtime", "priority", "1", "1"] in rows
