"""Carry out one unit of work. Plain functions: no Ray."""

import io
import pickle
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any, BinaryIO

from faceparse.errors import FaceparseError
from faceparse.index.pieces import PieceWriter, Recorder, writing_piece
from faceparse.index.result import Result
from faceparse.index.storage import stat, store_for
from faceparse.index.store import Item, StorageError, cause
from faceparse.media.errors import MediaError
from faceparse.media.probe import HEAD_BYTES, probe, sniff
from faceparse.media.spans import plan_spans
from faceparse.media.stills import read_still
from faceparse.media.video import Span, VideoReader
from faceparse.parse.fingerprint import fingerprint
from faceparse.parse.parser import Parser
from faceparse.run.units import Batch, Beat, Context, Merge, Outcome, Shard, Unit, cost_s

if TYPE_CHECKING:
    from faceparse.parse.finder import Parsed

OPEN_AHEAD = 8  # files whose first bytes are on their way while an earlier file is parsed
_BUFFER_BYTES = 1 << 16


@dataclass(slots=True)
class Pulse:
    """Written by the work, and read by another thread."""

    ticks: int = 1
    frames: int = 0
    cost_s: float = 0.0
    files: int = 0

    def tick(self) -> None:
        self.ticks += 1

    def beat(self) -> Beat:
        return Beat(self.ticks, self.frames, self.cost_s, self.files)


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
    """Holds the models. Nothing else lasts from one file to the next."""

    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.settings
        if not context.model_bytes and fingerprint(context.settings) != context.fingerprint:
            raise FaceparseError("a worker has other weights than the driver: install the same faceparse on every node")
        self._parser = Parser(context.settings, context.model_bytes)

    def run(self, unit: Unit, pulse: Pulse, videos: bool = True) -> Outcome:
        if isinstance(unit, Merge):
            from faceparse.index.parts import stage_part  # most of a large job's workers never load Arrow

            gap_seconds = self._settings.tracking.gap_seconds
            return Outcome(part=stage_part(self._context.layout, unit.files, gap_seconds, pulse.tick))
        outcome = Outcome()
        with writing_piece(self._context.layout, self._context.key) as piece:
            items = unit.items if isinstance(unit, Batch) else [unit.item]
            for item, raw in _opened_ahead(items):
                before = pulse.cost_s
                done = self._attempt(item, raw, unit if isinstance(unit, Shard) else None, videos, piece, pulse)
                if isinstance(done, Result):
                    piece.results.append(done)
                    pulse.cost_s, pulse.files = before + cost_s(item), pulse.files + (done.shards == 1)
                else:
                    outcome.splits.append(done)
                pulse.tick()
        outcome.results = piece.results
        return outcome

    def _attempt(
        self, item: Item, raw: io.RawIOBase | None, shard: Shard | None, videos: bool, piece: PieceWriter, pulse: Pulse
    ) -> Result | list[Shard]:
        """Whatever goes wrong with one file costs that file only."""
        result = Result(item, "video", shard.number, shard.of) if shard else Result(item)
        if item.error:
            return result.failed(item.error, retry=True)
        if item.size < 0:
            return Result(item, "other")
        try:
            with io.BufferedReader(_Watched(raw or _open(item), pulse), _BUFFER_BYTES) as file:
                if shard:
                    return self._video(file, pickle.loads(shard.span), shard.cost_s, result, piece, pulse)
                result.kind = "image" if sniff(file.read(HEAD_BYTES)) else probe(file, item.source).kind
                if result.kind != "video":
                    return self._still(file, result, piece, pulse) if result.kind == "image" else result
                spans = plan_spans(file, self._settings.shard_seconds)
                if videos and len(spans) == 1:
                    return self._video(file, spans[0], cost_s(item), result, piece, pulse)
                cost = cost_s(item) / len(spans)
                return [Shard(item, pickle.dumps(span), n, len(spans), cost) for n, span in enumerate(spans)]
        except StorageError:
            raise
        except Exception as error:
            return result.failed(cause(error), retry=not isinstance(error, MediaError))

    def _still(self, file: BinaryIO, result: Result, piece: PieceWriter, pulse: Pulse) -> Result:
        started = perf_counter()
        picture = read_still(file, self._parser.least_scale)
        decode_ms = (perf_counter() - started) * 1e3
        parsed = self._parser.still(picture)
        recorder = Recorder(piece, result)
        recorder.add(0, 0.0, decode_ms, parsed.faces, False, parsed.watch.ms)
        recorder.finish()
        result.width, result.height, result.count = picture.width, picture.height, 1
        pulse.frames += 1
        return result

    def _video(
        self, file: BinaryIO, span: Span, cost: float, result: Result, piece: PieceWriter, pulse: Pulse
    ) -> Result:
        reader = VideoReader(file, span, self._settings.sample_seconds, self._settings.deblocking)
        tracker, recorder = self._parser.tracker(), Recorder(piece, result)
        waiting: deque[tuple[int, float, float]] = deque()  # the tracker holds frames back, to look back through them

        def record(finished: list["Parsed"]) -> None:
            for parsed in finished:
                recorder.add(*waiting.popleft(), parsed.faces, parsed.cut, parsed.watch.ms)

        cost_before, frames_before, seconds = pulse.cost_s, pulse.frames, span.seconds or float("inf")
        for frame in reader:
            waiting.append((frame.index, frame.time_s, frame.decode_ms))
            record(tracker.push(frame.picture, frame.time_s))
            pulse.ticks += 1
            pulse.frames = frames_before + frame.index + 1
            pulse.cost_s = cost_before + cost * min((frame.time_s - reader.start_s) / seconds, 1)
        result.cut_after = bool(reader.count and reader.following and tracker.cuts_to(reader.following))
        record(tracker.finish())
        recorder.finish()
        if stat(result.item.source) != result.item:  # its shards may have read different versions
            return result.failed("the file changed while it was indexed", retry=True)
        result.width, result.height, result.count = reader.width, reader.height, reader.count
        result.start_s, result.end_s, result.error = reader.start_s, reader.end_s, reader.damage
        return result
