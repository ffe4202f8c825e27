"""The embedder's last step, which takes from a vector what the strangers who look like it have in common.

The teachers crowd some kinds of face together, children above all, and without this they are often matched falsely.
"""

import faiss
import numpy as np

from faceparse.vision.embedder import LEAST_CERTAINTY, likenesses, unit

_SOFTNESS = 0.06  # in cosines: a kind that lies this much further away counts for 1 / e as much
_FACES_A_KIND = 32


def centring(vectors: np.ndarray) -> dict[str, np.ndarray]:
    """What `embedder.centred` takes, from the vectors of many different people."""
    vectors = unit(vectors[np.linalg.norm(vectors, axis=1) >= LEAST_CERTAINTY])
    groups = faiss.Kmeans(vectors.shape[1], len(vectors) // _FACES_A_KIND, spherical=True, min_points_per_centroid=1)
    groups.train(vectors)
    shares = likenesses(vectors, kinds := np.asarray(groups.centroids) / _SOFTNESS)
    return {"kinds": kinds, "means": shares.T @ vectors / shares.sum(0)[:, None]}
