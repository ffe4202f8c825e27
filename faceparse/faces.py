"""A face as one numpy record, which kernels fill and the tables take column by column."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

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

FACE = np.dtype(
    [
        ("box", "f4", 4),  # x, y, width, height: forehead to chin, cheek to cheek
        ("window", "f4", 4),  # centre x, centre y, side, roll in degrees: the square a proposer would give
        ("score", "f4"),  # the best tree's score; -inf where no tree came near the threshold
        ("prior", "f4"),  # the share of `score` that the proposer's latest word on this face makes up
        ("angles", "f4", 3),  # yaw, pitch, roll in degrees; NaN where the model gives none
        ("landmarks", "f4", (2, 68)),  # x then y, in iBUG order; NaN where the tree lacks the point
        ("visibility", "f4", 11),
        ("appearance", "f4", 11),  # Appearance_k, occlusion paper eq. 6; NaN where the tree lacks the component
        ("score_appearance", "f4"),  # eq. 5
        ("score_threshold", "i4"),  # eq. 7
        ("track", "i4"),  # counts from 0 within one tracker; -1 in a still
        ("tree", "i4"),  # 0 is yaw +90, 12 is yaw -90
        ("stage", "i1"),  # index into STAGES
        ("occluded", "?"),  # something other than the head's own turn hides a component
        ("accepted", "?"),  # the occlusion decision calls it a face
    ],
    align=True,
)

Faces = NDArray[np.void]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


def concatenate(arrays: Iterable[NDArray[np.void]], dtype: np.dtype = FACE) -> NDArray[np.void]:
    """np.concatenate compares dtypes field by field for each array, which costs more than copying a small one."""
    return np.frombuffer(bytearray().join([array.tobytes() for array in arrays]), dtype)
