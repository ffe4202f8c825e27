"""What plugs into the search: a source of feature maps, and the mixture whose filters read them."""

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


class Appearance(Protocol):
    mixture: "Mixture"

    def views(self, picture: Picture, windows: Floats, floor: float, watch: Stopwatch) -> list[list[View]]:
        """The scale levels worth searching (restriction III-A) for each of the (n, 4) windows, for a score of
        `floor` or more."""

    def describe(self, view: View, cells: NDArray[np.int32], faces: Faces, index: int) -> None:
        """Fill in `box`, `window`, `angles`, `landmarks`, `visibility` and `occluded` of `faces[index]`.

        The search has filled in the rest, and `cells` (parts, 2) holds the x and y of each part of the face's tree.
        """
