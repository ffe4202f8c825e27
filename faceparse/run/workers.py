"""The engine as Ray runs it: an actor for video, a stateless task for stills. Both report progress as they go.

Messages pass as pickles, so that the process between the driver and Ray need not import what is in them.
"""

import gc
import os
import pickle
import socket
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from faceparse.errors import FaceparseError
from faceparse.run.local import OWN_RAY
from faceparse.run.startup import do_without
from faceparse.storage.locations import stat
from faceparse.storage.store import OUTAGE, StorageError
from faceparse.wording import cause

if TYPE_CHECKING:
    from faceparse.run.engine import Engine
    from faceparse.run.units import Context, Unit
    from faceparse.stages.stage import Pulse

_engines: dict[str, "Engine"] = {}  # by job token: a process loads the models once
_work = ThreadPoolExecutor(1, "work")


def _check_shared(context: "Context", source: str | None = None) -> None:
    """Raise unless this machine sees the driver's output, and `source` if given."""
    os.environ.update(context.environment)
    for location, wanted in ((context.layout.root, context.layout.work(context.token)), (source, source)):
        try:
            if wanted:
                stat(wanted)
        except OSError as error:
            raise StorageError(
                f"the worker {socket.gethostname()} does not share {location} ({cause(error)}): "
                "use S3, or a folder that every node mounts at the same path"
            ) from error


def _load(context: "Context") -> "Engine":
    if context.token not in _engines:
        _check_shared(context)
        gc.disable()  # imports make many objects and no garbage
        if os.environ.get(OWN_RAY):
            do_without("pandas")
        import cv2

        from faceparse.run.engine import Engine

        cv2.setNumThreads(1)
        _engines.clear()
        _engines[context.token] = Engine(context)
        gc.freeze()
        gc.enable()
    return _engines[context.token]


def _reporting(job: Callable[["Pulse"], Any], beat_s: float) -> Iterator[bytes]:
    """The work has a thread of its own, so that this one can say how far it has got."""
    from faceparse.run.units import Beat, Fault
    from faceparse.stages.stage import Pulse

    pulse = Pulse(ticks=int(bool(_engines)))
    yield pickle.dumps(Beat(pulse.ticks))
    work = _work.submit(job, pulse)
    while not wait([work], beat_s).done:
        yield pickle.dumps(Beat(pulse.ticks, pulse.frames, pulse.cost_s, pulse.files, OUTAGE.lasts))
    try:
        yield pickle.dumps(work.result())
    except (FaceparseError, MemoryError) as error:
        yield pickle.dumps(Fault(cause(error), None))
    except Exception as error:
        yield pickle.dumps(Fault(f"a worker failed: {cause(error)}", traceback.format_exc()))


def _run(pickled_context: bytes, pickled_unit: bytes, beat_s: float, may_play: bool) -> Iterator[bytes]:
    from faceparse.run.units import Outcome

    context: Context = pickle.loads(pickled_context)
    if context.token not in _engines:
        _engines.clear()
        for news in _reporting(lambda _: _load(context) and None, beat_s):
            if pickle.loads(news) is not None:
                yield news
        if not _engines:
            return
    unit: Unit | None = pickle.loads(pickled_unit)
    yield from _reporting(lambda pulse: _load(context).run(unit, pulse, may_play) if unit else Outcome(), beat_s)


def check(context: bytes, source: str | None) -> str | None:
    """What keeps this node from working, if anything."""
    try:
        _check_shared(pickle.loads(context), source)
    except FaceparseError as error:
        return str(error)
    return None


def run_stateless(context: bytes, unit: bytes, beat_s: float) -> Iterator[bytes]:
    yield from _run(context, unit, beat_s, may_play=False)


class Worker:
    """Owns one shard at a time, and with it that shard's Face-Track state. A unit of None only loads the models."""

    def run(self, context: bytes, unit: bytes, beat_s: float) -> Iterator[bytes]:
        yield from _run(context, unit, beat_s, may_play=True)
