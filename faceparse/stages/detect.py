"""The detect stage: media to `files`, `frames`, `faces`, `tracks` and `shots`, and on request to `embeddings` too."""

import pickle
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from faceparse.media.errors import MediaError
from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import Page, read_pages
from faceparse.media.suffixes import format_by_suffix
from faceparse.media.video.reader import Span, VideoReader
from faceparse.media.video.spans import plan_spans
from faceparse.settings import Settings
from faceparse.stages.embed import Embeddings
from faceparse.stages.footage import Footage
from faceparse.stages.stage import Task
from faceparse.storage.locations import stat
from faceparse.tables.extents import Tally
from faceparse.tables.join import Join
from faceparse.tables.layout import Layout
from faceparse.tables.pieces import PieceReader
from faceparse.tables.result import Result, file_row, usable
from faceparse.vision.cutter import cut
from faceparse.vision.faces import FACE
from faceparse.vision.frames import FRAME, THUMBNAIL, Chunk
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser

if TYPE_CHECKING:
    from faceparse.tables.staging import PartWriter

_CHUNK = FRAME, FACE, THUMBNAIL


class Detect:
    """Holds the models. Nothing else lasts from one file to the next."""

    def __init__(
        self, _: Layout, settings: Settings, models: Models, made_with: str, people: bool, only: str | None
    ) -> None:
        models.verify()
        self._settings, self._made_with, self._only = settings, made_with, only
        self._parser = Parser(settings, models)
        self._parser.warm_up()
        self._embeddings = Embeddings(settings.people, models) if people else None

    def do(self, task: Task) -> Result | list[bytes]:
        result = task.result
        if task.span:
            return self._video(task, pickle.loads(task.span))
        result.kind = kind_of(task.file, result.item.source)
        result.unwanted = self._only is not None and result.kind not in (self._only, "other")
        if result.unwanted or result.kind == "other":
            return result
        if result.kind == "image":
            return self._still(task)
        spans = plan_spans(task.file, self._settings.shard_seconds)
        return self._video(task, spans[0]) if task.may_play and len(spans) == 1 else list(map(pickle.dumps, spans))

    def _still(self, task: Task) -> Result:
        result, started = task.result, perf_counter()
        sampler = self._embeddings and self._embeddings.sampler()
        for page in self._pages(task):
            decode_ms = (perf_counter() - started) * 1e3
            parsed = self._parser.still(page.picture)._replace(frame=result.count, decode_ms=decode_ms)
            if sampler:
                sampler.see([parsed], [page.picture])
            task.piece.write(result, "chunks", *Chunk.of([parsed]))
            result.facts = result.facts or page.facts
            result.count, result.error = result.count + 1, result.error or page.damage
            task.advance(result.count, 0)
            started = perf_counter()
        if sampler:
            task.piece.write(result, "samples", sampler.samples())
        return result

    def _pages(self, task: Task) -> Iterator[Page]:
        try:
            yield from read_pages(task.file, self._parser.least_scale)
        except MediaError as error:
            if task.result.count:
                task.result.error = f"page {task.result.count}: {error}"
            elif (named := format_by_suffix(task.result.item.source)) and named not in str(error):
                raise MediaError(f"{error} ({named})") from error
            else:
                raise

    def _video(self, task: Task, span: Span) -> Result:
        result, settings = task.result, self._settings
        reader = VideoReader(task.file, span, settings.sample_seconds, settings.deblocking)
        sampler, seconds = self._embeddings and self._embeddings.sampler(), span.seconds or float("inf")

        def advance() -> None:
            task.advance(reader.count, (reader.end_s - reader.start_s) / seconds)

        footage = Footage(reader, self._parser.tracker(), advance, sampler.see if sampler else None)
        for chunk in footage:
            task.piece.write(result, "chunks", *chunk)
        task.piece.write(result, "handovers", footage.handovers)
        if sampler:
            task.piece.write(result, "samples", sampler.samples())
        if stat(result.item.source).version != result.item.version:  # its shards may have read different versions
            return result.failed("the file changed while it was indexed", retry=True)
        result.facts, result.count, result.error = reader.facts, reader.count, reader.damage
        result.start_s, result.end_s = reader.start_s, reader.end_s
        return result

    def merge(self, shards: list[Result], pieces: PieceReader, part: "PartWriter", tick: Callable[[], None]) -> int:
        source, row, join, tally = shards[0].item.source, file_row(shards, self._made_with), Join(), Tally()
        shards, video = [shard for shard in usable(shards) if shard.count], shards[0].kind == "video"
        samples: list[np.ndarray] = []

        def stored() -> Iterator[Chunk]:
            for shard in shards:
                chunks: Iterator[Chunk] = map(Chunk._make, pieces.blocks(shard, "chunks", *_CHUNK))
                if video:
                    chunks = join.renumbered(shard, chunks, next(pieces.blocks(shard, "handovers", FACE))[0])
                for chunk in chunks:
                    chunk.faces["sample"] += (chunk.faces["sample"] >= 0) * sum(map(len, samples))
                    yield chunk
                    tick()
                if self._embeddings:
                    samples.extend(next(pieces.blocks(shard, "samples", self._embeddings.sample_type)))

        row["faces"], sampled = 0, []
        for chunk in cut(stored(), self._parser.find_changes, lambda: join.duration_s) if video else stored():
            part.add(source, frames=chunk.frames, faces=chunk.faces)
            row["faces"] += len(chunk.faces)
            if video:
                tally.add(chunk)
            if self._embeddings:
                sampled.append(chunk.faces[chunk.faces["sample"] >= 0])
        if video and shards:
            part.add(source, tracks=tally.tracks(), shots=tally.shots())
            row["duration_s"], mean_rate = join.duration_s, row["frames"] / (join.duration_s or 1)
            if abs(row.get("frame_rate", 0) / mean_rate - 1) > 0.05:  # the header's is wrong, or the rate varies
                row["frame_rate"] = mean_rate
        if self._embeddings and row["faces"]:
            self._embeddings.add(part, source, tally.tracks() if video else None, sampled, np.concatenate(samples))
        part.add_row("files", row)
        return row["faces"]
