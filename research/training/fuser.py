"""One set of points and one rotation for each face, from teachers that are each good at something else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceparse.vision.learned.shapes import EYES, MIRROR
from research.training.labels import Fit

MESH_FADES_DEG = 42, 60  # MediaPipe's points give way to 3DDFA's as the head turns through this range
_MESH_EYES = np.array([[33, 160, 158, 133, 153, 144], [362, 385, 387, 263, 373, 380]])  # as EYES


class Label(NamedTuple):
    points: np.ndarray
    rotation: np.ndarray
    trust: float  # 0 is not at all, and 1 as far as a person's labels
    eyes: np.ndarray = np.full(2, 0.5)  # the chance that the right eye and the left are open; 0.5 is unknown


class _Ridge:
    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, penalty: float) -> None:
        self._input_mean, self._output_mean = inputs.mean(0), outputs.mean(0)
        centred = inputs - self._input_mean
        gram = centred.T @ centred / len(inputs) + penalty * np.eye(inputs.shape[1])
        self._weights = np.linalg.solve(gram, centred.T @ (outputs - self._output_mean) / len(inputs))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self._input_mean) @ self._weights + self._output_mean


def _mesh_frame(vertices: np.ndarray, to_image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mesh at centre 0 and unit size, as one row, and the affine map from there to the image."""
    vertices = vertices.astype(float)
    centre = vertices.mean(0)
    size = np.sqrt(((vertices - centre) ** 2).sum(1).mean())
    return ((vertices - centre) / size).ravel(), to_image @ np.array(
        [[size, 0, centre[0]], [0, size, centre[1]], [0, 0, 1]]
    )


