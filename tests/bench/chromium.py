"""Chromium without a window or a network, for the tests and the benchmark of flame graphs."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver
from selenium.webdriver.remote.command import Command

BROWSER, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
).split()


@contextlib.contextmanager
def started() -> Iterator[WebDriver]:
    options = Options()
    options.binary_location = str(BROWSER)
    # Chromium refuses to start its sandbox as root.
    options.arguments.extend(FLAGS + ["--no-sandbox"] * (os.geteuid() == 0))
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = WebDriver(service=Service(str(DRIVER)), options=options)
    try:
        yield driver
    finally:
        driver.quit()


def evaluate(driver: WebDriver, script: str, *arguments: float) -> float:
    """The number that a script returns."""
    command = {"script": script, "args": list(arguments)}
    return float(driver.execute(Command.W3C_EXECUTE_SCRIPT, command)["value"])
