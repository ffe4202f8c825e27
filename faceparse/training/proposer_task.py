"""What the proposer learns from: crops of scenes with every face marked."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.model.shapes import PROPOSED_SIDE_PX, STRIDE_PX
from faceparse.training.augmenting import Augmenter, Dice, defocused
from faceparse.training.networks import ProposerNet
from faceparse.training.optimising import forward
from faceparse.training.store import Lottery, Store, fused, grid, inverse, moved, similarity

CROP_PX = 192
SIDES_PX = 8, 88  # the windows it must find; a pyramid brings larger ones into this range
UNLABELLED_FACE_LOGIT = 0.0  # a surer find, where the teachers did the labelling, is likely a face that they missed
# Each set's share of the crops that are centred near a face, and of those taken anywhere.
NEAR_FACES = {"wider": 38, "caltech": 14, "sports": 12, "masks": 4, "masks-web": 5, "objects": 2, "celeba": 4,
              "lfpw": 2, "helen": 3, "pointing": 2, "cfp": 5, "fairface": 9}  # fmt: skip
ANYWHERE = {"wider": 25, "caltech": 8, "sports": 15, "masks-web": 3, "objects": 16, "pets": 20, "houses": 6,
            "backgrounds": 7}  # fmt: skip


def shared_out(sets: np.ndarray, weights: np.ndarray, shares: dict[str, int]) -> np.ndarray:
    """The weights, scaled so that each set's add up to its share."""
    totals = {name: weights[sets == name].sum() for name in shares}
    return weights * np.array([shares[name] / totals[name] if totals.get(name) else 0 for name in sets])


class Scenes(NamedTuple):
    blocks: Tensor
    photos: Tensor
    to_photo: Tensor
    faces: Tensor  # rows of `Store.faces_of`, in pixels from the crop's centre


