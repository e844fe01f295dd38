"""speedscope in a browser, and the Firefox Profiler's own command, which has its importers."""

import base64
import json
import subprocess
from collections import Counter

import pytest

import browsers
import otlp
from harness import PATIENCE_S, wait_until
from tools import ENVIRONMENT, TOOLS

# Its button makes a file of the profile in speedscope's own format. This keeps that from the disk.
EXPORT = """
HTMLAnchorElement.prototype.click = () => {};
const file = new Promise((resolve) => (URL.createObjectURL = resolve));
[...document.querySelectorAll("div")].findLast((div) => div.textContent.endsWith("Export")).click();
return (await file).text();
"""


@pytest.fixture(scope="module")
def browser():
    with browsers.started("chromium") as driver:
        yield driver


def load_in_speedscope(browser, path):
    """As its own command does. Returns the weight of each leaf."""
    loader = path.with_name("loader.js")
    contents = base64.b64encode(path.read_bytes()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('{path.name}', '{contents}')")
    page = TOOLS / "node_modules/speedscope/dist/release/index.html"
    browser.open(f"{page.as_uri()}#localProfilePath={loader}")
    wait_until(lambda: path.name in browser.evaluate("return document.title"), "it is loaded")
    saved = json.loads(browser.evaluate(EXPORT))
    names, weights = [frame["name"] for frame in saved["shared"]["frames"]], Counter()
    for profile in saved["profiles"]:
        stack, before = [], 0
        for event in profile["events"]:
            if stack:
                weights[stack[-1].removesuffix("_[k]")] += event["at"] - before
            stack = stack + [names[event["frame"]]] if event["type"] == "O" else stack[:-1]
            before = event["at"]
    return +weights


@pytest.mark.parametrize("name", ["x.folded", "x.pb.gz", "x.perf"])
def test_speedscope_has_each_function(recorded, directory, browser, name):
    recorded.perfctl("export", "web", "-o", directory / name)
    weights = load_in_speedscope(browser, directory / name)
    samples = recorded.samples_by("web", "sym")
    assert weights.keys() == samples.keys()
    # Of the listed samples it makes a timeline, in which each lasts until the next.
    if name != "x.perf":
        unit = weights.total() / sum(samples.values())
        assert weights == pytest.approx({sym: count * unit for sym, count in samples.items()})


def test_the_firefox_profiler_has_each_sample_of_each_thread(recorded, directory):
    recorded.perfctl("export", "web", "-o", directory / "x.perf")
    environment = ENVIRONMENT | {"PROFILER_CLI_SESSION_DIR": directory, "HOME": directory}

    def ask(*arguments):
        """None if that fails."""
        command = TOOLS / "node_modules/.bin/profiler-cli", *arguments, "--session=test", "--json"
        result = subprocess.run(command, env=environment, capture_output=True, timeout=PATIENCE_S)
        print(result.stderr.decode())
        return result.stdout if result.returncode == 0 else None

    # It needs no symbols, and is kept from asking Mozilla's server for any.
    with otlp.Receiver() as local:
        try:
            # This starts a daemon, and on a busy machine gives up waiting for it.
            ask("load", directory / "x.perf", "--symbol-server", local.url)
            info = wait_until(lambda: ask("profile", "info", "--all"), "the profile is loaded")
            found = Counter()
            for process in json.loads(info)["processes"]:
                for thread in process["threads"]:
                    chosen = "--thread", thread["threadHandle"], "--limit=0", "--include-idle"
                    for function in json.loads(ask("thread", "functions", *chosen))["functions"]:
                        found[int(thread["tid"]), function["name"]] += function["selfSamples"]
        finally:
            ask("stop")
    rows = recorded.rows("web", "--sort", "tid,sym")
    assert +found == {(row["tid"], row["sym"]): row["samples"] for row in rows}
