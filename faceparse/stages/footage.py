"""The video loop: a reader's frames through a tracker, as chunks of rows."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from faceparse.media.video.reader import Frame, VideoReader
from faceparse.picture import Picture
from faceparse.vision.faces import NO_FACES
from faceparse.vision.frames import Chunk, Parsed
from faceparse.vision.tracker import Tracker

CHUNK_ROWS = 4096  # frames and faces held in memory at once
CHUNK_FRAMES = 128
_BURST_FRAMES, _BURST_PIXELS = 12, 17e6
Onlooker = Callable[[list[Parsed], list[Picture]], None]


class Footage:
    """Iterate once. Afterwards `handovers` holds the faces of the span's tracks in frames past its end."""

    def __init__(
        self,
        reader: VideoReader,
        tracker: Tracker,
        on_frame: Callable[[], None] = lambda: None,
        onlooker: Onlooker | None = None,  # sees each run of finished frames while their pictures are at hand
    ) -> None:
        self._reader, self._tracker, self._on_frame, self._onlooker = reader, tracker, on_frame, onlooker
        self._pictures: deque[Picture] = deque()
        self.handovers = NO_FACES

    def _in_bursts(self) -> Iterator[Frame]:
        """Decoder and networks each run faster while the processor's caches are their own."""
        burst: list[Frame] = []
        for frame in self._reader.reading_on():
            burst.append(frame)
            full = len(burst) >= _BURST_FRAMES or len(burst) * frame.picture.planes[0].size >= _BURST_PIXELS
            if full or frame.index >= self._reader.count:
                yield from burst
                burst.clear()
        yield from burst

    def _finished(self) -> Iterator[list[Parsed]]:
        for frame in self._in_bursts():
            if self._onlooker:
                self._pictures.append(frame.picture)
            yield self._tracker.push(frame.picture, frame.time_s, frame.index, frame.decode_ms)
            self._on_frame()
            if frame.index >= self._reader.count and not self._tracker.awaits(self._reader.count):
                break
        yield self._tracker.finish()

    def __iter__(self) -> Iterator[Chunk]:
        held: list[Parsed] = []
        beyond: list[Parsed] = []
        tracks: set[int] = set()
        rows = 0

        def chunk() -> Chunk:
            made = Chunk.of(held)
            tracks.update(np.unique(made.faces["track"]).tolist())
            held.clear()
            return made

        for finished in filter(None, self._finished()):
            own = [parsed for parsed in finished if parsed.frame < self._reader.count]
            beyond += finished[len(own) :]
            if self._onlooker:
                self._onlooker(own, [self._pictures.popleft() for _ in finished][: len(own)])
            held += own
            rows += sum(1 + len(parsed.faces) for parsed in own)
            if rows >= CHUNK_ROWS or len(held) >= CHUNK_FRAMES:
                yield chunk()
                rows = 0
        if held:
            yield chunk()
        faces = Chunk.of(beyond).faces
        self.handovers = faces[np.isin(faces["track"], list(tracks))]
