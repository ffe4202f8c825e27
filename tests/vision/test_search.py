"""Face-Detect and Face-Track on a made-up model, whose features are one channel for each filter."""

import numpy as np
import pytest

from faceparse.vision.appearance import View, Views
from faceparse.vision.faces import FACE, STAGES
from faceparse.vision.kernels.inference import placements
from faceparse.vision.kernels.responses import respond
from faceparse.vision.kernels.suppression import suppress
from faceparse.vision.mixture import Mixture
from faceparse.vision.paper.settings import SearchSettings
from faceparse.vision.search import Search
from faceparse.vision.stopwatch import CONVOLUTION, INFERENCE, Stopwatch
from faceparse.vision.trees import SIZES, STARTS, blank_parts, parts_to_points, points_to_parts, tree_of

SIDE = 24  # cells across a view
SHAPE = np.random.default_rng(0).uniform(-0.25, 0.25, (2, 68)).astype(np.float32)
SHAPE[:, :17] = 0.25 * np.array([f(np.linspace(np.pi, 0, 17)) for f in (np.cos, np.sin)])  # a smooth jaw
PLACES = (SHAPE @ points_to_parts(blank_parts())).T
WINDOW = np.array([[300, 200, 96, 0]], np.float32)


def made_up_mixture():
    parts = blank_parts()
    parts["region"] = np.hstack([PLACES - 0.12, PLACES + 0.12])
    parts["spring"] = 0.02, 0.01, 0.02, -0.01
    for m in range(13):
        places = tree_of(PLACES, m) * SIDE
        tree_of(parts, m)["anchor"] = places - places[tree_of(parts, m)["parent"]]
    filters = np.eye(146, 160).reshape(146, 1, 1, 160)
    return Mixture(filters, np.zeros(146), parts, np.zeros(13), np.full((13, 11), 0.5), [30, 10, 100, 3])


class Scene:
    """Every window shows the same features."""

    def __init__(self, tree=None, shift=(0, 0), shown=slice(None)):
        self.mixture = made_up_mixture()
        self.features = np.zeros((SIDE, SIDE, 160), np.float32)
        self.bias = np.zeros(13, np.float32)
        if tree is not None:
            self.cells = np.round(tree_of(PLACES, tree) * SIDE + (SIDE - 1) / 2 + shift).astype(int)
            self.features[*self.cells[shown].T[::-1], tree_of(self.mixture.parts, tree)["filter"][shown]] = 1
            self.bias[tree] = 1

    def views(self, picture, windows, tracking, watch):
        for owner, (x, y, side, roll) in enumerate(windows):
            cos, sin = np.cos(np.radians(roll)), np.sin(np.radians(roll))
            turn = np.array([[cos, -sin], [sin, cos]]) * side / SIDE
            to_picture = np.c_[turn, (x, y) - turn.sum(axis=1) * (SIDE - 1) / 2].astype(np.float32)
            yield Views.of(View(self.features, to_picture, self.bias, np.array([x, y, side, roll])), owner)

    def describe(self, views, cells, faces):
        if views.owners[0] >= 0:
            face = faces[views.owners[0]]
            tree = tree_of(self.mixture.parts, face["tree"])
            self.found = cells[0, : len(tree)]
            face["landmarks"] = views.to_picture[0] @ np.c_[self.found, np.ones(len(tree))].T @ parts_to_points(tree)
            face["window"] = views.whole[0]


def detect(scene, windows=WINDOW, floor=None, **settings):
    return Search(scene, SearchSettings(**settings)).detect(None, windows, Stopwatch(), floor)


def track(scene, previous, **settings):
    return Search(scene, SearchSettings(**settings)).track(None, previous, Stopwatch())


