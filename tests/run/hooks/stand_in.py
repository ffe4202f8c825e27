"""A parser for which a face is a white square and a cut is a change of background.

It needs no compiled kernel, so the job's tests are quick and their expectations exact.
"""

from types import SimpleNamespace

import cv2
import numpy as np

from faceparse.vision.boxes import pair
from faceparse.vision.faces import FACE


def _parse(picture):
    luma = picture.plane(0, picture.width, picture.height)
    boxes = cv2.connectedComponentsWithStats((luma > 200).astype(np.uint8))[2][1:]
    boxes = boxes[boxes[:, 4] > 20]
    faces = np.zeros(len(boxes), FACE)
    faces["box"], faces["score"], faces["track"] = boxes[:, :4], boxes[:, 0], -1
    faces["landmarks"] = boxes[:, :2, None] + np.arange(68)
    faces["angles"] = 10, np.nan, 30
    faces["visibility"] = np.linspace(0, 1, 11)
    return SimpleNamespace(faces=faces, cut=False, watch=SimpleNamespace(ms=[1.0] * 5), shade=int(luma[0, 0]))


class Tracker:
    def __init__(self):
        self.last, self.held, self.started = None, [], 0

    def push(self, picture, time_s):
        parsed = _parse(picture)
        parsed.cut = self.cuts_to(picture)
        if self.last and not parsed.cut:
            for old, new in pair(self.last.faces["box"], parsed.faces["box"]):
                parsed.faces["track"][new], parsed.faces["stage"][new] = self.last.faces["track"][old], 1
        for new in np.flatnonzero(parsed.faces["track"] < 0):
            parsed.faces["track"][new], self.started = self.started, self.started + 1
        self.last = parsed
        self.held.append(parsed)
        return self.finish() if len(self.held) == 3 else []

    def cuts_to(self, picture):
        return bool(self.last) and abs(_parse(picture).shade - self.last.shade) > 30

    def finish(self):
        held, self.held = self.held, []
        return held


class Parser:
    def __init__(self, settings, model_bytes=None):
        self.still, self.tracker = _parse, Tracker

    def least_scale(self, width, height):
        return 1
