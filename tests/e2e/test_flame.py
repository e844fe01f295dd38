"""Flame graphs of real recordings, in a real browser."""

import re
import subprocess
import xml.etree.ElementTree as ElementTree
from collections import Counter
from types import SimpleNamespace

import pytest

from flame_page import Page, browser
from harness import BUILD, WORKLOADS, Workload, now_usec, run
from perf_tool import Tools, needs_perf
from selenium.webdriver import Keys

SVG = "{http://www.w3.org/2000/svg}"
# What a thread or a function is called, and how that is shown.
AWKWARD_THREADS = {
    b"</script><b>x": "</script><b>x",
    b"<!--<script>": "<!--<script>",
    b"\"';&lt;]]>": "\"';&lt;]]>",
    b"\x1b[31m\n\xff\xef\xbf\xbf": "\\x1b[31m\\n\ufffd\uffff",
}
AWKWARD_FUNCTION = b"</script><img src onerror='a;b\"'><!--\x1b\n\xc3/* SCRIPT */"
SHOWN_FUNCTION = "</script><img src onerror='a;b\"'><!--\\x1b\\n\ufffd/* SCRIPT */"
AWKWARD_MARK = "</script><!--"


@pytest.fixture(scope="module")
def driver():
    with browser() as started:
        yield started


@pytest.fixture(scope="module")
def recorded(shared_daemon, tmp_path_factory):
    """spin_first, a restart of the daemon, a mark, and then spin_second and others."""
    daemon, path = shared_daemon, tmp_path_factory.mktemp("flame") / "page.html"
    with Workload("puppet") as puppet:
        session = daemon.attach(puppet, "--name", "shop")
        puppet.ask("first", 400)
        first_ended = now_usec()
        daemon.stop()
        daemon.start()
        second_began = daemon.json("mark", AWKWARD_MARK)["mark"]["time_usec"]
        for order in "second", "recursive", "kernel":
            puppet.ask(order, 200)
        daemon.perfctl("stop")
    daemon.perfctl("flame", session, "-o", path)
    report = daemon.json("report", session, "--sort", "sym", "--children", "--limit", 0)
    since, until = report["window"]["since_usec"], report["window"]["until_usec"]
    return SimpleNamespace(
        path=path,
        total=report["events"][0]["total"],
        samples=report["events"][0]["samples"],
        rows={row["sym"]: row for row in report["events"][0]["rows"]},
        gap=report["quality"]["gaps"][0],
        share=lambda usec: (usec - since) / (until - since),
        first_ended=first_ended,
        second_began=second_began,
    )


@pytest.fixture
def page(driver, recorded):
    opened = Page(driver, recorded.path)
    yield opened
    assert not opened.errors()


def percent(part, whole):
    return f"{100 * part / whole:.1f}%"


def test_the_page_has_the_totals_of_the_report(page, recorded):
    assert page.box("all")["amount"] == recorded.total
    assert page.text("title") == "shop" and f"{recorded.samples:,} samples" in page.text("sides")
    for name in "spin_first", "run_second", "recurse":
        row, box = recorded.rows[name], page.box(name)
        assert box["amount"] == row["children"]
        share = row["children"] / recorded.total
        assert box["width"] == pytest.approx(share * page.box("all")["width"])
    row, tooltip = recorded.rows["spin_first"], page.hover("spin_first")
    assert f"Total {row['children'] / 1e6:.0f} ms" in tooltip and "/puppet" in tooltip
    assert percent(row["children"], recorded.total) in tooltip


def test_a_click_zooms_in_and_one_above_zooms_out(page):
    page.click("run_second")
    assert page.box("run_second")["width"] == page.box("all")["width"]
    assert "spin_first" not in page.names()
    page.click("main")
    assert "spin_first" in page.names()


