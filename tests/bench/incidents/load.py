"""Clients that send one request again and again, at random intervals."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from .clients import Client

CONNECTIONS = 4


class Load:
    """It may be paused, or given another request or rate, while it runs."""

    def __init__(self, connect: Callable[[], Client], request: str, rate_hz: float) -> None:
        self.connect, self.request, self.rate_hz = connect, request, rate_hz
        self.is_paused = False
        self.ended = threading.Event()

    def send_until_ended(self, seed: int) -> None:
        intervals = random.Random(seed)
        while not self.ended.wait(0.05):
            with contextlib.suppress(OSError), contextlib.closing(self.connect()) as client:
                while not self.ended.wait(intervals.expovariate(self.rate_hz / CONNECTIONS)):
                    if not self.is_paused:
                        client.ask(self.request)

    @contextlib.contextmanager
    def running(self, seeds: random.Random) -> Iterator[None]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            senders = [
                pool.submit(self.send_until_ended, seeds.getrandbits(32))
                for _ in range(CONNECTIONS)
            ]
            try:
                yield
            finally:
                self.ended.set()
            for sender in senders:
                sender.result()
