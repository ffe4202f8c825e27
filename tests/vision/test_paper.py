"""The `exhaustive` and `paper` configurations, against the authors' own detections and against each other."""

import json

import cv2
import numpy as np
import pyarrow.dataset as ds
import pytest

from faceparse.errors import FaceparseError
from faceparse.picture import Picture
from faceparse.settings import load_settings
from faceparse.vision.boxes import iou
from faceparse.vision.faces import COMPONENTS, STAGES
from faceparse.vision.paper.appearance import HogAppearance, part_places
from faceparse.vision.paper.exhaustive import detections
from faceparse.vision.paper.matlab import read_model
from faceparse.vision.paper.settings import ViolaJonesSettings
from faceparse.vision.paper.viola_jones import ViolaJones
from faceparse.vision.parser import Parser
from faceparse.vision.search import Search
from faceparse.vision.stopwatch import Stopwatch
from tests.clips import drifting, scene
from tests.vision.zhu_ramanan import FOLDER, MODEL, needs_reference, reference_image

IMAGES = "crowd frontal_pair frontal_small half_profile_and_frontal half_profile_pair profile_and_frontal profile_pair"


def reference(name):
    return json.loads((FOLDER / "detections" / f"{name}.json").read_text())["detections"]


def parser(config, *overrides, model=MODEL):
    return Parser(load_settings(config, overrides, model))


def faces_in(rgb, *arguments, **options):
    return parser(*arguments, **options).still(Picture.from_rgb(rgb)).faces


@needs_reference
@pytest.mark.parametrize("name", IMAGES.split())
def test_exhaustive_gives_the_authors_detections(name):
    found = detections(read_model(MODEL.read_bytes()), Picture.from_rgb(reference_image(name)), Stopwatch(), -1.0)
    for ours, theirs in zip(found, reference(name), strict=True):
        assert (ours.tree + 1, ours.view.whole[0]) == (theirs["component"], theirs["level"])
        assert ours.score == pytest.approx(theirs["score"], abs=0.005)
        centres = np.reshape(theirs["xy_unclipped"], (-1, 2, 2)).mean(axis=1) - 1
        np.testing.assert_allclose(part_places(ours.view, ours.cells).T, centres, atol=0.01)


@needs_reference
def test_the_command_indexes_the_authors_detections(command, tmp_path):
    done = command("index", FOLDER / "images", "--output", tmp_path, "--config", "exhaustive", "--model", MODEL)
    assert done.returncode == 0, done.stderr
    rows = ds.dataset(tmp_path / "faces").to_table().sort_by([("score", "descending")]).to_pylist()
    for name in IMAGES.split():
        ours = [(row["yaw_deg"], row["score"]) for row in rows if row["source"].endswith(f"/{name}.png")]
        theirs = [face for face in reference(name) if face["score"] >= -0.65]
        assert ours == [(face["yaw"], pytest.approx(face["score"], abs=0.005)) for face in theirs]


@needs_reference
@pytest.mark.parametrize("off", [[], ["search.restrict_levels=false"], ["search.restrict_regions=false"]])
@pytest.mark.parametrize("name", ["frontal_small", "half_profile_and_frontal"])
def test_face_detect_is_the_same_search_restricted(name, off):
    everywhere, restricted = (
        faces_in(reference_image(name), "exhaustive"),
        faces_in(reference_image(name), "paper", *off),
    )
    assert restricted["tree"].tolist() == everywhere["tree"].tolist()
    np.testing.assert_allclose(restricted["score"], everywhere["score"], atol=1e-4)
    np.testing.assert_allclose(restricted["landmarks"], everywhere["landmarks"], atol=0.01)


@needs_reference
@pytest.mark.parametrize("name", IMAGES.split())
def test_face_track_stays_on_a_face_of_any_pose(name):
    picture, settings = Picture.from_rgb(reference_image(name)), load_settings("paper").search
    faces = parser("exhaustive").still(picture).faces
    tracked = Search(HogAppearance(MODEL.read_bytes(), settings), settings).track(picture, faces, Stopwatch())
    assert tracked["tree"].tolist() == faces["tree"].tolist()
    np.testing.assert_allclose(tracked["score"], faces["score"], atol=0.01)


@needs_reference
def test_paper_follows_a_face_through_a_clip_by_face_track():
    tracker = parser("paper").tracker()
    frames = [Picture.from_rgb(rgb) for rgb in drifting(20, face_height=120)]
    parsed = [done for index, frame in enumerate(frames) for done in tracker.push(frame, index / 25)] + tracker.finish()
    faces = np.concatenate([frame.faces for frame in parsed])
    assert [len(frame.faces) for frame in parsed] == [1] * 20
    assert len(set(faces["track"])) == 1 and (faces["stage"] == STAGES.index("track")).sum() == 19
    assert iou(faces["box"][-1:], parser("exhaustive").still(frames[-1]).faces["box"]).max() > 0.8


@needs_reference
def test_a_cover_hides_its_component_and_a_profile_lacks_its_far_side():
    rgb = reference_image("frontal_small")
    (bare,) = faces_in(rgb, "exhaustive")
    (left, top), (right, bottom) = (f(bare["landmarks"][:, 27:36], axis=1).astype(int) for f in (np.min, np.max))
    rgb[top : bottom + 6, left - 8 : right + 8] = 0
    (face,) = faces_in(rgb, "exhaustive")
    assert face["occluded"] and not bare["occluded"]
    assert face["visibility"][list(COMPONENTS).index("nose")] < 0.5

    for face in faces_in(reference_image("profile_pair"), "exhaustive"):
        far = "left_eye" if face["angles"][0] > 0 else "right_eye"
        assert face["visibility"][list(COMPONENTS).index(far)] == 0
        assert np.isnan(face["landmarks"][:, COMPONENTS[far]]).all()


@needs_reference
@pytest.mark.parametrize("config", ["exhaustive", "paper"])
def test_the_larger_model_finds_a_larger_face(config):
    rgb = cv2.resize(reference_image("frontal_small"), None, fx=2, fy=2)
    (face,) = faces_in(rgb, config, model=MODEL.with_name("face_p99.mat"))
    assert face["angles"][0] == 0 and face["visibility"].min() > 0.5


@needs_reference
@pytest.mark.parametrize("config", ["exhaustive", "paper"])
@pytest.mark.parametrize("size", [(1, 1), (19, 300), (300, 20), (23, 21)])
def test_a_sliver_of_a_picture_has_no_faces(config, size):
    assert len(faces_in(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8), config)) == 0


@needs_reference
def test_exhaustive_refuses_a_picture_that_would_not_fit_in_memory():
    picture = Picture.from_rgb(np.zeros((8, 8, 3), np.uint8))
    picture.width = picture.height = 10_000
    with pytest.raises(FaceparseError, match="50 megapixels"):
        parser("exhaustive").still(picture)


def test_viola_jones_proposes_the_face_and_nothing_too_small():
    proposer = ViolaJones(ViolaJonesSettings())
    picture = Picture.from_rgb(scene(size=(640, 480), centre=(0.3, 0.5), face_height=150))
    x, y, side, roll, _ = proposer.propose(picture, 70, Stopwatch())[0]
    assert np.hypot(x - 192, y - 240) < 25 and 110 < side < 190 and roll == 0
    assert (proposer.propose(picture, 300, Stopwatch())[:, 2] > 290).all()
