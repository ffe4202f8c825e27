"""Rate and time left: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from faceparse.run.plan import Plan
from faceparse.run.summary import Summary, counted
from faceparse.run.units import Beat

LOG_EVERY_S = 10.0


class Report(NamedTuple):
    files_done: int
    files_found: int
    share: float
    frames_per_s: float
    seconds_left: float | None  # None until the listing is complete and work has begun
    workers: int

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", {timedelta(seconds=round(self.seconds_left))} left"
        return (
            f"{self.share:.0%}, {self.files_done:,} of {counted(self.files_found, 'file')}, "
            f"{self.frames_per_s:,.0f} frames/s on {counted(self.workers, 'worker')}{left}"
        )


class Meter:
    def __init__(self, plan: Plan, summary: Summary) -> None:
        self._plan, self._summary = plan, summary
        self._began: float | None = None

    def read(self, running: list[Beat]) -> Report:
        plan, now = self._plan, time.monotonic()
        done_s = plan.done_s + sum(beat.cost_s for beat in running)
        frames = self._summary.frames + sum(beat.frames for beat in running)
        if self._began is None or not frames:
            self._began = now
        elapsed = now - self._began
        share = min(done_s / plan.cost_s, 1) if plan.cost_s > 0 else 0.0
        return Report(
            self._summary.indexed.total() + sum(beat.files for beat in running),
            plan.found,
            share,
            frames / elapsed if elapsed else 0.0,
            elapsed * (1 - share) / share if plan.listed and share > 0 and elapsed else None,
            len(running),
        )


@contextmanager
def display(wanted: bool) -> Iterator[Callable[[Report], None]]:
    if wanted and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        with Progress(
            BarColumn(24), "{task.description}", console=Console(stderr=True), transient=True, auto_refresh=False
        ) as bar:
            task = bar.add_task("starting", total=1)
            yield lambda report: bar.update(task, completed=report.share, description=str(report), refresh=True)
        return
    due = time.monotonic() + LOG_EVERY_S / 5

    def log(report: Report) -> None:
        nonlocal due
        if wanted and time.monotonic() >= due:
            due = time.monotonic() + LOG_EVERY_S
            print(report, file=sys.stderr, flush=True)

    yield log
