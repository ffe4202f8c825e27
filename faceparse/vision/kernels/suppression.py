"""Non-maximal suppression by overlap with the smaller box, which unlike IoU also removes a box inside a large face."""

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import inner, kernel

Box = tuple[float, float, float, float]  # x, y, width and height


@inner()
def square(window: Floats) -> Box:
    """A window as a box, with its roll left out."""
    return window[0] - window[2] / np.float32(2), window[1] - window[2] / np.float32(2), window[2], window[2]


@inner()
def overlaps(a: Floats | Box, b: Floats | Box, share: float) -> bool:
    """Whether two boxes have more than that share of the smaller one in common."""
    width, height = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return min(width, height) > 0 and width * height > share * min(a[2] * a[3], b[2] * b[3])


@kernel()
def survivors(boxes: Floats, scores: Floats, among: NDArray[np.bool_], overlap: float) -> NDArray[np.intp]:
    """`suppress` for some of the (n, 4) boxes of x, y, width and height: the indices of those kept."""
    left, kept, count, found = np.empty(len(boxes), np.intp), np.empty(len(boxes), np.intp), 0, 0
    for n in range(len(boxes)):
        left[count] = n
        count += among[n]
    while count:
        best = left[0]
        for n in range(count):
            best = left[n] if scores[left[n]] > scores[best] else best
        kept[found], found, before, count = best, found + 1, count, 0
        for n in range(before):
            left[count] = index = left[n]
            count += index != best and not overlaps(boxes[index], boxes[best], overlap)
    return kept[:found]


@kernel()
def suppress_among(faces: Faces, among: NDArray[np.bool_], overlap: float) -> NDArray[np.intp]:
    """`suppress` for some of the faces: the indices of those kept."""
    boxes, scores = np.empty((len(faces), 4), np.float32), np.empty(len(faces), np.float32)
    for n in range(len(faces)):
        scores[n] = faces[n].score
        for k in range(4):
            boxes[n, k] = faces[n].box[k]
    return survivors(boxes, scores, among, overlap)


def suppress(faces: Faces, overlap: float) -> Faces:
    """The faces, best first, that share no more than `overlap` of the smaller box with a better one that is kept."""
    return faces.take(suppress_among(faces, np.ones(len(faces), bool), float(overlap))) if len(faces) > 1 else faces
