"""Give a video's shards their final frame numbers and times, and join tracks and shots across the seams."""

import numpy as np

from faceparse.boxes import pair, pair_after_gap
from faceparse.faces import Faces, concatenate
from faceparse.index.records import EXTENT, MOMENTS, Records, merged
from faceparse.index.result import Result

_ROUNDING_S = 1e-6


class Join:
    """For each shard in order, call `enter` and then `renumber` on each of its chunks."""

    def __init__(self, gap_seconds: float) -> None:
        self._gap_s = gap_seconds + _ROUNDING_S
        self._tracks: list[Records] = []
        self._shots: list[Records] = []
        self._open = np.zeros(0, EXTENT)  # tracks that a later shard may continue
        self._previous: Result | None = None
        self._frame = self._shot = self._next_track = 0
        self._time_s = 0.0
        self._local_ids = self._final_ids = np.zeros(0, np.int32)

    @property
    def duration_s(self) -> float:
        return self._previous.end_s + self._time_s if self._previous else 0.0

    def enter(self, shard: Result, tracks: Records, shots: Records) -> None:
        if before := self._previous:
            self._frame += before.count
            self._time_s += before.end_s - shard.start_s
            self._shot = int(self._shots[-1]["shot"][-1]) + before.cut_after
        else:
            self._time_s = -shard.start_s
        for extents in (tracks, shots):
            extents["shot"] += self._shot
            for moment in MOMENTS:
                extents[f"{moment}_frame"] += self._frame
                extents[f"{moment}_time_s"] += self._time_s

        ids = self._continued(tracks, shots["first_frame"][0])
        new = np.flatnonzero(ids < 0)
        ids[new[np.argsort(tracks["first_frame"][new], kind="stable")]] = self._next_track + np.arange(len(new))
        self._next_track += len(new)
        self._local_ids, self._final_ids = np.append(-1, tracks["track_id"]), np.append(-1, ids)
        tracks["track_id"] = ids

        self._tracks.append(tracks)
        self._shots.append(shots)
        self._previous = shard
        if shard.shard + 1 < shard.shards:
            known = merged(concatenate([self._open, tracks], EXTENT), "track_id")
            self._open = known[known["last_time_s"] >= shots["last_time_s"][-1] - self._gap_s]

    def _continued(self, tracks: Records, first_frame: int) -> np.ndarray:
        """For each of a shard's tracks, the earlier track that it continues, or -1. The shortest gaps pair first."""
        ids = np.full(len(tracks), -1, np.int32)
        ending = self._open[self._open["shot"] == self._shot]
        if not len(ending):
            return ids
        at_seam = self._shots[-1]["last_frame"][-1]
        near = (tracks["shot"] == self._shot) & (
            (tracks["first_time_s"] <= ending["last_time_s"].max() + self._gap_s)
            | (tracks["first_frame"] == first_frame)
        )
        for frame in np.unique(tracks["first_frame"][near]):
            for last_frame in np.unique(ending["last_frame"])[::-1]:
                starting = np.flatnonzero(near & (ids < 0) & (tracks["first_frame"] == frame))
                free = ending[(ending["last_frame"] == last_frame) & ~np.isin(ending["track_id"], ids)]
                if not len(starting) or not len(free):
                    continue
                unbroken = frame == first_frame and last_frame == at_seam  # however far apart sampled frames are
                if unbroken or tracks["first_time_s"][starting[0]] - free["last_time_s"][0] <= self._gap_s:
                    for old, new in (pair if unbroken else pair_after_gap)(
                        free["last_box"], tracks["first_box"][starting]
                    ):
                        ids[starting[new]] = free["track_id"][old]
        return ids

    def renumber(self, frames: Records, faces: Faces) -> None:
        frames["frame"] += self._frame
        frames["time_s"] += self._time_s
        frames["shot"] += self._shot
        faces["track"] = self._final_ids[np.searchsorted(self._local_ids, faces["track"])]

    def tracks(self) -> Records:
        return merged(concatenate(self._tracks, EXTENT), "track_id")

    def shots(self) -> Records:
        return merged(concatenate(self._shots, EXTENT), "shot")
