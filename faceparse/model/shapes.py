"""The geometry that training and parsing share."""

import numpy as np

GROWTH = 1.6  # F: the parts network sees this many times the window's side
CROP_PX = 96
STRIDE_PX = 8  # of both networks
CELLS = CROP_PX // STRIDE_PX
PROPOSED_SIDE_PX = 24  # the proposer gives a window's side as the log of its ratio to this
SIDE_PER_HEIGHT = 0.8  # a window spans brows to chin, and a box forehead to chin
CONTRAST, CONTRAST_FLOOR = 40.0, 6.0  # a crop's luma is scaled by CONTRAST / (its deviation + CONTRAST_FLOOR)

_MIRRORED_RUNS = (
    range(16, -1, -1), range(26, 16, -1), range(27, 31), range(35, 30, -1), range(45, 41, -1), (47, 46),
    range(39, 35, -1), (41, 40), range(54, 47, -1), range(59, 54, -1), range(64, 59, -1), range(67, 64, -1),
)  # fmt: skip
MIRROR = np.concatenate([list(run) for run in _MIRRORED_RUNS])  # point i of a mirror image is point MIRROR[i]
