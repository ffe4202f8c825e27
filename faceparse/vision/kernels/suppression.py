"""Non-maximal suppression by overlap with the smaller box, which unlike IoU also removes a box inside a large face."""

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import kernel


def suppress(faces: Faces, overlap: float) -> Faces:
    """The faces, best first, that share no more than `overlap` of the smaller box with a better one that is kept."""
    if len(faces) < 2:
        return faces
    return faces.take(survivors(faces["box"], faces["score"], overlap))


def survivors(boxes: Floats, scores: Floats, overlap: float) -> NDArray[np.intp]:
    """`suppress` for (n, 4) boxes of x, y, width and height: the indices of those kept."""
    return _sweep(np.ascontiguousarray(boxes, np.float32), (-scores).argsort(kind="stable"), float(overlap))


@kernel()
def _sweep(boxes: Floats, order: NDArray[np.intp], overlap: float) -> NDArray[np.intp]:
    kept = 0
    for n in range(len(order)):
        i = order[n]
        for m in range(kept):
            j = order[m]
            width = min(boxes[i, 0] + boxes[i, 2], boxes[j, 0] + boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
            height = min(boxes[i, 1] + boxes[i, 3], boxes[j, 1] + boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
            smaller = min(boxes[i, 2] * boxes[i, 3], boxes[j, 2] * boxes[j, 3])
            if width > 0 and height > 0 and width * height > overlap * smaller:
                break
        else:
            order[kept] = i
            kept += 1
    return order[:kept]
