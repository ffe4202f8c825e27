"""A video's shots and tracks as bars over a time axis. Places are in percent."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from faceparse.tables.index import Row
from faceparse.view.overlay import track_colour
from faceparse.wording import clock

MOST_TRACKS = 100
_MOST_LANES = 12
_LABEL = 6.0  # the room that a bar's number needs on a phone
_TICKS_S = 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400


@dataclass
class Bar:
    left: float
    width: float
    lane: int
    track: Row
    seen: list[tuple[float, float]] = field(default_factory=lambda: [(0, 100)])  # left and width, within the bar

    @property
    def colour(self) -> str:
        return "#{:02x}{:02x}{:02x}".format(*track_colour(self.track["track_id"]))

    def leave_out_gaps(self, times_s: np.ndarray, step_s: float) -> None:
        """Given the times of its faces, and the usual time between two frames that were examined."""
        start_s, length_s = self.track["first_time_s"], self.track["end_time_s"] - self.track["first_time_s"]
        breaks = np.flatnonzero(np.diff(times_s) > max(1.5 * step_s, length_s / 100))
        starts, ends = np.r_[times_s[0], times_s[breaks + 1]], np.r_[times_s[breaks] + step_s, start_s + length_s]
        self.seen = (np.c_[starts - start_s, ends - starts] * 100 / length_s).round(1).tolist()


@dataclass(frozen=True)
class Timeline:
    shots: int
    cuts: list[int]  # in tenths of a percent
    tracks: int
    bars: list[Bar]  # of the longest tracks, in order of time
    lanes: int
    ticks: list[tuple[float, str]]


def timeline(duration_s: float, shots: pa.Table, tracks: pa.Table, most: int) -> Timeline:
    scale = 100 / (duration_s or 1)
    cuts = np.unique(np.round(shots["first_time_s"].to_numpy() * scale * 10).astype(int))
    longest = tracks.sort_by([("faces", "descending"), ("track_id", "ascending")])[: min(most, MOST_TRACKS)].to_pylist()
    bars, ends = [], list[float]()
    for track in sorted(longest, key=lambda track: track["track_id"]):
        left, width = track["first_time_s"] * scale, (track["end_time_s"] - track["first_time_s"]) * scale
        lane = next((lane for lane, end in enumerate(ends) if end <= left + 1e-6), len(ends))
        if lane >= _MOST_LANES:  # a crowd: share the lane that frees first
            lane = int(np.argmin(ends))
        ends[lane : lane + 1] = [left + max(width, _LABEL)]
        bars.append(Bar(round(left, 2), round(width, 2), lane, track))
    step_s = next((step_s for step_s in _TICKS_S if duration_s / step_s <= 6), duration_s / 6)
    ticks = [
        (round(at_s * scale, 2), clock(at_s).removesuffix(".0"))
        for at_s in np.arange(0, 0.92 * duration_s, step_s).tolist()
    ]
    return Timeline(len(shots), cuts[cuts > 0].tolist(), len(tracks), bars, len(ends), ticks)
