"""The shipped shot network, on footage made from the bundled portraits."""

import cv2
import numpy as np
import pytest

from faceparse.picture import Picture
from faceparse.vision.faces import NO_FACES
from faceparse.vision.frames import Chunk, Parsed
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from faceparse.vision.stopwatch import Stopwatch
from faceparse.vision.thumbnails import ChangeWatcher
from tests.clips import drifting, portrait

PARSER = Parser(ParseSettings())
A, B = (np.array(list(drifting(80, name, (160, 120), 45)), np.float32) for name in ("astronaut", "grace_hopper"))
SHARE = np.interp(np.arange(80), (30, 50), (0, 1))[:, None, None, None]


def changes(frames):
    watcher, parsed = ChangeWatcher(), []
    for n, rgb in enumerate(frames):
        thumbnail, abrupt = watcher.see(Picture.from_rgb(np.ascontiguousarray(rgb.clip(0, 255), np.uint8)))
        parsed.append(Parsed(NO_FACES, Stopwatch(), n, n / 25, 0, abrupt, thumbnail))
    chunk = Chunk.of(parsed)
    return [change for change in PARSER.find_changes(chunk.frames, chunk.thumbnails) if change.middle]


@pytest.mark.parametrize(
    "shown",
    [lambda rgb: rgb, lambda rgb: rgb * 0.12, lambda rgb: np.pad(rgb, ((82, 82), (0, 0), (0, 0)))],
    ids=["plain", "dark", "in bars"],
)
def test_cuts_are_each_found(shown):
    assert changes(map(shown, [*A[:20], *B[:6], *A[40:]])) == [(20, 20, 20), (26, 26, 26)]


TRANSITIONS = {
    "dissolve": A + (B - A) * SHARE,
    "dip to black": np.where(SHARE < 0.5, A, B) * abs(2 * SHARE - 1),
    "dip to white": 255 - (255 - np.where(SHARE < 0.5, A, B)) * abs(2 * SHARE - 1),
    "wipe": np.where(np.arange(160)[:, None] < 160 * SHARE, B, A),
    "slide": [np.hstack([a, b])[:, round(160 * at) :][:, :160] for a, b, at in zip(A, B, SHARE.flat, strict=True)],
}


@pytest.mark.parametrize("name", TRANSITIONS)
def test_one_transition_is_one_gradual_change(name):
    ((first, middle, last),) = changes(TRANSITIONS[name])
    assert first < last and 30 <= middle <= 50


def with_caption(rgb):
    return cv2.putText(
        cv2.rectangle(rgb.copy(), (0, 92), (160, 116), (10, 30, 160), -1), "NEWS", (8, 112), 0, 0.7, (255,) * 3
    )


NO_CHANGES = {
    "flash": [rgb * 2 + 90 if n in (30, 31) else rgb for n, rgb in enumerate(A)],
    "strobe": [rgb * 1.8 + 70 if n % 5 == 0 and 15 < n < 65 else rgb for n, rgb in enumerate(A)],
    "dimmed lights": A * (1 - 0.65 * SHARE),
    "caption": [with_caption(rgb) if n > 30 else rgb for n, rgb in enumerate(A)],
    "fast pan": [portrait()[100:280, x : x + 320] for x in [0] * 20 + list(range(0, 190, 16)) + [176] * 20],
    "noise in the dark": np.random.default_rng(0).normal(12, 3, (40, 90, 160, 3)),
}


@pytest.mark.parametrize("name", NO_CHANGES)
def test_what_is_no_change(name):
    assert changes(NO_CHANGES[name]) == []
