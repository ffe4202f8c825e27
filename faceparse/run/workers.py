"""The engine as Ray runs it: an actor for video, a stateless task for stills. Both report progress as they go."""

import gc
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from faceparse.index.storage import stat
from faceparse.index.store import StorageError, cause
from faceparse.run.units import Beat, Context, Outcome, Unit

if TYPE_CHECKING:
    from faceparse.run.engine import Engine

_engines: dict[str, "Engine"] = {}  # by job token: a process loads the models once
_work = ThreadPoolExecutor(1, "work")


def check_shared(context: Context, source: str | None = None) -> None:
    """Raise unless this machine sees the driver's index, and `source` if given."""
    for location, wanted in ((context.layout.root, context.layout.work(context.token)), (source, source)):
        try:
            if wanted:
                stat(wanted)
        except OSError as error:
            raise StorageError(
                f"the worker {socket.gethostname()} does not share {location} ({cause(error)}): "
                "use S3, or a folder that every node mounts at the same path"
            ) from error


def _load(context: Context) -> "Engine":
    if context.token not in _engines:
        from faceparse.run.compile_cache import guard

        check_shared(context)
        gc.disable()  # imports make many objects and no garbage
        guard()
        import cv2

        from faceparse.run.engine import Engine

        cv2.setNumThreads(1)
        _engines.clear()
        _engines[context.token] = Engine(context)
        gc.freeze()
        gc.enable()
    return _engines[context.token]


def _run(context: Context, unit: Unit, beat_s: float, videos: bool) -> Iterator[Beat | Outcome]:
    """The work has a thread of its own, so that this one can say how far it has got."""
    if context.token not in _engines:
        yield Beat()
    engine = _load(context)
    from faceparse.run.engine import Pulse

    pulse = Pulse()
    yield pulse.beat()
    work = _work.submit(engine.run, unit, pulse, videos)
    while not wait([work], beat_s).done:
        yield pulse.beat()
    yield work.result()


def run_stateless(context: Context, unit: Unit, beat_s: float) -> Iterator[Beat | Outcome]:
    yield from _run(context, unit, beat_s, videos=False)


class Worker:
    """Owns one shard at a time, and with it that shard's Face-Track state."""

    def load(self, context: Context) -> None:
        self._context = context
        _load(context)

    def run(self, unit: Unit, beat_s: float) -> Iterator[Beat | Outcome]:
        yield from _run(self._context, unit, beat_s, videos=True)
