"""A flame graph of over 100,000 distinct stacks: the time to make it and to open it, beside
flamegraph.pl's picture of the same stacks, and the time that the page takes to follow a change."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import browsers

FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
FEWEST_STACKS = 100_000
ROUNDS = 21
SETTLE = "while (!(window.app && app.isSettled)) await new Promise(done => setTimeout(done, 5));"

# Each makes change number `round`. Reading a pixel back makes the browser finish its drawing.
CHANGES = {
    "drag the axis": "app.set({span: [since + round * 1e6, until - round * 1e6]}, true)",
    "zoom": "tab.open(round % 2 ? graph.options.view.root : graph.rows[2 + round % 3][0].box)",
    "point": "app.point(tab.pattern(graph.rows[1 + round % 4][0].box))",
    "search": "app.set({search: `f${round}`, zoom: []}, true)",
    "invert": "app.set({search: '', inverted: round % 2 === 0}, true)",
    "drag, inverted": "app.set({span: [since + round * 1e6, until - round * 1e6]}, true)",
}
TIMED = """
const [round] = args, [since, until] = app.model.range, tab = app.details.tabs.flame, {graph} = tab;
const start = performance.now();
%s;
app.draw();
graph.canvas.getContext("2d").getImageData(0, 0, 1, 1);
return performance.now() - start;
"""


def time_change(browser: browsers.Browser, name: str) -> None:
    times = [browser.evaluate(TIMED % CHANGES[name], round) for round in range(ROUNDS)]
    print(f"  {name:<16}{statistics.median(times):6.1f} ms, at worst {max(times):.0f} ms")


def write(path: Path, *command: str | Path) -> float:
    """Returns the seconds that the command took."""
    start = time.monotonic()
    with open(path, "wb") as output:
        subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def compare(work: str, unit: str, ours: float, theirs: float) -> None:
    print(f"  {work:<16}{ours:6.2f} {unit:<3} against {theirs:.2f} {unit}: {theirs / ours:.1f}x")


def measure_in_browser(page: Path, picture: Path, samples: int) -> None:
    with browsers.started("chromium") as browser:
        seconds = {}
        for path in picture, page:
            browser.command("Navigate", url="about:blank")
            start = time.monotonic()
            browser.open(path.as_uri())
            if path == page:
                browser.evaluate(SETTLE)
            browser.screenshot()
            seconds[path] = time.monotonic() - start
        compare("open", "s", seconds[page], seconds[picture])
        summary = browser.evaluate("return document.getElementById('summary').textContent")
        if f"{samples:,} samples" not in summary:
            raise subprocess.SubprocessError(f"the page does not have {samples} samples")
        for name in CHANGES:
            time_change(browser, name)


def run(build_dir: Path) -> None:
    perfctl = build_dir / "perfctl"
    with tempfile.TemporaryDirectory() as name:
        folded, page, picture = (Path(name, file) for file in ("a.folded", "a.html", "a.svg"))
        maker = build_dir / "tests/bench/many_stacks"
        session = subprocess.check_output([maker, name], text=True).strip()
        write(folded, perfctl, "export", "-i", session)
        counts = [int(line.rsplit(" ", 1)[1]) for line in folded.read_text().splitlines()]
        if len(counts) < FEWEST_STACKS:
            raise subprocess.SubprocessError(f"there are only {len(counts)} stacks")
        print(f"  {len(counts):,} stacks, {sum(counts):,} samples")
        ours = write(page, perfctl, "flame", "-i", session)
        # It leaves out the narrow frames, which the page keeps for zooming.
        theirs = write(picture, "perl", FLAMEGRAPH, folded)
        compare("make", "s", ours, theirs)
        compare("size", "MB", page.stat().st_size / 1e6, picture.stat().st_size / 1e6)
        measure_in_browser(page, picture, sum(counts))
