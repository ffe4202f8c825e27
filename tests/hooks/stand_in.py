"""A detector for which a face is a white square and a cut is a change of background, so that expectations are exact."""

import cv2
import numpy as np

from faceparse.vision.boxes import pair
from faceparse.vision.cutter import Change
from faceparse.vision.detector import apart_from
from faceparse.vision.faces import NO_FACES, blank_faces


class Squares:
    def find(self, picture, watch, known=NO_FACES, larger=1):
        luma = picture.plane(0, picture.width, picture.height)
        boxes = cv2.connectedComponentsWithStats((luma > 200).astype(np.uint8))[2][1:]
        faces = blank_faces(len(boxes := boxes[boxes[:, 4] > 20]))
        faces["box"], faces["score"], faces["accepted"] = boxes[:, :4], boxes[:, 0], True
        faces["landmarks"] = boxes[:, :2, None] + np.arange(68)
        faces["angles"] = 10, np.nan, 30
        faces["visibility"] = np.linspace(0, 1, 11)
        return faces[apart_from(faces, known, 0.5)]

    def follow(self, picture, previous, watch):
        faces = self.find(picture, watch)
        for old, new in pair(previous["box"], faces["box"]):
            faces["track"][new], faces["stage"][new] = previous["track"][old], 1
        return faces[faces["track"] >= 0]

    def least_scale(self, width, height):
        return 1

    def warm_up(self, blank):
        pass


def changes(frames, thumbnails):
    cuts = np.flatnonzero(np.abs(np.diff(thumbnails[:, 0].astype(int))) > 30) + 1
    return [Change(at, at, at) for at in cuts.tolist()]


def install(parser, assign=setattr):
    """Into the module `faceparse.vision.parser`."""
    assign(parser, "_detector", lambda *_: Squares())
    assign(parser.Parser, "_embedder", None)
    assign(parser.Parser, "find_changes", staticmethod(changes))
