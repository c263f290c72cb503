"""Clients that keep a server busy, and notice any token that is lost, repeated or changed."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from support import web
from support.cluster import Server, wait_until

STREAMS = 16
TOKENS = 40


class Streams:
    """Each asks its question again and again, so all are open at any fault."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._over = threading.Event()
        self._running: list[Future[None]] = []
        self.arrivals: list[float] = []  # Of every token, by the monotonic clock.
        self.completed = [0] * STREAMS

    @contextlib.contextmanager
    def running(self, enter_network: Callable[[], object] | None = None) -> Iterator[None]:
        """Each thread first calls `enter_network`."""
        with ThreadPoolExecutor(STREAMS, initializer=enter_network) as pool:
            wanted = list(pool.map(self._ask, range(STREAMS)))
            self._running = [pool.submit(self._keep_asking, *each) for each in enumerate(wanted)]
            try:
                yield
            except BaseException:
                self._server.process.stop(
                    signal.SIGKILL
                )  # Otherwise the streams would wait for a ring.
                raise
            finally:
                self._over.set()
            for stream in self._running:
                stream.result()

    def wait_for_answers(self) -> None:
        """Until each stream has ended the answer that it is in."""
        before = list(self.completed)

        def all_ended() -> bool:
            for stream in self._running:
                if stream.done():
                    stream.result()
            return all(now > then for now, then in zip(self.completed, before, strict=True))

        wait_until(all_ended, lambda: self._server.process.stderr[-4000:])

    def first_token_after(self, moment: float) -> float:
        wait_until(lambda: self.arrivals[-1] > moment, lambda: self._server.process.stderr[-4000:])
        return min(arrival for arrival in self.arrivals if arrival > moment)

    def _ask(self, seed: int) -> list[int]:
        body = {
            "prompt": [5 + seed] * 20,
            "seed": seed,
            "max_tokens": TOKENS,
            "frequency_penalty": 1,
        }
        flags = dict.fromkeys(("stream", "ignore_eos", "return_token_ids"), True)
        tokens = []
        with web.send(self._server.http_port, "/v1/completions", body | flags) as response:
            for event in web.events(response):
                assert "choices" in event, event
                tokens += event["choices"][0]["token_ids"]
                self.arrivals.append(time.monotonic())
        assert len(tokens) == TOKENS
        return tokens

    def _keep_asking(self, seed: int, wanted: list[int]) -> None:
        while not self._over.is_set():
            assert self._ask(seed) == wanted
            self.completed[seed] += 1
