"""Group appearances into people by joining nearest neighbours, with those seen together kept apart.

Two groups' similarity is the geometric mean of their members' mean cosine and their centres' cosine. The first alone
splits a person who is seen in many ways, and the second alone lets a large group swallow strangers.
"""

import heapq
from typing import Any, NamedTuple

import faiss
import numpy as np

from faceparse.vision.embedder import LEAST_CERTAINTY
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel

_SURE = 0.72  # a face of less certainty counts as much less like any other, since poor faces look alike
_NEIGHBOURS = 12
_MOST_EXACT_PAIRS = 4e9
_MOST_ROUNDS = 6
_CHUNK = 32_768


class Appearances(NamedTuple):
    vectors: np.ndarray  # (n, size), of unit length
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
    count = len(given.vectors)
    used = (given.certainty >= LEAST_CERTAINTY) | (given.starts >= 0)
    keys = np.where(given.starts >= 0, given.starts + count, np.arange(count))
    numbers, members = np.unique(keys[used], return_inverse=True)
    node = np.full(count, -1)
    node[used] = members
    sums, sizes = np.zeros((len(numbers), given.vectors.shape[1]), np.float32), np.bincount(members).astype(np.float32)
    for first in range(0, count, _CHUNK):
        own = slice(first, first + _CHUNK)
        trust = np.minimum(given.certainty[own, None] / _SURE, 1, dtype=np.float32) ** 3
        _add_up(given.vectors[own] * trust, node[own], sums)
    titles, changed = np.zeros(len(numbers), np.int64), np.zeros(len(numbers), bool)
    np.maximum.at(titles, members, given.titles[used])
    changed[members[given.fresh[used]]] = True

    pairs = node[np.r_[together(given.spans), given.apart]]
    pairs = pairs[(pairs >= 0).all(1)]
    pairs = np.r_[pairs, pairs[:, ::-1]]
    rivals, rivals_from = (
        pairs[np.argsort(pairs[:, 0], kind="stable"), 1],
        np.r_[0, np.bincount(pairs[:, 0], minlength=len(numbers)).cumsum()],
    )
    parents, ring = np.arange(len(numbers)), np.arange(len(numbers))
    for _ in range(_MOST_ROUNDS):
        if not changed.any():
            break
        roots = np.flatnonzero(parents == np.arange(len(numbers)))
        centres = sums[roots]
        centres /= np.sqrt(np.sqrt(np.einsum("nk,nk->n", centres, centres)) * sizes[roots] + 1e-9)[:, None]
        edges, similarities = _neighbours(centres, changed[roots], threshold)
        changed = _link(roots[edges], similarities, threshold, sums, sizes, titles, parents, ring, rivals, rivals_from)
    return np.append(parents, -1)[node]


def _neighbours(centres: Floats, asking: np.ndarray, least: float) -> tuple[np.ndarray, Floats]:
    """Pairs of places, and their similarity, which is the product of their centres."""
    size, askers = centres.shape[1], np.flatnonzero(asking)
    if len(askers) * len(centres) <= _MOST_EXACT_PAIRS:
        index: Any = faiss.IndexFlatIP(size)
    else:
        lists = int(2 * len(centres) ** 0.5)
        kind = faiss.ScalarQuantizer.QT_8bit
        index = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(size), size, lists, kind, faiss.METRIC_INNER_PRODUCT, False
        )
        index.cp.niter, index.cp.spherical, index.nprobe = 6, True, 24
        index.train(np.ascontiguousarray(centres[:: max(len(centres) // (48 * lists), 1)]))
    index.add(centres)
    edges, similarities = [], []
    for first in range(0, len(askers), _CHUNK):
        own = askers[first : first + _CHUNK]
        similarity, others = index.search(
            centres[own], min(_NEIGHBOURS + 1 + 48 * (len(centres) < 20_000), len(centres))
        )
        close = (similarity >= least) & (others != own[:, None])
        edges.append(np.column_stack([own.repeat(close.sum(1)), others[close]]))
        similarities.append(similarity[close])
    return np.concatenate(edges), np.concatenate(similarities)


@kernel()
def _add_up(vectors: Floats, nodes: np.ndarray, sums: Floats) -> None:
    for n in range(len(nodes)):
        for k in range(vectors.shape[1] if nodes[n] >= 0 else 0):
            sums[nodes[n], k] += vectors[n, k]


@kernel()
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel()
def _are_rivals(
    a: int, b: int, parents: np.ndarray, ring: np.ndarray, rivals: np.ndarray, rivals_from: np.ndarray
) -> bool:
    node = b
    while True:
        for at in range(rivals_from[node], rivals_from[node + 1]):
            if _root(parents, rivals[at]) == a:
                return True
        node = ring[node]
        if node == b:
            return False


@kernel(fastmath=True)
def _link(
    edges: np.ndarray,
    similarities: Floats,
    threshold: float,
    sums: Floats,
    sizes: Floats,
    titles: np.ndarray,
    parents: np.ndarray,
    ring: np.ndarray,
    rivals: np.ndarray,
    rivals_from: np.ndarray,
) -> np.ndarray:
    """Join the most similar two groups again and again, and say which groups grew.

    `ring` leads round each group's nodes. An edge's similarity goes stale as its groups grow, so it is worked out
    afresh when its turn comes, and goes back into the queue if it has fallen.
    """
    queue = [(-np.float64(similarities[n]), np.int64(n)) for n in range(len(edges))]
    heapq.heapify(queue)
    grown, refused = np.zeros(len(parents), np.bool_), {-1}
    while queue:
        claimed, n = heapq.heappop(queue)
        a, b = _root(parents, edges[n, 0]), _root(parents, edges[n, 1])
        a, b = (a, b) if (sizes[a], b) > (sizes[b], a) else (b, a)
        if a == b or a * len(parents) + b in refused or (titles[a] and titles[b] and titles[a] != titles[b]):
            continue
        both = of_a = of_b = np.float32(0)
        for k in range(sums.shape[1]):
            both, of_a, of_b = both + sums[a, k] * sums[b, k], of_a + sums[a, k] ** 2, of_b + sums[b, k] ** 2
        similarity = both / np.sqrt(np.sqrt(of_a) * sizes[a] * np.sqrt(of_b) * sizes[b] + 1e-9)
        if similarity < threshold:
            continue
        if similarity < -claimed - 0.01:
            heapq.heappush(queue, (-np.float64(similarity), n))
            continue
        if _are_rivals(a, b, parents, ring, rivals, rivals_from):
            refused.add(a * len(parents) + b)
            continue
        for k in range(sums.shape[1]):
            sums[a, k] += sums[b, k]
        parents[b], sizes[a], titles[a], grown[a] = a, sizes[a] + sizes[b], max(titles[a], titles[b]), True
        ring[a], ring[b] = ring[b], ring[a]
    for node in range(len(parents)):
        parents[node] = _root(parents, node)
    return grown