def test_a_search_counts_a_recursive_function_once(page, recorded):
    plain = page.colour("recurse")
    page.element("search").send_keys(" RECURSE")
    assert page.text("matches").startswith(
        percent(recorded.rows["recurse"]["children"], recorded.total)
    )
    assert page.colour("recurse") != plain
    page.press(Keys.ESCAPE, "/", "/^run_(first|second)$/")
    both = recorded.rows["run_first"]["children"] + recorded.rows["run_second"]["children"]
    assert page.text("matches").startswith(percent(both, recorded.total))
    page.press(Keys.ESCAPE, "/", "/(/")
    assert "regular expression" in page.text("matches")


def test_the_inverted_view_starts_from_the_reports_rows(page, recorded):
    page.element("inverted").click()
    leaves = Counter()  # functions of two files may have one name
    for box in page.boxes():
        if box["depth"] == 1:
            leaves[box["name"]] += box["amount"]
    assert leaves == {name: row["self"] for name, row in recorded.rows.items() if row["self"]}
    page.click("spin_first")
    callers = [box["name"] for box in page.boxes()]
    assert callers[1:3] == ["spin_first", "run_first"] and callers[-1] == "puppet"


def test_a_drag_across_the_strip_shows_the_report_of_that_span(page, recorded, shared_daemon):
    page.drag(0, recorded.share(recorded.first_ended) * 0.8)
    assert "spin_first" in page.names() and "spin_second" not in page.names()
    page.drag(0.99, recorded.share(recorded.second_began + 100_000))
    assert "spin_first" not in page.names()
    since, until = re.findall(r"\d\d:\d\d:[\d.]+", page.text("span"))
    span = page.driver.execute_script(
        "return [page.span.first, page.span.end].map(slice => page.strip.startUsec(slice))"
    )
    event = shared_daemon.call("Report", since_usec=span[0], until_usec=span[1])["events"][0]
    assert since != until and page.box("all")["amount"] == event["total"]
    page.element("strip").click()
    assert page.box("all")["amount"] == recorded.total


def test_the_strip_and_the_header_tell_of_marks_and_gaps(page, recorded):
    def tooltip_at(usec):
        return page.driver.execute_script(
            "const {strip} = page; return strip.describe(Math.floor("
            "(arguments[0] - strip.slices.origin_usec) / strip.slices.step_usec)).notes",
            usec,
        )

    assert f"Mark: {AWKWARD_MARK}" in tooltip_at(recorded.second_began)
    assert f"Not recorded: {recorded.gap['cause']}" in tooltip_at(recorded.gap["since_usec"])
    page.element("quality-summary").click()
    assert recorded.gap["cause"] in page.element("problems").text


def test_the_keys_alone_reach_a_frame_zoom_and_choose_a_span(page, recorded):
    page.press(*[Keys.DOWN] * (page.box("run_first")["depth"] + 1))
    assert page.text("status").startswith("run_first")
    page.press(Keys.RIGHT, Keys.LEFT, Keys.ENTER)
    assert "spin_first" in page.names() and "spin_second" not in page.names()
    page.press(Keys.BACKSPACE)
    assert "spin_second" in page.names()
    page.element("strip").send_keys(Keys.RIGHT, Keys.SHIFT, *[Keys.RIGHT] * 45)
    assert 0 < page.box("all")["amount"] < recorded.total
    page.press("0")
    assert page.box("all")["amount"] == recorded.total


def test_colours_tell_kernel_from_user_code_in_light_and_dark(page):
    backgrounds = set()
    for _ in range(2):
        red, _, blue = page.colour("spin_first")
        assert red > blue
        red, _, blue = page.colour("vfs_read")
        assert red < blue and "Kernel" in page.hover("vfs_read")
        body = page.driver.find_element("tag name", "body")
        backgrounds.add(body.value_of_css_property("background-color"))
        page.element("theme").click()
    assert len(backgrounds) == 2


