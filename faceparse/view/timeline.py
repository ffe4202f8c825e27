"""A video's shots and tracks as bars, at the resolution of a screen."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from faceparse.view.access import Row

WIDTH = 1000
MOST_TRACKS = 100
_MOST_LANES = 12


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    lane: int
    track: Row


@dataclass(frozen=True)
class Timeline:
    shots: int
    cuts: list[int]
    tracks: int
    bars: list[Bar]  # the longest tracks, longest first
    lanes: int


def timeline(duration_s: float, shots: pa.Table, tracks: pa.Table) -> Timeline:
    scale = WIDTH / (duration_s or 1)
    cuts = np.unique(np.round(shots["first_time_s"].to_numpy() * scale).astype(int))
    longest = tracks.sort_by([("faces", "descending"), ("track_id", "ascending")])[:MOST_TRACKS].to_pylist()
    bars, ends = [], list[float]()
    for track in sorted(longest, key=lambda track: track["first_time_s"]):
        left, width = track["first_time_s"] * scale, max((track["last_time_s"] - track["first_time_s"]) * scale, 2)
        lane = next((lane for lane, end in enumerate(ends) if end <= left), len(ends))
        if lane >= _MOST_LANES:  # a crowd: share the lane that frees first
            lane = int(np.argmin(ends))
        ends[lane : lane + 1] = [left + width]
        bars.append(Bar(round(left, 1), round(width, 1), lane, track))
    bars.sort(key=lambda bar: -bar.track["faces"])
    return Timeline(len(shots), cuts[cuts > 0].tolist(), len(tracks), bars, len(ends))
