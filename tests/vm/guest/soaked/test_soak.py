"""An hour of the package's own session beside real servers, with its history sped up."""

import http.client
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import run, wait_until
from machine import Service, systemctl, unit_property

MINUTES, LOOKS = 60, 40
SESSION = Path("/var/lib/perfd/sessions/host")
LEVEL = "resident_bytes", "anonymous_bytes", "descriptors"
SHORT_HISTORY = "keep-samples = 3m\nkeep-minutes = 15m\n"
APPLICATION = """
import json
def application(environment, start_response):
    start_response("200 OK", [])
    return [json.dumps([{"item": n} for n in range(100)], indent=1).encode()]
"""
PROXY = """
daemon off;
error_log /dev/null;
events {}
http {
    access_log off;
    gzip on;
    gzip_types *;
    server { listen 127.0.0.1:80; location / { proxy_pass http://127.0.0.1:8000; } }
}
"""


def start_unit(name, command, user="nobody"):
    Path(f"/run/systemd/system/{name}.service").write_text(
        f"[Service]\nExecStart={command}\nUser={user}\nWorkingDirectory=/srv\n"
        "StandardError=tty\nTTYPath=/dev/ttyS0\n"
    )
    systemctl("daemon-reload")
    systemctl("start", name)


def fetch_page():
    connection = http.client.HTTPConnection("127.0.0.1")
    try:
        connection.request("GET", "/", headers={"Accept-Encoding": "gzip"})
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


def anonymous_bytes(pid):
    """The heaps and stacks. The rest of what is resident is rings, and files that are mapped."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(text.partition("Anonymous:")[2].split()[0]) * 1024


@pytest.fixture
def servers():
    """gunicorn replaces its worker often, and PostgreSQL forks for each transaction."""
    run("tar", "-xf", "/payload/soaked.tar", "--keep-directory-symlink", "-C", "/")
    run("ldconfig")
    shutil.chown("/srv", "nobody")
    Path("/srv/shop.py").write_text(APPLICATION)
    Path("/srv/nginx.conf").write_text(PROXY)
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = programs / "initdb", "--no-sync", "--auth=trust", "--no-locale", "/srv/cluster"
    run(*initdb, user="nobody", cwd="/srv", timeout=900)
    start_unit("postgres", f"{programs}/postgres -D /srv/cluster -k /srv -clisten_addresses=")
    start_unit("shop", "/usr/bin/gunicorn --max-requests 100 --log-level warning shop")
    start_unit("nginx", "/usr/sbin/nginx -c /srv/nginx.conf", "root")
    reach = "-h/srv", "-Unobody"
    wait_until(lambda: subprocess.call([programs / "pg_isready", "-q", *reach]) == 0, "it is up")
    run(programs / "pgbench", *reach, "-i", "postgres", timeout=900)
    start_unit("orders", f"{programs}/pgbench {' '.join(reach)} -C -R0.5 -T100000 postgres")
    wait_until(fetch_page, "the pages are served")


def test_memory_and_descriptors_level_off_and_nothing_is_lost(servers):
    service = Service()
    systemctl("stop", "perfd")
    shutil.rmtree(SESSION)
    head, section, rest = service.config.read_text().partition("[session host]\n")
    service.config.write_text(head + section + SHORT_HISTORY + rest)
    systemctl("start", "perfd")
    pid, began = service.call("Status")["pid"], time.monotonic()
    statuses, levels = [], set()
    for look, unit in zip(range(1, LOOKS + 1), itertools.cycle(["postgres", "shop"])):
        while time.monotonic() < began + look * MINUTES * 60 / LOOKS:
            assert fetch_page()
            time.sleep(0.5)
        assert service.json("report", unit, "--last", "80s")["quality"]["samples"]
        statuses.append(service.call("Status"))
        levels |= {Path(name).suffix for name in os.listdir(SESSION / "slices")}
        statuses[-1]["anonymous_bytes"] = anonymous_bytes(pid)
        print(*(statuses[-1][key] for key in (*LEVEL, "samples")))
    assert unit_property("orders", "ActiveState") == "active"

    service.perfctl("stop", "host")
    status, quality = service.call("Status"), service.json("report", "host")["quality"]
    print(f"{status['samples']} samples: {quality}")
    assert (status["pid"], status["lost_samples"], status["lost_records"]) == (pid, 0, 0)
    assert (quality["samples"], quality["gaps"]) == (status["samples"], [])
    assert {".samples", ".minutes", ".hours"} <= levels
    quarter = LOOKS // 4
    for key in LEVEL:
        peaks = [max(s[key] for s in statuses[at:at + quarter]) for at in range(0, LOOKS, quarter)]
        print(f"{key}, the most in each quarter of the run: {peaks}")
        assert peaks[3] < 1.1 * max(peaks[:2])
