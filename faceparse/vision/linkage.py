"""Join the most similar two groups of vectors again and again, with rivals kept apart.

Two groups' similarity is the geometric mean of their members' mean cosine and their centres' cosine. The first alone
splits a person who is seen in many ways, and the second alone lets a large group swallow strangers.
"""

import heapq
from typing import Any, NamedTuple

import faiss
import numpy as np

from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel

_NEIGHBOURS = 12
_MOST_EXACT_PAIRS = 4e9
_MOST_ROUNDS = 6
_CHUNK = 32_768


class Groups(NamedTuple):
    """Each array has a row for each group, and those of floats add up its members."""

    vectors: Floats
    doubts: Floats  # the product of two members' doubts is taken from their cosine
    leads: Floats  # if it has columns, their similarity decides who is joined first, and can forbid a join
    sizes: Floats
    titles: np.ndarray  # two different numbers above 0 are never joined


def joined(groups: Groups, changed: np.ndarray, apart: np.ndarray, threshold: float, least_lead: float) -> np.ndarray:
    """For each group, the place of one that it ends up with. It uses up `groups`.

    Only the `changed` ones look for partners, and the (pairs, 2) places in `apart` never end up together.
    """
    count, pairs = len(groups.sizes), np.r_[apart, apart[:, ::-1]]
    rivals = pairs[np.argsort(pairs[:, 0], kind="stable"), 1]
    rivals_from = np.r_[0, np.bincount(pairs[:, 0], minlength=count).cumsum()]
    parents, ring = np.arange(count), np.arange(count)
    for _ in range(_MOST_ROUNDS):
        if not changed.any():
            break
        roots = np.flatnonzero(parents == np.arange(count))
        centres = groups.vectors[roots]
        centres /= np.sqrt(np.sqrt(np.einsum("nk,nk->n", centres, centres)) * groups.sizes[roots] + 1e-9)[:, None]
        edges = roots[_neighbours(centres, changed[roots], threshold)]
        changed = _link(edges, threshold, least_lead, *groups, parents, ring, rivals, rivals_from)
    return parents


def _neighbours(centres: Floats, asking: np.ndarray, least: float) -> np.ndarray:
    """Pairs of places whose centres have a product of at least `least`."""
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
    edges = []
    for first in range(0, len(askers), _CHUNK):
        own = askers[first : first + _CHUNK]
        similarity, others = index.search(
            centres[own], min(_NEIGHBOURS + 1 + 48 * (len(centres) < 20_000), len(centres))
        )
        close = (similarity >= least) & (others != own[:, None])
        edges.append(np.column_stack([own.repeat(close.sum(1)), others[close]]))
    return np.concatenate(edges)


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
def _similarity(sums: Floats, sizes: Floats, a: int, b: int, doubt: float) -> float:
    both = of_a = of_b = np.float32(0)
    for k in range(sums.shape[1]):
        both, of_a, of_b = both + sums[a, k] * sums[b, k], of_a + sums[a, k] ** 2, of_b + sums[b, k] ** 2
    return (both - doubt) / np.sqrt(np.sqrt(of_a) * sizes[a] * np.sqrt(of_b) * sizes[b] + 1e-9)


@kernel(fastmath=True)
def _link(
    edges: np.ndarray,
    threshold: float,
    least_lead: float,
    vectors: Floats,
    doubts: Floats,
    leads: Floats,
    sizes: Floats,
    titles: np.ndarray,
    parents: np.ndarray,
    ring: np.ndarray,
    rivals: np.ndarray,
    rivals_from: np.ndarray,
) -> np.ndarray:
    """Join along the edges, the most similar first, and say which groups grew.

    `ring` leads round each group's nodes. An edge's similarity goes stale as its groups grow, so it is worked out
    afresh when its turn comes, and goes back into the queue if it has fallen.
    """
    queue = [(-2.0, np.int64(n)) for n in range(len(edges))]
    grown, refused = np.zeros(len(parents), np.bool_), {-1}
    while queue:
        claimed, n = heapq.heappop(queue)
        a, b = _root(parents, edges[n, 0]), _root(parents, edges[n, 1])
        a, b = (a, b) if (sizes[a], b) > (sizes[b], a) else (b, a)
        if a == b or a * len(parents) + b in refused or (titles[a] and titles[b] and titles[a] != titles[b]):
            continue
        similarity = _similarity(vectors, sizes, a, b, doubts[a] * doubts[b])
        if similarity < threshold:
            continue
        if leads.shape[1]:
            similarity = _similarity(leads, sizes, a, b, 0.0)
            if similarity < least_lead:
                continue
        if similarity < -claimed - 0.01:
            heapq.heappush(queue, (-np.float64(similarity), n))
            continue
        if _are_rivals(a, b, parents, ring, rivals, rivals_from):
            refused.add(a * len(parents) + b)
            continue
        for k in range(vectors.shape[1]):
            vectors[a, k] += vectors[b, k]
        for k in range(leads.shape[1]):
            leads[a, k] += leads[b, k]
        parents[b], sizes[a], titles[a], grown[a] = a, sizes[a] + sizes[b], max(titles[a], titles[b]), True
        ring[a], ring[b], doubts[a] = ring[b], ring[a], doubts[a] + doubts[b]
    for node in range(len(parents)):
        parents[node] = _root(parents, node)
    return grown
