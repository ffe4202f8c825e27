"""The arithmetic behind the calibration and the documented tables, on cases whose answers are known."""

import numpy as np
import pytest

from faceparse.errors import FaceparseError
from faceparse.vision.faces import FACE
from faceparse.vision.paper.pyramid import scale_factor
from faceparse.vision.trees import SIZES
from research.papers.calibration import Sighting, calibrate
from research.papers.covers import Outcomes, Trial, plain


def sightings(trees):
    rng = np.random.default_rng(0)
    for m in trees:
        for n in range(101):
            level = 7 + n % 9
            window = np.array([[*rng.uniform(0, 500, 2), 100 / scale_factor(level - 0.5), 0]])
            places = window[0, :2] + window[0, 2] * rng.normal((0.1, -0.2), 0.04, (SIZES[m], 2))
            yield Sighting(m, level, places, np.full(11, n / 100), window)


def test_calibration_recovers_the_constant_the_regions_and_the_quartiles():
    arrays = calibrate(list(sightings(range(13))))
    assert arrays["detector_height"] == pytest.approx(100)
    np.testing.assert_allclose(arrays["regions"], np.tile((0, -0.3, 0.2, -0.1), (710, 1)), atol=0.04)
    np.testing.assert_allclose(arrays["thresholds"], 0.25)


def test_calibration_names_a_pose_it_has_not_seen():
    with pytest.raises(FaceparseError, match="yaw -90"):
        calibrate(list(sightings(range(12))))


def trial(yaw, *seen):
    faces = np.zeros(len(seen), FACE)
    faces["score"], faces["score_threshold"] = [each[0] for each in seen], [each[1] for each in seen]
    return Trial(0, yaw, faces, np.array([each[2] for each in seen], bool))


def test_tuning_finds_the_rule_that_separates_weak_faces_from_clutter():
    outcomes = Outcomes(
        [
            trial(0, (0.5, 9, True)),
            trial(0, (-0.8, 4, True)),
            trial(0),
            trial(np.nan, (-0.7, 3, False), (-0.7, 1, False)),
        ]
    )
    assert outcomes.errors(plain(-0.65)) == (2, 0)
    assert outcomes.errors(plain(-0.9)) == (1, 2)
    assert outcomes.errors(outcomes.best_rule(-0.65)) == (1, 0)
    assert outcomes.best_plain(-0.65) == plain(-0.65)
