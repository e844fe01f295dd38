"""Chromium and Firefox without a window or a network, for the page's tests and benchmarks.

Both take the commands of WebDriver. Chromium gets them through chromedriver, over HTTP. Debian has
no such program for Firefox, so that gets them directly, over its own protocol Marionette.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr",)}
PATIENCE_S = 120
WIDTH, HEIGHT = 1280, 900
CHROMIUM_FLAGS = [
    *"--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-sync "
    "--disable-background-networking --disable-component-update --disable-dev-shm-usage".split(),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--force-prefers-reduced-motion",
    "--disable-features=BackForwardCache,SpareRendererForSitePerProcess",
    f"--window-size={WIDTH},{HEIGHT}",
]
FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # A first start would otherwise spend time on pages and dialogs of its own.
    "browser.preonboarding.enabled": False,
    "termsofuse.bypassNotification": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "layout.frame_rate": 30,
    "ui.prefersReducedMotion": 1,
}
# Each command's name in Marionette, and its verb and path for chromedriver.
COMMANDS = {
    "Navigate": ("POST", "url"),
    "ExecuteAsyncScript": ("POST", "execute/async"),
    "PerformActions": ("POST", "actions"),
    "TakeScreenshot": ("GET", "screenshot"),
    "Back": ("POST", "back"),
    "Refresh": ("POST", "refresh"),
    "SetTimeouts": ("POST", "timeouts"),
}


class BrowserError(subprocess.SubprocessError):
    pass


class Browser:
    def command(self, name: str, /, **parameters: Any) -> Any:
        raise NotImplementedError

    def evaluate(self, body: str, *arguments: Any) -> Any:
        """Runs the body of an async function, whose arguments are `args`, as the page would."""
        script = f"""
            (async (...args) => {{{body}\n}})(...JSON.parse(arguments[0]))
                .then(value => ({{value}}), error => ({{error: `${{error}} ${{error.stack}}`}}))
                .then(JSON.stringify).then(arguments[1]);"""
        text = self.command("ExecuteAsyncScript", script=script, args=[json.dumps(arguments)])
        reply = json.loads(text)
        if "error" in reply:
            raise BrowserError(reply["error"])
        return reply.get("value")

    def open(self, address: str) -> None:
        """A new document, even if only the part after the # differs."""
        path, _, view = address.partition("#")
        query, deadline = f"?{time.monotonic_ns()}", time.monotonic() + PATIENCE_S
        self.command("Navigate", url=f"{path}{query}#{view}")
        # Firefox does not wait for an address with a #, and a script may meet the old document.
        script = "arguments[0](document.readyState === 'complete' && location.search)"
        while time.monotonic() < deadline:
            with contextlib.suppress(BrowserError):
                if self.command("ExecuteAsyncScript", script=script, args=[]) == query:
                    return
        raise BrowserError(f"{address} does not load")

    def screenshot(self) -> bytes:
        return base64.b64decode(self.command("TakeScreenshot", full=False))


class Chromium(Browser):
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2 * PATIENCE_S)
        # Chromium refuses to start its sandbox as root.
        flags = CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
        reply = self.request("POST", "/session", {"capabilities": {"alwaysMatch": options}})
        self.path = f"/session/{reply['sessionId']}"

    def request(self, verb: str, path: str, parameters: dict[str, Any]) -> Any:
        self.connection.request(verb, path, json.dumps(parameters) if verb == "POST" else None)
        response = self.connection.getresponse()
        value = json.load(response)["value"]
        if response.status != 200:
            raise BrowserError(value["message"])
        return value

    def command(self, name: str, /, **parameters: Any) -> Any:
        verb, path = COMMANDS[name]
        return self.request(verb, f"{self.path}/{path}", parameters)

    def resize(self, width: int = WIDTH, height: int = HEIGHT, scale: int = 1) -> None:
        """Of the page, which may be narrower than a window can be."""
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        command = {"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}
        self.request("POST", f"{self.path}/goog/cdp/execute", command)


class Firefox(Browser):
    def __init__(self, port: int) -> None:
        self.stream = socket.create_connection(("127.0.0.1", port), 2 * PATIENCE_S).makefile("rwb")
        self.receive()
        self.command("NewSession")

    def receive(self) -> Any:
        """A message is its length, a colon and JSON."""
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        if not length:
            raise BrowserError("Firefox has hung up")
        return json.loads(self.stream.read(int(length)))

    def command(self, name: str, /, **parameters: Any) -> Any:
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self.stream.write(b"%d:%b" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise BrowserError(error["message"])
        return (result or {}).get("value")


def is_installed(name: str) -> bool:
    return all(map(shutil.which, PROGRAMS[name]))


def wait_for_port(process: "subprocess.Popen[bytes]", path: Path, pattern: str) -> int:
    deadline = time.monotonic() + PATIENCE_S
    while not (found := path.exists() and re.search(pattern, path.read_text(errors="replace"))):
        if process.poll() is not None or time.monotonic() > deadline:
            raise BrowserError(f"{process.args!r} did not start")
        time.sleep(0.02)
    return int(found[1])


@contextlib.contextmanager
def started(name: str) -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(prefix="perfd-", ignore_cleanup_errors=True) as home:
        pairs = (json.dumps(pair)[1:-1] for pair in FIREFOX_PREFERENCES.items())
        Path(home, "user.js").write_text("".join(f"user_pref({pair});\n" for pair in pairs))
        command = ["chromedriver", "--port=0"]
        if name == "firefox":
            command = ["firefox-esr", "--headless", "--marionette", "--profile", home]
        environment = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home}
        environment |= {"MOZ_HEADLESS_WIDTH": str(WIDTH), "MOZ_HEADLESS_HEIGHT": str(HEIGHT)}
        with open(log := Path(home, "log"), "wb") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, env=environment, start_new_session=True
            )
        try:
            browser: Browser
            if name == "firefox":
                announced = Path(home, "MarionetteActivePort")
                browser = Firefox(wait_for_port(process, announced, r"(\d+)"))
            else:
                browser = Chromium(wait_for_port(process, log, r"successfully on port (\d+)\."))
            browser.command("SetTimeouts", script=PATIENCE_S * 1000)
            yield browser
        finally:
            # The leader is reaped only now, so its id cannot have gone to another process group.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
