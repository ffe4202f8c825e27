"""Grouping against known identities, and the embedder by itself."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from faceparse.picture import Picture
from faceparse.vision.embedder import LEAST_CERTAINTY, Embedder
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from research.evaluation.groups import fairface
from research.evaluation.scores import Figures, Row, Rows, largest, match


def b_cubed(labels: list[Row], faces: list[Row], appearances: list[Row]) -> Figures:
    """A face with no person is a group of its own. So is one that was not found, unless it is in a video."""

    def key(row: Row) -> tuple[object, ...]:
        return row["file"], row["track_id"], row["face"] if row["track_id"] is None else None

    persons, found = {key(row): row["person_id"] for row in appearances}, largest(faces)
    if faces[0]["track_id"] is None:
        pairs = [(label, found.get((label["file"], 0))) for label in labels]
    else:
        pairs = [pair for pair in match(labels, faces)[0] if pair[1]]
    both = [
        (label["person"], persons.get(key(face)) or key(face) if face else -n - 1)
        for n, (label, face) in enumerate(pairs)
    ]
    shared, true, given = Counter(both), Counter(a for a, _ in both), Counter(b for _, b in both)
    precision = 100 * float(np.mean([shared[a, b] / given[b] for a, b in both]))
    recall = 100 * float(np.mean([shared[a, b] / true[a] for a, b in both]))
    return {"F": 2 * precision * recall / (precision + recall), "precision": precision, "recall": recall}


class Portraits:
    """The vector of the face nearest a picture's middle, at unit length; zeros if it is too poor to tell."""

    def __init__(self) -> None:
        settings = ParseSettings()
        self.threshold, self._parser = settings.people.least_similarity, Parser(settings)
        self._embedder = Embedder(Models.read(settings))

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        faces = self._parser.still(picture := Picture.from_rgb(rgb)).faces
        away = np.abs(faces["window"][:, :2] - len(rgb) / 2).sum(1)
        vector = self._embedder(picture, faces[np.argsort(away)[:1]]).sum(0)
        return vector / length if (length := np.linalg.norm(vector)) >= LEAST_CERTAINTY else 0 * vector


def verification(raw: Path) -> Rows:
    """LFW's 6,000 pairs, at the default threshold and at the best one."""
    vector_of, similarities, same = Portraits(), [], []
    for words in (line.split() for line in (raw / "lfw-pairs/pairs.txt").read_text().splitlines()[1:]):
        same.append(len(words) == 3)
        names = (words[:2], [words[0], words[2]]) if same[-1] else (words[:2], words[2:])
        paths = (raw / f"lfw/data/{name}/{name}_{int(number):04}.jpg" for name, number in names)
        a, b = (vector_of(np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))) for path in paths)
        similarities.append(a @ b)
    accuracy = [
        100 * float(np.mean((np.array(similarities) >= at) == same))
        for at in (vector_of.threshold, *np.arange(0, 1, 0.01))
    ]
    yield "LFW", {"at the default threshold": accuracy[0], "at the best": max(accuracy)}


def false_matches(raw: Path) -> Rows:
    """Pairs within each of FairFace's groups, which are taken to be of different people."""
    vector_of, groups = Portraits(), dict[str, list[np.ndarray]]()
    for rgb, names in fairface(raw):
        vector = vector_of(rgb)
        for name in names:
            groups.setdefault(name, []).append(vector)
    for name, found in sorted(groups.items()):
        vectors = np.array([vector for vector in found if vector.any()])
        close = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)] >= vector_of.threshold
        yield name, {"too poor, %": 100 - 100 * len(vectors) / len(found), "in 10,000 pairs": 1e4 * float(close.mean())}
