"""Step 5: the occlusion rule's thresholds, chosen as its paper does, on the photos that training held out."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np

from faceparse.picture import Picture
from faceparse.vision.boxes import iou
from faceparse.vision.faces import Faces
from faceparse.vision.learned.shapes import FULL_FROM_PX
from faceparse.vision.mixture import Mixture
from faceparse.vision.occlusion import is_face
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from faceparse.vision.trees import SIZES, TREES
from research.training.labels import CLOSE_CROPS, PORTRAITS, Photo, labelled, resized
from research.training.pack import held_out

# Human boxes count most, since the teachers' leave out the hard faces. A false face in a photo without people is the
# error that users mind most.
_WORTH = {"wider": 3.0, "objects": 2.0, "pets": 1.5, "houses": 2.0, "backgrounds": 2.0, "flowers": 2.0}


def _candidates(parser: Parser, photo: Photo) -> tuple[Faces, np.ndarray]:
    """Whatever the pipeline finds with no threshold, and which are faces. Those on doubtful boxes are left out."""
    image = cv2.imread(str(photo.path), cv2.IMREAD_COLOR_RGB)
    assert image is not None
    faces = parser.still(Picture.from_rgb(resized(image, photo.scale))).faces
    true = iou(faces["box"], photo.boxes).max(1, initial=0) >= 0.3
    counts = true | (iou(faces["box"], photo.doubtful).max(1, initial=0) < 0.3)
    return faces[counts], true[counts]


def calibrate(labels: Path, weights: Path) -> None:
    parser = Parser(ParseSettings.model_validate({"weights": str(weights), "search": {"theta1": -8, "theta2": -8}}))
    mixtures = {name: Mixture.load((weights / f"{name}-trees.npz").read_bytes()) for name in ("light", "parts")}
    photos = [photo for photo in labelled(labels) if held_out(photo) and photo.set_name not in CLOSE_CROPS]
    found = [_candidates(parser, photo) for photo in photos]
    faces, true = (np.concatenate(column) for column in zip(*found, strict=True))
    sets = np.repeat([photo.set_name for photo in photos], [len(each) for each, _ in found])

    family = np.sign(np.arange(TREES) - TREES // 2) * (SIZES < 68)  # trees that share their filters
    large, passing = faces["window"][:, 2] >= FULL_FROM_PX, np.zeros(len(faces), int)
    for mixture, own in zip(mixtures.values(), (~large, large), strict=True):
        clear = faces[own & true & ~faces["occluded"]]
        for kind in (-1, 0, 1):
            appearances = np.nan_to_num(clear["appearance"][family[clear["tree"]] == kind])
            mixture.thresholds[family == kind] = np.percentile(appearances, 25, axis=0)
        passing[own] = (faces["appearance"][own] >= mixture.thresholds[faces["tree"][own]]).sum(1)

    worth = np.array([0.3 if name in PORTRAITS else _WORTH.get(name, 1.0) for name in sets])
    scores, appearances = faces["score"].copy(), faces["score_appearance"].copy()

    def errors(theta: np.ndarray) -> float:
        return float(worth @ (is_face(scores, appearances, passing, theta) != true))

    tries = product(np.arange(-4, 9, 0.5), (0.5, 1, 2, 3, 4), np.arange(0, 1.5, 0.25), range(1, 7))
    theta = min((np.array([sure, sure - band, *rest], np.float32) for sure, band, *rest in tries), key=errors)
    plain = min(errors(np.array([sure, sure, 0, 0], np.float32)) for sure in np.arange(-4, 9, 0.5))
    print(f"theta {theta}: {errors(theta):.0f} weighted errors, against {plain:.0f} with one threshold")
    for name, mixture in mixtures.items():
        mixture.theta = theta
        mixture.save(weights / f"{name}-trees.npz")
