"""What the parts networks learn from: faces in windows as rough as a proposer's or a tracker's, and false windows."""

import math
from random import gauss, uniform
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.vision.learned.crops import evened_blocks
from faceparse.vision.learned.shapes import CELLS, EYES, GROWTH, LIDS, LIGHT, MIRROR, Crop
from research.training.covers import covered, crowded
from research.training.degradation import chance, defocused, degraded, sign, with_lights
from research.training.networks import FaceNet
from research.training.optimiser import forward, tensors
from research.training.proposer_task import planes
from research.training.store import Lottery, Store, inverse, moved, shared_out, similarity

# Each set's share of the faces. The light network decides on small and hard faces, so it sees more crowds.
SHARES = {"lfpw": 7, "helen": 8, "wider": 18, "caltech": 11, "celeba": 6, "sports": 3, "masks": 1.5, "masks-web": 2.5,
          "objects": 1, "pointing": 3, "cfp": 11, "fairface": 19, "closed-eyes": 2.5, "utk": 2, "fiw": 2,
          "congress": 0.5}  # fmt: skip
LIGHT_SHARES = {"lfpw": 2, "helen": 3, "wider": 42, "caltech": 11, "celeba": 3, "sports": 12, "masks": 3,
                "masks-web": 4, "objects": 1.5, "pointing": 1.5, "cfp": 7, "fairface": 10}  # fmt: skip
UNKNOWN = 0.5  # as a target, it does not count
_UPPER, _LOWER = LIDS.T.tolist()


class Sample(NamedTuple):
    """Only a face has the fields after `is_face`."""

    blocks: np.ndarray
    is_face: float
    points: np.ndarray = np.zeros((68, 2))  # in cells
    hull: np.ndarray = np.zeros(3)  # the centre and side of the face's window, in cells
    visible: np.ndarray = np.zeros(68)
    rotation: np.ndarray = np.eye(3)
    trust: float = 0.0
    eyes: np.ndarray = np.full(2, UNKNOWN)  # the chance that the right eye and the left are open


