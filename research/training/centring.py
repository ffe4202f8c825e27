"""The embedder's last step, which takes from a vector what the strangers who look like it have in common.

The teachers crowd some kinds of face together, children above all, and without this they are often matched falsely.
"""

import faiss
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceparse.vision.embedder import LEAST_CERTAINTY, unit

_SOFTNESS = 0.06  # in cosines: a kind that lies this much further away counts for 1 / e as much
_FACES_A_KIND = 32


class Centring(nn.Module):
    """It is fitted to the vectors of many different people, and keeps a vector's length."""

    def __init__(self, vectors: np.ndarray) -> None:
        super().__init__()
        vectors = unit(vectors[np.linalg.norm(vectors, axis=1) >= LEAST_CERTAINTY])
        kinds = faiss.Kmeans(vectors.shape[1], len(vectors) // _FACES_A_KIND, spherical=True, min_points_per_centroid=1)
        kinds.train(vectors)
        self._kinds = torch.from_numpy(kinds.centroids).T / _SOFTNESS
        shares = self._shares(directions := torch.from_numpy(vectors))
        self._means = shares.T @ directions / shares.sum(0)[:, None]

    def _shares(self, directions: Tensor) -> Tensor:
        return (directions @ self._kinds).softmax(1)

    def forward(self, vectors: Tensor) -> Tensor:
        directions = functional.normalize(vectors)
        own = functional.normalize(directions - self._shares(directions) @ self._means)
        return own * vectors.norm(dim=1, keepdim=True)
