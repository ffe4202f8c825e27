"""Rate, time left, and what the job is waiting for: a bar on a terminal, a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import NamedTuple

from faceparse.run.plan import Plan
from faceparse.run.units import Beat
from faceparse.storage.store import OUTAGE, failing_to
from faceparse.wording import counted

SHOW_EVERY_S, LOG_EVERY_S = 0.25, 10.0


class Report(NamedTuple):
    files_done: int
    files_found: int
    frames_per_s: float
    seconds_left: float | None  # None until the listing is complete and work has begun
    workers: int
    share: float = 0.0
    waiting_for: str | None = None

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", {timedelta(seconds=round(self.seconds_left))} left"
        return (
            f"{self.share:.0%}, {self.files_done:,} of {counted(self.files_found, 'file')}, "
            f"{self.frames_per_s:,.0f} frames a second on {counted(self.workers, 'worker')}"
            f"{f', waiting for {self.waiting_for}' if self.waiting_for else left}"
        )


class Meter:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._began = plan, time.monotonic()

    def read(self, running: list[Beat], waiting_for: str | None) -> Report:
        plan, now = self._plan, time.monotonic()
        done_s = plan.done_s + sum(beat.cost_s for beat in running)
        frames = plan.frames + sum(beat.frames for beat in running)
        if not frames:
            self._began = now
        elapsed = now - self._began
        share = min(done_s / plan.cost_s, 1) if plan.cost_s > 0 else 0.0
        return Report(
            plan.finished + sum(beat.files for beat in running),
            plan.found,
            frames / elapsed if elapsed else 0.0,
            elapsed * (1 - share) / share if plan.listed and share > 0 and elapsed else None,
            len(running),
            share,
            waiting_for,
        )


class Display:
    """Shows `state` from a thread of its own, so that no wait of the job's is silent."""

    def __init__(self) -> None:
        self.state: Report | str = "starting"
        self._failure: OSError | None = None
        self._ended = threading.Event()

    def check(self) -> None:
        with failing_to("write the log"):
            if self._failure:
                raise self._failure

    def _keep(self, show: Callable[[str, float], None], first_s: float, every_s: float) -> None:
        while not self._ended.wait(first_s):
            state, first_s = self.state, every_s
            try:
                show("waiting for the storage to answer" if OUTAGE.lasts else str(state), getattr(state, "share", 0))
            except OSError as error:
                self._failure = error


@contextmanager
def displaying(wanted: bool) -> Iterator[Display]:
    display = Display()
    if not wanted:
        yield display
        return
    with ExitStack() as stack:
        timing = LOG_EVERY_S / 5, LOG_EVERY_S

        def show(text: str, share: float) -> None:
            if bar:
                bar.update(task, completed=share, description=text, refresh=True)
            else:
                print(text, file=sys.stderr, flush=True)

        bar = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            bar = Progress(
                BarColumn(24), "{task.description}", console=Console(stderr=True), transient=True, auto_refresh=False
            )
            task, timing = stack.enter_context(bar).add_task("starting", total=1), (SHOW_EVERY_S, SHOW_EVERY_S)
        thread = threading.Thread(target=display._keep, args=(show, *timing), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(display._ended.set)
        yield display
    display.check()
