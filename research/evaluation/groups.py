"""Recall by who the face is, how large it is and how far it is turned."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from faceparse.library import Face, parse_image
from research.evaluation.scores import Figures, Pairs, Row, Rows, recall

_SHRUNK_PX, _DIMMING, _NOISE = 40, 0.2, 2.0
_AGES = {"0-2": "0-9", "3-9": "0-9", "60-69": "60 and over", "more than 70": "60 and over"}  # too few apart


def _variants(rgb: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    small = cv2.resize(rgb, (_SHRUNK_PX, _SHRUNK_PX), interpolation=cv2.INTER_AREA)
    return {
        "as given": rgb,
        "shrunk": np.pad(small, ((60, 60), (60, 60), (0, 0)), constant_values=128),
        "darkened": (rgb * _DIMMING + random.normal(0, _NOISE, (*rgb.shape[:2], 1))).round().clip(0).astype(np.uint8),
    }


def _middle_face(rgb: np.ndarray) -> Face | None:
    middle = len(rgb) / 2
    return next(
        (face for face in parse_image(rgb) if 0 < middle - face.x < face.width and 0 < middle - face.y < face.height),
        None,
    )


def fairface(raw: Path) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Each photo of FairFace's val split, which training never sees, and the groups that its annotators put it in."""
    with (raw / "fairface-groups/fairface_label_val.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            if (path := raw / row["file"]).exists():
                row["age"] = _AGES.get(row["age"], row["age"])
                groups = [f"{column}: {row[column]}" for column in ("age", "gender", "race")]
                yield np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)), ["all", *groups]


def by_group(raw: Path) -> Rows:
    """Recall, and how often a face that was found is `occluded`."""
    found: dict[str, list[dict[str, Face | None]]] = defaultdict(list)
    random = np.random.default_rng(0)
    for rgb, groups in fairface(raw):
        faces = {name: _middle_face(variant) for name, variant in _variants(rgb, random).items()}
        for group in groups:
            found[group].append(faces)
    for group, rows in sorted(found.items()):
        flags = {name: [face.occluded for row in rows if (face := row[name])] for name in rows[0]}
        figures: Figures = {"faces": len(rows)} | {
            f"found {name}": 100 * len(each) / len(rows) for name, each in flags.items()
        }
        yield (
            group,
            figures | {f"occluded {name}": 100 * float(np.mean(flags[name])) for name in ("as given", "darkened")},
        )


def by_range(pairs: Pairs, measure: Callable[[Row], float], edges: list[int], unit: str) -> Rows:
    for low, high in pairwise(edges):
        chosen = [each for each in pairs if low <= measure(each[0]) < high]
        yield f"{low}-{high} {unit}", {"faces": len(chosen), "recall": recall(chosen)}
