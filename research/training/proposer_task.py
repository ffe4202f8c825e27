"""What the proposer learns from: crops of scenes with every face marked."""

import math
from random import choice, gauss, uniform

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.vision.learned.scenes import scene
from faceparse.vision.learned.shapes import BLANK, PROPOSED_SIDE_PX, STRIDE_PX
from research.training.covers import covered
from research.training.degradation import chance, defocused, degraded, sign, with_lights
from research.training.networks import ProposerNet
from research.training.optimiser import forward, tensors
from research.training.store import Store, inverse, moved, shared_out, similarity

CROP_PX = 160
SIDES_PX = 7, 72  # the windows it must find; a pyramid brings larger ones into this range
# Each set's share of the crops that are centred near a face, and of those taken anywhere.
NEAR_FACES = {"wider": 44, "caltech": 12, "sports": 14, "masks": 4, "masks-web": 5, "objects": 1.5, "celeba": 3,
              "lfpw": 1.5, "helen": 2.5, "pointing": 1.5, "cfp": 4, "fairface": 7}  # fmt: skip
ANYWHERE: dict[str, float] = {"wider": 28, "caltech": 8, "sports": 18, "masks-web": 3, "objects": 13,
                              "pets": 15, "houses": 5, "backgrounds": 5, "flowers": 5}  # fmt: skip
