"""Labelled stand-ins for the first paper's three data sets, none of which is public in the form it used."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from faceparse.media.stills.reader import read_still
from faceparse.media.video.reader import VideoReader
from faceparse.picture import Picture
from research.evaluation.scores import BOX, Row, labels_of

LEAST_HEIGHT = 80  # of a face that counts, which is what face_p146_small is meant for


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
    labels: list[Row]  # empty for a frame that is not scored


def files(sets: Path, footage: Footage) -> Iterator[Iterator[Shown]]:
    """The frames of each file."""
    every_label = labels_of(sets / footage.folder)
    for path in sorted((sets / footage.folder / "media").glob(footage.pattern))[: footage.files]:
        yield _frames(path, footage, [label for label in every_label if label["file"] == path.name])


def _frames(path: Path, footage: Footage, labels: list[Row]) -> Iterator[Shown]:
    scored = sorted({label["frame"] for label in labels})[:: footage.every]
    with path.open("rb") as file:
        frames = ((f.picture, f.time_s) for f in VideoReader(file)) if footage.every else [(read_still(file), 0.0)]
        for index, (picture, time_s) in enumerate(frames):
            scale = math.sqrt(footage.pixels / (picture.width * picture.height)) if footage.pixels else 1
            here = [_scaled_label(label, scale) for label in labels if label["frame"] == index and index in scored]
            yield Shown(_scaled(picture, scale) if footage.pixels else picture, time_s, here)


def _scaled_label(label: Row, scale: float) -> Row:
    if label["x"] is None:  # it says that the frame has no face
        return label
    box = {side: label[side] * scale for side in BOX}
    return label | box | {"counts": label["counts"] and box["height"] >= LEAST_HEIGHT}


def _scaled(picture: Picture, scale: float) -> Picture:
    """As a decoder would give it at that size, with the colour planes halved."""
    width, height = round(picture.width * scale), round(picture.height * scale)
    cb, cr = (picture.plane(index, width // 2, height // 2) for index in (1, 2))
    planes, columns = (picture.plane(0, width, height), cb, cr), (width, width // 2, width // 2)
    return Picture(planes, columns, width, height, picture.full_range)
