"""perfctl web in Chromium: how soon it draws a stored day of 64 busy CPUs and new spans of it, and
how quickly it zooms and searches a million distinct stacks. docs/performance.md has the method."""

import contextlib
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import browsers
import flame
import history

RUNS = 3
MINUTE_USEC, HOUR_USEC = 60 * 10**6, 3600 * 10**6
FEWEST_STACKS, DRAWN_FROM, CPUS = 1_000_000, 1_400_000, 64

AXIS = "app.timePanel.axis.series"
GRAPH = "app.model.choice && !app.model.choiceSlot.isLoading"
# What each page draws, in its order.
STAGES = {
    "services": {
        "first picture": AXIS,
        "with memory and findings": "app.isSettled",
    },
    "profile": {
        "first picture": AXIS,
        "with the flame graph": GRAPH,
        "with the axis coloured": "app.isSettled",
    },
}
UNTIL = "while (!(window.app && %s)) await new Promise(done => setTimeout(done, 5));"
NEW_SPAN = f"""
const start = performance.now();
app.set({{span: args}});
app.draw();
{UNTIL % GRAPH}
app.draw();
return performance.now() - start;
"""


@contextlib.contextmanager
def served(build_dir: Path, session: Path | str) -> Iterator[str]:
    command = [str(build_dir / "perfctl"), "web", "-i", str(session), "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def show(what: str, times_ms: list[float]) -> None:
    print(f"  {what:<44}{statistics.median(times_ms) / 1000:6.2f} s", flush=True)


def measure_day(browser: browsers.Browser, address: str) -> None:
    for page, stages in STAGES.items():
        times: dict[str, list[float]] = {stage: [] for stage in stages}
        for _ in range(RUNS):
            browser.open(f"{address}#page={page}")
            for stage, condition in stages.items():
                script = UNTIL % condition + "return performance.now()"
                times[stage].append(browser.evaluate(script))
        for stage in stages:
            show(f"{page}: {stage}", times[stage])
    hour = (browser.evaluate("return app.model.range[0]") // HOUR_USEC + 1) * HOUR_USEC
    for name, offset, length in [
        ("a second", 7 * MINUTE_USEC, 10**6),
        ("five minutes", 5 * MINUTE_USEC, 5 * MINUTE_USEC),
        ("an hour", 0, HOUR_USEC),
        ("twelve hours", 0, 12 * HOUR_USEC),
    ]:
        starts = (hour + run * HOUR_USEC + offset for run in range(RUNS))
        spent = [browser.evaluate(NEW_SPAN, start, start + length) for start in starts]
        show(f"a new span of {name}", spent)
    if browser.evaluate("return !failure.hidden || !!document.querySelector('.notice.failed')"):
        raise subprocess.SubprocessError("the page has failed")


def measure_stacks(browser: browsers.Browser, build_dir: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        maker = [str(build_dir / history.STACK_MAKER), name, str(DRAWN_FROM), str(CPUS)]
        with served(build_dir, subprocess.check_output(maker, text=True).strip()) as address:
            browser.open(f"{address}#page=profile")
            counts = browser.evaluate(flame.SETTLE + "return app.model.choice.profile.head.counts")
    if counts["cells"] < FEWEST_STACKS:
        raise subprocess.SubprocessError(f"there are only {counts['cells']} stacks")
    print(f"  {counts['cells']:,} distinct stacks, in a tree of {counts['nodes']:,} frames")
    for change in "zoom", "search":
        flame.time_change(browser, change)


def run(build_dir: Path) -> None:
    day = history.stored_day(build_dir)
    with browsers.started("chromium") as browser:
        with served(build_dir, day) as address:
            measure_day(browser, address)
        measure_stacks(browser, build_dir)
