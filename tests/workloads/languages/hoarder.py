"""A service that keeps what one function makes, and drops what another does."""

import sys
import time

ORDERS = []


def remember_order():
    ORDERS.append(b"x" * 65536 + b"y")


def render_page():
    return len(b"z" * 8000)


def serve(requests, pause_s):
    for _ in range(requests):
        render_page()
        for _ in range(16):
            remember_order()
        time.sleep(pause_s)


print("ready", flush=True)
for line in sys.stdin:
    serve(int(line.split()[0]), float(line.split()[1]))
    print("served", flush=True)
