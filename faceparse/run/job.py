"""Run one stage over some files: resume, schedule, commit and report."""

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from faceparse.errors import FaceparseError
from faceparse.run.link import Link, already_connected, linked
from faceparse.run.listing import Listing
from faceparse.run.plan import Plan
from faceparse.run.progress import SHOW_EVERY_S, Display, Meter
from faceparse.run.scheduler import Scheduler
from faceparse.run.summary import Summary
from faceparse.run.units import Context, Merge, Outcome
from faceparse.settings import Settings
from faceparse.stages.stage import Stage
from faceparse.storage.store import OUTAGE, Item
from faceparse.tables.layout import PROGRESS, TRACEBACKS, new_id
from faceparse.tables.ledger import Change, Ledger
from faceparse.tables.pieces import read_results
from faceparse.tables.result import Result
from faceparse.wording import counted

STORE_PROGRESS_EVERY_S = 5.0
_MOST_TRACEBACKS = 20
_LEAST_LISTING_S = 60.0
_PASSED_ON = ("AWS_REQUEST_PAYER",)  # to a cluster's workers. Credentials are not: each node uses its own

Files = list[list[Result]]  # each as its shards in order


@dataclass
class Job:
    ledger: Ledger
    display: Display
    settings: Settings
    workers: int | None
    address: str | None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise FaceparseError("workers must be at least 1")
        self.address = self.address or os.environ.get("RAY_ADDRESS")
        self.address = None if self.address in ("", "local") else self.address

    def run(
        self,
        stage: Stage,
        items: Iterable[Item | None],
        summary: Summary,
        commit: Callable[[Files, Change], None],
        wanted: Callable[[list[Result]], bool] = lambda _: True,
        example: str | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """`commit` is given finished files and a change that adds their part. `wanted` may keep a file from that.

        `example` is an input that every node of a cluster must see. `meanwhile` is called while Ray starts.
        """
        started, layout = time.monotonic(), self.ledger.layout
        passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        context = Context(stage, layout, f"token-{new_id()}", passed_on)

        tracebacks: list[str] = []

        def finish(shards: list[Result]) -> bool:
            if shards[0].unwanted:
                return False
            summary.count(shards)
            tracebacks[:0] = [f"{one.item.source}\n{one.traceback}" for one in shards if one.traceback][:1]
            del tracebacks[_MOST_TRACEBACKS:]
            return wanted(shards)

        plan = Plan(finish, leftovers := self._leftovers(stage.key))
        with ExitStack() as running:
            listing = Listing(items, max(self.settings.stall_seconds, _LEAST_LISTING_S))
            running.callback(listing.stop)
            while not listing.news.wait(SHOW_EVERY_S) and not listing.finished:
                self.display.state = f"listing the inputs: {counted(listing.seen, 'file')} so far"
            if not listing.finished or listing.windows:
                running.callback(self._tidy, context.token)
                layout.write_json(layout.work(context.token), {})
                link = running.enter_context(linked(self.address, self.workers, listing.useful_workers()))
                link.send(pickle.dumps(context), example)
                meanwhile()
                summary.faces += self._drive(link, listing, plan, commit, {result.piece for result in leftovers})
        self.ledger.sweep()
        if tracebacks:
            with layout.store.writing(layout.work(TRACEBACKS)) as file:
                file.write("\n".join(tracebacks).encode(errors="backslashreplace"))
            summary.notes.append(
                f"faceparse did not expect some errors. Their tracebacks are in {layout.work(TRACEBACKS)}."
            )
        summary.frames, summary.seconds = plan.frames, time.monotonic() - started

    def _tidy(self, token: str) -> None:
        if not OUTAGE.lasts:
            with suppress(OSError, FaceparseError):
                self.ledger.layout.store.delete([self.ledger.layout.work(name) for name in (token, PROGRESS)])

    def _leftovers(self, key: str) -> list[Result]:
        """The shards that earlier jobs finished and did not commit. All else under _work goes."""
        layout, names = self.ledger.layout, set(self.ledger.layout.scratch())
        with ThreadPoolExecutor(8) as pool:
            pieces = [name for name in names if name.startswith("piece-")]
            found = pool.map(lambda name: read_results(layout, name, key), pieces)
            results = [
                result
                for results in found
                for result in results
                if not (result.retry or result.unwanted) and all(output["staged"] in names for output in result.outputs)
            ]
        needed = {name for result in results for name in (result.piece, *(each["staged"] for each in result.outputs))}
        self.ledger.sweep(needed.__contains__)
        return results

    def _drive(
        self,
        link: Link,
        listing: Listing,
        plan: Plan,
        commit: Callable[[Files, Change], None],
        inherited: set[str | None],
    ) -> int:
        """Returns the number of faces that were written."""
        layout, meter, faces = self.ledger.layout, Meter(plan), list[int]()
        merged: deque[tuple[Merge, Outcome]] = deque()

        def publish(batch: list[tuple[Merge, Outcome]]) -> None:
            """Parts that were staged while the last commit was under way share the next."""
            change, files = Change(), [shards for merge, _ in batch for shards in merge.files]
            for _, outcome in batch:
                assert outcome.staged
                change.add(outcome.staged)
                faces.append(outcome.faces)
            commit(files, change)
            pieces = {shard.piece for shards in files for shard in shards} - inherited  # those may feed another part
            layout.store.delete([layout.work(name) for name in pieces if name])

        elastic = already_connected() or self.address is not None
        scheduler = Scheduler(link, plan, lambda *done: merged.append(done), self.settings, self.workers, elastic)
        with ThreadPoolExecutor(1, "commit") as writer, closing(scheduler):
            writing: Future[None] = writer.submit(lambda: None)
            shown = stored = time.monotonic()
            while not (plan.empty and scheduler.idle):
                listed = listing.finished
                while listing.windows:
                    plan.add(listing.windows.popleft())
                plan.listed = listed
                scheduler.step()
                if (now := time.monotonic()) - shown >= SHOW_EVERY_S:
                    self.display.state, shown = meter.read(scheduler.running, scheduler.waiting_for), now
                    self.display.check()
                if writing.done() and writing.result() is None:
                    if merged:
                        writing = writer.submit(publish, [merged.popleft() for _ in range(len(merged))])
                    elif now - stored >= STORE_PROGRESS_EVERY_S and not isinstance(self.display.state, str):
                        content, stored = {"time": time.time(), **self.display.state._asdict()}, now
                        writing = writer.submit(layout.write_json, layout.work(PROGRESS), content)
            writing.result()
            if merged:
                publish(list(merged))
        return sum(faces)
