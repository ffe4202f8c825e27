"""Carry out one unit of a stage's work. Plain functions: no Ray."""

import io
import pkgutil
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from faceparse.media.errors import MediaError
from faceparse.run.units import Batch, Context, Merge, Outcome, Shard, Unit, cost_s
from faceparse.stages.stage import Pulse, Task, Work
from faceparse.storage.locations import store_for
from faceparse.storage.store import Item, StorageError
from faceparse.tables.pieces import PieceReader, PieceWriter, writing_piece
from faceparse.tables.result import Result
from faceparse.wording import cause

OPEN_AHEAD = 8  # files whose first bytes are on their way while an earlier file is parsed
_BUFFER_BYTES = 1 << 16


class _Watched(io.RawIOBase):
    """Counts reads as signs of life: scanning a huge file for keyframes gives no frame for minutes."""

    def __init__(self, raw: io.RawIOBase, pulse: Pulse) -> None:
        self._raw, self._pulse = raw, pulse

    def readinto(self, buffer: Any) -> int | None:
        self._pulse.ticks += 1
        return self._raw.readinto(buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._raw.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._raw.close()
        super().close()


def _open(item: Item) -> io.RawIOBase:
    return store_for(item.source).open(item.source, item.size)


def _opened_ahead(items: list[Item]) -> Iterator[tuple[Item, io.RawIOBase | None]]:
    ahead: deque[tuple[Item, io.RawIOBase | None]] = deque()
    for item in items:
        raw = None
        if item.size > 0 and not item.error:
            with suppress(OSError):  # its turn will meet the fault again, and record it
                raw = _open(item)
        ahead.append((item, raw))
        if len(ahead) > OPEN_AHEAD:
            yield ahead.popleft()
    yield from ahead


class Engine:
    def __init__(self, context: Context) -> None:
        self._layout, self._key = context.layout, context.stage.key
        self._work: Work = pkgutil.resolve_name(context.stage.work)(context.layout, **context.stage.options)

    def run(self, unit: Unit, pulse: Pulse, may_play: bool = True) -> Outcome:
        if isinstance(unit, Merge):
            return self._merge(unit, pulse)
        outcome = Outcome()
        with writing_piece(self._layout, self._key) as piece:
            for item, raw in _opened_ahead(unit.items if isinstance(unit, Batch) else [unit.item]):
                before = pulse.cost_s
                done = self._attempt(item, raw, unit if isinstance(unit, Shard) else None, may_play, piece, pulse)
                if isinstance(done, Result):
                    piece.results.append(done)
                    pulse.cost_s, pulse.files = before + cost_s(item), pulse.files + (done.shards == 1)
                else:
                    share_s = cost_s(item) / len(done)
                    outcome.splits.append([Shard(item, span, n, len(done), share_s) for n, span in enumerate(done)])
                pulse.tick()
        outcome.results = piece.results
        return outcome

    def _merge(self, unit: Merge, pulse: Pulse) -> Outcome:
        from faceparse.tables.staging import staging  # most of a large job's workers never load Arrow

        with staging(self._layout) as part, closing(PieceReader(self._layout)) as pieces:
            faces = sum(self._work.merge(shards, pieces, part, pulse.tick) for shards in unit.files)
        return Outcome(staged=part.staged, faces=faces)

    def _attempt(
        self,
        item: Item,
        raw: io.RawIOBase | None,
        shard: Shard | None,
        may_play: bool,
        piece: PieceWriter,
        pulse: Pulse,
    ) -> Result | list[bytes]:
        """Whatever goes wrong with one file costs that file only."""
        result = Result(item, "video", shard.number, shard.of) if shard else Result(item)
        if item.error:
            return result.failed(item.error, retry=True)
        if item.size < 0:
            return Result(item, "other")
        frames_before, cost_before, cost = pulse.frames, pulse.cost_s, shard.cost_s if shard else cost_s(item)

        def advance(frames: int, share: float) -> None:
            pulse.ticks, pulse.frames = pulse.ticks + 1, frames_before + frames
            pulse.cost_s = cost_before + cost * min(share, 1)

        try:
            with io.BufferedReader(_Watched(raw or _open(item), pulse), _BUFFER_BYTES) as file:
                return self._work.do(Task(result, file, shard.span if shard else None, may_play, piece, advance))
        except StorageError:
            raise
        except (MediaError, OSError, MemoryError) as error:
            return result.failed(cause(error), retry=not isinstance(error, MediaError))
        except Exception as error:
            return result.failed(cause(error), True, traceback.format_exc())
