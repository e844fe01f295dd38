"""Works in known functions, with a pool that waits for work and a thread that waits for a lock."""

import queue
import sys
import threading
import time

JOBS = queue.Queue()
LEDGER = threading.Lock()


def add_prices():
    total = 0
    for price in range(20000):
        total += price
    return total


def checkout(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        add_prices()


def pool():
    while True:
        JOBS.get()


def book():
    with LEDGER:
        pass


LEDGER.acquire()
for target in (pool, book):
    threading.Thread(target=target, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    checkout(int(line))
    print("done", flush=True)