def test_time_spent_waiting_has_a_colour_of_its_own(driver, daemon, puppet, directory):
    session = daemon.attach(puppet, "--off-cpu")
    for _ in range(2):
        puppet.ask("first", 50)
        daemon.rows(session)
    puppet.ask("first", 50)
    daemon.perfctl("stop")
    daemon.perfctl("flame", "--wall", "-o", directory / "wall.html")
    page = Page(driver, directory / "wall.html")
    page.press("i")
    assert page.box("all")["amount"] == daemon.json("report", "--wall")["events"][0]["total"]
    red, green, blue = page.colour("[blocked]")
    assert green < red < blue and "Blocked" in page.text("legend")


def svg_titles(path):
    return [title.text for title in ElementTree.parse(path).iter(f"{SVG}title")]


def test_the_picture_has_the_shares_of_the_report(shared_daemon, recorded, directory):
    shared_daemon.perfctl("flame", "shop", "-o", directory / "still.SVG")
    widths = {
        group.find(f"{SVG}title").text.split()[0]: float(group.find(f"{SVG}rect").get("width")) + 1
        for group in ElementTree.parse(directory / "still.SVG").iter(f"{SVG}g")
    }
    for name in "run_first", "run_second":
        share = recorded.rows[name]["children"] / recorded.total
        assert widths[name] / widths["all"] == pytest.approx(share, abs=1e-4)


def test_a_snapshot_file_gives_the_same_page_with_any_number_of_jobs(
    shared_daemon, recorded, directory
):
    shared_daemon.perfctl("snapshot", "shop", "-o", directory / "shop.perfd")
    command = BUILD / "perfctl", "flame", "-i", directory / "shop.perfd", "--title", "shop"
    assert run(*command, "--jobs", 1).stdout == recorded.path.read_text()


def test_a_filter_that_matches_nothing_gives_an_empty_graph(
    driver, shared_daemon, recorded, directory
):
    for name in "none.html", "none.svg":
        shared_daemon.perfctl("flame", "shop", "--sym", "absent", "-o", directory / name)
    page = Page(driver, directory / "none.html")
    page.press("i")
    assert page.names() == {"all"} and not page.errors()
    assert svg_titles(directory / "none.svg") == ["all (0 s, no samples)"]


def test_an_unknown_extension_is_refused(directory):
    result = run(BUILD / "perfctl", "flame", "-o", directory / "cpu.png", status=2)
    assert ".html or .svg" in result.stderr and not list(directory.iterdir())


@needs_perf
def test_awkward_names_stay_text_from_a_file_and_from_a_pipe(driver, directory):
    tools, program = Tools(directory), directory / "<b>&.x"
    renaming = b"--redefine-sym=spin_first=" + AWKWARD_FUNCTION
    subprocess.run(["objcopy", renaming, WORKLOADS / "puppet", program], check=True)
    orders = [f"rename 0 {name.hex()}\nfirst 50" for name in AWKWARD_THREADS]
    path = tools.record("perf.data", "-g", orders=orders, command=[program], pipe=True)
    total = tools.report(path)["events"][0]["total"]
    title = "</title></h1><script>&"
    tools.perfctl("flame", "-i", path, "-o", directory / "x.svg", "--title", title)
    piped = {"input": path.read_bytes()}
    tools.perfctl("flame", "-i", "-", "-o", directory / "x.html", "--title", title, **piped)

    page = Page(driver, directory / "x.html")
    assert page.names() >= {*AWKWARD_THREADS.values(), SHOWN_FUNCTION}
    assert page.box("all")["amount"] == total and page.text("title") == title
    assert page.hover(SHOWN_FUNCTION).startswith(f"{SHOWN_FUNCTION}\nUser · {program}")
    assert not driver.find_elements("tag name", "img") and not page.errors()

    tags = {element.tag for element in ElementTree.parse(directory / "x.svg").iter()}
    assert tags == {SVG + tag for tag in ("svg", "g", "title", "rect", "text")}
    names = {title.rsplit(" (", 1)[0] for title in svg_titles(directory / "x.svg")}
    assert names >= {SHOWN_FUNCTION} | {
        shown.replace("\uffff", "\ufffd") for shown in AWKWARD_THREADS.values()
    }
