"""Step 4: from checkpoints to a folder of weights, with the trees' springs and regions fitted to the labels."""

import random
from pathlib import Path

import numpy as np

from faceparse.vision.embedder import SEEN
from faceparse.vision.learned.shapes import CELLS, GROWTH
from faceparse.vision.mixture import Mixture
from faceparse.vision.trees import SIZES, TREES, YAWS, Parts, blank_parts, points_to_parts, tree_of
from research.training import quantiser
from research.training.centring import centring
from research.training.embedder_task import EmbedderTask
from research.training.gate import gated
from research.training.networks import ShotsNet
from research.training.parts_task import PartsTask
from research.training.proposer_task import ProposerTask
from research.training.runs import NETWORKS, examples, task_of, trained
from research.training.store import Store
from research.training.thresholds import calibrate

_ROUNDING_VARIANCE = 0.3  # in cells: both ends of a spring sit on the grid
_REGION_PERCENTILES = 1, 99
_STRANGERS, _GATE_SCENES = 24_000, 6000


def _shapes(task: PartsTask) -> list[np.ndarray]:
    """For each tree, (faces, 2, 68) points in cells, as the network meets them in training."""
    samples = [sample for sample in (task.sample() for _ in range(14_000)) if sample.trust > 0.3]
    points, rotations = np.array([one.points.T for one in samples]), np.array([one.rotation for one in samples])
    yaws = np.degrees(np.arctan2(-rotations[:, 2, 0], rotations[:, 2, 2])).clip(-85, 85)
    return [points[np.abs(yaws - yaw) <= 12] for yaw in YAWS]


def _fit_tree(tree: Parts, shapes: np.ndarray) -> np.ndarray:
    """Fill in anchors, springs and regions, and return the guides from the parts to the 68 points."""
    places = shapes @ points_to_parts(tree)
    links = (places - places[:, :, tree["parent"]])[:, :, 1:]
    tree["anchor"][1:] = links.mean(0).T
    tree["spring"][1:, ::2] = 1 / (2 * (links.var(0).T + _ROUNDING_VARIANCE)) / len(tree)
    in_windows = (places - (CELLS - 1) / 2) / CELLS * GROWTH
    tree["region"] = np.percentile(in_windows, _REGION_PERCENTILES, axis=0).reshape(4, -1).T
    ways = shapes[:, :, :, None] - places[:, :, None]
    nearest = (ways.var(0) + 0.05 * ways.mean(0) ** 2).sum(0).argmin(1)
    return np.c_[nearest, ways.mean(0)[:, range(68), nearest].T]


def _mixture(task: PartsTask, responses: np.ndarray) -> tuple[Mixture, np.ndarray]:
    """The trees, with thresholds still to be calibrated, and their guides. `responses` are the 68 points' filters."""
    parts = blank_parts()
    guides = np.array([_fit_tree(tree_of(parts, m), shapes) for m, shapes in enumerate(_shapes(task))], np.float32)
    filters = np.zeros((parts["filter"].max() + 1, responses.shape[1]), np.float32)
    # A tree's appearance is the mean of its parts' logits, so that trees of 39 and 68 parts score alike.
    filters[parts["filter"]] = points_to_parts(parts).T @ responses / np.repeat(SIZES, SIZES)[:, None]
    blank = np.zeros(TREES, np.float32), np.zeros((TREES, 11), np.float32), np.zeros(4, np.float32)
    return Mixture(filters[:, None, None, :-1], filters[:, -1], parts, *blank), guides


def write_weights(work: Path, weights: Path, names: list[str] | None = None) -> None:
    """Replace, in a whole folder of weights, each network that has a checkpoint in `work`."""
    random.seed(0)
    store = Store(work / "packed")
    names = names or [name for name in NETWORKS if (work / f"{name}.pt").exists()]
    for name in names:
        if isinstance(net := trained(name, work), ShotsNet):
            quantiser.export_shots(net, weights / "shots.onnx")
            continue
        task = task_of(name, store, work)
        batches = [examples(name, task, 48) for _ in range(12)]  # each large enough to hold a close, clear face
        network = quantiser.quantised(net, batches)
        if isinstance(task, EmbedderTask):
            faces = (np.ascontiguousarray(task.clean(n)[None, *SEEN]) for n in task.spread(_STRANGERS))
            network.arrays |= centring(np.array([network(face).ravel() for face in faces]))
        elif isinstance(task, ProposerTask):
            network = gated(network, np.array([task.sample(0.6)[0] for _ in range(_GATE_SCENES)]))
        elif isinstance(task, PartsTask):
            mixture, network.arrays["guides"] = _mixture(task, network.arrays["parts"][:68])
            mixture.save(weights / f"{name}-trees.npz")
        network.save(weights / f"{name}.npz")
    if {"proposer", "parts", "light"} & set(names):
        calibrate(work / "labels", weights)