class PartsTask:
    def __init__(self, store: Store, crop: Crop, mistakes: np.ndarray, visible: np.ndarray) -> None:
        """`mistakes` are the proposer's. `visible` is (faces, 68): 1, 0 or UNKNOWN for each point as photographed."""
        self._store, self._crop, self._light, labels = store, crop, crop == LIGHT, store.labels
        self._mistakes, self._visible = mistakes.astype(float), visible
        weights = np.interp(store.windows[:, 2], (9, 18) if self._light else (14, 50), (0, 1))
        weights *= np.where(labels["trusts"] > 0, np.interp(labels["rotations"][:, 2, 2], (0.6, 0.9), (3, 1)), 1)
        if self._light:
            weights *= np.where(labels["trusts"] > 0, 1, 2) / np.bincount(store.owners)[store.owners] ** 0.25
        else:
            weights *= 1 + 2 * (labels["eyes"].min(1) < 0.3) + 2 * (visible[:, 27:] == 0).any(1)
        self._face = shared_out(store.sets[store.owners], weights, LIGHT_SHARES if self._light else SHARES)
        large_enough = np.interp(mistakes[:, 3], (7, 16) if self._light else (10, 30), (0, 1))
        self._mistake = Lottery(np.exp(0.6 * np.minimum(mistakes[:, 5], 0.5)) * large_enough)

    def _cut(self, photo: int, window: np.ndarray, rough: float, trimmed: bool) -> tuple[np.ndarray, ...]:
        """A crop about the window, the map from it to the photo, and the least and greatest x and y that it shows."""
        store, (pixels, side_px) = self._store, self._crop
        centre = window[:2] + np.array([gauss(0, 0.04), gauss(0, 0.04)]) * rough * window[2]
        step, turn = window[2] * math.exp(gauss(0, 0.06 * rough)) / side_px, window[3] + gauss(0, 0.11 * rough)
        to_photo = similarity(centre, step, turn, sign() * math.exp(gauss(0, 0.035)))
        edges = np.array([(-1, -1), store.sizes[photo]], float)
        if trimmed:
            room = window[:2] + np.random.uniform(0.15, 1.05, (2, 2)) * [[-window[2]], [window[2]]]
            edges = np.array([np.maximum(edges[0], room[0]), np.minimum(edges[1], room[1])])
        softness = math.exp(uniform(0.3, 1.0 if self._light else 1.4)) if chance(0.25) else 1
        image = store.crop(photo, to_photo, pixels, softness, edges if trimmed else None)
        # Beyond the photo, parsing repeats the edge. Tight crops are common here and rare there, so some get scenery.
        if chance(0.4) and (outside := store.outside(photo, to_photo, pixels, edges)).any():
            image = cv2.copyTo(store.scenery(pixels), outside, image)
        return image, to_photo, edges

    def _finished(self, image: np.ndarray) -> np.ndarray:
        side_px = self._crop.side_px
        if chance(0.15):
            image = defocused(image, side_px * (uniform(0.03, 0.09) if chance(0.5) else uniform(0.01, 0.03)))
        return evened_blocks(*planes(degraded(image, side_px / 30)))

    def _roughness(self) -> float:
        return 2.6 if chance(0.5 if self._light else 0.25) else 1.0

    def false_window(self) -> Sample:
        """Edges are put near these more often, or the tight crops of faces would teach that an edge is a face."""
        store = self._store
        if chance(0.05):  # a face that is the wrong way up for its window
            window = store.windows[face := self._face()] + (0, 0, 0, math.pi + uniform(-1.2, 1.2))
            image = self._cut(store.owners[face], window, 2.6, False)[0]
            return Sample(self._finished(image), 0 if store.labels["trusts"][face] else UNKNOWN)
        if chance(0.02):
            return Sample(self._finished(with_lights(store.scenery(self._crop.pixels))), 0)
        photo, *window, _ = self._mistakes[self._mistake()]
        image, to_photo, _ = self._cut(int(photo), np.array(window), self._roughness(), chance(0.2))
        if chance(0.25):
            image, _ = covered(store, image, np.array([0, 0, self._crop.side_px, 0]), np.zeros((1, 2)))
        return Sample(self._finished(image), UNKNOWN * store.on_a_face(int(photo), to_photo[:, 2], window[2]))

    def sample(self) -> Sample:
        store, face, side_px = self._store, self._face(), self._crop.side_px
        window, trust = store.windows[face], float(store.labels["trusts"][face])
        image, to_photo, edges = self._cut(store.owners[face], window, self._roughness(), chance(0.08))
        in_photo = window[:2] + store.labels["points"][face].astype(float) * window[2]
        visible, eyes = self._visible[face], store.labels["eyes"][face].astype(float)
        turn, mirror = math.atan2(-to_photo[0, 1], to_photo[1, 1]), 1 if np.linalg.det(to_photo[:, :2]) > 0 else -1
        if mirror < 0:
            in_photo, visible, eyes = in_photo[MIRROR], visible[MIRROR], eyes[::-1]
        to_crop = inverse(to_photo)
        points = moved(to_crop, in_photo)
        own = np.array(
            [*moved(to_crop, window[:2]), window[2] / math.hypot(*to_photo[:, 1]), (window[3] - turn) * mirror]
        )
        if not self._light and trust > 0.5 and eyes.min() > 0.9 and visible[36:48].all() and chance(0.1):
            image, eyes = _blinked(image, points)

        hidden = ((in_photo < edges[0]) | (in_photo > edges[1])).any(1)
        if chance(0.12 if self._light else 0.06):
            other = self._face()
            head = similarity(store.windows[other, :2], store.windows[other, 2] / side_px, store.windows[other, 3])
            image, behind = crowded(image, store.crop(store.owners[other], head, len(image)), side_px, points)
            hidden |= behind
        if chance(0.3 if trust else 0.12):
            image, under = covered(store, image, own, points)
            hidden |= under
        shown = 1 - hidden[17:].mean()
        visible = np.where(hidden, 0, visible) if trust else np.full(68, UNKNOWN)
        is_face = 1 if shown > 0.2 else 0 if shown == 0 and trust else UNKNOWN
        cell_px, middle = side_px * GROWTH / CELLS, (CELLS - 1) / 2
        return Sample(
            self._finished(image),
            is_face,
            points / cell_px + middle,
            own[:3] / cell_px + (middle, middle, 0),
            visible,
            _turned(store.labels["rotations"][face].astype(float), turn, mirror),
            trust * (shown > 0.1),
            np.where(visible[EYES].min(1) == 1, eyes, UNKNOWN),
        )

    def losses(self, net: FaceNet, count: int) -> Tensor:
        faces = round(count * (0.58 if self._light else 0.8))
        samples = [self.sample() if n < faces else self.false_window() for n in range(count)]
        blocks, is_face, *others = tensors(samples)  # type: ignore[arg-type]
        return _losses(self._light, *forward(net, blocks - 128), is_face, *(column[:faces] for column in others))


