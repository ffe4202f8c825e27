"""The geometry that training and parsing share."""

from typing import NamedTuple

import numpy as np


class Crop(NamedTuple):
    """What a parts network sees of a window."""

    pixels: int
    side_px: float  # of the window, in the crop


GROWTH = 1.6  # F: the cells of a parts network span this many times the window's side
CELLS = 12
BLANK = 128  # a byte of the input that holds nothing
FULL, LIGHT = Crop(96, 60), Crop(64, 30)
FULL_FROM_PX = 35.0  # a window's side. Eyes and lips can be told from here up
STRIDE_PX = 8  # of the proposer
GATED_LOGIT = -2.0  # the proposer skips its last layer where a gate expects its logit to be below this
PROPOSED_SIDE_PX = 24  # the proposer gives a window's side as the log of its ratio to this
SIDE_PER_HEIGHT = 0.8  # a window spans brows to chin, and a box forehead to chin
CONTRAST, CONTRAST_FLOOR = 40.0, 6.0  # a crop's luma is scaled by CONTRAST / (its deviation + CONTRAST_FLOOR)

EYES = np.arange(36, 48).reshape(2, 6)  # the subject's right and left: a corner, the upper lid, a corner, the lower lid
LIDS = np.array([(37, 41), (38, 40), (43, 47), (44, 46), (61, 67), (62, 66), (63, 65)])  # facing points, and the lips'

_MIRRORED_RUNS = (
    range(16, -1, -1), range(26, 16, -1), range(27, 31), range(35, 30, -1), range(45, 41, -1), (47, 46),
    range(39, 35, -1), (41, 40), range(54, 47, -1), range(59, 54, -1), range(64, 59, -1), range(67, 64, -1),
)  # fmt: skip
MIRROR = np.concatenate([list(run) for run in _MIRRORED_RUNS])  # point i of a mirror image is point MIRROR[i]
