"""Other people's models, used only to label training photos. Images are BGR; coordinates are 0-based pixels."""

from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from faceparse.vision.learned.shapes import MIRROR
from faceparse.vision.runtime import session

# The vertices that MediaPipe's expression model takes as its input.
_EXPRESSION_VERTICES = np.array([
    0, 1, 4, 5, 6, 7, 8, 10, 13, 14, 17, 21, 33, 37, 39, 40, 46, 52, 53, 54, 55, 58, 61, 63, 65, 66, 67, 70, 78, 80,
    81, 82, 84, 87, 88, 91, 93, 95, 103, 105, 107, 109, 127, 132, 133, 136, 144, 145, 146, 148, 149, 150, 152, 153,
    154, 155, 157, 158, 159, 160, 161, 162, 163, 168, 172, 173, 176, 178, 181, 185, 191, 195, 197, 234, 246, 249, 251,
    263, 267, 269, 270, 276, 282, 283, 284, 285, 288, 291, 293, 295, 296, 297, 300, 308, 310, 311, 312, 314, 317, 318,
    321, 323, 324, 332, 334, 336, 338, 356, 361, 362, 365, 373, 374, 375, 377, 378, 379, 380, 381, 382, 384, 385, 386,
    387, 388, 389, 390, 397, 398, 400, 402, 405, 409, 415, 454, 466, 468, 469, 470, 471, 472, 473, 474, 475, 476, 477,
])  # fmt: skip


def _planar(image: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(image, 0, -image.shape[0] % 32, 0, -image.shape[1] % 32, cv2.BORDER_CONSTANT)
    return np.array(cv2.split(padded), np.float32)[None]


def _square(centre: np.ndarray, side: float, tilt: float, pixels: int, mirrored: bool) -> np.ndarray:
    """The affine map from a square crop's pixels to the image's."""
    turn = np.array([[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]]) * side / pixels
    turn[:, 0] *= -1 if mirrored else 1
    return np.c_[turn, centre - turn.sum(1) * (pixels - 1) / 2]


def _crop(image: np.ndarray, to_image: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.warpAffine(image, to_image, (pixels, pixels), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


class Teachers:
    def __init__(self, folder: Path) -> None:
        self._yunet = session((folder / "yunet_n.onnx").read_bytes())
        self._head = session((folder / "3ddfa_mb05.onnx").read_bytes())
        self._head_model = dict(np.load(folder / "bfm68.npz"))
        self._mesh = Interpreter(str(folder / "mediapipe_mesh_v2.tflite"), num_threads=1)
        self._mesh.allocate_tensors()
        self._expression = Interpreter(str(folder / "mediapipe_blendshapes.tflite"), num_threads=1)
        self._expression.allocate_tensors()
        self._scrfd = session((folder / "scrfd_2.5g.onnx").read_bytes())

    def yunet(self, image: np.ndarray) -> np.ndarray:
        """(n, 5): x, y, width, height and score, before suppression."""
        blob = _planar(image)
        out, found = self._yunet.run(None, {"input": blob}), []
        for level, stride in enumerate((8, 16, 32)):
            score = np.sqrt(out[level].ravel() * out[3 + level].ravel())
            cells = np.flatnonzero(score > 0.4)
            rows, columns = np.divmod(cells, blob.shape[3] // stride)
            shift, size = out[6 + level][0, cells, :2], np.exp(out[6 + level][0, cells, 2:])
            found.append(np.c_[(shift + np.c_[columns, rows] - size / 2) * stride, size * stride, score[cells]])
        return np.concatenate(found)

    def scrfd(self, image: np.ndarray) -> np.ndarray:
        """As `yunet`."""
        blob = (_planar(image[..., ::-1]) - 127.5) / 128
        out, found = self._scrfd.run(None, {"input.1": blob}), []
        for level, stride in enumerate((8, 16, 32)):
            anchors = np.flatnonzero(out[level].ravel() > 0.15)
            rows, columns = np.divmod(anchors // 2, blob.shape[3] // stride)
            sides = out[3 + level][0, anchors]
            box = np.c_[np.c_[columns, rows] - sides[:, :2], sides[:, :2] + sides[:, 2:]] * stride
            found.append(np.c_[box, out[level].ravel()[anchors]])
        return np.concatenate(found)

    def head(
        self, image: np.ndarray, centre: np.ndarray, side: float, tilt: float = 0, mirrored: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """3DDFA: (68, 2) points with the hidden 3D jaw, and the head's rotation (x right, y up, z to the camera)."""
        to_image = _square(centre, side, tilt, 120, mirrored)
        blob = (np.array(cv2.split(_crop(image, to_image, 120)), np.float32)[None] - 127.5) / 128
        weights = self._head.run(None, {"input": blob})[0][0]
        camera = weights[:12].reshape(3, 4)
        shape = (self._head_model["u"] + self._head_model["w"] @ weights[12:]).reshape(68, 3)
        in_crop = (shape @ camera[:2, :3].T + camera[:2, 3]) * (1, -1) + (-1, 120)
        points = in_crop @ to_image[:, :2].T + to_image[:, 2]
        right, up = camera[:2, :3] / np.linalg.norm(camera[:2, :3], axis=1, keepdims=True)
        rotation = np.array([right, up, np.cross(right, up)])
        if mirrored:
            points, rotation = points[MIRROR], rotation * np.outer((-1, 1, 1), (-1, 1, 1))
        cos, sin = np.cos(tilt), np.sin(tilt)
        return points, np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ rotation

    def mesh(
        self, image: np.ndarray, centre: np.ndarray, side: float, tilt: float, mirrored: bool
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """MediaPipe: (478, 3) vertices in the crop's pixels, the map from those to the image's, and a face logit."""
        to_image = _square(centre, side, tilt, 256, mirrored)
        crop = cv2.cvtColor(_crop(image, to_image, 256), cv2.COLOR_BGR2RGB)
        self._mesh.set_tensor(self._mesh.get_input_details()[0]["index"], crop[None] * np.float32(1 / 255))
        self._mesh.invoke()
        vertices, presence, _ = (self._mesh.get_tensor(out["index"]) for out in self._mesh.get_output_details())
        return vertices.reshape(-1, 3), to_image, presence.item()

    def blinks(self, vertices: np.ndarray) -> np.ndarray:
        """MediaPipe: how far the mesh's right eye and its left are shut, from 0 to 1."""
        points = vertices[None, _EXPRESSION_VERTICES, :2].astype(np.float32)
        self._expression.set_tensor(self._expression.get_input_details()[0]["index"], points)
        self._expression.invoke()
        return self._expression.get_tensor(self._expression.get_output_details()[0]["index"])[[10, 9]]
