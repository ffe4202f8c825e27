"""The shipped models on stills made from the bundled portraits."""

import cv2
import numpy as np
import pytest

from faceparse.picture import Picture
from faceparse.vision.boxes import iou
from faceparse.vision.faces import COMPONENTS, quality
from faceparse.vision.learned.shapes import MIRROR
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from tests.clips import FACE_BOXES, portrait, scene

PARSER = Parser(ParseSettings())


def faces_in(rgb, parser=PARSER):
    return parser.still(Picture.from_rgb(np.ascontiguousarray(rgb))).faces


def hidden(face):
    return {name for name, visibility in zip(COMPONENTS, face["visibility"], strict=True) if visibility < 0.5}


@pytest.mark.parametrize("name", FACE_BOXES)
def test_a_portrait_has_one_face_with_its_features_in_order(name):
    (face,) = faces_in(portrait(name))
    assert iou(face["box"][None], np.array([FACE_BOXES[name]])) > 0.6
    x, y = face["landmarks"]
    assert x[0] < x[36] < x[30] < x[45] < x[16]
    assert y[19] < y[37] < y[30] < y[51] < y[57] < y[8]
    assert np.abs(face["angles"]).max() < 15


def test_a_mirror_image_negates_yaw_and_roll():
    rgb = scene(roll_deg=20, face_height=120)
    (face,), (mirrored,) = faces_in(rgb), faces_in(rgb[:, ::-1])
    assert 17 < face["angles"][2] < 29  # clockwise is positive, and she leans a little already
    np.testing.assert_allclose(mirrored["angles"], face["angles"] * (-1, 1, -1), atol=3)
    x, y = mirrored["landmarks"][:, MIRROR]
    assert np.hypot(319 - x - face["landmarks"][0], y - face["landmarks"][1]).mean() < 1.5


@pytest.mark.parametrize("roll_deg", [-90, -45, 45, 90, 180])
def test_a_rolled_face_is_found(roll_deg):
    (upright,), (face,) = faces_in(scene()), faces_in(scene(roll_deg=roll_deg))
    assert abs((face["angles"][2] - upright["angles"][2] - roll_deg + 180) % 360 - 180) < 4


@pytest.mark.parametrize("size", [(96, 96), (640, 480), (1500, 2000)])
def test_a_frame_filling_face_is_found(size):
    (face,) = faces_in(scene("grace_hopper", size, (0.5, 0.5), 1.05 * min(size)))
    assert face["box"][3] > 0.85 * min(size)


@pytest.mark.parametrize("centre", [(0.04, 0.5), (0.96, 0.5), (0.5, 0.06), (0.5, 0.92)])
def test_a_face_cut_by_the_edge_is_found(centre):
    assert len(faces_in(scene(centre=centre))) == 1


def test_there_is_no_cap_on_faces():
    assert len(faces_in(np.tile(scene(size=(80, 80), face_height=44), (8, 12, 1)))) == 96


@pytest.mark.parametrize(("size", "height"), [((640, 480), 21), ((1920, 1080), 28), ((6000, 4000), 104)])
def test_faces_count_from_20_px_and_a_fortieth_of_the_shorter_side(size, height):
    assert len(faces_in(scene(size=size, face_height=height))) == 1


def test_sharpness_falls_with_blur_and_so_does_quality():
    rgb = scene("grace_hopper", face_height=130)
    faces = np.concatenate([faces_in(cv2.GaussianBlur(rgb, (0, 0), sigma)) for sigma in (0.3, 1.5, 4)])
    assert 1 > faces["sharpness"][0] > 0.6 > 0.3 > faces["sharpness"][2] > 0
    assert (np.diff(faces["sharpness"]) < 0).all() and (np.diff(quality(faces)) < 0).all()


def test_openness_is_told_for_a_clear_face_from_48_px_and_is_null_for_a_tiny_one():
    (clear,), (tiny,) = faces_in(scene(face_height=48)), faces_in(scene(face_height=22))
    assert (clear["openness"][:2] > 0.5).all() and 0 <= clear["openness"][2] <= 1
    assert np.isnan(tiny["openness"]).all()


@pytest.mark.parametrize("name", FACE_BOXES)
def test_shadow_darkness_and_grain_are_no_cover(name):
    rgb, random = scene(name, face_height=130), np.random.default_rng(0)
    shadow = rgb * np.interp(np.arange(320), (145, 175), (0.3, 1))[:, None]
    grain = rgb.mean(2, keepdims=True).repeat(3, 2) + random.normal(0, 12, (240, 320, 1))
    for changed in shadow, grain, rgb * 0.15:
        assert faces_in(changed.clip(0, 255).astype(np.uint8))["occluded"].tolist() == [False]


def test_a_setting_lowers_the_least_height():
    rgb = scene(size=(2000, 1600), face_height=24)
    assert len(faces_in(rgb)) == 0
    assert len(faces_in(rgb, Parser(ParseSettings(faces={"min_height_share": 0})))) == 1


def test_a_covered_mouth_is_hidden_and_the_eyes_are_not():
    rgb = scene(face_height=140)
    (bare,) = faces_in(rgb)
    x, y, width, height = cv2.boundingRect(bare["landmarks"][:, 48:].T.copy())
    rgb[y - 2 : y + height + 3, x - 3 : x + width + 3] = 40, 90, 160
    (covered,) = faces_in(rgb)
    assert not hidden(bare) & {"left_lips", "right_lips"}
    assert hidden(covered) - hidden(bare) == {"left_lips", "right_lips"}
    assert covered["occluded"]


def test_left_is_the_subjects():
    rgb = scene(face_height=140)
    x, y = faces_in(rgb)[0]["landmarks"][:, 42:48].mean(1).astype(int)
    rgb[y - 12 : y + 12, x - 18 : x + 22] = 0
    assert x > 160
    assert hidden(faces_in(rgb)[0]) & {"left_eye", "right_eye"} == {"left_eye"}
    assert np.isnan(faces_in(rgb)[0]["openness"]).tolist() == [True, False, False]


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3), (240, 320)])
def test_noise_of_any_shape_has_no_face(shape):
    assert len(faces_in(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))) == 0
