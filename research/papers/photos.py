"""The training photos that calibration and the occlusion experiment draw on, as jobs/train.py lays them out."""

import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from faceparse.errors import FaceparseError
from faceparse.media.stills.reader import read_still
from faceparse.picture import Bytes
from faceparse.vision.mixture import Mixture
from faceparse.vision.paper.appearance import face_height


class PhotoSet(NamedTuple):
    pattern: str
    side: float  # the longer side to scale a photo to, in units of the model's `face_height`
    border: float = 0  # added round a tight crop, as a share of its longer side
    person: int = 0  # the person is named this many folders above the file


SETS = {
    "lfpw": PhotoSet("lfpw/*.png", 4.5),
    "helen": PhotoSet("helen/*.jpg", 3.2),
    "pointing": PhotoSet("pointing/Person*/*[+-][01]*[+-]*.jpg", 4.5, person=1),  # tilts of 0 and 15 degrees
    "cfp": PhotoSet("cfp/Images/**/profile/*.jpg", 2.6, border=0.3, person=2),
    "houses": PhotoSet("houses/*.jpg", 7.3),
}


class Photo(NamedTuple):
    rgb: Bytes
    half: int  # 0 or 1, and the same for all photos of one person


def photos(raw: Path, counts: dict[str, int], mixture: Mixture, from_end: bool = False) -> Iterator[Photo]:
    """That many from each set, in a fixed random order, every other one mirrored. `from_end` gives different ones."""
    for name, count in counts.items():
        pattern, side, border, person = SETS[name]
        paths = sorted(raw.glob(pattern))
        if len(paths) < 2 * count:
            raise FaceparseError(f"{raw / pattern} matches {len(paths)} photos, and {2 * count} are needed")
        random.Random(0).shuffle(paths)
        for index, path in enumerate(paths[-count:] if from_end else paths[:count]):
            with path.open("rb") as file:
                rgb: np.ndarray = read_still(file).rgb()
            margin = round(border * max(rgb.shape))
            rgb = cv2.copyMakeBorder(rgb, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
            scale = side * face_height(mixture) / max(rgb.shape)
            rgb = cv2.resize(
                rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            )
            yield Photo(
                np.array(rgb[:, ::-1] if index % 2 else rgb, np.uint8), zlib.crc32(path.parts[-1 - person].encode()) % 2
            )