_ACROSS = (np.arange(CROP_PX // STRIDE_PX) + 0.5) * STRIDE_PX - CROP_PX / 2
_CELLS = np.stack(np.meshgrid(_ACROSS, _ACROSS), -1).reshape(-1, 2)
_NOTHING = np.tile(np.array([0, 0, 1, 0, 0, 0], np.float32), (len(_CELLS), 1))
_UNLABELLED_FACE_LOGIT = 0.5  # a surer find, where a teacher did the labelling, is likely a face that it missed


def planes(image: np.ndarray) -> list[np.ndarray]:
    """Luma, and Cb and Cr at half its size."""
    return [cv2.extractChannel(image, 0), *cv2.split(cv2.resize(image, None, fx=0.5, fy=0.5))[1:]]


def _targets(faces: np.ndarray) -> np.ndarray:
    """For each cell: the nearest face's window and the trust in its roll, and whether the cell must find it (1), must
    not (0), or may (-1, and -2 if it should then know the window)."""
    faces = faces[np.abs(faces[:, :2]).max(1) < (CROP_PX + faces[:, 2]) / 2]
    if not len(faces):
        return _NOTHING
    side, kind = faces[:, 2], faces[:, 5]
    distance = np.maximum(np.abs(_CELLS[:, :1] - faces[:, 0]), np.abs(_CELLS[:, 1:] - faces[:, 1]))
    findable = (kind > 0) & (side >= SIDES_PX[0]) & (side <= SIDES_PX[1])
    reach = np.where(findable, distance / np.maximum(0.2 * side, 0.6 * STRIDE_PX), 9)
    unsure = (distance < np.maximum(np.where(kind < 0, 0.6, 0.33) * side, STRIDE_PX)).any(1)
    targets = faces[reach.argmin(1)].astype(np.float32)
    targets[:, 5] = np.where(reach.min(1) <= 1, 1, np.where(reach.min(1) <= 1.7, -2.0, -1.0) * unsure)
    return targets


def _as_small_picture(
    blocks: np.ndarray, targets: np.ndarray, subject: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Blank all but a patch, as on a pyramid's last level. Else the close crops teach that a patch is a face."""
    centre, side = (np.random.uniform(-50, 50, 2), uniform(12, 50)) if subject is None else (subject[:2], subject[2])
    low, high = centre + (0.55 * side + np.random.uniform(0, 28, (2, 2))) * [[-1], [1]]
    (left, top), (right, bottom) = ((np.array([low, high]) + CROP_PX / 2) / 2).clip(0).astype(int)
    small, targets = np.full_like(blocks, BLANK), targets.copy()
    small[..., :4] = BLANK * chance(0.7)
    small[top:bottom, left:right] = blocks[top:bottom, left:right]
    inside = np.minimum(targets[:, :2] - low, high - targets[:, :2]).min(1) / targets[:, 2]
    targets[:, 5] = np.where(inside > 0.1, targets[:, 5], -1.0 * (inside > -0.3) * (targets[:, 5] != 0))
    return small, targets


class ProposerTask:
    def __init__(self, store: Store) -> None:
        self._store = store
        crowding = np.bincount(store.owners)[store.owners]
        weights = np.interp(store.windows[:, 2], (7, 22), (0, 1)) / crowding**0.4
        self._face = shared_out(store.sets[store.owners], weights, NEAR_FACES)
        self._photo = shared_out(store.sets, np.ones(len(store.sets)), ANYWHERE)

    def _place(self, face: int | None) -> tuple[int, np.ndarray, float]:
        """A photo, a centre in it, and the photo's pixels to one of the crop's."""
        store = self._store
        if face is None:
            size = store.sizes[photo := self._photo()]
            return (
                photo,
                size * (uniform(0.2, 0.8), uniform(0.2, 0.8)),
                size.min() / CROP_PX * math.exp(uniform(-1.4, 0.6)),
            )
        photo, window = int(store.owners[face]), store.windows[face]
        largest = min(max(window[2] * 1.6, SIDES_PX[0] + 5), SIDES_PX[1] - 6)
        smallest = min(max(window[2] * 45 / store.sizes[photo].min(), SIDES_PX[0] + 1), largest)
        step = window[2] / (smallest * (largest / smallest) ** uniform(0, 1) ** 1.3)
        return photo, window[:2] + np.array([uniform(-1, 1), uniform(-1, 1)]) * step * CROP_PX * 0.42, step

    def sample(self, near_faces: float = 0.72, covers: float = 0.15) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
        """The network's input, its targets, the photo, and the map to the photo."""
        store, face = self._store, self._face() if chance(near_faces) else None
        photo, centre, step = self._place(face)
        turn, mirror = gauss(0, 0.06) + uniform(-0.85, 0.85) * chance(0.15), sign()
        turn += choice((math.pi, math.pi, math.pi / 2, -math.pi / 2)) * chance(0.07)
        to_photo = similarity(centre, step, turn, mirror * math.exp(gauss(0, 0.06)))
        image = store.crop(photo, to_photo, CROP_PX, 1 + chance(0.1))
        faces = store.faces_of[photo].copy()
        if (outside := store.outside(photo, to_photo, CROP_PX)).any():
            plain = cv2.merge([np.full_like(outside, value) for value in (128 * chance(0.5), 128, 128)])
            image = cv2.copyTo(store.scenery(CROP_PX) if chance(0.6) else plain, outside, image)
        windows = faces if face is None else np.r_[faces, [[*store.windows[face], 0, 0]]]
        windows[:, :2] = moved(inverse(to_photo), windows[:, :2])
        windows[:, 2], windows[:, 3] = windows[:, 2] / step, (windows[:, 3] - turn) * mirror
        if face is not None:
            subject = windows[-1]
            if chance(covers):
                image, _ = covered(store, image, subject[:4], subject[None, :2])
            if chance(0.1):
                image = defocused(image, subject[2] * uniform(0.03, 0.09))
        elif not len(faces) and chance(0.12):
            image = with_lights(image)
        luma, cb, cr = planes(degraded(image, 1.0))
        blocks, targets = scene(luma, cb, cr)[0], _targets(windows[: len(faces)])
        if chance(0.16):
            return *_as_small_picture(blocks, targets, None if face is None else windows[-1]), photo, to_photo
        return blocks, targets, photo, to_photo

    def _counted(self, photos: Tensor, targets: Tensor, logit: Tensor) -> Tensor:
        complete = np.isin(self._store.sets[photos.long().cpu().numpy()], ("wider", "pets", "houses", "flowers"))
        return (targets[..., 5] == 0) & (
            torch.tensor(complete).to(logit.device)[:, None] | (logit < _UNLABELLED_FACE_LOGIT)
        )

    def losses(self, net: ProposerNet, count: int) -> Tensor:
        blocks, targets, photos, _ = tensors([self.sample() for _ in range(count)])
        out = forward(net, blocks - 128)
        logit, side, positive = out[..., 0], targets[..., 2], targets[..., 5] == 1
        # Each face weighs about the same however many cells it covers.
        share = (14 / side.clamp(min=14)).clamp(min=0.45) ** 1.5
        weight, near = positive * share, (positive + 0.2 * (targets[..., 5] == -2)) * share
        total = 0.5 * weight.sum() + 2.5 * count  # so that one crowd does not drown the batch's other crops
        entropy = functional.binary_cross_entropy_with_logits(logit, positive.float(), reduction="none")
        focus = (logit.sigmoid() - positive.float()).abs()
        found = (entropy * focus * (weight + 0.5 * self._counted(photos, targets, logit))).sum() / total
        shift = (targets[..., :2] - torch.tensor(_CELLS).to(out)) / side[..., None]
        error = (out[..., 1:3] - shift).abs().sum(2) + (out[..., 3] - (side / PROPOSED_SIDE_PX).log()).abs()
        lean = (out[..., 4] - targets[..., 3].cos()).abs() + (out[..., 5] - targets[..., 3].sin()).abs()
        lean = lean * (targets[..., 4] + 0.15)
        return torch.stack([found, 0.7 * (error * near).sum() / total, 0.3 * (lean * near).sum() / total])

    @torch.no_grad()
    def mistakes(self, net: ProposerNet, batches: int) -> np.ndarray:
        """Rows of photo, window and logit for the surest false face of each crop."""
        rows, store = [], self._store
        for _ in range(batches):
            blocks, targets, photos, maps = tensors([self.sample(0.45, 0) for _ in range(32)])
            out = forward(net, blocks - 128)
            logits, cells = torch.where(self._counted(photos, targets, out[..., 0]), out[..., 0], -math.inf).max(1)
            for n in (logits > -3.5).nonzero()[:, 0].tolist():
                logit, across, down, size, cos, sin = out[n, cells[n]].tolist()
                photo, to_photo, side = int(photos[n]), maps[n].cpu().numpy(), PROPOSED_SIDE_PX * math.exp(size)
                centre = moved(to_photo, _CELLS[cells[n]] + np.array([across, down]) * side)
                downwards = to_photo[:, :2] @ (-sin, cos)
                side *= math.hypot(*to_photo[:, 1])
                if (
                    (centre > 0).all()
                    and (centre < store.sizes[photo]).all()
                    and not store.on_a_face(photo, centre, side)
                ):
                    rows.append((photo, *centre, side, math.atan2(-downwards[0], downwards[1]), logit))
        return np.array(rows, np.float32)
