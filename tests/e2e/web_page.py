"""The page in a browser, used as a reader would: with the pointer and the keys."""

import contextlib
import signal
import subprocess

import pytest

import browsers
from harness import BUILD, PATIENCE_S, wait_until

# As WebDriver spells them.
BACKSPACE, TAB, ENTER, SHIFT, ESCAPE = "\ue003", "\ue004", "\ue007", "\ue008", "\ue00c"
END, LEFT, UP, RIGHT, DOWN = "\ue010", "\ue012", "\ue013", "\ue014", "\ue015"

SETTLE = "while (!(window.app && app.isSettled)) await new Promise(done => setTimeout(done, 10));"
# A canvas has no elements to find, so the page is asked where it has drawn its boxes.
BOXES = """
const graph = args[0] === "flame" ? app.details.tabs.flame.graph : app.details.tabs.calls[args[0]];
const {left, top} = graph.extent.getBoundingClientRect(), {view, side} = graph.options;
return graph.rows.flat().map(({box, x, width}) => ({
  name: view.choice.profile.frames[box.frame].name, depth: box.depth, amount: box.amounts[side],
  width, x: Math.round(left + x + width / 2), y: Math.round(top + graph.topOf(box.depth) + 9),
  right: Math.round(left + x + width)}));
"""
PIXEL = """
const canvas = document.querySelector(args[0]), {left, top} = canvas.getBoundingClientRect();
return [...canvas.getContext("2d").getImageData(args[1] - left, args[2] - top, 1, 1).data];
"""
SHOWN = """
const shown = [...document.querySelectorAll(args[0])].filter(own => own.getClientRects().length);
"""


@contextlib.contextmanager
def browser(name):
    if not browsers.is_installed(name):
        pytest.skip(f"{name} is not installed")
    with browsers.started(name) as started:
        yield started


class Server:
    """perfctl web. It must end cleanly on SIGINT when the block does."""

    def __init__(self, *arguments, environment=None):
        command = [BUILD / "perfctl", "web", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        self.address = self.process.stdout.readline().strip()
        assert self.address, "perfctl web did not start"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            assert self.process.wait(PATIENCE_S) == 0
        finally:
            self.process.kill()
            self.process.stdout.close()


class Page:
    """Whatever reads the page first waits until that has loaded and drawn all, unless `waits` is
    turned off."""

    def __init__(self, driver, address, waits=True):
        self.driver, self.waits = driver, waits
        driver.open(address if isinstance(address, str) else address.as_uri())

    def evaluate(self, body, *arguments):
        """It also fails if the page has met an exception."""
        check = "const failure = document.getElementById('failure').textContent;"
        check += "if (failure) throw new Error(failure);"
        settle = SETTLE.replace("while (", "while (document.getElementById('failure').hidden && ")
        return self.driver.evaluate(settle * self.waits + check + body, *arguments)

    def state(self, key):
        return self.evaluate("return app.state[args[0]]", key)

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.evaluate(SHOWN + "return shown.map(own => own.innerText)", selector)

    def text(self, selector):
        """With single spaces."""
        return " ".join(" ".join(self.texts(selector)).split())

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{selector} shows {text}")

    def area(self, selector, text=""):
        """Of the first that is shown and has the text."""
        find = "return shown.find(own => own.innerText.includes(args[1])).getBoundingClientRect()"
        return self.evaluate(SHOWN + find, selector, text)

    def is_on_screen(self, selector):
        left, right, top, bottom = map(self.area(selector).get, ["left", "right", "top", "bottom"])
        width, height = self.evaluate("return [innerWidth, innerHeight]")
        return 0 <= left < right <= width and 0 <= top < bottom <= height

    def boxes(self, graph="flame"):
        return self.evaluate(BOXES, graph)

    def names(self, graph="flame"):
        return {box["name"] for box in self.boxes(graph)}

    def box(self, name, graph="flame"):
        """The widest of that name."""
        named = [box for box in self.boxes(graph) if box["name"] == name]
        return max(named, key=lambda box: box["width"])

    def pixel(self, selector, x, y):
        return self.evaluate(PIXEL, selector, x, y)

    def colour(self, name):
        """From above the label, and within an outline."""
        box = self.box(name)
        return self.pixel("#flame canvas", box["x"], box["y"] - 7)[:3]

    def act(self, *steps, kind="mouse"):
        """Each step is a point to move to, "down" or "up"."""
        actions = [
            {"type": f"pointer{step.title()}", "button": 0}
            if isinstance(step, str)
            else {"type": "pointerMove", "x": round(step[0]), "y": round(step[1]), "duration": 0}
            for step in steps
        ]
        source = {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}}
        self.driver.command("PerformActions", actions=[{**source, "actions": actions}])

    def hover(self, name):
        """Returns the tooltip."""
        box = self.box(name)
        self.act((box["x"] - 1, box["y"]), (box["x"], box["y"]))
        return self.text("#tooltip")

    def click_box(self, name, graph="flame", kind="mouse"):
        box = self.box(name, graph)
        self.act((box["x"], box["y"]), "down", "up", kind=kind)

    def click(self, selector, text=""):
        area = self.area(selector, text)
        self.act((area["x"] + area["width"] / 2, area["y"] + area["height"] / 2), "down", "up")

    def point_at(self, usec, canvas="#axis", height=0.7):
        area = self.area(canvas)
        x = self.evaluate("return app.timePanel.axis.scale.x(args[0])", usec)
        return area["x"] + x, area["y"] + height * area["height"]

    def drag(self, from_usec, to_usec, canvas="#axis"):
        start, end = self.point_at(from_usec, canvas), self.point_at(to_usec, canvas)
        self.act(start, "down", end, "up")

    def spans(self):
        return self.evaluate("return app.spans")

    @contextlib.contextmanager
    def holding(self, key):
        self.send_keys([{"type": "keyDown", "value": key}])
        yield
        self.send_keys([{"type": "keyUp", "value": key}])

    def send_keys(self, actions):
        source = {"type": "key", "id": "keys", "actions": actions}
        self.driver.command("PerformActions", actions=[source])

    def press(self, *texts):
        self.evaluate("")
        ways = "keyDown", "keyUp"
        self.send_keys([{"type": way, "value": key} for key in "".join(texts) for way in ways])

    def tab_to(self, selector):
        for _ in range(40):
            if self.evaluate("return document.activeElement.matches(args[0])", selector):
                return
            self.press(TAB)
        raise AssertionError(f"Tab does not reach {selector}")
