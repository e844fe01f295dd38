"""A flame graph in Chromium, used as a reader would: with the pointer and the keys."""

import contextlib

import pytest

from harness import wait_until

pytest.importorskip("selenium", reason="python3-selenium is not installed")

import chromium  # noqa: E402
from selenium.webdriver import ActionChains  # noqa: E402
from selenium.webdriver.common.actions.action_builder import ActionBuilder  # noqa: E402

# A canvas has no elements to find, so the page is asked where it has drawn its boxes.
BOXES = """
const {left, top} = page.graph.canvas.getBoundingClientRect();
return page.graph.rows.flat().map(({box, x, width}) => ({
  name: page.profile.frames[box.frame].name, depth: box.depth, amount: page.amount(box), width,
  x: Math.round(left + x + width / 2), y: Math.round(top + (box.depth + 0.5) * ROW_HEIGHT)}));
"""
PIXEL = """
const [canvas, x, y] = arguments, {left, top} = canvas.getBoundingClientRect();
return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data.slice(0, 3)];
"""


@contextlib.contextmanager
def browser():
    if not (chromium.BROWSER and chromium.DRIVER):
        pytest.skip("chromium and chromium-driver are not installed")
    with chromium.started() as driver:
        yield driver


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        driver.get(path.as_uri())
        assert not self.errors()

    def errors(self):
        """Exceptions, and whatever the page has tried to fetch."""
        return [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def element(self, name):
        wait_until(lambda: self.driver.execute_script("return !page.stale.size"), "it is drawn")
        return self.driver.find_element("id", name)

    def text(self, name):
        return self.element(name).get_property("textContent")

    def boxes(self):
        self.element("graph")
        return self.driver.execute_script(BOXES)

    def names(self):
        return {box["name"] for box in self.boxes()}

    def box(self, name):
        """The widest of that name."""
        return max((box for box in self.boxes() if box["name"] == name), key=lambda b: b["width"])

    def pixel(self, canvas, x, y):
        return self.driver.execute_script(PIXEL, self.element(canvas), x, y)

    def colour(self, name):
        """From above the label."""
        box = self.box(name)
        return self.pixel("graph", box["x"], box["y"] - 7)

    @contextlib.contextmanager
    def pointer(self):
        actions = ActionBuilder(self.driver, duration=0)
        yield actions.pointer_action
        actions.perform()

    def hover(self, name):
        box = self.box(name)
        with self.pointer() as pointer:
            pointer.move_to_location(box["x"], box["y"])
        return self.element("tooltip").text

    def click(self, name):
        self.hover(name)
        with self.pointer() as pointer:
            pointer.click()

    def strip_point(self, share):
        area = self.element("strip").rect
        return round(area["x"] + share * (area["width"] - 1)), round(area["y"] + area["height"] / 2)

    def drag(self, from_share, to_share):
        start, end = self.strip_point(from_share), self.strip_point(to_share)
        with self.pointer() as pointer:
            pointer.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
