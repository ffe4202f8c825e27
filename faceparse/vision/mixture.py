"""A mixture of 13 trees and the thresholds that judge its scores, as plain arrays."""

import io
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from faceparse.vision.faces import COMPONENTS, Floats
from faceparse.vision.kernels.simd import aligned
from faceparse.vision.trees import PART, STARTS, TREES, Parts


@dataclass
class Mixture:
    filters: Floats  # (filters, rows, columns, channels); channels come in multiples of 16
    filter_bias: Floats  # (filters,)
    parts: Parts  # (710,), from `trees.blank_parts`
    tree_bias: Floats  # (13,): alpha in eq. 3
    thresholds: Floats  # (13, 11): each tree's Threshold_k, occlusion paper eq. 8
    theta: Floats  # theta 1-4: sure from this score, hopeless below this one, least ScoreAppearance, ScoreThreshold

    def __post_init__(self) -> None:
        """The kernels check no index, so whatever they rely on is checked here."""
        count = len(self.filters)
        shapes = {"filter_bias": (count,), "tree_bias": (TREES,), "thresholds": (TREES, len(COMPONENTS)), "theta": (4,)}
        for name, shape in shapes.items():
            setattr(self, name, np.array(getattr(self, name), np.float32).reshape(shape))
        filters = aligned(self.filters.size).reshape(self.filters.shape)
        filters[:] = self.filters
        self.filters = filters
        self.parts = parts = np.array(self.parts, PART).reshape(STARTS[-1])
        if filters.ndim != 4 or np.size(filters, 3) % 16:
            raise ValueError("the filters' channels are not a multiple of 16")
        if parts["filter"].min() < 0 or parts["filter"].max() >= count:
            raise ValueError("a part has no filter")
        if not (parts["spring"][:, ::2] > 0).all():
            raise ValueError("a spring does not pull")
        weights = filters, self.filter_bias, self.tree_bias, parts["spring"], parts["anchor"], parts["region"]
        if not all(np.isfinite(array).all() for array in weights):
            raise ValueError("a weight is not finite")

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **{field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, content: bytes) -> "Mixture":
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**{field.name: arrays[field.name] for field in fields(cls)})
