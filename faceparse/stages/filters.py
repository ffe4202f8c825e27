"""Which faces and stretches of tracks an export takes."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.vision.faces import Faces
from faceparse.vision.records import Records

_TALKING: dict[str, Any] = {
    "min_seconds": 3, "min_height": 64, "max_yaw": 45, "min_sharpness": 0.2, "min_mouth_motion": 0.4
}  # fmt: skip
_LAPSE_S = 0.35  # a stretch goes on through faces that fail, or are missing, for this long


@dataclass(frozen=True)
class Filters:
    """Each is off where it is None or False. A face whose value is null fails a filter on it."""

    person: tuple[int | str, ...] = ()  # ids or names
    min_seconds: float | None = None
    min_height: float | None = None
    max_yaw: float | None = None
    max_pitch: float | None = None
    min_sharpness: float | None = None
    min_mouth_motion: float | None = None
    uncovered: bool = False
    alone: bool = False
    talking: bool = False  # sets those of the others that are off to what clean clips of one talking face need

    def resolved(self) -> "Filters":
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name != "person" and isinstance(value, float | int) and not 0 <= value < np.inf:
                raise FaceparseError(f"{field.name} must be a number of 0 or more, not {value}")
        given = replace(self, person=(self.person,) if isinstance(self.person, int | str) else tuple(self.person))
        if not self.talking:
            return given
        unset = {key: value for key, value in _TALKING.items() if getattr(self, key) is None}
        return replace(given, uncovered=True, alone=True, **unset)

    @property
    def of_tracks_only(self) -> bool:
        return bool(self.min_seconds or self.min_mouth_motion)

    def tracks(self, tracks: Records) -> np.ndarray:
        """Which pass."""
        passing = tracks["end_time_s"] - tracks["first_time_s"] >= (self.min_seconds or 0) - 1e-6
        return passing & (tracks["mouth_motion"] >= self.min_mouth_motion) if self.min_mouth_motion else passing

    def faces(self, faces: Faces) -> np.ndarray:
        """Which of one file's faces pass."""
        passing = ~(faces["occluded"] & self.uncovered)
        for values, most in (
            (np.abs(faces["angles"][:, 0]), self.max_yaw),
            (np.abs(faces["angles"][:, 1]), self.max_pitch),
        ):
            passing &= True if most is None else values <= most
        for values, least in (faces["box"][:, 3], self.min_height), (faces["sharpness"], self.min_sharpness):
            passing &= values >= least if least else True
        if self.alone:
            _, places, counts = np.unique(faces["frame"], return_inverse=True, return_counts=True)
            passing &= counts[places] == 1
        return passing

    def stretches(self, own: Faces, passing: np.ndarray, end_s: np.ndarray, crowded: np.ndarray) -> list[slice]:
        """Of one track's faces, which end at those times. `crowded` holds the frames that have another face."""
        if (
            passing.all()
            and not self.alone
            and replace(self, person=(), min_seconds=None, min_mouth_motion=None) == Filters()
        ):
            return [slice(0, len(own))]
        good = np.flatnonzero(passing)
        broken = own["time_s"][good[1:]] - end_s[good[:-1]] > _LAPSE_S
        if self.alone:
            broken |= np.diff(np.searchsorted(crowded, own["frame"][good])) > 0
        runs = (run for run in np.split(good, np.flatnonzero(broken) + 1) if len(run))
        return [
            slice(run[0], run[-1] + 1)
            for run in runs
            if end_s[run[-1]] - own["time_s"][run[0]] >= (self.min_seconds or 0) - 1e-6
        ]
