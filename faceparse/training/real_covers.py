"""Hair and dark glasses that training faces already wear, judged by colour, since no teacher labels them.

Without this they would count as visible, and the network would learn that only pasted things hide a face.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.model.shapes import MIRROR
from faceparse.training.store import Store, inverse, moved, similarity

_PIXELS, _SPAN = 96, 2.0  # of the crop looked at, and its side in windows
_TEMPLES, _BROWS, _EYES = [0, 1, 2, 3, 13, 14, 15, 16], list(range(17, 27)), list(range(36, 48))


def _judge(store: Store, faces: Tensor) -> Tensor:
    windows = store.windows[faces]
    to_photo = similarity(windows[:, :2], windows[:, 2] * _SPAN / _PIXELS, windows[:, 3])
    image, inside = store.crop(store.owners[faces], to_photo, _PIXELS)
    image = functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    luma = image[:, :1] + 12
    looks = torch.cat([luma.log(), 3 * (image[:, 1:] - 128) / luma, inside.float()], 1)  # a shadow moves only the first
    points = moved(inverse(to_photo), windows[:, None, :2] + store.points[faces] * windows[:, 2, None, None])
    down = torch.tensor([0, _PIXELS / _SPAN], device=store.device)

    def at(places: Tensor) -> Tensor:
        return functional.grid_sample(looks, places[:, None] * 2 / _PIXELS, align_corners=False)[:, :, 0].mT

    cheeks = (points[:, [41, 40, 47, 46]] + points[:, [48, 31, 35, 54]]) / 2
    skin = at(torch.cat([cheeks, points[:, 28:31]], 1)).median(1, keepdim=True).values[..., :3]
    crown = at(points[:, _BROWS] - 0.45 * down).median(1, keepdim=True).values
    apart = crown[..., :3] - skin
    telling = (apart.norm(dim=2) > 0.55) & (crown[..., 3] > 0.9)

    def hairiness(places: Tensor) -> Tensor:
        """0 for the skin's colour and 1 for the hair's."""
        return ((at(places)[..., :3] - skin) * apart).sum(2) / apart.square().sum(2) * telling

    def darkness(places: Tensor) -> Tensor:
        return skin[..., 0] - at(places)[..., 0]

    cover = torch.zeros(len(faces), 68, device=store.device)
    temples, brows, eyes = points[:, _TEMPLES], points[:, _BROWS], points[:, _EYES]
    cover[:, _TEMPLES] = hairiness(temples.lerp(points[:, 29:30], 0.06))
    cover[:, _BROWS] = hairiness(brows - 0.08 * down).minimum(hairiness(brows) + 0.1)
    cover[:, _EYES] = 0.8 * darkness(eyes + 0.08 * down).minimum(darkness(eyes))
    towards = torch.tensor(np.sign(np.arange(68) - MIRROR), device=store.device) * store.rotations[faces, 0, 2, None]
    cover *= towards < 0.4  # on the far side, what lies beside a point is the background
    visible = torch.where(cover > 0.82, 0, torch.where(cover > 0.45, 0.5, 1))
    return torch.where(((windows[:, 2] > 36) & (store.trusts[faces] > 0.3))[:, None], visible, 1)


def visible_points(store: Store) -> Tensor:
    """(faces, 68): 1, 0, or 0.5 where the colours do not settle it."""
    return torch.cat(
        [_judge(store, faces) for faces in torch.arange(len(store.owners), device=store.device).split(512)]
    )
