"""Rows as numpy records, in which shards store them and the join renumbers them."""

import numpy as np
from numpy.typing import NDArray

from faceparse.stopwatch import TIMED_STAGES

Records = NDArray[np.void]

FRAME = np.dtype(
    [
        ("frame", "i8"),
        ("time_s", "f8"),
        ("shot", "i4"),
        ("faces", "i4"),
        ("decode_ms", "f4"),
        *((f"{stage}_ms", "f4") for stage in TIMED_STAGES),
    ]
)
# A track, or a shot, which uses only the first five fields.
EXTENT = np.dtype(
    [
        ("shot", "i4"),
        ("first_frame", "i8"),
        ("last_frame", "i8"),
        ("first_time_s", "f8"),
        ("last_time_s", "f8"),
        ("track_id", "i4"),
        ("faces", "i8"),
        ("best_frame", "i8"),
        ("best_time_s", "f8"),
        ("best_score", "f4"),
        ("first_box", "f4", 4),
        ("last_box", "f4", 4),
        ("best_box", "f4", 4),
    ]
)
MOMENTS = ("first", "last", "best")


def instants(frames: Records) -> Records:
    """Each frame as an extent of its own."""
    extents = np.zeros(len(frames), EXTENT)
    extents["shot"] = frames["shot"]
    for moment in MOMENTS:
        extents[f"{moment}_frame"], extents[f"{moment}_time_s"] = frames["frame"], frames["time_s"]
    return extents


def sightings(frames: Records, faces: Records) -> Records:
    """Each face that has a track as an extent of its own."""
    extents = instants(frames.take(np.repeat(np.arange(len(frames)), frames["faces"])))
    extents["track_id"], extents["faces"], extents["best_score"] = faces["track"], 1, faces["score"]
    for moment in MOMENTS:
        extents[f"{moment}_box"] = faces["box"]
    return extents.take(np.flatnonzero(faces["track"] >= 0))


def merged(extents: Records, key: str) -> Records:
    """One extent for each value of `key`, in that order. Of equally good faces the earliest is the best."""
    if not len(extents):
        return extents
    in_time = np.lexsort((extents["first_frame"], extents[key]))
    by_score = np.lexsort((extents["best_frame"], -extents["best_score"], extents[key]))
    starts = np.unique(extents[key][in_time], return_index=True)[1]
    result = extents.take(in_time[starts])
    last = in_time[np.append(starts[1:], len(extents)) - 1]
    for name in ("last_frame", "last_time_s", "last_box"):
        result[name] = extents[name][last]
    for name in ("best_frame", "best_time_s", "best_box", "best_score"):
        result[name] = extents[name][by_score[starts]]
    result["faces"] = np.add.reduceat(extents["faces"][in_time], starts)
    return result
