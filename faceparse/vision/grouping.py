"""Group appearances into people: first the tracks of each video, and then everyone.

Faces that are on screen together are different people, so what they have in common is not identity. It is the
light, the camera, make-up or blur. Within a video that is taken out, and between files it raises the bar.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array

from faceparse.vision.embedder import LEAST_CERTAINTY, unit
from faceparse.vision.faces import Floats
from faceparse.vision.linkage import Groups, joined

# Poor faces look alike. Two of the least certainty have this much taken from their cosine, and sure ones nothing.
_SURE, _POOR_LIKENESS = 0.78, 0.2
# Different people in one picture usually have the first cosine. Above the second, it is one person and their image.
_USUAL_LIKENESS, _MOST_LIKENESS = 0.1, 0.5
_SHARED_AXES, _OUTFIT_WEIGHT, _LEAST_LEAD = 5, 0.75, 0.1
_CHUNK = 32_768


class Appearances(NamedTuple):
    vectors: np.ndarray  # (n, size), of unit length
    outfits: np.ndarray  # the same; zeros in a still
    certainty: Floats
    spans: np.ndarray  # (n, 3): a number for the file, the first frame and the last
    starts: np.ndarray  # those with the same number here are one person already; -1 is nobody yet
    fresh: np.ndarray  # which have not been compared with the others
    titles: np.ndarray  # two different numbers above 0 are never one person
    apart: np.ndarray  # (pairs, 2) places that are never one person


def together(spans: np.ndarray) -> np.ndarray:
    """(pairs, 2) places of the appearances that overlap in time."""
    order = np.lexsort((spans[:, 1], spans[:, 0]))
    first, last = (spans[order, 0].astype(np.int64) << 36 | spans[order, side] for side in (1, 2))
    counts = np.searchsorted(first, last, "right") - np.arange(len(order)) - 1
    earlier = np.arange(len(order)).repeat(counts)
    later = earlier + 1 + np.arange(len(earlier)) - (counts.cumsum() - counts).repeat(counts)
    return np.column_stack([order[earlier], order[later]])


def group(given: Appearances, threshold: float) -> np.ndarray:
    """A number for each appearance's group, or -1."""
    count, files, pairs = len(given.vectors), given.spans[:, 0], together(given.spans)
    used = (given.certainty >= LEAST_CERTAINTY) | (given.starts >= 0)
    poor = _POOR_LIKENESS**0.5 * np.clip((_SURE - given.certainty) / (_SURE - LEAST_CERTAINTY), 0, 1, dtype=np.float32)
    keys = np.where(given.starts >= 0, given.starts + count, np.arange(count))
    free = used & given.fresh & (given.starts < 0) & given.outfits.any(1)
    free[given.apart] = False
    tracks = np.flatnonzero(free)[np.argsort(files[free], kind="stable")]
    for video in np.split(tracks, np.flatnonzero(np.diff(files[tracks])) + 1):
        if len(video) > 1:
            keys[video] = video[_within_video(given, video, poor[video], threshold)]

    numbers, members = np.unique(keys[used], return_inverse=True)
    node = np.full(count, -1)
    node[used] = members
    likeness = _likeness(given.vectors, files, pairs[used[pairs].all(1)]).clip(_USUAL_LIKENESS, _MOST_LIKENESS)
    doubts = np.maximum(poor, np.sqrt((likeness - _USUAL_LIKENESS) * (1 - threshold)))
    adding = csr_array((np.ones(len(members), np.float32), (members, np.flatnonzero(used))), (len(numbers), count))
    titles = np.zeros(len(numbers), np.int64)
    np.maximum.at(titles, members, given.titles[used])
    groups = Groups(
        adding @ given.vectors.astype(np.float32),
        adding @ doubts.astype(np.float32),
        np.zeros((len(numbers), 0), np.float32),
        adding.sum(1),
        titles,
    )
    apart = node[np.r_[pairs, given.apart]]
    return np.append(joined(groups, adding @ given.fresh > 0, apart[(apart >= 0).all(1)], threshold, 0), -1)[node]


def _within_video(given: Appearances, places: np.ndarray, doubts: Floats, threshold: float) -> np.ndarray:
    """The faces alone must allow a join. What sets them and their outfits apart chooses among those that they allow."""
    vectors, pairs = given.vectors[places].astype(np.float32), together(given.spans[places])
    outfits = _OUTFIT_WEIGHT * _distinct(given.outfits[places].astype(np.float32), pairs)
    leads, ones = unit(np.c_[_distinct(vectors, pairs), outfits]), np.ones(len(places), np.float32)
    groups = Groups(vectors, doubts, leads, ones, np.zeros(len(places), np.int64))
    return joined(groups, ones > 0, pairs, threshold, _LEAST_LEAD)


def _distinct(vectors: Floats, pairs: np.ndarray) -> Floats:
    """Without the axes along which the pairs agree most. A crowded shot counts by its faces, not by its pairs."""
    if not len(pairs):
        return vectors
    weights = np.bincount(pairs.ravel())[pairs].prod(1).astype(np.float32) ** -0.5
    basis, reduced = np.linalg.qr(vectors.T)  # few tracks span few axes
    shared = reduced @ (csr_array((weights, pairs.T), (len(vectors), len(vectors))) @ reduced.T)
    strengths, axes = np.linalg.eigh(shared + shared.T)
    axes = basis @ axes[:, strengths > 1e-3][:, -_SHARED_AXES:]
    return unit(vectors - vectors @ axes @ axes.T)


def _likeness(vectors: np.ndarray, files: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each appearance, the median cosine of the pairs in its file."""
    cosines = np.zeros(len(pairs))
    for first in range(0, len(pairs), _CHUNK):
        a, b = vectors[pairs[first : first + _CHUNK].T].astype(np.float32)
        cosines[first : first + _CHUNK] = np.einsum("nk,nk->n", a, b)
    medians, numbers = np.zeros(files.max(initial=0) + 1), np.unique(files[pairs[:, 0]])
    if len(numbers):
        medians[numbers] = ndimage.median(cosines, files[pairs[:, 0]], numbers)
    return medians[files]