def _profile_frame(points: np.ndarray, looks_left: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `_mesh_frame`, for CFP's 30 points, mirrored so that every profile looks to the right."""
    centre = points.mean(0)
    axes = np.diag([-1.0 if looks_left else 1.0, 1.0]) * np.sqrt(((points - centre) ** 2).sum(1).mean())
    return ((points - centre) / np.diag(axes)).ravel(), np.c_[axes, centre]


def _mirrored(frame: np.ndarray) -> bool:
    return bool(np.linalg.det(frame[:, :2]) < 0)


def _into(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    inside = np.linalg.solve(frame[:, :2], (points - frame[:, 2]).T).T
    return (inside[MIRROR] if _mirrored(frame) else inside).ravel()


def _out_of(frame: np.ndarray, row: np.ndarray) -> np.ndarray:
    points = row.reshape(68, 2) @ frame[:, :2].T + frame[:, 2]
    return points[MIRROR] if _mirrored(frame) else points


def _sides(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices L and M for which a rotation R, as seen in the frame, is L' R M in the image."""
    (a, b), (c, d) = frame[:, :2] / np.linalg.norm(frame[:, 0])
    return np.array([[a, -c, 0], [-b, d, 0], [0, 0, 1]]), np.diag([-1 if _mirrored(frame) else 1, 1, 1])


def turn_deg(rotation: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip(rotation[2, 2], -1, 1))))


def _mesh_share(fit: Fit) -> float:
    if not fit.meshes or min(presence for *_, presence in fit.meshes) < 0:
        return 0.0
    return float(np.interp(turn_deg(fit.rotation), MESH_FADES_DEG, (1, 0)))


def _has(fit: Fit, count: int) -> bool:
    return fit.human is not None and len(fit.human) == count


def _aspects(eyes: np.ndarray) -> np.ndarray:
    """Height over width of (2, 6, 2) eyes."""
    lengths = np.linalg.norm(eyes[:, [1, 2, 0]] - eyes[:, [5, 4, 3]], axis=2)
    return lengths[:, :2].mean(1) / lengths[:, 2]


def _with_lids(points: np.ndarray, fit: Fit, shut: bool) -> tuple[np.ndarray, np.ndarray]:
    """The points with the mesh's own lids, and the chance that each eye is open.

    The map from the mesh was fitted on faces whose eyes are nearly all open, so by itself it never shuts them.
    """
    orders = _MESH_EYES, _MESH_EYES[::-1][:, [3, 2, 1, 0, 5, 4]]  # the second mesh is of the mirror image
    meshes = zip(fit.meshes, orders, strict=True)
    meshed = np.mean([vertices[order, :2] @ frame[:, :2].T + frame[:, 2] for (vertices, frame, _), order in meshes], 0)
    aspects, points = _aspects(meshed), points.copy()
    evidence = (aspects - 0.115) / 0.035 + (0.44 - np.mean(fit.blinks, 0)) / 0.09
    is_open = np.full(2, 0.0) if shut and evidence.min() < 2 else 1 / (1 + np.exp(-evidence))
    aspects = np.minimum(aspects, 0.08 + is_open) + 0.015 + 0.04 * is_open  # iBUG's labellers draw open eyes wider
    for eye, own, share, aspect in zip(EYES, meshed, is_open, aspects, strict=True):
        across = points[eye[3]] - points[eye[0]]
        middle = (share * (points[eye[1:3]] + points[eye[:3:-1]]) + (1 - share) * (own[1:3] + own[:3:-1])) / 2
        half_gap = aspect / 2 * np.array([-across[1], across[0]])
        points[eye[1:3]], points[eye[:3:-1]] = middle - half_gap, middle + half_gap
    return points, is_open


class Fuser:
    """Linear maps between the teachers' conventions, fitted on the faces that two of them describe."""

    def __init__(self, fits: Sequence[Fit]) -> None:
        def frames(chosen: Sequence[Fit]) -> list[tuple[Fit, np.ndarray, np.ndarray]]:
            return [(fit, *_mesh_frame(*mesh[:2])) for fit in chosen for mesh in fit.meshes]

        meshed = [fit for fit in fits if _mesh_share(fit) > 0 and fit.spread < 0.02]
        rows = frames([fit for fit in meshed if _has(fit, 68)])
        targets = [_into(frame, fit.human) for fit, _, frame in rows if fit.human is not None]
        self._mesh_to_points = _Ridge(np.array([row for _, row, _ in rows]), np.array(targets), 1e-3)

        rows = frames(meshed[:: 1 + len(meshed) // 8000])
        targets = [(_sides(frame)[0] @ fit.rotation @ _sides(frame)[1]).ravel() for fit, _, frame in rows]
        self._mesh_to_rotation = _Ridge(np.array([row for _, row, _ in rows]), np.array(targets), 1e-3)

        rows = [
            (fit, *_profile_frame(fit.human, fit.rotation[0, 2] < 0))
            for fit in fits
            if fit.human is not None and _has(fit, 30) and fit.spread < 0.02
        ]
        targets = [_into(frame, fit.points) for fit, _, frame in rows]
        self._profile_to_points = _Ridge(np.array([row for _, row, _ in rows]), np.array(targets), 1e-3)

    def __call__(self, fit: Fit, shut: bool) -> Label:
        """`shut` says that people labelled the face's eyes as shut."""
        points, rotation, share, eyes = fit.points, fit.rotation, _mesh_share(fit), np.full(2, 0.5)
        trust = float(np.interp(fit.spread, (0.015, 0.035), (0.7, 0)))
        if share:
            rows = [_mesh_frame(*mesh[:2]) for mesh in fit.meshes]
            meshed = np.array([_out_of(frame, self._mesh_to_points(row)) for row, frame in rows])
            size = np.ptp(points, axis=0).max()
            trust = max(trust, 0.7 * share) * np.interp(
                np.linalg.norm(meshed - points, axis=2).mean() / size, (0.06, 0.11), (1, 0)
            )
            points = share * meshed.mean(0) + (1 - share) * points
            turned = [
                _sides(frame)[0].T @ self._mesh_to_rotation(row).reshape(3, 3) @ _sides(frame)[1] for row, frame in rows
            ]
            u, _, v = np.linalg.svd(share / 2 * np.mean(turned, 0) + (1 - share / 2) * rotation)
            rotation = u @ v
            if share > 0.5:
                points, is_open = _with_lids(points, fit, shut)
                eyes = is_open if size >= 36 else eyes
        elif turn_deg(rotation) < MESH_FADES_DEG[0]:
            trust *= 0.3  # 3DDFA's jaw is not the outline, and its frontal points are the weakest on offer
        if fit.human is not None and _has(fit, 68):
            return Label(fit.human, rotation, 1.0, eyes)
        if fit.human is not None:
            row, frame = _profile_frame(fit.human, rotation[0, 2] < 0)
            points = _out_of(frame, self._profile_to_points(row))
            return Label(points, rotation, min(1.0, 2 * trust), np.full(2, 0.95))  # nearly all of CFP's eyes are open
        return Label(points, rotation, float(trust), eyes)
