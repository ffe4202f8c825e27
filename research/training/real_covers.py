"""Hair, glasses, hands and masks that training faces already wear, which no teacher labels.

Without this they would count as visible, and the network would learn that only pasted things hide a face. A colour rule
judges the temples and brows. The eyes, nose and lips are judged by the network that training goes on from.
"""

import cv2
import numpy as np
import torch

from faceparse.vision.faces import COMPONENTS
from faceparse.vision.learned.crops import evened_blocks
from faceparse.vision.learned.shapes import FULL, MIRROR
from research.training.networks import PartsNet
from research.training.optimiser import forward, tensors
from research.training.parts_task import UNKNOWN
from research.training.proposer_task import planes
from research.training.store import Store, similarity

_PIXELS, _SIDE_PX = 96, 48  # of the crop that the colour rule looks at
_TEMPLES, _BROWS, _EYES = [0, 1, 2, 3, 13, 14, 15, 16], list(range(17, 27)), list(range(36, 48))
_INNER = [list(points) for name, points in COMPONENTS.items() if name.endswith(("eye", "nose", "lips"))]
_SIDES = np.sign(np.arange(68) - MIRROR)


def _upright(store: Store, face: int, pixels: int, side_px: float) -> np.ndarray:
    window = store.windows[face]
    return store.crop(store.owners[face], similarity(window[:2], window[2] / side_px, window[3]), pixels)


def _cover_by_colour(store: Store, face: int) -> np.ndarray:
    """For each point: about 1 if it is under hair or dark glasses, and 0 if it is not."""
    image = cv2.blur(_upright(store, face, _PIXELS, _SIDE_PX), (3, 3)).astype(float)
    turn = store.windows[face, 3]
    points = store.labels["points"][face].astype(float) @ similarity((0, 0), _SIDE_PX, turn)[:, :2] + _PIXELS / 2
    down = np.array([0, _SIDE_PX])

    def at(places: np.ndarray) -> np.ndarray:
        """Log luma, and colour over luma, which a shadow leaves alone."""
        x, y = places.astype(int).clip(0, _PIXELS - 1).T
        luma = image[y, x, :1] + 12
        return np.c_[np.log(luma), 3 * (image[y, x, 1:] - 128) / luma]

    skin = np.median(at(np.r_[(points[[41, 40, 47, 46]] + points[[48, 31, 35, 54]]) / 2, points[28:31]]), 0)
    apart = np.median(at(points[_BROWS] - 0.45 * down), 0) - skin

    def hairiness(places: np.ndarray) -> np.ndarray:
        return (at(places) - skin) @ apart / (apart @ apart + 1e-9) * (apart @ apart > 0.3)

    cover, brows, eyes = np.zeros(68), points[_BROWS], points[_EYES]
    cover[_TEMPLES] = hairiness(0.94 * points[_TEMPLES] + 0.06 * points[29])
    cover[_BROWS] = np.minimum(hairiness(brows - 0.08 * down), hairiness(brows) + 0.1)
    cover[_EYES] = 0.8 * (skin[0] - np.maximum(at(eyes + 0.08 * down), at(eyes))[:, 0])
    return cover * (_SIDES * store.labels["rotations"][face, 0, 2] < 0.4)  # beside the far side lies the background


@torch.no_grad()
def _shown_by_network(store: Store, net: PartsNet, faces: np.ndarray) -> np.ndarray:
    (blocks,) = tensors([(evened_blocks(*planes(_upright(store, face, *FULL))),) for face in faces])
    return forward(net, blocks - 128)[0][:, :, 0].logsumexp(1).sigmoid().cpu().numpy()


def visible_points(store: Store, net: PartsNet) -> np.ndarray:
    """(faces, 68): 1, 0 or UNKNOWN."""
    visible = np.ones((len(store.owners), 68), np.float32)
    for faces in np.array_split(np.flatnonzero(store.labels["trusts"] > 0), len(visible) // 64 + 1):
        for face, shown in zip(faces, _shown_by_network(store, net, faces), strict=True):
            large = store.windows[face, 2] > 36
            cover = _cover_by_colour(store, face) if large else np.zeros(68)
            own = np.select([(cover > 0.82) & (shown < 0.8), (cover > 0.45) | (shown < 0.4)], [0, UNKNOWN], 1)
            masked = store.sets[store.owners[face]].startswith("masks")
            for points in _INNER:
                mean, dark = shown[points].mean(), cover[points].mean()
                hidden = mean < (0.6 if dark > 0.6 or masked else 0.25)
                own[points] = UNKNOWN * (shown[points] > 0.7) if hidden else UNKNOWN if mean < 0.8 or dark > 0.82 else 1
            visible[face] = own
    return visible