class ProposerTask:
    def __init__(self, store: Store) -> None:
        self._store, self._augmenter, labels = store, Augmenter(store), store.labels
        crowding = np.bincount(labels["owners"])[labels["owners"]]
        weights = np.interp(labels["windows"][:, 2], (7, 28), (0, 1)) / np.sqrt(crowding)
        self._face = Lottery(shared_out(labels["sets"][labels["owners"]], weights, NEAR_FACES), store.device)
        self._photo = Lottery(shared_out(labels["sets"], np.ones(len(labels["sets"])), ANYWHERE), store.device)
        same = torch.tensor([[[STRIDE_PX, 0.0, 0], [0, STRIDE_PX, 0]]], device=store.device)
        self._cells = torch.stack(grid(same, CROP_PX // STRIDE_PX), -1).flatten(1, 2)  # (1, cells, 2)
        self._assigned = fused(self._assign, store.device)

    def batch(self, count: int, near_faces: float = 0.7, occluded: float = 0.15) -> Scenes:
        store, dice = self._store, Dice(count, self._store.device)
        face, near = self._face(count), dice.chance(near_faces)
        photos = torch.where(near, store.owners[face], self._photo(count))
        size, window = store.sizes[photos, 0].float(), store.windows[face]
        largest = (window[:, 2] * 2.2).clamp(SIDES_PX[0] + 4, SIDES_PX[1] - 6)
        smallest = (window[:, 2] * 44 / size.amin(1)).clamp(min=SIDES_PX[0] + 1).minimum(largest)  # no postage stamps
        step = window[:, 2] / dice.uniform(smallest.log(), largest.log()).exp()
        step = torch.where(near, step, size.amin(1) / CROP_PX * dice.uniform(-1.2, 0.9).exp())
        anywhere = size * torch.rand(count, 2, device=store.device).mul(0.6).add(0.2)
        nearby = window[:, :2] + torch.rand(count, 2, device=store.device).sub(0.5) * step[:, None] * CROP_PX * 0.85
        turn = dice.normal(0.06) + dice.uniform(-0.85, 0.85) * dice.chance(0.2) * (1 + dice.chance(0.2))
        mirror = dice.sign()
        to_photo = similarity(
            torch.where(near[:, None], nearby, anywhere), step, turn, mirror * dice.normal(0.06).exp()
        )
        out_of_focus = dice.chance(0.13) & (window[:, 2] > 15 * step)  # other subjects would be left a mere smudge
        softness = torch.where(out_of_focus, window[:, 2] / step / dice.uniform(5, 14), 1.0 + dice.chance(0.1))
        images, inside = store.crop_often(photos, to_photo, CROP_PX, softness.clamp(1, 8))
        images = defocused(images, out_of_focus, 3)
        scenery = store.scenery(count, CROP_PX)
        plain = torch.full_like(scenery[:, :, :1, :1], 128)
        plain[:, 0] *= dice.chance(0.5).view(-1, 1, 1)
        images = torch.where(inside, images, torch.where(dice.chance(0.6).view(-1, 1, 1, 1), scenery, plain))

        def in_crop(rows: Tensor) -> Tensor:
            side, roll = rows[..., 2] / step[:, None], (rows[..., 3] - turn[:, None]) * mirror[:, None]
            return torch.cat(
                [moved(inverse(to_photo), rows[..., :2]), side[..., None], roll[..., None], rows[..., 4:]], -1
            )

        subject = in_crop(window[:, None])
        images, _ = self._augmenter.occlude(
            images, scenery.roll(1, 0), subject[:, 0], subject[..., :2], dice.chance(occluded)
        )
        return Scenes(self._augmenter.degrade(images, 1.0), photos, to_photo, in_crop(store.faces_of[photos]))

    def _assign(self, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each cell: the nearest face, whether the cell must find it, and whether the cell counts at all."""
        side, kind = faces[:, None, :, 2], faces[:, None, :, 5]
        distance = (self._cells[:, :, None] - faces[:, None, :, :2]).abs().amax(3)
        findable = (kind > 0) & (side >= SIDES_PX[0]) & (side <= SIDES_PX[1])
        reach, nearest = torch.where(findable, distance / (0.2 * side).clamp(min=0.6 * STRIDE_PX), 9).min(2)
        unsure = (distance < (torch.where(kind < 0, 0.6, 0.33) * side).clamp(min=STRIDE_PX)).any(2)
        return faces.gather(1, nearest[..., None].expand(-1, -1, 6)), reach <= 1, (reach <= 1) | ~unsure

    def losses(self, net: ProposerNet, count: int) -> Tensor:
        scenes = self.batch(count)
        logit, *guess = forward(net, scenes.blocks).flatten(2).unbind(1)
        face, positive, counted = self._assigned(scenes.faces)
        side = face[..., 2]
        counted = counted & (self._store.complete[scenes.photos, None] | (logit < UNLABELLED_FACE_LOGIT))
        # Each face weighs about the same however many cells it covers.
        weight = positive * (14 / side.clamp(min=14)).clamp(min=0.4) ** 1.5
        total = weight.sum() + 1
        entropy = functional.binary_cross_entropy_with_logits(logit, positive.float(), reduction="none")
        focus = (logit.sigmoid() - positive.float()).abs()
        found = (entropy * focus * torch.where(positive, weight, 0.5 * counted)).sum() / total
        shift = (face[..., :2] - self._cells) / side[..., None]
        error = (guess[0] - shift[..., 0]).abs() + (guess[1] - shift[..., 1]).abs()
        error = error + (guess[2] - (side / PROPOSED_SIDE_PX).log()).abs()
        lean = (guess[3] - face[..., 3].clamp(-1.8, 1.8)).abs() * (face[..., 4] + 0.05)
        return torch.stack([found, 1.5 * (error * weight).sum() / total, 0.7 * (lean * weight).sum() / total])

    @torch.no_grad()
    def mistakes(self, net: ProposerNet, batches: int, count: int) -> Tensor:
        """Rows of photo, window and logit for the surest false face of each crop."""
        rows = []
        for _ in range(batches):
            scenes = self.batch(count, near_faces=0.35, occluded=0)
            out = forward(net, scenes.blocks).flatten(2)
            _, positive, counted = self._assigned(scenes.faces)
            logit, cell = torch.where(counted & ~positive, out[:, 0], -math.inf).max(1)
            guess = out.gather(2, cell.view(-1, 1, 1).expand(-1, 5, 1))[..., 0]
            side = PROPOSED_SIDE_PX * guess[:, 3].exp()
            centre = moved(scenes.to_photo, (self._cells[0, cell] + guess[:, 1:3] * side[:, None])[:, None])[:, 0]
            down = scenes.to_photo[:, :, 1]
            roll = torch.atan2(-down[:, 0], down[:, 1]) + guess[:, 4] * scenes.to_photo[:, 0, 0].sign()
            side = side * down.norm(dim=1)
            inside = ((centre > 0) & (centre < self._store.sizes[scenes.photos, 0])).all(1)
            false = inside & (logit > -5) & ~self._store.on_a_face(scenes.photos, centre, side)
            false &= self._store.complete[scenes.photos] | (logit < UNLABELLED_FACE_LOGIT - 0.7)
            rows.append(torch.stack([scenes.photos.float(), *centre.T, side, roll, logit], 1)[false])
        return torch.cat(rows)
