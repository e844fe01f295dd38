"""Saved flame graphs of real recordings, in a real browser."""

import subprocess
import xml.etree.ElementTree as ElementTree
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import BUILD, WORKLOADS, Workload, now_usec, run, wait_until
from perf_tool import Tools, needs_perf
from web_page import BACKSPACE, DOWN, END, ENTER, ESCAPE, LEFT, RIGHT, SHIFT, UP, Page, browser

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
    with browser("chromium") as started:
        yield started


@pytest.fixture(scope="module")
def recorded(shared_daemon, tmp_path_factory):
    """spin_first, a restart of the daemon, a mark, and then spin_second and others, the last of
    them under another thread's name."""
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
        puppet.ask("rename", 0, b"other".hex())
        puppet.ask("first", 100)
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
        since=since,
        until=until,
        first_ended=first_ended,
        second_began=second_began,
    )


@pytest.fixture
def page(driver, recorded):
    driver.resize()
    return Page(driver, recorded.path)


def percent(part, whole):
    return f"{100 * part / whole:.1f}%"


def test_the_page_has_the_totals_of_the_report(page, recorded):
    assert page.box("all")["amount"] == recorded.total
    assert page.text("#title") == "shop"
    assert f"{recorded.samples:,} samples" in page.text("#summary")
    for name in "spin_second", "run_second", "recurse":
        row, box = recorded.rows[name], page.box(name)
        assert box["amount"] == row["children"]
        share = row["children"] / recorded.total
        assert box["width"] == pytest.approx(share * page.box("all")["width"])
    row, tooltip = recorded.rows["spin_second"], page.hover("spin_second")
    assert f"Total {row['children'] / 1e6:.0f} ms" in tooltip and "/puppet" in tooltip
    assert percent(row["children"], recorded.total) in tooltip
    page.press("i")
    assert not page.texts("#tooltip"), "its figures are of a frame that is no longer there"


def test_the_view_is_in_the_address(page, driver, recorded):
    page.click_box("run_second")
    assert page.box("run_second")["width"] == page.box("all")["width"]
    page.drag(recorded.second_began, recorded.until)
    page.press("/", "spin", ENTER)
    shown = page.boxes(), page.spans(), page.text("#matches")
    driver.command("Refresh")
    assert (page.boxes(), page.spans(), page.text("#matches")) == shown
    for _ in "search", "span", "zoom":
        assert "spin_first" not in page.names()
        driver.command("Back")
    assert "spin_first" in page.names()


def test_a_search_counts_a_recursive_function_once(page, recorded):
    plain = page.colour("recurse")
    page.press("/", " RECURSE")
    share = percent(recorded.rows["recurse"]["children"], recorded.total)
    assert page.text("#matches") == f"{share} matched" and page.colour("recurse") != plain
    page.press(ESCAPE, "/", "/^run_(first|second)$/")
    both = recorded.rows["run_first"]["children"] + recorded.rows["run_second"]["children"]
    assert page.text("#matches").startswith(percent(both, recorded.total))
    page.press(ESCAPE, "/", "/(/")
    assert "regular expression" in page.text("#matches")


def test_zoomed_into_a_thread_everything_is_about_that_thread(page, recorded):
    page.click_box("other")
    amount = page.box("other")["amount"]
    assert percent(amount, recorded.total) in page.text("#summary")
    assert "spin_first" in page.text("#legend") and "spin_second" not in page.text("#legend")
    page.press("/", "spin_second", ENTER)
    assert page.text("#matches") == "No match"
    page.press("i")
    assert page.box("all")["amount"] == amount and "spin_second" not in page.names()
    page.press("i")
    page.drag(recorded.since, recorded.first_ended)
    assert "other has no samples in this span" in page.text("#views .notice")


