"""Step 4: from two checkpoints to the shipped files, with the trees' springs and regions fitted to the labels."""

from pathlib import Path

import numpy as np
import torch

from faceparse.model.mixture import Mixture
from faceparse.model.shapes import CELLS, GROWTH
from faceparse.model.trees import SIZES, TREES, YAWS, Parts, blank_parts, points_to_parts, tree_of
from faceparse.training.exporting import export
from faceparse.training.networks import PartsNet, ProposerNet
from faceparse.training.parts_task import PartsTask
from faceparse.training.proposer_task import ProposerTask
from faceparse.training.store import Store

_ROUNDING_VARIANCE = 0.3  # in cells: both ends of a spring sit on the grid
_REGION_PERCENTILES = 1, 99


def _shapes(task: PartsTask) -> list[np.ndarray]:
    """For each tree, (faces, 2, 68) points in cells, as the network meets them in training."""
    points, yaws = [], []
    for _ in range(100):
        crops = task.batch(192)
        trusted = crops.trusts > 0.3
        points.append(crops.points[trusted].transpose(1, 2).numpy())
        yaws.append(torch.atan2(-crops.rotations[trusted, 2, 0], crops.rotations[trusted, 2, 2]).rad2deg().numpy())
    return [np.concatenate(points)[np.abs(np.concatenate(yaws).clip(-85, 85) - yaw) <= 12] for yaw in YAWS]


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


def _with_bias(layer: torch.nn.Conv2d | torch.nn.Linear) -> np.ndarray:
    assert layer.bias is not None
    return np.c_[layer.weight.detach().flatten(1), layer.bias.detach()]


def fit(packed: Path, checkpoints: Path, weights: Path) -> None:
    """Write the weights, with thresholds still to be calibrated."""
    torch.manual_seed(0)
    store, proposer, net = Store(packed, torch.device("cpu")), ProposerNet(), PartsNet()
    proposer.load_state_dict(torch.load(checkpoints / "proposer.pt", map_location="cpu"))
    net.load_state_dict(torch.load(checkpoints / "parts.pt", map_location="cpu"))
    scenes, crops = ProposerTask(store), PartsTask(store, torch.load(checkpoints / "mistakes.pt"))
    export(proposer, [scenes.batch(4).blocks for _ in range(48)], weights / "proposer.onnx")
    export(net, [crops.batch(8).blocks for _ in range(96)], weights / "parts.onnx")

    parts = blank_parts()
    guides = np.array([_fit_tree(tree_of(parts, m), shapes) for m, shapes in enumerate(_shapes(crops))], np.float32)
    heads = _with_bias(net.parts).reshape(3, 68, -1).swapaxes(0, 1)
    filters = np.zeros((parts["filter"].max() + 1, heads.shape[2]), np.float32)
    # A tree's appearance is the mean of its parts' logits, so that trees of 39 and 68 parts score alike.
    filters[parts["filter"]] = points_to_parts(parts).T @ heads[:, 0] / np.repeat(SIZES, SIZES)[:, None]
    open_door = np.array([-99, -99, 0, 0], np.float32)
    blank = np.zeros(TREES, np.float32), np.zeros((TREES, 11), np.float32)
    Mixture(filters[:, None, None, :-1], filters[:, -1], parts, *blank, open_door).save(weights / "mixture.npz")
    points = np.ascontiguousarray(np.pad(heads, ((0, 0), (0, 0), (0, 15))))
    np.savez(
        weights / "heads.npz",
        proposer=_with_bias(proposer.head),
        whole=_with_bias(net.whole),
        points=points,
        guides=guides,
    )
