"""Jitter and drift of a face that does not move, and recall of rolled, frame-filling and cut faces."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from faceparse.library import LiveParser, parse_image
from research.evaluation.scores import BOX, Row, Rows, labels_of, match, recall

_FRAMES, _RESTING, _NOISE = 4000, 200, 3.0


def _portraits(sets: Path, step: int) -> Iterator[tuple[Row, np.ndarray]]:
    for label in labels_of(sets / "landmarks")[::step]:
        yield label, np.asarray(cv2.imread(str(sets / "landmarks/media" / label["file"]), cv2.IMREAD_COLOR_RGB))


def _footage(rgb: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """The portrait at rest, then swaying, nearing and tilting, then at rest again, under noise that never repeats."""
    height, width = rgb.shape[:2]
    noise = random.normal(0, _NOISE, (height + 256, width + 256, 1)).round().astype(np.int16)
    for number in range(_FRAMES):
        moving = _RESTING <= number < _FRAMES - _RESTING
        waves = np.sin(2 * np.pi * (number - _RESTING) / np.array([90, 150, 240, 400])) * moving
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 15 * waves[0], 1 + 0.2 * waves[1])
        matrix[:, 2] += 20 * waves[2:]
        top, left = random.integers(256, size=2)
        frame = cv2.warpAffine(rgb, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        yield (frame + noise[top : top + height, left : left + width]).clip(0, 255).astype(np.uint8)


def steadiness(sets: Path) -> Rows:
    """Movement between frames at rest, and between the two rests, in percent of the outer eye corners' distance."""
    random, rows = np.random.default_rng(0), []
    for _, rgb in _portraits(sets, 90):
        parser = LiveParser()
        results = (parser.push(frame, number / 25) for number, frame in enumerate(_footage(rgb, random)))
        faces = [max(result.faces, key=lambda face: face.height) for result in results]
        points = np.array([face.landmarks for face in faces], float)
        points *= 100 / np.linalg.norm(points[0, 36] - points[0, 45])
        jitter = np.linalg.norm(np.diff(points[:_RESTING], axis=0), axis=2).mean()
        drift = np.linalg.norm(points[-_RESTING:].mean(0) - points[:_RESTING].mean(0), axis=1).mean()
        rows.append((jitter, drift, len({face.track_id for face in faces})))
    for name, values in (("mean", np.mean(rows, 0)), ("worst", np.max(rows, 0))):
        yield name, dict(zip(("jitter", "drift", "tracks"), values.tolist(), strict=True))


def awkward(sets: Path) -> Rows:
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