def test_the_inverted_view_and_the_table_have_the_reports_rows(page, recorded):
    own = {name: row["self"] for name, row in recorded.rows.items() if row["self"]}
    page.click("button", "Invert")
    leaves = Counter()  # functions of two files may have one name
    for box in page.boxes():
        if box["depth"] == 1:
            leaves[box["name"]] += box["amount"]
    assert leaves == own
    page.click_box("spin_second")
    callers = [box["name"] for box in page.boxes()]
    assert callers[1:3] == ["spin_second", "run_second"] and callers[-1] == "puppet"

    page.click("button", "Functions")
    assert page.texts("#functions-tab .name")[0] == max(own, key=own.get)
    recursive = page.texts("#functions-tab tbody tr")[page.texts(".name").index("recurse")]
    assert percent(recorded.rows["recurse"]["children"], recorded.total) in recursive
    page.click("#functions-tab th button", "Function")
    assert page.texts(".name") == sorted(page.texts(".name"))


def test_a_function_has_its_callers_and_callees_and_reshapes_the_graph(page, recorded):
    amount = recorded.rows["recurse"]["children"]
    page.click_box("recurse")
    page.press("3")
    assert page.box("main", "callers")["amount"] == amount
    assert page.box("recurse", "callees")["amount"] == amount
    assert "spin_leaf" in page.names("callees") and "spin_leaf" not in page.names("callers")
    page.press("f", "r")
    assert [box["name"] for box in page.boxes()][:3] == ["all", "recurse", "spin_leaf"]
    assert page.box("all")["amount"] == amount
    page.press("0")
    page.click_box("run_second")
    depth = page.box("run_second")["depth"]
    page.click("#hide")
    assert "run_second" not in page.names() and page.box("spin_second")["depth"] == depth
    assert page.box("all")["amount"] == recorded.total


def test_a_drag_across_the_axis_shows_the_report_of_that_span(page, recorded, shared_daemon):
    page.drag(recorded.until, recorded.second_began + 100_000)
    ((since, until),) = page.spans()
    event = shared_daemon.call("Report", since_usec=since, until_usec=until)["events"][0]
    assert page.box("all")["amount"] == event["total"] < recorded.total
    page.act(page.point_at((recorded.since + recorded.first_ended) / 2), "down", "up")
    assert page.box("all")["amount"] == recorded.total


def test_the_axis_shows_a_change_of_work_and_marks_the_frame_that_is_pointed_at(page, recorded):
    def colour_at_most_of(name):
        usec = page.evaluate(
            "const {series} = app.model, {values} = series.parts.find(own => own.name === args[0]);"
            "const [since, until] = series.spanOf(values.indexOf(Math.max(...values)));"
            "return (since + until) / 2",
            name,
        )
        return page.pixel("#axis", *page.point_at(usec, height=0.96))

    assert colour_at_most_of("spin_first") != colour_at_most_of("spin_second")
    page.hover("spin_second")
    assert colour_at_most_of("spin_second")[3] == 255 > colour_at_most_of("spin_first")[3]


def test_the_axis_and_the_header_tell_of_marks_and_gaps(page, recorded):
    page.act(page.point_at(recorded.second_began))
    assert f"Mark: {AWKWARD_MARK}" in page.text("#tooltip")
    page.act(page.point_at(recorded.gap["since_usec"]))
    assert f"Not recorded: {recorded.gap['cause']}" in page.text("#tooltip")
    page.click("#quality")
    assert recorded.gap["cause"] in page.text("#problems")


def test_a_few_keys_reach_a_frame_zoom_and_choose_a_span(page, recorded):
    page.press(DOWN * page.box("run_first")["depth"])
    assert page.text("#status").startswith("run_first Total") and page.texts("#flame.focused")
    page.press(RIGHT, LEFT, ENTER)
    assert "spin_first" in page.names() and "spin_second" not in page.names()
    page.press(BACKSPACE)
    assert "spin_second" in page.names()
    page.press("0", "a", END, UP, DOWN)
    with page.holding(SHIFT):
        page.press(LEFT)
    ((since, until),) = page.spans()
    assert 0.03 < (until - since) / (recorded.until - recorded.since) < 0.2
    assert 0 < page.box("all")["amount"] < recorded.total


def test_reset_scrolls_back(page, driver):
    driver.resize(1280, 500)
    page.press("/", "x", ENTER)
    assert page.evaluate("flame.scrollTop = 99; return flame.scrollTop")
    page.click("#reset")
    assert page.evaluate("return flame.scrollTop") == 0


