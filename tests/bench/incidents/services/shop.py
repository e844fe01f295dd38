"""A small WSGI service, with a path for each way in which it can go wrong."""

import gc
import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The next release adds a rule for each region to the tax.
TAX_RULES = 14 if Path("next-release").exists() else 1
PRICES = {f"item{i}": i % 97 + 0.5 for i in range(2500)}
catalog_lock = threading.Lock()
retained: list[object] = []


def read_catalog() -> dict[str, float]:
    with catalog_lock:
        return PRICES


def compute_tax(prices: dict[str, float]) -> float:
    tax = 0.0
    for rule in range(TAX_RULES):
        for price in prices.values():
            tax += round(price * (0.19 + rule / 100))
    return tax


def render_cart(prices: dict[str, float]) -> str:
    return json.dumps([f"{name.title()}: {price:.2f}" for name, price in prices.items()])[:200]


def show_cart() -> str:
    prices = read_catalog()
    return f"{render_cart(prices)} {compute_tax(prices)}"


def reload_catalog() -> None:
    with catalog_lock:
        time.sleep(2)


def open_sessions() -> None:
    gc.disable()
    retained.extend([[i]] for i in range(3_000_000))
    gc.collect()
    gc.enable()


def tidy_sessions() -> None:
    gc.collect()


def cache_thumbnails() -> None:
    for _ in range(1000):
        retained.append(b"x" * 2**20)
        time.sleep(0.002)


PATHS: dict[str, Callable[[], object]] = {
    "/cart": show_cart,
    "/reload": reload_catalog,
    "/open-sessions": open_sessions,
    "/close-sessions": retained.clear,
    "/tidy": tidy_sessions,
    "/thumbnails": cache_thumbnails,
}


def serve(environment: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    body = str(PATHS[environment["PATH_INFO"]]()).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
