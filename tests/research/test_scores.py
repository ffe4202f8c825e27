import importlib.util

import numpy as np
import pytest

from faceparse.vision.faces import COMPONENTS
from research.evaluation import scores
from tests.programs import shared


def box(x, **more):
    return {"file": "a", "frame": 0, "x": x, "y": 0, "width": 30, "height": 30, **more}


def test_a_label_that_does_not_count_is_neither_missed_nor_false():
    labels = [box(0, counts=True), box(100, counts=False), box(200, counts=True), box(400, counts=False)]
    assert scores.detection(labels, [box(2), box(101), box(300)]) == {"precision": 50, "recall": 50, "f1": 50}


@pytest.mark.parametrize("name", ["clips", "scenes", "landmarks", "poses", "tracks"])
def test_figures_equal_the_yardsticks_own(name):
    bench = shared("bench")
    spec = importlib.util.spec_from_file_location("score", bench / "score.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    random, labels = np.random.default_rng(0), scores.labels_of(bench / "sets" / name)
    faces = [
        label
        | {"x": label["x"] + random.normal(0, label["width"] / 3), "track_id": int(random.integers(3))}
        | {axis: random.normal(200, 2, 68).tolist() for axis in ("landmarks_x", "landmarks_y")}
        | {angle: random.normal(0, 20) for angle in scores.ANGLES}
        | {"visibility": {component: random.random() for component in COMPONENTS}}
        for label in labels
        if label["x"] is not None
    ]
    for face in faces[::2]:
        if (truth := next(row for row in labels if row["file"] == face["file"]))["landmarks_x"]:
            face |= {
                axis: (np.nan_to_num(np.array(truth[axis], float)) + 1).tolist()
                for axis in ("landmarks_x", "landmarks_y")
            }
    ours, theirs = scores.MEASURES[name](labels, faces), reference.MEASURES[name](labels, faces)
    assert {key: ours[key] for key in ours.keys() & theirs.keys()} == pytest.approx(
        {key: theirs[key] for key in ours.keys() & theirs.keys()}
    )
    assert len(ours.keys() & theirs.keys()) >= 2
