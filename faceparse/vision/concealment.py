"""Where faces are to be hidden, and how."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np

from faceparse.picture import Picture
from faceparse.vision.detector import claims
from faceparse.vision.faces import Faces, Floats

Style = Literal["blur", "pixels", "solid"]
_GROWTH = 0.07  # of a box's longer side, on every side
_DOUBT_GROWTH, _DOUBTFUL = 0.28, (0, 10)  # more for a small face with a low score, whose box may be well off
_SMALL = 0.05, 0.25  # shares of the picture's shorter side between which a face ceases to be small
# A proposer's window in a photo is hidden even if no face was confirmed in it, from a logit that rises with its size.
_SUSPECT_SHARES, _SUSPECT_LOGITS = (0.04, 0.13), (-2, 2)
_HAIRLINE = 0.08  # and this much more towards the top of the head
_CELLS = {"blur": 2, "pixels": 3}  # that a face keeps along its longer side
_PADDING_S, _PADDING_GROWTH = (
    0.3,
    0.6,
)  # a track is hidden this long before and after, in a box that grows by this a second
SIGHTING = np.dtype([("frame", "i8"), ("track", "i4"), ("region", "f4", 4)])


def regions(faces: Faces, shorter_side: int) -> np.ndarray:
    """(n, 4) left, top, right and bottom: from the hair line to the chin, and from ear to ear."""
    boxes, roll = faces["box"], np.radians(faces["window"][:, 3])
    side = boxes[:, 2:].max(1, keepdims=True)
    low, high, up = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], _HAIRLINE * np.c_[np.sin(roll), -np.cos(roll)]
    doubt = np.interp(faces["score"], _DOUBTFUL, (1, 0)) * np.interp(boxes[:, 3] / shorter_side, _SMALL, (1, 0))
    growth = _GROWTH + _DOUBT_GROWTH * doubt[:, None]
    return np.c_[low + side * (np.minimum(up, 0) - growth), high + side * (np.maximum(up, 0) + growth)]


def suspects(windows: Floats, faces: Faces, shorter_side: int) -> np.ndarray:
    """Regions for the small windows that no face accounts for. Most hold none, but hiding them costs little."""
    windows = windows[
        windows[:, 4] >= np.interp(windows[:, 2] / shorter_side, _SUSPECT_SHARES, _SUSPECT_LOGITS, right=99)
    ]
    windows = windows[~claims(windows, faces).any(1)]
    return np.c_[windows[:, :2] - windows[:, 2:3], windows[:, :2] + windows[:, 2:3]]


def schedule(sightings: np.ndarray, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames, in order, and a region for each: every track's, also in its gaps and a moment before and after it."""
    sightings = sightings[np.argsort(sightings["track"], kind="stable")]
    frames, found = [np.zeros(0, int)], [np.zeros((0, 4))]
    for own in np.split(sightings, np.flatnonzero(np.diff(sightings["track"])) + 1) if len(sightings) else ():
        seen_s = times_s[own["frame"]]
        span = np.arange(*np.searchsorted(times_s, [seen_s[0] - _PADDING_S, seen_s[-1] + _PADDING_S + 1e-6]))
        span = np.arange(
            min(span[0], max(own["frame"][0] - 1, 0)), max(span[-1], min(own["frame"][-1] + 1, len(times_s) - 1)) + 1
        )
        after = np.searchsorted(seen_s, times_s[span])
        unseen_s = np.minimum(*(np.abs(seen_s[at.clip(0, len(own) - 1)] - times_s[span]) for at in (after - 1, after)))
        region = np.column_stack([np.interp(span, own["frame"], edge) for edge in own["region"].T])
        growth = (region[:, 3] - region[:, 1]) * np.minimum(unseen_s, _PADDING_S) * _PADDING_GROWTH
        frames.append(span)
        found.append(region + growth[:, None] * (-1, -1, 1, 1))
    order = np.argsort(every := np.concatenate(frames), kind="stable")
    return every[order], np.concatenate(found)[order]


def conceal(planes: Iterable[tuple[np.ndarray, object]], picture: Picture, hidden: np.ndarray, style: Style) -> None:
    """Alter the planes, which lie as the picture's do, each with its value for black. Larger regions go on top."""
    hidden = hidden[np.argsort(hidden[:, 3] - hidden[:, 1])]
    for plane, black in planes:
        to_plane = picture.to_plane(*plane.shape[:2])
        corners = hidden.reshape(-1, 2, 2) @ to_plane[:, :2].T + to_plane[:, 2] + 0.5
        for (left, top), (right, bottom) in zip(
            np.floor(corners.min(1)).astype(int).tolist(), np.ceil(corners.max(1)).astype(int).tolist(), strict=True
        ):
            if not (region := plane[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]).size:
                continue
            if style == "solid":
                region[:] = black
                continue
            size, longer = region.shape[1::-1], max(right - left, bottom - top)
            cells = [min(max(round(_CELLS[style] * side / longer), 1), side) for side in size]
            coarse = cv2.resize(region.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
            region[:] = cv2.resize(
                coarse, size, interpolation=cv2.INTER_LINEAR if style == "blur" else cv2.INTER_NEAREST
            ).reshape(region.shape)
