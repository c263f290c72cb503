"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import pytest

from support.cluster import STOP_TIMEOUT, TIMEOUT, wait_until

_RULES = "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
ALONE = ("--no-sandbox", "--no-proxy-server", "--disable-background-networking", _RULES)


def chromium() -> str:
    """The program. Skips the test if there is none."""
    return shutil.which("chromium-headless-shell") or pytest.skip(
        "There is no Chromium, which Ubuntu lacks."
    )


class Tab:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self._commands, self._answers = process.stdin, process.stdout
        self._unread = b""
        self._count = 0
        self._events: list[Any] = []
        self._address: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._address = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Runtime", "Log", "Page"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **params: object) -> Any:
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._address}
        self._commands.write(json.dumps(command).encode() + b"\0")
        self._commands.flush()
        deadline = time.monotonic() + TIMEOUT
        while (message := self._receive(deadline)).get("id") != self._count:
            self._events.append(message)
        assert "error" not in message, f"{method}: {message}"
        return message["result"]

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)
        self.wait_for("document.readyState == 'complete'")

    @contextlib.contextmanager
    def reloading(self) -> Iterator[None]:
        """Round whatever makes the page load anew, since a script may fail while it does."""
        loads = len(self._loads())
        yield
        deadline = time.monotonic() + STOP_TIMEOUT
        while len(self._loads()) == loads:
            self._events.append(self._receive(deadline))

    def evaluate(self, expression: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector: str) -> Any:
        """Of the elements that match and are shown."""
        every = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{every}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def wait_for(self, expression: str) -> None:
        wait_until(lambda: self.evaluate(expression), lambda: self._never(expression))

    def wait_for_text(self, selector: str, part: str = "") -> None:
        wait_until(
            lambda: any(part in text for text in self.texts(selector)),
            lambda: self._never(f"{part!r} in {selector}"),
        )

    def click(self, selector: str) -> None:
        """With the mouse, so that it fails for an element that is hidden or covered."""
        x, y = self.evaluate(
            f"""(element => {{
              element.scrollIntoView({{block: "nearest"}});
              const box = element.getBoundingClientRect();
              return [box.x + box.width / 2, box.y + box.height / 2];
            }})(document.querySelector({json.dumps(selector)}))"""
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def enter(self, selector: str, text: str) -> None:
        """Types into a field, and presses Enter."""
        self.click(selector)
        self.call("Input.insertText", text=text)
        key = {"key": "Enter", "windowsVirtualKeyCode": 13}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r", **key)
        self.call("Input.dispatchKeyEvent", type="keyUp", **key)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def requests(self) -> list[Any]:
        """All that the page has begun, with `url`, `method` and `postData`."""
        return [event["request"] for event in self._heard("Network.requestWillBeSent")]

    def complaints(self) -> list[Any]:
        """Uncaught exceptions, and whatever else the browser logged but for failed requests."""
        logged = [event["entry"] for event in self._heard("Log.entryAdded")]
        errors = [e for e in logged if e["level"] == "error" and e["source"] != "network"]
        return errors + self._heard("Runtime.exceptionThrown")

    def _heard(self, method: str) -> list[Any]:
        self.evaluate("0")  # Events are read while an answer is awaited.
        return [event["params"] for event in self._events if event.get("method") == method]

    def _loads(self) -> list[Any]:
        return [event for event in self._events if event.get("method") == "Page.loadEventFired"]

    def _never(self, what: str) -> str:
        shown = self.evaluate("document.body?.innerText")
        return f"The page never had {what}.\n{self.complaints()}\n{shown}"

    def _receive(self, deadline: float) -> Any:
        while b"\0" not in self._unread:
            left = max(0.0, deadline - time.monotonic())
            assert select.select([self._answers], [], [], left)[0], "Chromium does not answer."
            more = os.read(self._answers.fileno(), 1 << 20)
            assert more, "Chromium has ended."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextlib.contextmanager
def open_tab() -> Iterator[Tab]:
    # Chromium reads commands from descriptor 3, and answers on 4.
    piped = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "-", chromium())
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            [*piped, *ALONE, "--remote-debugging-pipe", f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(STOP_TIMEOUT)
