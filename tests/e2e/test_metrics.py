"""perfctl metrics, as promtool, node_exporter and Prometheus read it."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import urllib.request

import pytest

from harness import BUILD, ROOT, run, wait_until

TOOLS = "promtool", "prometheus", "prometheus-node-exporter"
needs_prometheus = pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason="Prometheus or node_exporter is not installed"
)


def metrics(daemon):
    lines = daemon.perfctl("metrics").stdout.splitlines()
    return {k: float(v) for k, v in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_totals_are_those_of_the_queries_and_outlast_the_data(daemon, puppet):
    daemon.attach(puppet, "--name", "web", "--count=task-clock,page-faults")
    puppet.ask("child", 100)
    daemon.rows("web")
    during = metrics(daemon)
    puppet.ask("first", 100)
    daemon.perfctl("stop", "web")
    after = metrics(daemon)
    cpu = 'perfd_session_cpu_seconds_total{session="web"}'
    event = daemon.json("report", "web")["events"][0]
    assert 0 < during[cpu] < after[cpu] == pytest.approx(event["total"] / 1e9)
    assert after['perfd_session_samples_total{session="web",event="cpu-clock"}'] == event["samples"]
    for name, count in daemon.json("stat", "web")["rows"][0]["counts"].items():
        series = f'perfd_session_counted_events_total{{session="web",event="{name}"}}'
        assert after[series] == count["value"] > 0
    assert all(after[key] >= value for key, value in during.items() if "_total" in key)
    recording = 'perfd_session_recording{session="web"}'
    assert (during[recording], after[recording]) == (1, 0)

    shutil.rmtree(daemon.state_dir / "sessions/web/slices")
    assert metrics(daemon)[cpu] == after[cpu]
    assert set(re.findall(r'(\w+)="', "".join(after))) == {"session", "event"}


def test_without_the_daemon_the_file_is_replaced_by_one_that_says_so(daemon, directory):
    path = directory / "perfd.prom"
    daemon.perfctl("metrics", "-o", path)
    with open(path) as being_read:
        daemon.stop()
        daemon.perfctl("metrics", "-o", path, status=3)
        assert "perfd_up 1\n" in being_read.read()
    assert path.read_text().endswith("perfd_up 0\n")


@contextlib.contextmanager
def serving(*command):
    """Yields the address on loopback that the server listens at."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    options = f"--web.listen-address={address}", "--log.level=error"
    with subprocess.Popen([*command, *options]) as process:
        try:
            yield address
        finally:
            process.kill()


def ask_prometheus(address, query):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError):
        with direct.open(f"http://{address}/api/v1/query?query={query}", timeout=10) as answer:
            return json.load(answer)["data"]["result"]


@needs_prometheus
@pytest.mark.mostly_waits
def test_prometheus_scrapes_them_through_node_exporter(daemon, directory, puppet):
    daemon.attach(puppet, "--name", "web", "--count", "-e", "cpu-clock,page-faults")
    puppet.ask("first", 100)
    daemon.perfctl("stop", "web")
    path = directory / "perfd.prom"
    daemon.perfctl("metrics", "-o", path)
    assert run("promtool", "check", "metrics", input=path.read_bytes()).stderr == ""

    only_files = "--collector.disable-defaults", "--collector.textfile"
    folder = f"--collector.textfile.directory={directory}"
    with serving("prometheus-node-exporter", *only_files, folder) as exporter:
        job = {"job_name": "node", "static_configs": [{"targets": [exporter]}]}
        config = directory / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [{**job, "scrape_interval": "200ms"}]}))
        options = f"--config.file={config}", f"--storage.tsdb.path={directory}/tsdb"
        with serving("prometheus", *options) as server:
            query = "perfd_session_cpu_seconds_total"
            (series,) = wait_until(lambda: ask_prometheus(server, query), "it has been scraped")
            (failure,) = ask_prometheus(server, "node_textfile_scrape_error")
    total_ns = daemon.json("report", "web")["events"][0]["total"]
    assert series["metric"]["session"] == "web" and failure["value"][1] == "0"
    assert float(series["value"][1]) == pytest.approx(total_ns / 1e9)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_understands_the_units_for_metrics_and_pushing(directory):
    for name in "perfd-metrics.service", "perfd-push.service":
        unit = (BUILD / "systemd" / name).read_text()
        (directory / name).write_text(re.sub(r"=\S+/perfctl ", f"={BUILD}/perfctl ", unit))
    shutil.copy(ROOT / "systemd/perfd-metrics.timer", directory)
    verify = "systemd-analyze", "verify", "--man=no", "--recursive-errors=no"
    run(*verify, *directory.iterdir())
