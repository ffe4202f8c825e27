"""The shape of Zhu and Ramanan's 13 trees, which both the HOG model and the learned model have.

Tree 0 is yaw +90 (nose to the image's right) and tree 12 is yaw -90. Trees 3-9 have 68 parts and the others 39. The
parts of all trees lie end to end in one array; a tree's root comes first, and a parent before its children.
"""

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.faces import COMPONENTS, Floats

PART = np.dtype(
    [
        ("filter", "i4"),
        ("parent", "i4"),  # counts within the tree; -1 for the root
        ("anchor", "f4", 2),  # in cells; the spring is stretched by d = parent + anchor - part
        ("spring", "f4", 4),  # and costs w0 dx^2 + w1 dx + w2 dy^2 + w3 dy, with w0 and w2 above 0
        ("region", "f4", 4),  # left, top, right, bottom; the window has centre 0 and side 1, and turns with its roll
        ("points", "i4", 2),  # 0-based iBUG points that the part lies between; the same one twice if it lies on it
        ("along", "f4"),  # share of the way from the first point to the second
        ("component", "i4"),  # index into COMPONENTS
    ],
    align=True,
)
Parts = NDArray[np.void]

TREES = 13
YAWS = 90.0 - 15.0 * np.arange(TREES)
SIZES = np.array([39] * 3 + [68] * 7 + [39] * 3)
STARTS = np.concatenate(([0], np.cumsum(SIZES)))  # tree m is parts[STARTS[m] : STARTS[m + 1]]

# A part hangs from the one before it, except these.
_FRONTAL_BRANCHES = {3: 0, 5: 0, 12: 9, 20: 8, 23: 20, 31: 0, 35: 33, 36: 32, 37: 31, 38: 31, 41: 39, 42: 38}
_FRONTAL_BRANCHES |= {43: 40, 50: 46, 60: 51}
_PROFILE_BRANCHES = {6: 0, 15: 0, 22: 18, 25: 22, 27: 21}

# 1-based iBUG points, as charts print them. "a/b" lies midway, and "a/b/t" a share t of the way from a to b.
_FRONTAL = """34 33 32 35 36 31 30 29 28  40 41 42 39 38 37  18 19 20 21 22  43 48 47 44 45 46  27 26 25 24 23
    52 51 50 49 61 62 63  53 54 55 65 64 56 66 57 67 59 68 60 58  9 8 7 6 5 4 3 2 1  10 11 12 13 14 15 16 17"""
_FACING_RIGHT = """34 34/31 31 30 29 28  41 42 37 38 39  22 21/20 20/19 18  52 51 50 49 60 59 58  61 62 63 68 67
    58/9/.33 58/9/.67 9  9/8 8/7 7/6 6/5 5/4 4/3 3/2 2/1 1"""
_FACING_LEFT = """34 34/31 31 30 29 28  48 47 46 45 44  23 24/25 25/26 27  52 53 54 55 56 57 58  65 64 63 66 67
    58/9/.33 58/9/.67 9  9/10 10/11 11/12 12/13 13/14 14/15 15/16 16/17 17"""


def _tree(chart: str, branches: dict[int, int], first_filter: int, side: str | None) -> Parts:
    """`side` is the side of the face that a profile shows, to which its points on the midline belong as well."""
    names = list(COMPONENTS)
    tree = np.zeros(len(chart.split()), PART)
    for index, (part, entry) in enumerate(zip(tree, chart.split(), strict=True)):
        fields = entry.split("/")
        first, second = int(fields[0]) - 1, int(fields[:2][-1]) - 1
        name = next(name for name, points in COMPONENTS.items() if second in points)
        part["filter"] = first_filter + (index if side else first)
        part["parent"] = branches.get(index, index - 1)
        part["points"] = first, second
        part["along"] = float(fields[2]) if len(fields) == 3 else 0.5
        part["component"] = names.index(f"{side}_{name.partition('_')[2]}" if side and name != "nose" else name)
    tree["spring"] = 1, 0, 1, 0
    tree["region"] = -1, -1, 1, 1
    return tree


def blank_parts() -> Parts:
    """All 710 parts, with anchors, springs and regions still to be fitted.

    Filters 0-38 serve trees 0-2 in part order, 39-106 trees 3-9 in iBUG order, and 107-145 trees 10-12 in part order.
    """
    right = _tree(_FACING_RIGHT, _PROFILE_BRANCHES, 0, "right")
    frontal = _tree(_FRONTAL, _FRONTAL_BRANCHES, 39, None)
    left = _tree(_FACING_LEFT, _PROFILE_BRANCHES, 107, "left")
    return np.concatenate([right] * 3 + [frontal] * 7 + [left] * 3)


def tree_of(parts: np.ndarray, tree: int) -> np.ndarray:
    """One tree's rows of any array that has a row for each part."""
    return parts[STARTS[tree] : STARTS[tree + 1]]


def points_to_parts(parts: Parts) -> Floats:
    """The (68, len(parts)) matrix that turns (2, 68) landmarks into the parts' positions."""
    points = np.eye(68, dtype=np.float32)[parts["points"]]
    return (points[:, 0] + parts["along"][:, None] * (points[:, 1] - points[:, 0])).T


def parts_to_points(tree: Parts) -> Floats:
    """The (len(tree), 68) matrix that turns positions of one tree's parts into landmarks, NaN for those it lacks.

    A point is the part that lies on it, or failing that the mean of the parts beside it.
    """
    shares = points_to_parts(tree).T
    shares = np.where((shares == 1).any(axis=0), shares == 1, shares > 0).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return shares / shares.sum(axis=0)
