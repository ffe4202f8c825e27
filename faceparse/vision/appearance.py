"""What plugs into the search: a source of feature maps, and the mixture whose filters read them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from faceparse.picture import Picture
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.stopwatch import Stopwatch

if TYPE_CHECKING:
    from faceparse.vision.mixture import Mixture

RULED_OUT = -1e9  # as a tree's bias: Face-Detect need not try it


class View(NamedTuple):
    """One feature map of the surroundings of one window, at one scale."""

    features: Floats  # (rows, columns, channels), C-contiguous
    to_picture: Floats  # (2, 3): from a response cell (x, y, 1) to the picture's pixel at the part's centre
    bias: Floats  # (13,): added to each tree's score
    whole: Floats  # whatever else the source knows of the face as a whole, for `describe`


class Views(NamedTuple):
    """Views of one size, as `View` has them but for a first axis, so that a kernel can search them in one call."""

    features: Floats
    to_picture: Floats
    bias: Floats
    whole: Floats
    owners: NDArray[np.intp]  # which window each view is of; -1 for one that is not worth searching

    @classmethod
    def of(cls, view: View, owner: int) -> "Views":
        return cls._make([*(array[None] for array in view), np.array([owner])])


class Appearance(Protocol):
    mixture: "Mixture"

    def views(self, picture: Picture, windows: Floats, floor: float, watch: Stopwatch) -> Iterable[Views]:
        """The scale levels worth searching (restriction III-A) for the (n, 4) windows, for a score of `floor` or
        more."""

    def describe(self, views: Views, cells: NDArray[np.int32], faces: Faces) -> None:
        """Fill in `box`, `window`, `angles`, `landmarks`, `visibility` and `occluded` of each view's owner.

        The search has filled in the rest, and has set to -1 the owner of each view that gave no better face.
        `cells` (views, 68, 2) holds the x and y of each part of the face's tree.
        """
