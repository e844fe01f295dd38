"""What helps with stripped code: named callers, the debug package, and --debuginfod."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from debug_files import Program, hottest, need, record
from harness import run
from test_debug_files import UNNAMED, debuginfod

COMPRESS = """
import time, zlib
data = str(list(range(50000))).encode()
while time.process_time() < 0.4:
    zlib.compress(data, 9)
"""


def record_zlib(daemon, *environment):
    """Returns the hottest row of zlib, and what the quality says of that file."""
    command = "env", *environment, sys.executable, "-c", COMPRESS
    daemon.perfctl("run", "--name", "zip", "--", *command)
    reply = daemon.json("report", "zip", "--dso", "libz.so*", "--sort", "dso,sym")
    rows = [row for row in reply["events"][0]["rows"] if "+0x" in row["sym"]]
    if not rows:
        pytest.skip("Python does not use a stripped zlib")
    return rows[0], reply["quality"]["unnamed_files"][0]


def test_zlib_has_its_caller_and_its_debug_package(daemon, directory):
    need("dpkg-query")
    row, file = record_zlib(daemon)
    assert row["named_caller"]["sym"] == "deflate"
    text = daemon.perfctl("report", "zip").stdout
    assert re.search(rf"{re.escape(row['sym'])}(, \d+%)? in deflate$", text, re.MULTILINE)
    version = run("dpkg-query", "-W", "-f", "${Version}", file["package"]["name"]).stdout
    assert f"install zlib1g-dbgsym={version}," in file["cause"]

    daemon.perfctl("remove", "zip")
    shutil.copy(Path(row["dso"]), directory / "libz.so.1")
    _, copied = record_zlib(daemon, f"LD_LIBRARY_PATH={directory}")
    assert copied["build_id"] == file["build_id"] and "package" not in copied


def test_perfctl_asks_debuginfod_for_one_query_of_a_session(daemon, directory):
    program = Program(directory)
    session = record(daemon, program.path)
    assert "DEBUGINFOD_URLS" in daemon.perfctl("report", session, "--debuginfod", status=2).stderr
    with debuginfod(directory, program) as (environment, requests):
        daemon.environment.update(environment)  # of perfctl; the daemon has started without it
        assert hottest(daemon, session).startswith(UNNAMED) and requests == []
        assert hottest(daemon, session, "--debuginfod") == "churn"
        changes = daemon.json("diff", session, session, "--debuginfod", "--limit", "0")
        assert "churn" in [row["sym"] for row in changes["rows"]]
        assert hottest(daemon, session).startswith(UNNAMED)
