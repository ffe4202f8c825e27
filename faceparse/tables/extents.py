"""Tracks and shots, summed up from their faces and frames a chunk at a time."""

import numpy as np

from faceparse.vision.faces import BOX, OUTFIT_SIZE, Faces, quality
from faceparse.vision.frames import Chunk
from faceparse.vision.records import Field, Records, concatenate, record_type

_BOUNDS = (
    Field("first_frame", "i8"),
    Field("last_frame", "i8"),
    Field("first_time_s", "f8"),
    Field("last_time_s", "f8"),
)
_BEST = (
    Field("best_frame", "i8"),
    Field("best_time_s", "f8"),
    Field("best_score", "f4"),
    Field("best_box", "f4", (4,), tuple(f"best_{name}" for name in BOX)),
)
_END, _TRACK, _SHOT = Field("end_time_s", "f8"), Field("track_id", "i4"), Field("shot", "i4")
TRACK_FIELDS = (_TRACK, _SHOT, *_BOUNDS, Field("faces", "i8"), *_BEST, _END, Field("mouth_motion", "f4"))
SHOT_FIELDS = (_SHOT, *_BOUNDS, _END, Field("gradual", "?"))
# A track, or one face in a still.
APPEARANCE_FIELDS = (
    _TRACK,
    Field("face", "i4"),
    *_BOUNDS,
    _END,
    *_BEST,
    Field("best_face", "i4"),
    Field("quality", "f4"),
)
EXTENT = record_type(list(dict.fromkeys((*TRACK_FIELDS, *SHOT_FIELDS, *APPEARANCE_FIELDS))))

_MOUTH = np.dtype([("track", "i4"), ("open", "f4"), ("step", "i4")])
_MOUTH_STEPS_A_SECOND = 12  # so that the frame rate, and the noise between frames, matter little
_LEAST_MOUTH_STEPS = 3


def embedding_fields(size: int, model: str) -> tuple[Field, ...]:
    vectors = Field("vector", "f2", (size,)), Field("outfit", "f2", (OUTFIT_SIZE,))
    return *APPEARANCE_FIELDS, *vectors, Field("certainty", "f4"), Field("model", "i1", names=(model,))


def _instants(rows: Records, end_s: np.ndarray) -> Records:
    extents = np.zeros(len(rows), EXTENT)
    for moment in ("first", "last", "best"):
        extents[f"{moment}_frame"], extents[f"{moment}_time_s"] = rows["frame"], rows["time_s"]
    extents["end_time_s"] = end_s
    return extents


def sightings(faces: Faces, end_s: np.ndarray) -> Records:
    """Each face as an extent of its own."""
    extents = _instants(faces, end_s)
    extents["track_id"], extents["faces"], extents["quality"] = faces["track"], 1, quality(faces)
    extents["face"] = np.where(faces["track"] < 0, faces["face"], -1)
    for name in ("score", "box", "face"):
        extents[f"best_{name}"] = faces[name]
    return extents


def merged(extents: Records, key: str) -> Records:
    """One extent for each value of `key`, in that order. Of equally good faces the earliest is the best."""
    if not len(extents):
        return extents
    in_time = np.lexsort((extents["first_frame"], extents[key]))
    by_quality = np.lexsort((extents["best_frame"], -extents["quality"], extents[key]))
    starts = np.unique(extents[key][in_time], return_index=True)[1]
    result = extents.take(in_time[starts])
    last = in_time[np.append(starts[1:], len(extents)) - 1]
    for name in ("last_frame", "last_time_s", "end_time_s"):
        result[name] = extents[name][last]
    for name in ("quality", "best_face", *(field.name for field in _BEST)):
        result[name] = extents[name][by_quality[starts]]
    result["faces"] = np.add.reduceat(extents["faces"][in_time], starts)
    return result


class Tally:
    """Of one video's finished chunks, in order."""

    def __init__(self) -> None:
        self._tracks: list[Records] = []
        self._shots: list[Records] = []
        self._mouths: list[Records] = []

    def add(self, chunk: Chunk) -> None:
        frames, faces = chunk.frames, chunk.faces
        shots, tracks = _instants(frames, frames["end_s"]), sightings(faces, frames["end_s"].repeat(frames["faces"]))
        shots["shot"], shots["gradual"] = frames["shot"], frames["gradual"]
        tracks["shot"] = frames["shot"].repeat(frames["faces"])
        self._shots.append(merged(shots, "shot"))
        self._tracks.append(merged(tracks, "track_id"))
        # The frame that shows at each tick of a slow clock stands for that tick.
        step, next_step = (np.ceil(frames[name] * _MOUTH_STEPS_A_SECOND - 1e-4) for name in ("time_s", "end_s"))
        ticking = (next_step > step).repeat(frames["faces"]) & ~np.isnan(faces["openness"][:, 2])
        mouths = np.zeros(ticking.sum(), _MOUTH)
        mouths["track"], mouths["open"] = faces["track"][ticking], faces["openness"][ticking, 2]
        mouths["step"] = step.repeat(frames["faces"])[ticking]
        self._mouths.append(mouths)

    def shots(self) -> Records:
        return merged(concatenate(self._shots, EXTENT), "shot")

    def tracks(self) -> Records:
        """Track ids count from 0, so a track's id is its row."""
        tracks, mouths = merged(concatenate(self._tracks, EXTENT), "track_id"), concatenate(self._mouths, _MOUTH)
        mouths = mouths[np.argsort(mouths["track"], kind="stable")]
        steps = np.diff(mouths["step"])
        counted = (np.diff(mouths["track"]) == 0) & (steps <= 2)
        moved, steps = (
            np.bincount(mouths["track"][1:][counted], values[counted], len(tracks))
            for values in (np.abs(np.diff(mouths["open"])), steps)
        )
        tracks["mouth_motion"] = np.where(
            steps >= _LEAST_MOUTH_STEPS, moved * _MOUTH_STEPS_A_SECOND / steps.clip(1), np.nan
        )
        return tracks
