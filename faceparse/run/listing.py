"""Hold the inputs against the index, in the background, and pass on what is missing or has changed."""

import sys
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import Future

from faceparse.index.ledger import Entry, Ledger
from faceparse.index.store import Item
from faceparse.run.discovery import Inputs
from faceparse.run.units import cost_s, looks_like_still

WINDOW_FILES = 20_000
WINDOW_S = 2.0
WORKER_START_S = 0.5
LONG_S = 0.25  # dearer files go first; the rest keep their order, so that a folder's photos share parts


class Listing:
    def __init__(self, inputs: Inputs) -> None:
        self.windows: deque[list[Item]] = deque()  # of files to index, whose old rows are gone
        self.unchanged: Counter[str] = Counter()  # by status
        self.news = threading.Event()  # set at the first window, or at the end
        self._inputs, self._stopping = inputs, False
        self._end: Future[None] = Future()
        self._thread: threading.Thread | None = None

    def start(self, ledger: Ledger) -> None:
        def run() -> None:
            try:
                self._list(ledger)
                self._end.set_result(None)
            except BaseException as error:
                self._end.set_exception(error)
            self.news.set()

        self._thread = threading.Thread(target=run, name="listing", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        if self._thread:
            self._thread.join()

    @property
    def finished(self) -> bool:
        """Raises what stopped the listing."""
        return self._end.done() and self._end.result() is None

    def useful_workers(self) -> int:
        """A few photos are done before a second worker would have started."""
        items = [item for window in list(self.windows) for item in window]
        if not self.finished or not all(map(looks_like_still, items)):
            return sys.maxsize
        return 1 + int(sum(map(cost_s, items)) / WORKER_START_S)

    def _list(self, ledger: Ledger) -> None:
        known: dict[str, Entry | None] = dict(ledger.entries())  # None once met in this listing
        stale: dict[str, set[str]] = defaultdict(set)
        for source, entry in list(known.items()):
            if entry and entry.retry and self._inputs.covers(source):
                stale[entry.part_id].add(source)
                del known[source]

        window: list[Item] = []
        due = time.monotonic() + WINDOW_S
        for item in self._inputs:
            if self._stopping:
                return
            if item.source in known and known[item.source] is None:
                continue
            entry, known[item.source] = known.get(item.source), None
            # A file that is out of reach today keeps its rows.
            if entry and (
                item.error or (max(item.size, 0), item.stamp, False) == (entry.size, entry.stamp, entry.retry)
            ):
                self.unchanged[entry.status] += 1
            else:
                window.append(item)
                if entry:
                    stale[entry.part_id].add(item.source)
            if len(window) >= WINDOW_FILES or (window and time.monotonic() > due):
                self._hand_over(window, stale, ledger)
                self.news.set()
                window, due = [], time.monotonic() + WINDOW_S
        self._hand_over(window, stale, ledger)

    def _hand_over(self, window: list[Item], stale: dict[str, set[str]], ledger: Ledger) -> None:
        while stale:
            if self._stopping:
                return
            ledger.evict(*stale.popitem())
        if window:
            self.windows.append(sorted(window, key=lambda item: -max(cost_s(item), LONG_S)))
