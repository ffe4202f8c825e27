"""Jitter and drift of a face that does not move, and recall of rolled, frame-filling and cut faces."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from faceparse.library import LiveParser, parse_image
from faceparse.measuring.scoring import BOX, Figures, Row, labels_of, match, recall

_FRAMES, _NOISE = 4000, 3.0


def _portraits(sets: Path, step: int) -> Iterator[tuple[Row, np.ndarray]]:
    for label in labels_of(sets / "landmarks")[::step]:
        yield label, np.asarray(cv2.imread(str(sets / "landmarks/media" / label["file"]), cv2.IMREAD_COLOR_RGB))


def steadiness(sets: Path) -> Iterator[tuple[str, Figures]]:
    """Portraits held for 4,000 frames under changing noise. Distances are in percent of the outer eye corners'."""
    random, rows = np.random.default_rng(0), []
    for label, rgb in _portraits(sets, 90):
        noisy = [(rgb + random.normal(0, _NOISE, (*rgb.shape[:2], 1))).clip(0, 255).astype(np.uint8) for _ in range(23)]
        parser, centre = LiveParser(), label["x"] + label["width"] / 2
        frames = (parser.push(noisy[number % len(noisy)], number / 25).faces for number in range(_FRAMES))
        faces = [min(faces, key=lambda face: abs(face.x + face.width / 2 - centre)) for faces in frames]
        points = np.array([face.landmarks for face in faces], float)
        points *= 100 / np.linalg.norm(points[0, 36] - points[0, 45])
        jitter = np.linalg.norm(np.diff(points, axis=0), axis=2).mean()
        drift = np.linalg.norm(points[-230:].mean(0) - points[23:253].mean(0), axis=1).mean()
        rows.append((jitter, drift, len({face.track_id for face in faces})))
    for name, values in (("mean", np.mean(rows, 0)), ("worst", np.max(rows, 0))):
        yield name, dict(zip(("jitter", "drift", "tracks"), values.tolist(), strict=True))


def awkward(sets: Path) -> Iterator[tuple[str, Figures]]:
    """Each placing is a roll, the face's size and where its centre lands, in a 320 px square."""
    placings = {f"rolled {roll} degrees": (roll, 130, (160, 160)) for roll in (-45, -30, 30, 45)} | {
        "brows to chin fill the frame": (0, 320, (160, 160)),
        "a third cut off at the side": (0, 130, (22, 160)),
        "a third cut off below": (0, 130, (160, 298)),
    }
    for name, (roll, size, centre) in placings.items():
        labels, faces = [], []
        for label, rgb in _portraits(sets, 3):
            middle = label["x"] + label["width"] / 2, label["y"] + label["height"] / 2
            matrix = cv2.getRotationMatrix2D(middle, -roll, size / label["height"])
            matrix[:, 2] += np.subtract(centre, middle)
            key = {"file": label["file"], "frame": 0, "counts": True}
            labels.append(key | dict(zip(BOX, (centre[0] - size / 2, centre[1] - size / 2, size, size), strict=True)))
            found = parse_image(np.asarray(cv2.warpAffine(rgb, matrix, (320, 320))))
            faces += [key | {side: getattr(face, side) for side in BOX} for face in found]
        yield name, {"faces": len(labels), "recall": recall(match(labels, faces)[0])}
