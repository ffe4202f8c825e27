"""How well `blur` hides faces."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_still
from faceparse.media.video.reader import VideoReader
from faceparse.picture import Picture
from faceparse.vision.embedder import LEAST_CERTAINTY, Embedder
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from research.evaluation.scores import Figures, Row, labels_of

_BLACK = 24


def _pictures(path: Path) -> Iterator[Picture]:
    with path.open("rb") as file:
        yield from (
            (frame.picture for frame in VideoReader(file))
            if kind_of(file, path.name) == "video"
            else [read_still(file)]
        )


def _pairs(folder: Path, output: Path) -> Iterator[tuple[tuple[str, int], Picture, Picture]]:
    """Of a video, every seventh frame."""
    for path in sorted((folder / "media").iterdir()):
        for frame, pair in enumerate(zip(_pictures(path), _pictures(output / path.name), strict=True)):
            if frame % 7 == 0:
                yield (path.name, frame), *pair


def hidden(folder: Path, output: Path) -> Figures:
    """After `--style solid`: the labelled faces whose middle 60% is black, and the share of the picture made black."""
    labels, covered, areas = defaultdict[tuple[str, int], list[Row]](list), [], []
    for label in labels_of(folder):
        labels[label["file"], label["frame"]] += [label] * label["counts"]
    for key, before, after in _pairs(folder, output):
        if labels[key]:
            black = after.rgb().max(2) < _BLACK
            areas.append((black & (before.rgb().max(2) >= _BLACK)).mean())
            for label in labels[key]:
                ends = np.outer((label["y"], label["x"]), (1, 1)) + np.outer(
                    (label["height"], label["width"]), (0.2, 0.8)
                )
                middle = black[tuple(slice(*pair) for pair in ends.round().clip(0).astype(int))]
                covered += [middle.mean() >= 0.9] if middle.size else []
    return {"hidden": 100 * float(np.mean(covered)), "area": 100 * float(np.mean(areas))}


def recognised(folder: Path, output: Path) -> Figures:
    """Treated faces that the embedder matches to their originals, though it is told exactly where they are."""
    settings, close, telling = ParseSettings(), [], []
    parser, embedder = Parser(settings), Embedder(Models.read(settings))
    for _, before, after in _pairs(folder, output):
        faces = parser.still(before).faces
        old, new = embedder(before, faces), embedder(after, faces)
        lengths = np.linalg.norm([old, new], axis=2)
        close += ((old * new).sum(1) / lengths.prod(0) >= settings.people.least_similarity).tolist()
        telling += (lengths.min(0) >= LEAST_CERTAINTY).tolist()
    matched = np.logical_and(close, telling)  # as in `search`
    return {"faces": len(close), "matched, %": 100 * float(matched.mean()), "close, %": 100 * float(np.mean(close))}
