"""The kernels against plain numpy, on seeded random trees, regions and springs."""

import itertools

import numpy as np
import pytest

from faceparse.vision.kernels.inference import placements
from faceparse.vision.kernels.responses import respond
from faceparse.vision.trees import PART


def random_regions(rng, count, rows, columns, most):
    sizes = rng.integers(1, np.minimum(most, (columns, rows)) + 1, (count, 2))
    corners = rng.integers(0, (columns, rows) - sizes + 1)
    return np.hstack([corners, corners + sizes]).astype(np.int32)


def random_problem(seed, count, size, most):
    rng = np.random.default_rng(seed)
    tree = np.zeros(count, PART)
    tree["filter"] = rng.integers(0, 3, count)
    tree["parent"] = [-1, *rng.integers(0, np.arange(1, count))]
    tree["anchor"] = rng.uniform(-4, 4, (count, 2))
    tree["spring"][:, ::2] = 10 ** rng.uniform(-2.5, 0.5, (count, 2))
    tree["spring"][:, 1::2] = rng.uniform(-0.2, 0.2, (count, 2))
    responses = np.full((4, size, size + 4), np.nan, np.float32)  # NaN wherever the kernel must not look
    regions = random_regions(rng, count, size, size, most)
    for part, (left, top, right, bottom) in zip(tree, regions, strict=True):
        responses[part["filter"], top:bottom, left:right] = rng.normal(size=(bottom - top, right - left)) ** 3 / 10
    return responses, tree, regions


def cells_of(region):
    return np.array([(x, y) for y in range(region[1], region[3]) for x in range(region[0], region[2])])


def cost(part, parent_cells, cells):
    d = parent_cells + part["anchor"].astype(float) - cells
    return d**2 @ part["spring"][::2] + d @ part["spring"][1::2]


def score(responses, tree, cells):
    """Eq. 3 for (n, parts, 2) cells."""
    appearance = responses[tree["filter"], cells[..., 1], cells[..., 0]].sum(axis=1, dtype=float)
    return appearance - sum(cost(tree[p], cells[:, tree[p]["parent"]], cells[:, p]) for p in range(1, len(tree)))


@pytest.mark.parametrize("seed", range(60))
def test_the_distance_transform_equals_trying_every_pair_of_cells(seed):
    responses, tree, regions = random_problem(seed, 2, 45, (3, 17, 45)[seed % 3])
    parents, children = map(cells_of, regions)
    own, sent = (responses[f, at[:, 1], at[:, 0]] for f, at in zip(tree["filter"], (parents, children), strict=True))
    wanted = own + (sent - cost(tree[1], parents[:, None], children)).max(axis=1)

    totals, cells = placements(responses, tree, regions, -np.inf, True)
    assert (cells[:, 0] == parents).all()
    np.testing.assert_allclose(totals, wanted, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(score(responses, tree, cells), wanted, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_the_best_placement_equals_trying_every_placement(seed):
    responses, tree, regions = random_problem(seed, 1 + seed % 6, 8, 3)
    every = np.array(list(itertools.product(*map(cells_of, regions))))
    scores = score(responses, tree, every)

    totals, cells = placements(responses, tree, regions, -np.inf, False)
    assert totals == pytest.approx([scores.max()], rel=1e-5, abs=1e-4)
    assert score(responses, tree, cells) == pytest.approx([scores.max()], rel=1e-5, abs=1e-4)
    assert not len(placements(responses, tree, regions, scores.max() + 0.01, False)[0])


@pytest.mark.parametrize("seed", range(10))
def test_placements_of_a_deep_tree_on_large_maps_score_what_is_reported(seed):
    responses, tree, regions = random_problem(seed, 20, 60, 60)
    totals, cells = placements(responses, tree, regions, -np.inf, True)
    np.testing.assert_allclose(score(responses, tree, cells), totals, rtol=1e-5, atol=1e-3)
    assert ((cells >= regions[:, :2]) & (cells < regions[:, 2:])).all()


@pytest.mark.parametrize("seed", range(40))
def test_responses_are_dot_products_throughout_each_region(seed):
    rng = np.random.default_rng(seed)
    height, width, channels = ((1, 1, 64), (5, 5, 32), (2, 3, 16))[seed % 3]
    rows, columns = rng.integers(1, 40, 2)
    features = rng.normal(size=(rows + height - 1, columns + width - 1, channels)).astype(np.float32)
    filters = rng.normal(size=(5, height, width, channels)).astype(np.float32)
    bias = rng.normal(size=5).astype(np.float32)
    parts = np.zeros(8, PART)
    parts["filter"] = rng.integers(0, 5, 8)
    regions = random_regions(rng, 8, rows, columns, 30)

    windows = np.lib.stride_tricks.sliding_window_view(features, (height, width), axis=(0, 1))
    wanted = np.einsum("yxcij,fijc->fyx", windows, filters) + bias[:, None, None]
    responses = respond(features, filters, bias, parts, regions)
    for f, (left, top, right, bottom) in zip(parts["filter"], regions, strict=True):
        np.testing.assert_allclose(responses[f, top:bottom, left:right], wanted[f, top:bottom, left:right], atol=1e-3)
