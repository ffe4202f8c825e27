"""What the parts network learns from: faces in windows as rough as a proposer's or a tracker's, and false windows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.model.shapes import CELLS, CONTRAST, CONTRAST_FLOOR, CROP_PX, GROWTH, MIRROR, STRIDE_PX
from faceparse.training.augmenting import Augmenter, Dice, defocused
from faceparse.training.networks import PartsNet
from faceparse.training.optimising import forward
from faceparse.training.proposer_task import shared_out
from faceparse.training.real_covers import visible_points
from faceparse.training.store import Lottery, Store, inverse, moved, similarity

SHARES = {"lfpw": 7, "helen": 8, "wider": 22, "caltech": 13, "celeba": 7, "sports": 5, "masks": 2, "masks-web": 3,
          "objects": 1, "pointing": 4, "cfp": 12, "fairface": 16}  # fmt: skip
FALSE_SHARE = 0.25


class Crops(NamedTuple):
    """Faces come first, and only they have the last five."""

    blocks: Tensor
    is_face: Tensor  # 1, 0, or 0.5 where either answer would do
    points: Tensor  # (faces, 68, 2), in cells
    hulls: Tensor  # (faces, 3): the centre and side of the face's window, in cells
    visible: Tensor  # (faces, 68): 1, 0, or 0.5 where nobody knows
    rotations: Tensor
    trusts: Tensor


class PartsTask:
    def __init__(self, store: Store, mistakes: Tensor) -> None:
        self._store, self._augmenter, labels, device = store, Augmenter(store), store.labels, store.device
        sets = labels["sets"][labels["owners"]]
        turned = np.interp(labels["rotations"][:, 2, 2], (0.6, 0.9), (3, 1))
        weights = np.interp(labels["windows"][:, 2], (11, 50), (0, 1)) * np.where(labels["trusts"] > 0, turned, 1)
        self._face = Lottery(shared_out(sets, weights, SHARES), device)
        masked = torch.tensor(np.char.startswith(sets, "masks"), device=device)
        under_mask = torch.tensor(np.isin(range(68), np.r_[1:16, 28:36, 48:68]), device=device)
        self._visible = torch.where(masked[:, None], 1 - 0.5 * under_mask, visible_points(store))
        self._mirror = torch.tensor(MIRROR, device=device)
        self._mistakes = mistakes.to(device)
        sides, logits = mistakes[:, 3].numpy(), mistakes[:, 5].numpy()
        worth = np.exp(0.7 * np.minimum(logits, 0.5)) * np.interp(sides, (10, 30), (0, 1))
        self._mistake = Lottery(worth, device)

    def batch(self, count: int) -> Crops:
        store, device = self._store, self._store.device
        faces = count - int(count * FALSE_SHARE)
        face, false = self._face(faces), self._mistakes[self._mistake(count - faces)]
        photos, windows = (
            torch.cat([store.owners[face], false[:, 0].long()]),
            torch.cat([store.windows[face], false[:, 1:5]]),
        )
        dice = Dice(count, device)
        rough = torch.where(dice.chance(0.3), 2.6, 1.0)
        side = windows[:, 2] * dice.normal(0.06 * rough).exp()
        centre = windows[:, :2] + dice.pair(0.04 * rough) * windows[:, 2:3]
        turn, mirror = windows[:, 3] + dice.normal(0.11 * rough), dice.sign()
        to_photo = similarity(centre, side * GROWTH / CROP_PX, turn, mirror * dice.normal(0.035).exp())
        softness = torch.where(dice.chance(0.25), dice.uniform(0.3, 1.5).exp(), 1)
        out_of_focus = dice.chance(0.09)
        softness = torch.where(out_of_focus, dice.uniform(1.2, 2.4).exp(), softness)
        # Edges are put near false windows most of all, or the tight crops of faces would teach that an edge is a face.
        trimmed = dice.uniform() < torch.where(torch.arange(count, device=device) < faces, 0.08, 0.3)
        room = torch.rand(count, 2, 2, device=device).mul(0.9).add(0.15) + 9 * ~trimmed.view(-1, 1, 1)
        room[:, 0] *= -1
        edges = windows[:, None, :2] + room * windows[:, 2, None, None]
        images, inside = store.crop_often(photos, to_photo, CROP_PX, softness, edges)

        # Beyond the photo, parsing repeats the edge. Tight crops are common here and rare there, so some get scenery.
        scenery = store.scenery(count, CROP_PX)
        images = torch.where(inside | dice.chance(0.6).view(-1, 1, 1, 1), images, scenery)
        images = defocused(images, out_of_focus, 9)
        in_photo = windows[:, None, :2].repeat(1, 68, 1)
        in_photo[:faces] += store.points[face] * store.windows[face, 2, None, None]
        in_photo = torch.where(mirror.view(-1, 1, 1) < 0, in_photo[:, self._mirror], in_photo)
        to_crop = inverse(to_photo)
        points = moved(to_crop, in_photo)
        own = torch.stack([windows[:, 2] / side * CROP_PX / GROWTH, (windows[:, 3] - turn) * mirror], 1)
        own = torch.cat([moved(to_crop, windows[:, None, :2])[:, 0], own], 1)
        images, behind = self._augmenter.crowd(images, points, CROP_PX / GROWTH, dice.chance(0.07))
        images, covered = self._augmenter.occlude(images, scenery.roll(1, 0), own, points, dice.chance(0.35))
        images = defocused(images, dice.chance(0.08), 3)
        blocks = self._augmenter.degrade(images, 2.0)
        deviation, mean = torch.std_mean(blocks[:, :4], (1, 2, 3), keepdim=True)
        blocks[:, :4] = ((blocks[:, :4] - mean) * CONTRAST / (deviation + CONTRAST_FLOOR)).round().clamp(-128, 127)

        outside = (
            (in_photo < edges[:, :1].clamp(min=-1)) | (in_photo > edges[:, 1:].minimum(store.sizes[photos, :1]))
        ).any(2)
        visible = ((covered < 0.5) & (behind < 0.5) & ~outside)[:faces].float()
        shown = visible[:, 17:].mean(1)
        visible *= torch.where(mirror[:faces, None] < 0, self._visible[face][:, self._mirror], self._visible[face])
        visible = torch.where(((store.trusts[face] == 0) & (shown < 1))[:, None], 0.5, visible)
        is_face = torch.where(shown > 0.2, 1, torch.where((shown == 0) & (store.trusts[face] > 0), 0, 0.5))
        is_face = torch.cat([is_face, 0.5 * store.on_a_face(photos, centre, side)[faces:]])
        rotations = _turned(store.rotations[face], turn[:faces], mirror[:faces])
        cells = points[:faces] / STRIDE_PX + (CELLS - 1) / 2
        hulls = torch.cat([own[:faces, :2] / STRIDE_PX + (CELLS - 1) / 2, own[:faces, 2:3] / STRIDE_PX], 1)
        return Crops(blocks, is_face, cells, hulls, visible, rotations, store.trusts[face] * (shown > 0.1))

    def losses(self, net: PartsNet, count: int) -> Tensor:
        crops = self.batch(count)
        maps, whole = forward(net, crops.blocks)
        faces, trust = len(crops.points), crops.trusts
        evidence = maps[:, 0].logsumexp(2)  # a response map's height says whether the part shows; its shape, where
        belief = maps[:faces, 0] - evidence[:faces, :, None]

        steps = torch.arange(CELLS, device=maps.device)
        x, y = (crops.points[..., axis, None].clamp(0, CELLS - 1) - steps for axis in (0, 1))
        near = ((1 - y.abs()).relu()[..., None] * (1 - x.abs()).relu()[..., None, :]).flatten(2)
        cells = steps.repeat(CELLS), steps.repeat_interleave(CELLS, output_size=CELLS**2)
        misses = [maps[:faces, 1 + axis] + (cells[axis] - crops.points[..., axis, None]) for axis in (0, 1)]
        chance = belief.exp()
        off = torch.stack([(chance * miss).sum(2) for miss in misses], 2)
        error = off.square().sum(2).add(1e-4).sqrt()
        # A face too hard for the teachers still has a window, and its points must fill that or tracking would wander.
        low, high = (crops.points + off).amin(1), (crops.points + off).amax(1)
        hulls = torch.cat([(low + high) / 2, (high - low).amax(1, keepdim=True)], 1)
        astray = (hulls - crops.hulls).abs().sub(0.3).relu().sum(1) * (trust == 0)
        vote = (near * (misses[0].abs() + misses[1].abs())).sum(2)
        weight = trust[:, None] * (0.4 + 0.6 * crops.visible)
        weight = weight / weight.sum()

        target = torch.cat([crops.visible, crops.is_face[faces:, None].expand(-1, 68)])
        rotation = (whole[:faces, 1:] - crops.rotations[:, :2].flatten(1)).square().sum(1).add(1e-4).sqrt()
        return torch.stack([
            6 * ((error / 0.3).log1p() * 0.45 * weight).sum(),  # teachers' blunders must not pull hard
            1.0 * (vote * weight).sum(),
            0.25 * (-(near * belief).sum(2) * weight).sum(),
            1.5 * _entropy(evidence, target, 1 + (target == 0) * (crops.is_face[:, None] == 1)),
            2.0 * _entropy(whole[:, 0], crops.is_face, 2 - crops.is_face),
            0.3 * astray.mean(),
            3 * (rotation * trust).sum() / trust.sum(),
        ])  # fmt: skip


def _entropy(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Targets of 0.5 do not count. The others are softened, which keeps logits within about 6 of zero."""
    soft = target * 0.994 + 0.003
    return functional.binary_cross_entropy_with_logits(logit, soft, weight * (target != 0.5))


def _turned(rotations: Tensor, turn: Tensor, mirror: Tensor) -> Tensor:
    """Head rotations as a crop sees them that is turned clockwise and then mirrored."""
    right, up, out = rotations.unbind(1)
    cos, sin = turn.cos()[:, None], turn.sin()[:, None]
    signs = torch.stack([mirror, torch.ones_like(mirror), torch.ones_like(mirror)], 1)
    return torch.stack([cos * right - sin * up, sin * right + cos * up, out], 1) * signs[:, :, None] * signs[:, None]
