"""What the embedder learns from: two teachers' vectors of real faces, and of new faces blended from those."""

import math
from pathlib import Path
from random import gauss, randrange, uniform

import cv2
import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes
from torch import Tensor
from torch.nn import functional

from faceparse.vision.alignment import ALIGNED_PX, ARCFACE, five_points, to_picture
from faceparse.vision.runtime import session
from research.training.covers import covered
from research.training.degradation import chance, defocused, degraded, sign
from research.training.networks import EMBEDDING_SIZE, EmbedderNet
from research.training.optimiser import forward, tensors
from research.training.store import Store, from_corner, similarity, warped

_LEAST_SIDE_PX = 44
_HALF = (ALIGNED_PX - 1) / 2
_INTEL = 128 * np.array([0.316 + 0.462j, 0.683 + 0.462j, 0.5 + 0.641j, 0.349 + 0.825j, 0.653 + 0.825j])
_PIXELS = np.stack(np.meshgrid(*[np.arange(ALIGNED_PX, dtype=np.float32)] * 2), -1)
_CHUNK, _ALIGNING_FACES = 20_000, 4096


def _rgb(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.ascontiguousarray(image[..., (0, 2, 1)]), cv2.COLOR_YCrCb2RGB)


class Faces:
    """Aligned faces by number. The real ones come first, and each later number seeds a blend of two."""

    def __init__(self, store: Store) -> None:
        labels, self._store = store.labels, store
        usable = np.flatnonzero((labels["trusts"] > 0.1) & (store.windows[:, 2] >= _LEAST_SIDE_PX))
        self._turns = labels["rotations"][:, 0, 2].astype(float)
        self._real = usable[np.argsort(np.abs(self._turns[usable]), kind="stable")]  # neighbours can be blended
        self.real = len(usable)

    def _aligned(self, number: int) -> np.ndarray:
        """Mirrored where needed, so that every face turns the same way."""
        window = self._store.windows[face := self._real[number]]
        landmarks = window[:2] + self._store.labels["points"][face].astype(float) * window[2]
        to_photo = to_picture(five_points(landmarks.T))
        to_photo[:, 2] += to_photo[:, :2].sum(1) * _HALF
        to_photo[:, 0] *= 1 if self._turns[face] > 0 else -1
        return self._store.crop(self._store.owners[face], to_photo, ALIGNED_PX)

    def __getitem__(self, number: int) -> np.ndarray:
        if number < self.real:
            return self._aligned(number)
        random = np.random.default_rng(number)
        first = int(random.integers(self.real))
        a, b = (self._aligned(n) for n in (first, min(abs(first + int(random.integers(-1500, 1500))), self.real - 1)))

        def field(cells: int, depth: int = 1) -> np.ndarray:
            return cv2.resize(random.standard_normal((cells, cells, depth), np.float32), a.shape[:2], interpolation=2)

        shift = (np.subtract(cv2.mean(a[40:100, 32:80]), cv2.mean(b[40:100, 32:80]))[:3]) * random.uniform(0.5, 1)
        share = (0.5 + field(5) * np.float32(random.uniform(0.1, 1.2))).clip(0, 1)
        blend = cv2.blendLinear(a, cv2.transform(b, np.c_[np.eye(3), shift]), share, 1 - share)
        places = _PIXELS + field(5, 2) * np.float32(random.uniform(0, 1.8))
        blend = cv2.remap(blend, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        return cv2.flip(blend, 1) if number % 2 else blend


def label_faces(store: Store, teachers: Path, out: Path, count: int) -> None:
    """Write both teachers' unit vectors of the first `count` faces, side by side, going on from any earlier run."""
    out.mkdir(exist_ok=True)
    faces, to_aligned = Faces(store), to_picture(ARCFACE, _INTEL)
    networks = [session((teachers / name).read_bytes()) for name in ("edgeface_xs.onnx", "intel_0095.onnx")]

    def vector(rgb: np.ndarray) -> np.ndarray:
        crops = rgb, warped(rgb, to_aligned, 128, cv2.BORDER_REPLICATE)
        blobs = ({"rgb": np.array(cv2.split(crop), np.float32)[None]} for crop in crops)
        vectors = (network.run(None, blob)[0][0] for network, blob in zip(networks, blobs, strict=True))
        return np.concatenate([each / np.linalg.norm(each) for each in vectors])

    for first in range(0, count, _CHUNK):
        if not (path := out / f"{first:07}.npy").exists():
            np.save(path, np.array([vector(_rgb(faces[n])) for n in range(first, first + _CHUNK)], np.float16))


class EmbedderTask:
    def __init__(self, store: Store, vectors: Path) -> None:
        self._store, self._faces = store, Faces(store)
        chunks = [np.load(path) for path in sorted(vectors.glob("*.npy"))]
        real = np.concatenate(chunks[: math.ceil(self._faces.real / _CHUNK)])[: self._faces.real].astype(np.float32)
        mean = real.mean(0)
        variances, axes = np.linalg.eigh(np.cov(real.T))
        # Halfway to whitening: the strongest axes, such as sex and age, are those that many people share.
        axes = (axes / variances.clip(1e-9) ** 0.25)[:, -EMBEDDING_SIZE:].astype(np.float32)
        self._targets = np.concatenate([(chunk - mean) @ axes for chunk in chunks])
        self._targets /= np.linalg.norm(self._targets, axis=1, keepdims=True)

    def spread(self, count: int) -> np.ndarray:
        """The numbers of so many real faces, of every pose."""
        return np.linspace(0, self._faces.real - 1, count).astype(int)

    def clean(self, number: int) -> np.ndarray:
        return _rgb(self._faces[number])[:, :: sign()]

    @torch.no_grad()
    def align(self, net: EmbedderNet) -> None:
        """Turn the targets to the axes that a trained network has learned, which other faces gave."""
        numbers = self.spread(_ALIGNING_FACES)
        batches = ([(self.clean(n),) for n in some] for some in np.array_split(numbers, 32))
        vectors = torch.cat([net(tensors(batch)[0].cpu()) for batch in batches]).numpy()  # type: ignore[arg-type]
        self._targets = self._targets @ orthogonal_procrustes(self._targets[numbers], vectors)[0]

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        number = randrange(self._faces.real if chance(0.25) else len(self._targets))
        centre = _HALF + gauss(0, 0.9), _HALF + gauss(0, 0.9)
        jitter = similarity(centre, math.exp(gauss(0, 0.02)), gauss(0, 0.025), sign())
        image = warped(self._faces[number], from_corner(jitter, ALIGNED_PX), ALIGNED_PX, cv2.BORDER_REPLICATE)
        if chance(0.06):
            image, _ = covered(self._store, image, np.array([0, 20, 80, 0]), np.zeros((1, 2)))
        if chance(0.25):
            small = 2 * round(16 * math.exp(uniform(-0.4, 0.9)))
            image = cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA)
            image = cv2.resize(degraded(image, 1) if chance(0.5) else image, (ALIGNED_PX, ALIGNED_PX))
        elif chance(0.4):
            image = degraded(defocused(image, uniform(0.5, 2.5)) if chance(0.15) else image, 2.5)
        return _rgb(image), self._targets[number]

    def losses(self, net: EmbedderNet, count: int) -> Tensor:
        """The squared error makes a vector as long as the network is sure of it."""
        rgb, targets = tensors([self.sample() for _ in range(count)])  # type: ignore[misc]
        vectors = forward(net, rgb).float()
        return torch.stack(
            [1 - functional.cosine_similarity(vectors, targets).mean(), (vectors - targets).square().sum(1).mean()]
        )
