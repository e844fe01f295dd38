"""perfctl web in Chromium and Firefox, against a real daemon."""

import contextlib
import functools
import time
from types import SimpleNamespace

import pytest

from harness import ROOT, Daemon, Workload, now_usec, wait_until
from web_page import DOWN, ENTER, ESCAPE, RIGHT, SHIFT, UP, Page, Server, browser

# The two lines of the loop in which the workload burns its time.
GUILTY = "for (int i = 0; i < 200000; i++)", '__asm__ volatile("");'

# Both take the same events, so what does not depend on the browser is tried in one.
in_one_browser = pytest.mark.parametrize("driver", ["chromium"], indirect=True)


@pytest.fixture(scope="module")
def drivers():
    """Each starts when it is first needed."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(browser(name)))


def pytest_generate_tests(metafunc):
    if not metafunc.definition.get_closest_marker("parametrize"):
        metafunc.parametrize("driver", ["chromium", "firefox"], indirect=True)


@pytest.fixture
def driver(drivers, request):
    return drivers(request.param)


@pytest.fixture(scope="module")
def shop(shared_daemon):
    """Light work with one burst in it, and later a restart of the daemon."""

    def work_lightly(rounds):
        for _ in range(rounds):
            puppet.ask("first", 1)
            time.sleep(0.04)

    daemon = shared_daemon
    with Workload("puppet") as puppet:
        daemon.attach(puppet, "--name", "shop", frequency_hz=999)
        work_lightly(30)
        began = now_usec()
        puppet.ask("second", 400)
        ended = now_usec()
        work_lightly(30)
        daemon.stop()
        daemon.start()
        work_lightly(3)
        daemon.perfctl("stop", "shop")
    gap = daemon.call("Report", session="shop")["quality"]["gaps"][0]
    sources = "--source-dir", ROOT / "tests/workloads"
    with Server("shop", *sources, environment=daemon.environment) as server:
        yield SimpleNamespace(
            address=server.address, began=began, ended=ended, gap=gap, pid=puppet.pid
        )


def total_of(daemon, span, **filters):
    reply = daemon.call("Report", session="shop", since_usec=span[0], until_usec=span[1], **filters)
    return reply["events"][0]["total"]


def assert_shows_guilty_line(page):
    (line,) = page.texts("#lines [aria-selected] .text")
    assert line.strip() in GUILTY
    assert float(page.texts("#lines [aria-selected] .share")[0].rstrip("%")) > 30
    assert page.text("#instructions [aria-selected] .text")


def test_the_mouse_goes_from_the_front_page_to_the_guilty_line(driver, shop, shared_daemon):
    page = Page(driver, shop.address)
    assert "puppet" in page.text("#services") and "CPUs" in page.text("#services")
    page.click("#findings button", "_second")
    (span,) = page.spans()
    assert shop.began < sum(span) / 2 < shop.ended and "_second" in page.text("#finding")
    assert page.box("all")["amount"] == total_of(shared_daemon, span, pids=[shop.pid])
    page.click_box("spin_second")
    page.click("#show-source")
    assert_shows_guilty_line(page)

    driver.command("Refresh")
    assert_shows_guilty_line(page)
    for _ in "source", "zoom", "finding":
        driver.command("Back")
    page.wait_for("#findings", "_second")


def test_the_keys_go_from_the_front_page_to_the_guilty_line(driver, shop):
    page = Page(driver, shop.address)
    place = next(at for at, text in enumerate(page.texts("#findings button")) if "_second" in text)
    page.tab_to(f"#findings li:nth-child({place + 1}) button")
    page.press(ENTER)
    if page.text("#status-name") == "run_second":
        page.press(DOWN)
    assert page.text("#status-name") == "spin_second"
    page.press("s")
    assert_shows_guilty_line(page)
    hottest = page.text("#lines [aria-selected]")
    page.press(DOWN)
    assert page.text("#lines [aria-selected]") != hottest
    page.press("j", "kkk")
    assert page.text("#lines [aria-selected]") == hottest


def test_a_gap_and_a_filter_that_matches_nothing_say_so(driver, shop):
    since, until, cause = shop.gap["since_usec"], shop.gap["until_usec"], shop.gap["cause"]
    page = Page(driver, f"{shop.address}#page=profile&span={since + 1}_{until - 1}")
    assert cause in page.text("#views .notice")
    page.act(page.point_at((since + until) / 2))
    assert f"Not recorded: {cause}" in page.text("#tooltip")

    page = Page(driver, f"{shop.address}#page=profile&pid=1")
    assert str(shop.pid) in page.text("#views .notice.empty")
    page.click("#filter-chips button")
    assert "spin_second" in page.names()
    page.click("#measures button", "Wall time")
    assert "--off-cpu" in page.text("#views .notice.empty")


def test_it_says_that_it_is_loading_until_the_daemon_answers(driver, shop, shared_daemon):
    page = Page(driver, shop.address)
    area = page.area(".service button", "puppet")
    page.waits = False
    with shared_daemon.paused():
        page.act((area["x"] + 20, area["y"] + 20), "down", "up")
        page.wait_for("#views .notice.loading", "Reading")
        assert page.text("#axis-holder .notice.loading") and page.texts(".loading #progress")
    page.waits = True
    assert "spin_second" in page.names() and not page.texts(".notice")


def test_a_query_that_fails_says_why_and_can_be_tried_again(driver, shop, shared_daemon, directory):
    path = directory / "shop.perfd"
    shared_daemon.perfctl("snapshot", "shop", "-o", path)
    with Server("-i", path) as server:
        page = Page(driver, server.address)
        assert "_second" in page.text("#findings")
        path.rename(directory / "away")
        page.click("header button", "Profile")
        assert "No such file" in page.text("#views .notice.failed")
        (directory / "away").rename(path)
        page.click("#views .notice button")
        assert "spin_second" in page.names()


def test_it_starts_empty_follows_the_present_and_outlasts_the_daemon(driver, directory, puppet):
    with Daemon(directory) as daemon, Server(environment=daemon.environment) as server:
        page = Page(driver, f"{server.address}#page=profile&follow=1&last=60&tab=functions")
        assert "Nothing has been recorded" in page.text("#nothing")
        daemon.attach(puppet)
        puppet.ask("first", 30)
        page.wait_for("#functions-tab", "spin_first")
        daemon.stop()
        page.wait_for("#connection", "perfd")
        daemon.start()
        puppet.ask("second", 30)
        page.wait_for("#functions-tab", "spin_second")
        assert not page.texts("#connection")
        server.stop()
        page.wait_for("#connection", "perfctl web does not answer")


@in_one_browser
def test_spans_are_dragged_adjusted_and_compared(driver, shop, shared_daemon):
    page = Page(driver, f"{shop.address}#page=profile")
    start, end = page.evaluate("return app.model.range")
    page.drag(start, shop.began - 500_000)
    (span,) = page.spans()
    assert page.box("all")["amount"] == total_of(shared_daemon, span)
    assert "spin_second" not in page.names()
    page.drag(span[1], shop.ended)
    assert page.spans()[0][0] == span[0] and "spin_second" in page.names()
    page.drag(start, shop.began)
    with page.holding(SHIFT):
        page.drag(start, shop.began - 200_000)
    assert "▲ new spin_second" in page.text("#changes")

    # These are no whole slices, so the daemon compares them.
    spans = [start + 1, shop.began - 1], [shop.began + 1, shop.ended]
    before, after = ("_".join(map(str, span)) for span in spans)
    page = Page(driver, f"{shop.address}#page=profile&before={before}&span={after}")
    assert "▲ new spin_second" in page.text("#changes")
    assert page.box("all")["amount"] == total_of(shared_daemon, spans[1])
    page.press("x", "+" * 20)
    start, end = page.evaluate("return app.model.range")
    assert end - start == 20_000


@in_one_browser
def test_the_heat_map_chooses_20_ms(driver, shop, shared_daemon):
    page = Page(driver, f"{shop.address}#page=profile&heat=1")
    cells = shared_daemon.call("Breakdown", session="shop", interval_ns=20 * 10**6)
    totals = cells["whole"]["totals"]
    since = cells["origin_usec"] + 20_000 * totals.index(max(totals))
    point = page.point_at(since + 10_000, "#heat", 1 - (since % 10**6 + 10_000) / 10**6)
    red, _, blue, opacity = page.pixel("#heat", *point)
    assert opacity and red > blue
    page.act(point, "down", "up")
    assert page.spans() == [[since, since + 20_000]] and page.box("all")["amount"] == max(totals)


@in_one_browser
@pytest.mark.source("bpf")
def test_a_lane_says_who_woke_its_thread_and_the_filter_offers_threads(driver, daemon, launch):
    holders = launch("holders")
    daemon.attach(holders, "--off-cpu")
    holders.ask("rounds", 2, 50)
    daemon.perfctl("stop")
    with Server(environment=daemon.environment) as server:
        page = Page(driver, f"{server.address}#page=profile&lanes=1&measure=wakers")
        lanes = page.evaluate("return app.timePanel.lanes.threads")
        lane, wait = next(
            (lane, at)
            for lane, thread in enumerate(lanes)
            for at, wait in enumerate(thread["waits"])
            if wait["waker"].startswith("indexer") and "mutex_lock" in wait.get("call", "")
        )
        page.tab_to("#lanes")
        page.press(UP * len(lanes), DOWN * lane)
        page.wait_for("#tooltip", f"holders {holders.pid} ")
        page.press(RIGHT * (wait + (lanes[lane]["waits"][0]["first_column"] > 0)))
        assert "Woken by indexer" in page.text("#tooltip")
        page.press(ENTER)
        assert "[woken by]" in page.names()

        page.press("0", "p")
        wait_until(lambda: "indexer" in page.text("#by-thread"), "it offers the threads")
        page.tab_to("#by-thread")
        page.press("ind", ESCAPE)
        assert {box["name"] for box in page.boxes() if box["depth"] == 1} <= {"indexer", "holders"}
        assert page.texts("#lane-names span") == ["indexer"]
