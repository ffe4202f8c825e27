"""The occlusion paper's experiment, for every pose: faces under six black covers, and photos with no face."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.boxes import iou
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.occlusion import is_face
from faceparse.vision.paper.appearance import HogAppearance
from faceparse.vision.paper.exhaustive import detections, faces_of
from faceparse.vision.stopwatch import Stopwatch
from faceparse.vision.trees import YAWS
from research.papers.photos import Photo

FACE_PHOTOS = {"lfpw": 250, "pointing": 150, "cfp": 80}
EMPTY_PHOTOS = {"houses": 146}  # the paper's 73 for each half
POSES = {"frontal": (0, 0), "15 to 45 degrees": (15, 45), "60 to 90 degrees": (60, 90)}
FLOOR = -1.1  # the lowest theta 2 that is tried
_FOUND = 0.3  # IoU with the bare face
_MARGIN = 0.35  # kept round a face, as a share of its height


class Trial(NamedTuple):
    """One picture, and what the exhaustive search saw in it down to `FLOOR`."""

    half: int
    yaw: float  # of the bare face; NaN where there is none
    seen: Faces
    on_face: np.ndarray
    covered: bool = False


def covered(rgb: Bytes, box: Floats, landmarks: Floats) -> Iterator[Bytes]:
    """The picture with a black rectangle over the eyes, the nose, the mouth, the nose and below, and each half."""
    left, top, right, bottom = *box[:2], *(box[:2] + box[2:])
    margin = 0.06 * box[3]

    def around(points: Floats) -> tuple[float, ...]:
        return *(np.nanmin(points, axis=1) - margin), *(np.nanmax(points, axis=1) + margin)

    eyes, middle = around(landmarks[:, 36:48]), (left + right) / 2
    for rectangle in (
        (left, eyes[1] - margin, right, eyes[3]),
        around(landmarks[:, 27:36]),
        around(landmarks[:, 48:68]),
        (left, landmarks[1, 29], right, bottom + margin),
        (left - margin, top, middle, bottom + margin),
        (middle, top, right + margin, bottom + margin),
    ):
        x0, y0, x1, y1 = (max(round(edge), 0) for edge in rectangle)
        copy = rgb.copy()
        copy[y0:y1, x0:x1] = 0
        yield copy


def _look(appearance: HogAppearance, rgb: Bytes, floor: float) -> Faces:
    mixture = appearance.mixture
    return faces_of(appearance, detections(mixture, Picture.from_rgb(rgb), Stopwatch(), floor), mixture.theta)


def face_trials(appearance: HogAppearance, photos: Iterable[Photo]) -> Iterator[Trial]:
    """Seven for each photo in which the bare face is found, as all the paper's were. That fit places the covers."""
    for rgb, half in photos:
        for face in _look(appearance, rgb, float(appearance.mixture.theta[0]))[:1]:
            box = face["box"]
            x0, y0 = corner = np.maximum(box[:2] - _MARGIN * box[3], 0).astype(int)
            x1, y1 = (box[:2] + box[2:] + _MARGIN * box[3]).astype(int)
            for picture in (rgb, *covered(rgb, box, face["landmarks"])):
                seen = _look(appearance, picture[y0:y1, x0:x1].copy(), FLOOR)
                on_face = iou(seen["box"], np.r_[box[:2] - corner, box[2:]][None])[:, 0] >= _FOUND
                yield Trial(half, YAWS[face["tree"]], seen, on_face, picture is not rgb)


def empty_trials(appearance: HogAppearance, photos: Iterable[Photo]) -> Iterator[Trial]:
    for index, (rgb, _) in enumerate(photos):
        seen = _look(appearance, rgb, FLOOR)
        yield Trial(index % 2, np.nan, seen, np.zeros(len(seen), bool))


class Outcomes:
    """Some trials, ready to be counted under any thresholds."""

    def __init__(self, trials: list[Trial]) -> None:
        seen = np.concatenate([trial.seen for trial in trials])
        self._scores = [seen[name].copy() for name in ("score", "score_appearance", "score_threshold")]
        self._on_face = np.concatenate([trial.on_face for trial in trials])
        self._trial = np.repeat(range(len(trials)), [len(trial.seen) for trial in trials])
        self.faces = sum(not np.isnan(trial.yaw) for trial in trials)

    def errors(self, theta: Iterable[float]) -> tuple[int, int]:
        """Faces missed, and false faces."""
        score, appearance, passing = self._scores
        accepted = is_face(score, appearance, passing, np.array(theta, np.float32))
        found = len(np.unique(self._trial[accepted & self._on_face]))
        return self.faces - found, int(accepted.sum()) - found

    def best_rule(self, theta1: float) -> tuple[float, ...]:
        """Theta 1-4 with the fewest errors, the strictest among equals. Theta 1 stays, as in the paper."""
        grid = [theta1], np.arange(theta1, FLOOR, -0.01), np.arange(1, 0.29, -0.02), range(12, 0, -1)
        return min(itertools.product(*grid), key=lambda theta: sum(self.errors(theta)))

    def best_plain(self, theta1: float) -> tuple[float, ...]:
        """The control: no rescue, only a lower theta 1."""
        return min(map(plain, np.arange(theta1, FLOOR, -0.01)), key=lambda theta: sum(self.errors(theta)))


def plain(theta1: float) -> tuple[float, ...]:
    return theta1, theta1, np.inf, np.inf


def compare(faces: list[Trial], empty: list[Trial], published: list[float]) -> Iterator[tuple[str, dict[str, float]]]:
    """For each group of poses, errors on half 1 under four rules, two of them chosen on half 0."""
    for poses, (least, most) in POSES.items():
        trials = [trial for trial in faces if least <= abs(trial.yaw) <= most] + empty
        tuning, held_out = (Outcomes([trial for trial in trials if trial.half == half]) for half in (0, 1))
        for rule, theta in {
            "original": plain(published[0]),
            "published rule": tuple(published),
            "tuned rule": tuning.best_rule(published[0]),
            "tuned theta 1 alone": tuning.best_plain(published[0]),
        }.items():
            missed, false = held_out.errors(theta)
            counts = {"faces": held_out.faces, "missed": missed, "false": false, "errors": missed + false}
            yield f"{poses}, {rule}", counts | {f"theta {n}": value for n, value in enumerate(theta, 1)}


def flagged(faces: list[Trial]) -> Iterator[tuple[str, dict[str, float]]]:
    """The percentage of accepted faces that are marked `occluded`."""
    for poses, (least, most) in POSES.items():
        marks: dict[str, list[bool]] = {"bare": [], "covered": []}
        for _, yaw, seen, on_face, is_covered in faces:
            if least <= abs(yaw) <= most:
                marks["covered" if is_covered else "bare"] += seen["occluded"][on_face & seen["accepted"]].tolist()
        yield poses, {name: 100 * float(np.mean(each)) for name, each in marks.items()}
