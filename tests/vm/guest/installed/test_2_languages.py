"""A language's frames on the oldest kernel with BPF, read under the service's own sandbox."""

from pathlib import Path

from harness import wait_until
from machine import systemctl

SCRIPT = """
import time
def add_up():
    sum(range(100_000))
def serve():
    while True:
        add_up()
        time.sleep(0.1)
serve()
"""
UNIT = """
[Service]
ExecStart=/usr/bin/python3 -S {script}
DynamicUser=yes
PrivateUsers=yes
"""


def test_a_confined_python_service_is_named_in_a_session_of_the_whole_machine(service):
    script, unit = Path("/run/server.py"), Path("/run/systemd/system/server.service")
    script.write_text(SCRIPT)
    unit.write_text(UNIT.format(script=script))
    systemctl("daemon-reload")
    session = service.json("attach", "--all", "--off-cpu", "-F", 19)["session"]["name"]
    systemctl("start", unit.name)

    def has_stack(*frames, options=()):
        stacks = service.stacks(session, "--under", "serve", *options)
        return any({"__libc_start_main", *frames} <= set(stack) for stack, _ in stacks)

    try:
        wait_until(lambda: has_stack("add_up"), "its function is named")
        wait_until(lambda: has_stack("[blocked]", options=["--wall"]), "its sleep has its caller")
    finally:
        systemctl("stop", unit.name)
        unit.unlink()
        script.unlink()
