"""A face as one numpy record, which kernels fill. The `faces` table and the library's `Face` follow from its fields."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.records import Field, Records, record_type

# The occlusion paper's components as 0-based iBUG points, in its order. Left and right are the subject's.
COMPONENTS = {
    "left_upper_contour": (13, 14, 15, 16),
    "right_upper_contour": (0, 1, 2, 3),
    "left_lower_contour": (9, 10, 11, 12),
    "right_lower_contour": (4, 5, 6, 7, 8),
    "left_lips": (51, 52, 53, 54, 55, 56, 62, 63, 64, 65),
    "right_lips": (48, 49, 50, 57, 58, 59, 60, 61, 66, 67),
    "nose": (27, 28, 29, 30, 31, 32, 33, 34, 35),
    "left_eye": (42, 43, 44, 45, 46, 47),
    "left_brow": (22, 23, 24, 25, 26),
    "right_eye": (36, 37, 38, 39, 40, 41),
    "right_brow": (17, 18, 19, 20, 21),
}
STAGES = ("detect", "track")
BOX = ("x", "y", "width", "height")
OUTFIT_GRID = 8, 6, 3  # rows, columns and colours over the head and shoulders
OUTFIT_SIZE = math.prod(OUTFIT_GRID)
ANGLES = ("yaw_deg", "pitch_deg", "roll_deg")


FACE_FIELDS = (
    Field("frame", "i8"),
    Field("time_s", "f8"),
    Field("track", "i4", columns=("track_id",)),  # -1 in a still
    Field("stage", "i1", names=STAGES),
    Field("box", "f4", (4,), BOX),  # forehead to chin, cheek to cheek
    Field("score", "f4"),  # the best tree's score, and the prior; -inf where no tree came near the threshold
    Field("angles", "f4", (3,), ANGLES),
    Field("landmarks", "f4", (2, 68), ("landmarks_x", "landmarks_y")),  # iBUG order; NaN where the tree lacks the point
    Field("visibility", "f4", (11,), names=tuple(COMPONENTS)),
    Field("occluded", "?"),  # something other than the head's own turn hides an eye, the nose or the lips
    Field("appearance", "f4", (11,), names=tuple(COMPONENTS)),  # occlusion paper eq. 6; NaN where the tree lacks one
    Field("score_appearance", "f4"),  # eq. 5
    Field("score_threshold", "i4"),  # eq. 7
    Field("face", "i4"),  # its number within the frame
    Field("openness", "f4", (3,), ("left_eye_open", "right_eye_open", "mouth_open")),
    Field("sharpness", "f4"),
    Field("window", "f4", (4,), ()),  # centre x, centre y, side, roll in degrees: the square a proposer would give
    Field("prior", "f4", (), ()),  # the share of `score` that comes from the proposer's latest pass
    Field("merit", "f4", (), ()),  # the best score, without the prior, that it has had while followed
    Field("tree", "i4", (), ()),  # 0 is yaw +90, 12 is yaw -90
    Field("accepted", "?", (), ()),  # the occlusion decision calls it a face
    Field("signature", "u1", (64,), ()),  # its luma on an 8 x 8 grid, for the tracker; blanked before it is stored
    Field("motion", "f4", (2,), ()),  # of its window since the neighbouring frame, where that is fast
    Field("fresh", "?", (), ()),  # its window's pixels changed, so it was fitted anew
    Field("sample", "i4", (), ()),  # which of its shard's embeddings is this face's, or -1
)
FACE = record_type(FACE_FIELDS)

Faces = Records
Floats = NDArray[np.float32]


@cache
def _blank(stage: str) -> bytes:
    face = np.zeros(1, FACE)
    face["score"], face["stage"] = -np.inf, STAGES.index(stage)
    face["track"] = face["sample"] = -1
    face["openness"] = face["sharpness"] = np.nan
    return face.tobytes()


def blank_faces(count: int, stage: str = "detect") -> Faces:
    """Records of faces that were looked for and not found."""
    return np.frombuffer(bytearray(_blank(stage) * count), FACE)  # a fifth of `repeat`'s time


NO_FACES = blank_faces(0)


def quality(faces: Faces) -> Floats:
    """From 0 to 1, how good a picture of the person each face is: sharp, large, frontal, uncovered, eyes open, sure."""
    turns, openness, sharpness = np.cos(np.radians(faces["angles"][:, :2])), faces["openness"], faces["sharpness"]
    turns, openness = np.fmin(turns, 1), np.where(np.isnan(openness), np.float32(0.8), openness)  # fmin skips a NaN
    facing, eyes, height = np.maximum(turns[:, 0] * turns[:, 1], 0), openness[:, 0] + openness[:, 1], faces["box"][:, 3]
    return (
        (0.1 + 0.9 * np.where(np.isnan(sharpness), np.float32(0.6), sharpness))
        * (height / (height + 40))
        * (0.15 + 0.85 * facing**2)
        * (0.6 + 0.2 * eyes)
        * np.where(faces["occluded"], np.float32(0.4), np.float32(1))
        * (0.2 + 0.8 / (1 + np.exp(2 - np.maximum(np.minimum(faces["score"], 20), -20) / 2.5)))
    )
