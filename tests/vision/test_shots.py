import numpy as np

from faceparse.picture import Picture
from faceparse.vision.shots import CutDetector
from tests.clips import portrait, scene


def cuts(frames):
    detector = CutDetector()
    return [k for k, rgb in enumerate(frames) if detector.is_cut(Picture.from_rgb(np.ascontiguousarray(rgb, np.uint8)))]


def test_quick_cuts_are_each_found():
    a, b = scene(), scene("grace_hopper")
    assert cuts([a] * 5 + [b] * 2 + [a] * 3) == [5, 7]


def test_a_sudden_fast_pan_is_no_cut():
    assert cuts(portrait()[100:280, x : x + 320] for x in [0] * 5 + list(range(0, 190, 16))) == []


def test_a_flash_and_a_slow_fade_are_no_cuts():
    assert cuts([scene() * gain for gain in (0.6, 0.6, 0.6, 1, 0.6, *np.linspace(0.6, 0, 25))]) == []


def test_noise_in_the_dark_is_no_cut():
    assert cuts(np.random.default_rng(0).normal(12, 3, (20, 90, 160, 3)).clip(0)) == []
