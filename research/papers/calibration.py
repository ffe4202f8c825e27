"""What the papers leave out: eq. 8's constant, the regions of section III-B, and the 11 component thresholds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.picture import Bytes, Picture
from faceparse.vision.boxes import iou
from faceparse.vision.faces import Floats
from faceparse.vision.paper.appearance import GROWTH, HogAppearance, part_places
from faceparse.vision.paper.exhaustive import detections, faces_of
from faceparse.vision.paper.pyramid import FIRST, scale_factor
from faceparse.vision.paper.settings import ViolaJonesSettings
from faceparse.vision.paper.viola_jones import ViolaJones
from faceparse.vision.stopwatch import Stopwatch
from faceparse.vision.trees import SIZES, TREES, YAWS

PHOTOS = {"lfpw": 120, "helen": 30, "pointing": 350, "cfp": 200}
_SAME_FACE = 0.35  # IoU from which a Viola-Jones box is a correct detection
_SPREAD = 2.5  # a region reaches this many standard deviations each way from the part's mean place
_FEWEST = 3  # windows for each tree


class Sighting(NamedTuple):
    """A face that the exhaustive search is sure of."""

    tree: int
    level: int
    places: Floats  # (parts, 2), in pixels
    appearance: Floats  # (11,)
    windows: Floats  # (n, 4): the Viola-Jones windows on it


def sightings(appearance: HogAppearance, photos: Iterable[Bytes]) -> Iterator[Sighting]:
    """The best face of each photo that has one."""
    proposer, watch, theta = ViolaJones(ViolaJonesSettings()), Stopwatch(), appearance.mixture.theta
    for picture in map(Picture.from_rgb, photos):
        if best := detections(appearance.mixture, picture, watch, float(theta[0]))[:1]:
            faces, (view, tree, _, cells, _) = faces_of(appearance, best, theta), best[0]
            windows = proposer.propose(picture, faces["box"][0, 3] / 2, watch)[:, :4]
            squares = np.c_[windows[:, :2] - windows[:, 2:3] / 2, windows[:, (2, 2)]]
            windows = windows[iou(squares, faces["box"])[:, 0] >= _SAME_FACE]
            yield Sighting(tree, int(view.whole[0]), part_places(view, cells).T, faces["appearance"][0], windows)


def implied_heights(seen: list[Sighting]) -> np.ndarray:
    """For each window, the (h - d) S at which eq. 8 would just give its face's best level.

    Faces found on the first level are left out, since they might have been better seen on one before it.
    """
    return np.concatenate([face.windows[:, 2] * scale_factor(face.level - 0.5) for face in seen if face.level > FIRST])


def calibrate(seen: list[Sighting]) -> dict[str, np.ndarray]:
    """The arrays that `HogAppearance` loads."""
    by_tree = [[face for face in seen if face.tree == m] for m in range(TREES)]
    places = [np.array([(f.places - w[:2]) / w[2] for f in faces for w in f.windows]) for faces in by_tree]
    if sparse := [f"{yaw:+.0f}" for yaw, each in zip(YAWS, places, strict=True) if len(each) < _FEWEST]:
        raise FaceparseError(f"too few windows hold a face at yaw {', '.join(sparse)}: use more photos")
    regions = []
    for m in range(TREES):  # some poses are rare, so the spread also draws on the neighbouring trees of the same size
        alike = [places[n] for n in range(TREES) if abs(n - m) <= 1 and SIZES[n] == SIZES[m]]
        strays = np.concatenate([each - each.mean(axis=0) for each in alike])
        mean, reach = places[m].mean(axis=0), _SPREAD * strays.std(axis=0, ddof=len(alike))
        regions.append(np.hstack([mean - reach, mean + reach]).clip(-GROWTH / 2, GROWTH / 2))
    thresholds = [np.quantile([face.appearance for face in faces], 0.25, axis=0) for faces in by_tree]
    return {
        "detector_height": np.median(implied_heights(seen)),
        "regions": np.concatenate(regions, dtype=np.float32),
        "thresholds": np.array(thresholds, np.float32),
    }