def test_on_a_narrow_screen_a_tap_shows_figures_and_the_help_fits(page, driver):
    driver.resize(400, 800)
    wait_until(lambda: page.box("all")["width"] <= 400, "the graph is drawn again")
    page.wait_for("#summary", "samples")
    page.click_box("run_second", kind="touch")
    assert "Total" in page.text("#status-figures") and page.is_on_screen("#status-figures")
    assert page.evaluate("return document.getElementById('main').scrollWidth") <= 400
    page.press("?")
    assert page.is_on_screen("#help-dialog")


def test_colours_tell_kernel_from_user_code_and_labels_are_readable_in_both_themes(page):
    backgrounds = set()
    for _ in range(2):
        red, _, blue = page.colour("spin_second")
        assert red > blue
        red, _, blue = page.colour("vfs_read")
        assert red < blue
        page.click_box("run_second")
        ground, text = page.evaluate("return [app.palette.page, app.palette.text]")
        ground, text = (int(colour[3:5], 16) for colour in (ground, text))
        caller = page.box("main")
        _, green, _, opacity = page.pixel("#flame canvas", caller["x"], caller["y"])
        assert abs(ground + (green - ground) * opacity / 255 - text) > 150
        backgrounds.add(ground)
        page.press("0", "t")
    assert len(backgrounds) == 2


def test_wall_time_has_totals_by_state_and_admits_averages(driver, daemon, puppet, directory):
    session = daemon.attach(puppet, "--off-cpu")
    for _ in range(2):
        puppet.ask("first", 50)
        daemon.rows(session)
    puppet.ask("first", 50)
    daemon.perfctl("stop")
    daemon.perfctl("flame", "--wall", "-o", directory / "wall.html")
    report = daemon.json("report", "--wall", "--sort", "pid")
    (row,), since = report["events"][0]["rows"], report["window"]["since_usec"]
    driver.resize()
    page = Page(driver, directory / "wall.html")
    page.press("i")
    assert page.box("all")["amount"] == row["self"]
    assert f"Running {row['running'] / 1e6:.0f} ms" in page.text("#summary")
    red, green, blue = page.colour("[blocked]")
    assert green < red < blue and "Blocked" in page.text("#kinds")
    page.drag(since, since + 20_000)
    assert "averaged over up to a second" in page.text("#caveat")


def svg_titles(path):
    return [title.text for title in ElementTree.parse(path).iter(f"{SVG}title")]


def test_the_picture_has_the_shares_of_the_report(shared_daemon, recorded, directory):
    shared_daemon.perfctl("flame", "shop", "-o", directory / "still.SVG")
    widths = Counter()
    for group in ElementTree.parse(directory / "still.SVG").iter(f"{SVG}g"):
        name = group.find(f"{SVG}title").text.split()[0]
        widths[name] += float(group.find(f"{SVG}rect").get("width")) + 1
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
    assert "absent" in page.text("#views .notice.empty")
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

    driver.resize()
    page = Page(driver, directory / "x.html")
    assert page.names() >= {*AWKWARD_THREADS.values(), SHOWN_FUNCTION}
    assert page.box("all")["amount"] == total and page.text("#title") == title
    assert page.hover(SHOWN_FUNCTION).startswith(f"{SHOWN_FUNCTION} User · {program}")
    page.click_box(SHOWN_FUNCTION)
    page.press("2")
    assert page.texts(".name")[0] == page.text("#status-name") == SHOWN_FUNCTION
    assert not page.evaluate("return document.querySelector('img')")
    driver.resize(760, 800)
    page.wait_for("#status-figures", "Total")
    assert page.is_on_screen("#status-figures"), "the name is long"

    tags = {element.tag for element in ElementTree.parse(directory / "x.svg").iter()}
    assert tags == {SVG + tag for tag in ("svg", "g", "title", "rect", "text")}
    names = {title.rsplit(" (", 1)[0] for title in svg_titles(directory / "x.svg")}
    assert names >= {SHOWN_FUNCTION} | {
        shown.replace("\uffff", "\ufffd") for shown in AWKWARD_THREADS.values()
    }
