"""Divide a whole video's frames into shots, and end its tracks where they end."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from faceparse.picture import Bytes
from faceparse.vision.faces import FACE
from faceparse.vision.frames import FRAME, THUMBNAIL, Chunk
from faceparse.vision.records import Records, concatenate

BLOCK = 512  # frames decided at once. Blocks count from frame 0, so shards make no difference
CONTEXT = 112  # frames seen on either side of a block
LONGEST_HALF = 48  # frames from a gradual change's middle to its end, at most


class Change(NamedTuple):
    """Places among the frames given. At a cut all three are the first frame of the new shot."""

    first: int
    middle: int
    last: int


FindChanges = Callable[[Records, Bytes], list[Change]]  # from frames and their thumbnails


def cut(chunks: Iterable[Chunk], find_changes: FindChanges, end_s: Callable[[], float]) -> Iterator[Chunk]:
    """The same frames with their shots, and with track ids that count from 0 in order of first appearance.

    `end_s` gives the end of the last frame, once the chunks have run out.
    """
    cutter = _Cutter(find_changes)
    for chunk in chunks:
        cutter.add(chunk)
        while cutter.count >= cutter.decided + BLOCK + CONTEXT:
            cutter.decide()
            yield cutter.release(cutter.decided - LONGEST_HALF - 2, None)
    while cutter.decided < cutter.count:
        cutter.decide()
    if cutter.count:
        yield cutter.release(cutter.count, end_s())


class _Cutter:
    """Places count the frames that were examined."""

    def __init__(self, find_changes: FindChanges) -> None:
        self._find_changes = find_changes
        self._held = [Chunk(np.zeros(0, FRAME), np.zeros(0, FACE), np.zeros(0, THUMBNAIL))]
        self._first = self._released = self.decided = self.count = 0  # `_first` is the place of the first frame held
        self._starts: list[int] = []  # of every shot after the first
        self._began: dict[int, int] = {}  # each incoming track's first frame
        self._ids: dict[tuple[int, int], int] = {}  # by incoming track and shot

    def add(self, chunk: Chunk) -> None:
        self._held.append(chunk)
        self.count += len(chunk.frames)
        tracks, firsts = np.unique(chunk.faces["track"], return_index=True)
        for track, frame in zip(tracks.tolist(), chunk.faces["frame"][firsts].tolist(), strict=True):
            self._began.setdefault(track, frame)

    def _whole(self) -> Chunk:
        if len(self._held) > 1:
            frames, faces, thumbnails = zip(*self._held, strict=True)
            self._held = [Chunk(concatenate(frames, FRAME), concatenate(faces, FACE), np.concatenate(thumbnails))]
        return self._held[0]

    def decide(self) -> None:
        """The next block's changes."""
        frames, faces, thumbnails = self._whole()
        start, stop = max(self.decided - CONTEXT, 0), self.decided + BLOCK + CONTEXT
        seen = slice(start - self._first, stop - self._first)
        frames = frames[seen]
        for first, middle, last in self._find_changes(frames, thumbnails[seen]):
            if max(self.decided, 1) <= start + middle < self.decided + BLOCK:
                self._starts.append(start + middle)
                frames["gradual"][middle] = first < last
                if first < last:
                    places = np.clip([first - 2, middle, last + 2, len(frames) - 1], 0, len(frames) - 1)
                    self._drop_stubs(faces, *frames["frame"][places].tolist())
        self.decided += BLOCK

    def _drop_stubs(self, faces: Records, first: int, middle: int, last: int, horizon: int) -> None:
        """A face that is fading in or out is not given a track of its own on the wrong side of the change's middle."""
        frame, track = faces["frame"], faces["track"]
        for crossing in np.intersect1d(
            track[(frame < middle) & (track >= 0)], track[(frame >= middle) & (frame <= last)]
        ).tolist():
            own = track == crossing
            if not (own & (frame > last) & (frame <= horizon)).any():
                track[own & (frame >= middle) & (frame <= last)] = -1
            elif self._began[crossing] >= first:
                track[own & (frame < middle)] = -1

    def release(self, until: int, end_s: float | None) -> Chunk:
        frames, faces, thumbnails = self._whole()
        start, stop = self._released - self._first, until - self._first
        ends = np.r_[0, frames["faces"].cumsum()]
        out, found = frames[start:stop].copy(), faces[ends[start] : ends[stop]]
        out["end_s"] = np.append(out["time_s"][1:], frames["time_s"][stop] if end_s is None else end_s)
        earlier = bisect_right(self._starts, self._released)
        out["shot"] = earlier + np.searchsorted(self._starts[earlier:], np.arange(self._released, until), "right")
        owners = np.arange(len(out)).repeat(out["faces"])[found["track"] >= 0]
        found = found[found["track"] >= 0]
        out["faces"] = np.bincount(owners, minlength=len(out))
        keys = zip(found["track"].tolist(), out["shot"][owners].tolist(), strict=True)
        found["track"] = [self._ids.setdefault(key, len(self._ids)) for key in keys]
        (chunk := Chunk(out, found, thumbnails[:0])).number_faces()

        kept = min(max(self.decided - CONTEXT - self._first, 0), stop)
        self._held = [Chunk(frames[kept:], faces[ends[kept] :], thumbnails[kept:])]
        self._first, self._released = self._first + kept, until
        return chunk
