"""The index job, from inputs to summary."""

import os
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.metadata import version

from faceparse.errors import FaceparseError
from faceparse.index.layout import PROGRESS, Layout, new_id
from faceparse.index.ledger import Identity, Ledger, open_ledger
from faceparse.index.storage import Location, locate
from faceparse.parse.fingerprint import fingerprint, model_file
from faceparse.run import session
from faceparse.run.discovery import Inputs
from faceparse.run.listing import Listing
from faceparse.run.plan import Plan
from faceparse.run.progress import Meter, display
from faceparse.run.summary import Summary
from faceparse.run.units import Context, Merge, Outcome
from faceparse.settings import Overrides, load_settings

SHOW_EVERY_S = 0.25
STORE_PROGRESS_EVERY_S = 5.0


def index(
    inputs: Location | Iterable[Location],
    output: Location,
    *,
    config: Location | None = None,
    overrides: Overrides = (),
    model: Location | None = None,
    workers: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Summary:
    """What `faceparse index` does, with the same arguments. If Ray is already initialised, the job runs on it."""
    started = time.monotonic()
    if workers is not None and workers < 1:
        raise FaceparseError("workers must be at least 1")
    settings = load_settings(config, overrides, model)
    identity = Identity(settings.deciding_rows(), fingerprint(settings), version("faceparse"))
    layout = Layout(locate(output))
    found = Inputs([inputs] if isinstance(inputs, str | os.PathLike) else inputs, layout)
    context = Context(settings, model_file(settings), layout, identity.fingerprint, identity.key, f"token-{new_id()}")
    address = address or os.environ.get("RAY_ADDRESS")
    summary, listing = Summary(layout.root), Listing(found)

    with open_ledger(layout, identity, overwrite) as ledger, ExitStack() as running:
        layout.write_json(layout.work(context.token), {})
        running.callback(layout.store.delete, [layout.work(context.token), layout.work(PROGRESS)])
        on_cluster = session.already_connected() or address not in (None, "", "local")
        if on_cluster:  # whatever is wrong with it must show before --overwrite deletes anything
            if not session.already_connected():
                running.enter_context(session.cluster(str(address)))
            from faceparse.run.scheduler import check_nodes

            check_nodes(context, found.example)
        ledger.prepare(keep=context.token)
        plan = Plan(summary, ledger.leftovers())
        running.callback(listing.stop)
        listing.start(ledger)
        listing.news.wait()
        if not listing.finished or listing.windows:
            if not on_cluster:
                running.enter_context(session.local(workers, listing.useful_workers()))
            _drive(context, ledger, listing, plan, summary, workers, on_cluster, progress)
        ledger.sweep()
    summary.unchanged, summary.seconds = listing.unchanged, time.monotonic() - started
    return summary


def _drive(
    context: Context,
    ledger: Ledger,
    listing: Listing,
    plan: Plan,
    summary: Summary,
    workers: int | None,
    on_cluster: bool,
    progress: bool,
) -> None:
    from faceparse.run.scheduler import Scheduler

    layout, meter = ledger.layout, Meter(plan, summary)
    writes: deque[Future[None]] = deque()

    def publish(merge: Merge, outcome: Outcome) -> None:
        assert outcome.part
        pieces = {shard.piece for shards in merge.files for shard in shards if shard.piece}
        writes.append(writer.submit(ledger.publish, *outcome.part, pieces))

    with (
        ThreadPoolExecutor(4, "publish") as writer,
        closing(Scheduler(context, plan, publish, workers, elastic=on_cluster)) as scheduler,
        display(progress) as show,
    ):
        shown = stored = time.monotonic()
        while not (plan.empty and scheduler.idle):
            listed = listing.finished
            while listing.windows:
                plan.add(listing.windows.popleft())
            plan.listed = listed
            scheduler.step()
            while writes and writes[0].done():
                writes.popleft().result()
            if (now := time.monotonic()) - shown >= SHOW_EVERY_S:
                report, shown = meter.read(scheduler.running), now
                show(report)
                if now - stored >= STORE_PROGRESS_EVERY_S and not writes:
                    content, stored = {"time": time.time(), **report._asdict()}, now
                    writes.append(writer.submit(layout.write_json, layout.work(PROGRESS), content))
    for write in writes:
        write.result()