@pytest.mark.parametrize("tree", range(13))
def test_detect_finds_every_pose_in_a_turned_window(tree):
    scene = Scene(tree, shift=(1, -1))
    (face,) = detect(scene, np.array([[300, 200, 96, 30 * tree]], np.float32))
    assert (face["tree"], STAGES[face["stage"]], face["accepted"]) == (tree, "detect", True)
    assert (scene.found == scene.cells).all()
    assert np.isnan(face["appearance"]).sum() == (0 if SIZES[tree] == 68 else 5)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_trees_never_loses_the_best(seed):
    rng, scene = np.random.default_rng(seed), Scene()
    scene.features = rng.normal(scale=0.1, size=scene.features.shape).astype(np.float32)
    scene.bias = (rng.normal(size=13) * (seed + 0.1) / 3 - 0.2 * SIZES).astype(np.float32)
    mixture, regions = scene.mixture, np.tile(np.int32([0, 0, SIDE, SIDE]), (STARTS[-1], 1))
    responses = respond(scene.features, mixture.filters, mixture.filter_bias, mixture.parts, regions)
    scores = scene.bias + [
        placements(responses, tree_of(mixture.parts, m), tree_of(regions, m), -np.inf, False)[0][0] for m in range(13)
    ]
    (face,) = detect(scene, floor=-np.inf, restrict_regions=False)
    assert (face["tree"], face["score"]) == (scores.argmax(), pytest.approx(scores.max()))


def test_each_window_gets_a_record_even_without_a_face():
    faces = detect(Scene(), np.repeat(WINDOW, 3, axis=0))
    assert faces["score"].tolist() == [-np.inf] * 3
    assert not faces["accepted"].any()
    assert len(detect(Scene(), WINDOW[:0])) == 0


def test_a_lower_floor_describes_a_weak_face_without_accepting_it():
    scene = Scene(6, shown=slice(9))
    assert detect(scene, theta2=20)["score"] == -np.inf
    (face,) = detect(scene, floor=0, theta2=20)
    assert 0 < face["score"] < 20 and face["window"][2] == 96 and not face["accepted"]


def test_parts_stay_in_their_regions_unless_that_is_switched_off():
    scene = Scene(6, shift=(5, 0))
    assert not detect(scene)["accepted"]
    assert detect(scene, restrict_regions=False)["accepted"]


@pytest.mark.parametrize(("before", "after"), [(6, 6), (6, 7), (3, 2), (2, 3), (9, 10), (10, 9), (0, 0), (12, 12)])
def test_track_follows_a_step_and_a_turn(before, after):
    previous = detect(Scene(before))
    previous["track"] = 7
    scene = Scene(after, shift=(1, 1))
    (face,) = track(scene, previous, track_reach_cells=2)
    assert (face["tree"], face["track"], STAGES[face["stage"]], face["accepted"]) == (after, 7, "track", True)
    assert (scene.found == scene.cells).all(axis=1).mean() > 0.9


def test_track_tries_only_neighbouring_poses_and_cells():
    previous = detect(Scene(6))
    assert track(Scene(8), previous)["tree"] != 8
    assert track(Scene(8), previous, restrict_poses=False)["tree"] == 8
    assert not track(Scene(6, shift=(3, 0)), previous)["accepted"]
    assert track(Scene(6, shift=(3, 0)), previous, track_reach_cells=3)["accepted"]


@pytest.mark.parametrize("tree", [1, 6, 11])
def test_a_weak_face_is_rescued_by_its_components(tree):
    scene = Scene(tree, shown=slice(15))  # the nose, an eye and, in profile, its brow
    (face,) = detect(scene, theta4=2)
    assert 10 < face["score"] < 30 and face["accepted"]
    assert face["score_threshold"] == (2 if tree == 6 else 3)
    assert face["score_appearance"] == pytest.approx(4.5 if tree == 6 else 7)
    assert not detect(scene, theta4=4)["accepted"]
    assert detect(scene, theta4=4, theta3=4)["accepted"]
    assert not detect(scene, floor=0, theta4=2, occlusion_rescue=False)["accepted"]


def test_convolution_and_inference_are_timed_apart():
    watch = Stopwatch()
    Search(Scene(6), SearchSettings()).detect(None, WINDOW, watch)
    assert watch.ms[CONVOLUTION] > 0 and watch.ms[INFERENCE] > 0


def test_suppression_goes_by_the_smaller_box_best_first():
    faces = np.zeros(4, FACE)
    faces["box"] = (10, 10, 20, 20), (0, 0, 100, 100), (90, 0, 100, 100), (95, 5, 10, 10)
    faces["score"] = 3, 4, 1, 2
    assert suppress(faces, 0.3)["score"].tolist() == [4, 1]
    assert suppress(faces, 0.6)["score"].tolist() == [4, 2]


def test_a_mixture_survives_saving(tmp_path):
    mixture = made_up_mixture()
    mixture.save(tmp_path / "mixture.npz")
    for name, array in vars(Mixture.load((tmp_path / "mixture.npz").read_bytes())).items():
        assert (array == getattr(mixture, name)).all()
