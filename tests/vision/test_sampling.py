from itertools import product

import cv2
import numpy as np
import pytest

from faceparse.picture import Picture
from faceparse.vision.learned.crops import crops
from faceparse.vision.learned.scenes import scaled, scene
from faceparse.vision.learned.shapes import CELLS, CONTRAST, CONTRAST_FLOOR, FULL


def smooth(random, width, height):
    return cv2.resize(random.integers(0, 256, (5, 7, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def stored(rgb, transposed, flip_x, flip_y):
    """The picture as a decoder might hold it: turned, with half-size chroma and padded rows."""
    height, width = rgb.shape[:2]
    rgb = rgb[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    luma, cb, cr = Picture.from_rgb(np.ascontiguousarray(rgb.swapaxes(0, 1) if transposed else rgb)).planes
    planes = luma, *(cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in (cb, cr))
    padded = tuple(np.pad(plane, ((0, 0), (0, 9))) for plane in planes)
    return Picture(padded, tuple(p.shape[1] for p in planes), width, height, True, transposed, flip_x, flip_y)


@pytest.mark.parametrize("orientation", list(product((False, True), repeat=3)))
def test_crops_equal_a_plain_warp_of_the_shown_picture(orientation):
    random = np.random.default_rng(sum(orientation))
    rgb = smooth(random, 400, 300)
    windows = random.uniform((0, 0, 20, -180), (400, 300, 160, 180), (8, 4)).astype(np.float32)
    for blocks, to_picture, _ in zip(*crops(stored(rgb, *orientation), windows, FULL), strict=True):
        flags = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
        shown = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb).astype(np.float32)

        def warped(per_cell, to_picture=to_picture, shown=shown, flags=flags):
            shift = 0.5 / per_cell - 0.5
            matrix = to_picture @ np.array([[1 / per_cell, 0, shift], [0, 1 / per_cell, shift], [0, 0, 1]])
            return cv2.warpAffine(shown, matrix, (CELLS * per_cell,) * 2, **flags)

        luma = warped(8)[..., 0]
        luma = 128 + (luma - luma.mean()) * CONTRAST / (luma.std() + CONTRAST_FLOOR)
        assert np.abs(blocks[..., :4].reshape(48, 48, 2, 2).swapaxes(1, 2).reshape(96, 96) - luma).mean() < 1
        assert np.abs(blocks[..., 4:6] - warped(4)[..., (2, 1)]).mean() < 1.5


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1), (2, 2)])
def test_windows_far_outside_a_tiny_picture_repeat_its_edge(size):
    picture = Picture.from_rgb(np.full((*size, 3), (200, 40, 40), np.uint8))
    blocks, *_ = crops(picture, np.array([[0, 0, 5000, 30], [-1e4, 1e4, 3, 0]], np.float32), FULL)
    assert (blocks[..., :4] == 128).all()
    assert (blocks[..., 5] == picture.planes[2][0, 0]).all()


@pytest.mark.parametrize("orientation", list(product((False, True), repeat=3)))
def test_scaling_equals_a_plain_resize_of_the_shown_picture(orientation):
    random = np.random.default_rng(sum(orientation))
    for scale in 1, 0.5, 0.25, *random.uniform(0.1, 2.3, 4):
        rgb = smooth(random, *(size := 16 * random.integers(20, 30, 2)))
        small = scaled(stored(rgb, *orientation), scale)
        assert np.abs((small.width, small.height) - size * scale).max() <= 1
        for plane, whole, step in zip(small.planes, Picture.from_rgb(rgb).planes, (1, 2, 2), strict=True):
            assert np.abs(np.multiply(plane.shape, step) - (small.height, small.width)).max() <= 2
            plain = cv2.resize(whole, plane.shape[::-1], interpolation=cv2.INTER_AREA)
            assert np.abs(plane.astype(int) - plain).mean() < 2


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 1), (3, 3)])
@pytest.mark.parametrize("scale", [0.01, 0.5, 1, 3])
def test_a_tiny_picture_scales_to_its_own_colour(size, scale):
    picture = Picture.from_rgb(np.full((*size, 3), (200, 40, 40), np.uint8))
    small = scaled(picture, scale)
    assert [np.unique(plane).tolist() for plane in small.planes] == [[plane[0, 0]] for plane in picture.planes]
    assert scene(*small.planes)[0, 0, 0, 5] == picture.planes[2][0, 0]


def test_a_scene_is_padded_with_grey():
    luma, cb, cr = (np.random.default_rng(0).integers(0, 99, shape, np.uint8) for shape in ((6, 42), (3, 21), (3, 21)))
    blocks = scene(luma, cb, cr)[0]
    assert blocks.shape == (16, 32, 8)
    np.testing.assert_array_equal(blocks[:3, :21, 1], (255 * (luma[::2, 1::2] / 255) ** 0.6).round())
    np.testing.assert_array_equal(blocks[:3, :21, 5], cr)
    assert (blocks[3:] == 128).all() and (blocks[:, 21:] == 128).all()
