"""Every training photo at every halving, in one file that is read in place, and crops cut from it."""

import math
import random
from bisect import bisect
from pathlib import Path

import cv2
import numpy as np

LEVELS = 5
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def pyramid(bgr: np.ndarray) -> list[np.ndarray]:
    """For each level, luma and then Cb and Cr at half its size. The photo's sides must be even."""
    colours = [cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)]
    for _ in range(LEVELS):
        rows, columns = colours[-1].shape[:2]
        even = cv2.copyMakeBorder(colours[-1], 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        colours.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return [plane for level in range(LEVELS) for plane in (colours[level][..., :1], colours[level + 1][..., :0:-1])]


class Lottery:
    """Draws indices in proportion to weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self._edges = np.cumsum(weights, dtype=float).tolist()

    def __call__(self) -> int:
        return bisect(self._edges, random.random() * self._edges[-1])


def shared_out(sets: np.ndarray, weights: np.ndarray, shares: dict[str, float]) -> Lottery:
    """A lottery in which each set's weights are scaled to add up to its share."""
    scaled = np.zeros(len(sets))
    for name, share in shares.items():
        if total := weights[sets == name].sum():
            scaled[sets == name] = weights[sets == name] * share / total
    return Lottery(scaled)


class Store:
    """A window is a face's centre, side and clockwise roll in radians. A map is (2, 3), from a crop's centre."""

    def __init__(self, folder: Path) -> None:
        self.labels = labels = dict(np.load(folder / "labels.npz"))
        self.sets, self.owners, self.windows = labels["sets"], labels["owners"], labels["windows"].astype(float)
        self._pixels = np.asarray(np.memmap(folder / "pixels.bin", np.uint8, "r"))
        self._shapes = np.load(folder / "shapes.npy")  # (photos, planes, 3)
        counts = self._shapes.prod(2)
        self._starts = counts.cumsum().reshape(counts.shape) - counts
        self.sizes = self._shapes[:, 0, 1::-1]  # width and height
        doubtful = labels["doubtful"].reshape(-1, 4)
        owners = np.r_[self.owners, doubtful[:, 0].astype(int)]
        rows = np.r_[
            np.c_[self.windows, labels["trusts"], np.ones(len(self.owners))],
            np.c_[doubtful[:, 1:], np.tile((0, 0, -1), (len(doubtful), 1))],
        ]
        counts = np.bincount(owners, minlength=len(self.sets))
        # For each photo: windows, each with the trust in its roll, and 1 for a face or -1 for a doubtful one.
        self.faces_of = np.split(rows[np.argsort(owners, kind="stable")], counts.cumsum()[:-1])
        self._faceless = Lottery(
            np.isin(self.sets, ("objects", "pets", "houses", "backgrounds", "flowers")) * ~(counts > 0)
        )

    def _plane(self, photo: int, index: int) -> np.ndarray:
        start, (rows, columns, depth) = self._starts[photo, index], self._shapes[photo, index].tolist()
        return self._pixels[start : start + rows * columns * depth].reshape(rows, columns, depth)

    def crop(
        self, photo: int, to_photo: np.ndarray, pixels: int, softness: float = 1, edges: np.ndarray | None = None
    ) -> np.ndarray:
        """(pixels, pixels, 3) of Y, Cb and Cr. Beyond the photo, or its `edges` (least and greatest x and y), the
        last pixels repeat. A `softness` of 4 gives a crop that was enlarged about four times."""
        step = math.hypot(to_photo[0, 1], to_photo[1, 1])
        level = min(max(int(math.log2(step * softness) + 0.25), 0), LEVELS - 1)
        planes = []
        for colour in (0, 1):
            plane, shrink = self._plane(photo, 2 * level + colour), 0.5 ** (level + colour)
            to_plane = from_corner(to_photo * (1 + colour, 1 + colour, 1), pixels >> colour) * shrink
            to_plane[:, 2] += (shrink - 1) / 2
            if edges is not None:
                (left, top), (right, bottom) = (edges * shrink).astype(int).clip(0, np.array(plane.shape[1::-1]) - 1)
                plane = plane[top : bottom + 1, left : right + 1]
                to_plane[:, 2] -= left, top
            planes.append(warped(plane, to_plane, pixels >> colour, cv2.BORDER_REPLICATE))
        return cv2.merge([planes[0], cv2.resize(planes[1], (pixels, pixels), interpolation=cv2.INTER_NEAREST)])

    def outside(self, photo: int, to_photo: np.ndarray, pixels: int, edges: np.ndarray | None = None) -> np.ndarray:
        """A mask of the crop's pixels that `crop` fills by repeating."""
        low, high = np.zeros(2), self.sizes[photo] - 1.0
        if edges is not None:
            low, high = np.maximum(low, edges[0]), np.minimum(high, edges[1])
        corners = moved(inverse(to_photo), np.array([low, (high[0], low[1]), high, (low[0], high[1])]))
        return cv2.fillConvexPoly(np.ones((pixels, pixels), np.uint8), (corners + pixels / 2).astype(np.int32), 0)

    def on_a_face(self, photo: int, centre: np.ndarray, side: float) -> bool:
        """Whether the window is near enough to a face, sure or doubtful, that it may be taken for it."""
        others = self.faces_of[photo]
        close = np.abs(others[:, :2] - centre).max(1) < 0.55 * np.maximum(others[:, 2], side)
        return bool((close & (np.abs(np.log(others[:, 2] / side)) < 0.7)).any())

    def scenery(self, pixels: int) -> np.ndarray:
        """A crop of a photo without faces."""
        width, height = self.sizes[photo := self._faceless()].tolist()
        centre = width * random.uniform(0.3, 0.7), height * random.uniform(0.3, 0.7)
        step = min(width, height) / pixels * random.uniform(0.15, 0.95)
        return self.crop(photo, similarity(centre, step, random.gauss(0, 0.4)), pixels)


def similarity(centre: np.ndarray | tuple[float, float], step: float, turn: float, stretch: float = 1) -> np.ndarray:
    """The map that stretches x (mirrors it, if negative), scales, turns clockwise and moves to `centre`."""
    cos, sin = step * math.cos(turn), step * math.sin(turn)
    return np.array([[cos * stretch, -sin, centre[0]], [sin * stretch, cos, centre[1]]])


def from_corner(to_photo: np.ndarray, pixels: int) -> np.ndarray:
    """The same map from a crop's pixel indices."""
    (a, b, x), (c, d, y) = to_photo.tolist()
    half = (pixels - 1) / 2
    return np.array([[a, b, x - (a + b) * half], [c, d, y - (c + d) * half]])


def warped(image: np.ndarray, to_image: np.ndarray, pixels: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    return cv2.warpAffine(image, to_image, (pixels, pixels), flags=_BACKWARDS, borderMode=border)


def inverse(to_photo: np.ndarray) -> np.ndarray:
    return cv2.invertAffineTransform(to_photo)


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]