@torch.compile(dynamic=False)
def _losses(light: bool, maps: Tensor, eye_maps: Tensor, whole: Tensor, is_face: Tensor, *of_faces: Tensor) -> Tensor:
    points, hull, visible, rotations, trust, eyes = of_faces
    faces, steps = len(points), torch.arange(CELLS).to(maps)
    cells = torch.stack([steps.repeat(CELLS), steps.repeat_interleave(CELLS)], 1)[..., None]  # (cells, 2, 1)
    points = points.mT.contiguous()

    def shares(places: Tensor) -> Tensor:
        """(faces, cells, k): each cell's weight in a value read at (faces, 2, k) places."""
        nearness = (1 - (places[:, None].clamp(0, CELLS - 1) - cells).abs()).relu()
        return nearness[:, :, 0] * nearness[:, :, 1]

    evidence = maps[:, :, 0].logsumexp(1)  # a response map's height says whether the part shows; its shape, where
    belief, near = maps[:faces, :, 0] - evidence[:faces, None], shares(points)
    misses = maps[:faces, :, 1:] + cells - points[:, None]
    off = (belief.exp()[:, :, None] * misses).sum(1)
    error = off.square().sum(1).add(1e-4).sqrt()
    # A face too hard for the teachers still has a window, and its points must fill that or tracking would wander.
    low, high = (points + off).amin(2), (points + off).amax(2)
    found = torch.cat([(low + high) / 2, (high - low).amax(1, keepdim=True)], 1)
    astray = (found - hull).abs().sub(0.3).relu().sum(1) * (trust == 0)
    vote = (near * misses.abs().sum(2)).sum(1)
    weight = trust[:, None] * (0.4 + 0.6 * visible)
    weight = weight / (weight.sum() + 1e-6)
    gaps = off[:, 1, _UPPER] - off[:, 1, _LOWER]
    open_logit = (eye_maps[:faces] * shares(points[..., 36:48].unflatten(2, (2, 6)).mean(3))).sum(1)

    target = torch.cat([visible, is_face[faces:, None].expand(-1, 68)])
    rotation = (whole[:faces, 1:] - rotations[:, :2].flatten(1)).square().sum(1).add(1e-4).sqrt()
    shape, deciding = (0.5, 6.0) if light else (1.0, 2.0)
    return torch.stack([
        shape * 6 * ((error / 0.3).log1p() * 0.45 * weight).sum(),  # teachers' blunders must not pull hard
        shape * (vote * weight).sum(),
        0.25 * (-(near * belief).sum(1) * weight).sum(),
        1.5 * _entropy(evidence, target, 1 + (target == 0) * (is_face[:, None] == 1)),
        deciding * _entropy(whole[:, 0], is_face, 1.5 - 0.5 * is_face),
        0.3 * astray.mean(),
        shape * 3 * (rotation * trust).sum() / (trust.sum() + 1e-6),
        shape * 25 * (gaps.abs() * weight[:, _UPPER]).sum(),
        (0.0 if light else 0.6) * _entropy(open_logit, eyes, 2.5 - 1.5 * eyes),
    ])  # fmt: skip


def _entropy(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The targets are softened, which keeps logits within about 6 of zero."""
    return functional.binary_cross_entropy_with_logits(logit, target * 0.994 + 0.003, weight * (target != UNKNOWN))


def _turned(rotation: np.ndarray, turn: float, mirror: int) -> np.ndarray:
    """A head's rotation as a crop sees it that is turned clockwise and then mirrored."""
    cos, sin, signs = math.cos(turn), math.sin(turn), np.array([mirror, 1, 1])
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ rotation * signs[:, None] * signs


def _blinked(image: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shut one eye or both by drawing the upper lid down, and move the points with it. Also gives the eyes' targets.

    Real shut eyes come mostly from one set, which a network could learn to tell in place of the lids.
    """
    half, eyes = (len(image) - 1) / 2, np.ones(2)
    x, y = np.meshgrid(*[np.arange(len(image), dtype=np.float32)] * 2)
    for side in (0, 1) if chance(0.8) else (int(chance(0.5)),):
        eye = points[EYES[side]] + half
        upper, lower = (np.interp(x[0], eye[lid, 0], eye[lid, 1]) for lid in ([0, 1, 2, 3], [0, 5, 4, 3]))
        gap = np.maximum(lower - upper, 0)
        top = upper - 0.35 * (eye[3, 0] - eye[0, 0]) - 1
        y -= (((y - top) / (lower - top)).clip(0) * gap * 1.15 * (y <= lower + 0.5)).astype(np.float32)
        points[EYES[side][[1, 2]]] += 0.85 * (points[EYES[side][[5, 4]]] - points[EYES[side][[1, 2]]])
        eyes[side] = 0
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), eyes
