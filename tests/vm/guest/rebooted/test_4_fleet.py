"""The units that serve a fleet, each in its sandbox, set up as docs/fleet.md says."""

import gzip
import socket
import stat
from pathlib import Path

import harness
from machine import STANDING, accept_upload, systemctl, unit_property


def test_the_metrics_unit_writes_a_file_for_node_exporter():
    path = Path("/var/lib/prometheus/node-exporter/perfd.prom")
    path.parent.mkdir(parents=True)
    systemctl("start", "perfd-metrics.service")
    lines = path.read_text().splitlines()
    assert "perfd_up 1" in lines and f'perfd_session_recording{{session="{STANDING}"}} 1' in lines
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_the_push_unit_sends_the_standing_session_and_notes_how_far_it_got(service):
    def is_noted():
        return any(not path.suffix for path in Path("/var/lib/perfd-push").glob("push-*"))

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(harness.PATIENCE_S)
        settings = f"PUSH_URL=http://127.0.0.1:{server.getsockname()[1]}\nPUSH_OPTIONS={STANDING}\n"
        Path("/etc/perfd/push.env").write_text(settings)
        systemctl("start", "perfd-push")
        first, body = accept_upload(server)
        harness.wait_until(is_noted, "it has saved its position")
    systemctl("stop", "perfd-push")
    assert first.startswith(f"POST /ingest?name={STANDING}".encode())
    assert b"nanoseconds" in gzip.decompress(body)
    assert unit_property("perfd-push", "Result") == "success"
