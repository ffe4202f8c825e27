"""Overlap between (n, 4) arrays of x, y, width and height."""

import numpy as np

SAME_FACE = 0.25  # least IoU at which two boxes, a moment apart, are one face


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) shared areas."""
    a = a[:, None]
    sides = np.minimum(a[..., :2] + a[..., 2:4], b[:, :2] + b[:, 2:4]) - np.maximum(a[..., :2], b[:, :2])
    np.maximum(sides, 0, out=sides)
    return sides[..., 0] * sides[..., 1]


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = intersections(a, b)
    return shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared + 1e-9)


def pair(a: np.ndarray, b: np.ndarray, least: float = SAME_FACE) -> list[tuple[int, int]]:
    """Indices of the boxes that are the same face, one to one, best overlap first."""
    overlaps = iou(a, b)
    rows, columns = np.nonzero(overlaps >= least)
    pairs: dict[int, int] = {}
    for k in np.argsort(-overlaps[rows, columns], kind="stable"):
        if rows[k] not in pairs and columns[k] not in pairs.values():
            pairs[int(rows[k])] = int(columns[k])
    return list(pairs.items())
