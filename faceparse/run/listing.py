"""Go through a job's files in the background, and pass on in windows those that are to be done."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future

from faceparse.errors import FaceparseError
from faceparse.media.suffixes import likely_a_still
from faceparse.run.units import cost_s
from faceparse.storage.store import OUTAGE, Item

WINDOW_FILES = 20_000
WINDOW_S = 2.0
WORKER_START_S = 0.5
LONG_S = 0.25  # dearer files go first; the rest keep their order, so that a folder's photos share parts


class Listing:
    def __init__(self, items: Iterable[Item | None], stall_s: float) -> None:
        """A None among the items is a file that needs nothing."""
        self.windows: deque[list[Item]] = deque()
        self.news = threading.Event()  # set at the first window, or at the end
        self.seen, self._stall_s, self._alive_at, self._stopping = 0, stall_s, time.monotonic(), False
        self._end: Future[None] = Future()
        threading.Thread(target=self._run, args=[items], name="listing", daemon=True).start()

    def stop(self) -> None:
        self._stopping = True

    @property
    def finished(self) -> bool:
        """Raises what stopped the listing."""
        if OUTAGE.lasts:
            self._alive_at = time.monotonic()
        if not self._end.done() and time.monotonic() - self._alive_at > self._stall_s:
            raise FaceparseError(f"listing the inputs has made no progress in {self._stall_s:g} s")
        return self._end.done() and self._end.result() is None

    def useful_workers(self) -> int:
        """A few photos are done before a second worker would have started."""
        items = [item for window in list(self.windows) for item in window]
        if not self.finished or not all(likely_a_still(item.source) for item in items):
            return sys.maxsize
        return 1 + int(sum(map(cost_s, items)) / WORKER_START_S)

    def _run(self, items: Iterable[Item | None]) -> None:
        try:
            window: list[Item] = []
            due = time.monotonic() + WINDOW_S
            for item in items:
                if self._stopping:
                    return
                self.seen, self._alive_at = self.seen + 1, time.monotonic()
                window += [item] if item else []
                if len(window) >= WINDOW_FILES or (window and self._alive_at > due):
                    self._hand_over(window)
                    self.news.set()
                    window, due = [], self._alive_at + WINDOW_S
            self._hand_over(window)
            self._end.set_result(None)
        except BaseException as error:
            self._end.set_exception(error)
        self.news.set()

    def _hand_over(self, window: list[Item]) -> None:
        if window:
            self.windows.append(sorted(window, key=lambda item: -max(cost_s(item), LONG_S)))
