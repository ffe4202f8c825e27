"""Lay a video's shards end to end: final frame numbers and times, and one id for a track that crosses a seam.

A shard reads on past its end until each of its tracks has been seen there or given up, and notes where it saw them.
A later shard's face in the same frame and place continues that track, so nothing about its appearance is kept.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from faceparse.tables.result import Result
from faceparse.vision.boxes import pair
from faceparse.vision.faces import FACE, Faces
from faceparse.vision.frames import Chunk
from faceparse.vision.records import concatenate

_SAME_FACE = 0.4  # least IoU of two fits in one frame


class Join:
    def __init__(self) -> None:
        self._handovers = np.zeros(0, FACE)  # with their final frames and tracks
        self._frame = self._tracks = 0
        self.duration_s = 0.0

    def renumbered(self, shard: Result, chunks: Iterable[Chunk], handovers: Faces) -> Iterator[Chunk]:
        """Call for each shard in order. `handovers` are its tracks' faces past its end."""
        first_frame, shift_s, chunks = self._frame, self.duration_s - shard.start_s, iter(chunks)
        self._frame, self.duration_s = first_frame + shard.count, shard.end_s + shift_s
        due = self._handovers["frame"] < self._frame
        opening, last_due = [], self._handovers["frame"][due].max(initial=-1) - first_frame
        for chunk in chunks:
            opening.append(chunk)
            if chunk.frames["frame"][-1] >= last_due:
                break
        ids = self._continued(self._handovers[due], concatenate((chunk.faces for chunk in opening), FACE), first_frame)

        def renumber(faces: Faces) -> None:
            tracks, places = np.unique(faces["track"], return_inverse=True)
            for track in tracks.tolist():
                if track not in ids:
                    ids[track], self._tracks = self._tracks, self._tracks + 1
            faces["track"] = np.array([ids[track] for track in tracks.tolist()], np.int32)[places]
            faces["frame"] += first_frame
            faces["time_s"] += shift_s

        for chunk in chain(opening, chunks):
            chunk.frames["frame"] += first_frame
            chunk.frames["time_s"] += shift_s
            renumber(chunk.faces)
            yield chunk
        renumber(handovers)
        self._handovers = concatenate((self._handovers[~due], handovers), FACE)

    @staticmethod
    def _continued(handovers: Faces, faces: Faces, first_frame: int) -> dict[int, int]:
        """The earlier track that each of a shard's tracks continues, if any."""
        ids: dict[int, int] = {}
        for frame in np.unique(handovers["frame"]).tolist():
            old, new = handovers[handovers["frame"] == frame], faces[faces["frame"] == frame - first_frame]
            for before, now in pair(old["box"], new["box"], _SAME_FACE):
                if int(old["track"][before]) not in ids.values():
                    ids.setdefault(int(new["track"][now]), int(old["track"][before]))
        return ids
