"""Labelled stand-ins for the first paper's three data sets, none of which is public in the form it used."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from faceparse.boxes import pair
from faceparse.media.stills import read_still
from faceparse.media.video import VideoReader
from faceparse.picture import Picture

LEAST_HEIGHT = 80  # of a face that counts, which is what face_p146_small is meant for
_FOUND = 0.3  # IoU


class Footage(NamedTuple):
    folder: str
    pattern: str
    files: int  # at most
    every: int | None  # score every so many of the labelled frames; None for photos
    pixels: int | None = None  # scale the frames to this area


FOOTAGE = {
    "one face": Footage("tracks", "*.mp4", 4, 10, 640 * 480),
    "photos": Footage("news", "*.jpg", 200, None),
    "sitcom": Footage("clips", "sitcom*.mp4", 1, 2),
}


class Shown(NamedTuple):
    picture: Picture
    time_s: float
    labels: np.ndarray | None  # (n, 5): a box, and whether it counts; None for a frame that is not scored


def files(sets: Path, footage: Footage) -> Iterator[Iterator[Shown]]:
    """The frames of each file."""
    labels = pq.read_table(
        sets / footage.folder / "labels.parquet", columns=["file", "frame", "x", "y", "width", "height", "counts"]
    ).to_pylist()
    for path in sorted((sets / footage.folder / "media").glob(footage.pattern))[: footage.files]:
        boxes: dict[int, list[list[float]]] = {}
        for name, frame, *box in (row.values() for row in labels):
            if name == path.name:
                boxes.setdefault(frame, []).extend([] if box[0] is None else [box])
        yield _frames(path, footage, dict(sorted(boxes.items())[:: footage.every]))


def _frames(path: Path, footage: Footage, boxes: dict[int, list[list[float]]]) -> Iterator[Shown]:
    with path.open("rb") as file:
        frames = ((f.picture, f.time_s) for f in VideoReader(file)) if footage.every else [(read_still(file), 0.0)]
        for index, (picture, time_s) in enumerate(frames):
            scale = math.sqrt(footage.pixels / (picture.width * picture.height)) if footage.pixels else 1
            labels = None
            if index in boxes:
                labels = np.array(boxes[index], float).reshape(-1, 5) * (scale, scale, scale, scale, 1)
                labels[:, 4] *= labels[:, 3] >= LEAST_HEIGHT
            yield Shown(_scaled(picture, scale) if footage.pixels else picture, time_s, labels)


def _scaled(picture: Picture, scale: float) -> Picture:
    """As a decoder would give it at that size, with the colour planes halved."""
    width, height = round(picture.width * scale), round(picture.height * scale)
    cb, cr = (picture.plane(index, width // 2, height // 2) for index in (1, 2))
    planes, columns = (picture.plane(0, width, height), cb, cr), (width, width // 2, width // 2)
    return Picture(planes, columns, width, height, picture.full_range)


class Tally:
    def __init__(self) -> None:
        self.wanted = self.found = self.false = 0

    def add(self, labels: np.ndarray, boxes: np.ndarray) -> None:
        """A face that does not count is neither missed nor false."""
        pairs = pair(labels[:, :4], boxes, _FOUND)
        self.wanted += int(labels[:, 4].sum())
        self.found += int(sum(labels[label, 4] for label, _ in pairs))
        self.false += len(boxes) - len(pairs)

    @property
    def precision(self) -> float:
        return 100 * self.found / max(self.found + self.false, 1)

    @property
    def recall(self) -> float:
        return 100 * self.found / self.wanted
