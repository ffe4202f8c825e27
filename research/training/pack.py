"""Step 2: the labelled photos, no larger than their faces need, with one fused label for each face."""

import zlib
from pathlib import Path

import cv2
import numpy as np

from faceparse.vision.learned.shapes import SIDE_PER_HEIGHT
from research.training.fuser import Fuser, Label
from research.training.labels import PORTRAITS, Photo, hull, labelled, resized, tilt_of
from research.training.occluders import cut_outs
from research.training.store import pyramid


def held_out(photo: Photo) -> bool:
    """One photo in 16 is kept for fitting thresholds."""
    return zlib.crc32(photo.path.name.encode()) % 16 == 0


def _wanted(photo: Photo) -> bool:
    if held_out(photo):
        return False
    if photo.set_name in PORTRAITS:
        return len(photo.boxes) > 0
    plentiful = photo.set_name in ("backgrounds", "pets") and not len(photo.boxes)
    return not plentiful or zlib.crc32(photo.path.name.encode()) % 5 < 3


def _shrunk(photo: Photo) -> tuple[np.ndarray, float]:
    """The photo, and its scale relative to the labels."""
    image = cv2.imread(str(photo.path))
    assert image is not None
    longest = max(image.shape) * photo.scale
    scale = min(1.0, (400 if photo.set_name in ("objects", "houses", "sports") else 300) / longest)
    if len(photo.boxes):
        enough = {"lfpw": 140, "helen": 140}.get(photo.set_name, 105)
        most = 1024 if photo.set_name == "wider" else 640
        scale = min(1.0, most / longest, enough / np.percentile(photo.boxes[:, 3], 30))
    image = resized(image, scale * photo.scale)
    return image[: len(image) & ~1, : image.shape[1] & ~1], scale


def box_windows(boxes: np.ndarray) -> np.ndarray:
    """Centre and side of the window of an upright face with each box."""
    side = SIDE_PER_HEIGHT * np.maximum(boxes[:, 3], 1.1 * boxes[:, 2])
    return np.c_[boxes[:, :2] + boxes[:, 2:] * (0.5, 0.6), side]


def _faces(photo: Photo, fuser: Fuser) -> list[tuple[np.ndarray, Label]]:
    """Each face's window and label, in the labels' pixels."""
    faces = []
    for rough, fit in zip(box_windows(photo.boxes), photo.fits, strict=True):
        label = fuser(fit, photo.set_name == "closed-eyes") if fit else Label(np.tile(rough[:2], (68, 1)), np.eye(3), 0)
        tilt = tilt_of(label.rotation)
        centre, side = hull(label.points, tilt)
        astray = np.linalg.norm(centre - rough[:2]) > 0.35 * rough[2] or not 0.7 < side / rough[2] < 1.5
        if astray and (fit is None or fit.human is None):
            label = label._replace(trust=0.0)
        faces.append((np.r_[centre, side, tilt] if label.trust else np.r_[rough, 0], label))
    return faces


def pack_photos(labels: Path, out: Path) -> None:
    """Write the pixels that `Store` reads."""
    out.mkdir(exist_ok=True)
    shapes, scales = [], []
    with (out / "pixels.bin").open("wb") as pixels:
        for image, scale in map(_shrunk, filter(_wanted, labelled(labels))):
            planes = pyramid(image)
            pixels.writelines(plane.tobytes() for plane in planes)
            shapes.append([plane.shape for plane in planes])
            scales.append(scale)
    np.save(out / "scales.npy", scales)
    np.save(out / "shapes.npy", shapes)


def pack_labels(raw: Path, labels: Path, out: Path) -> None:
    """Write `out/labels.npz` for the photos that `pack_photos` wrote."""
    photos = list(filter(_wanted, labelled(labels)))
    scales = np.load(out / "scales.npy")
    fuser = Fuser([fit for photo in photos for fit in photo.fits if fit])
    rows, doubtful = [], []
    for number, (photo, scale) in enumerate(zip(photos, scales, strict=True)):
        for window, (points, *rest) in _faces(photo, fuser):
            scaled = np.r_[(window[:2] + 0.5) * scale - 0.5, window[2] * scale, window[3]]
            rows.append((number, scaled, (points - window[:2]) / window[2], *rest))
        doubtful += [(number, *window * scale) for window in box_windows(photo.doubtful)]
    owners, windows, points, rotations, trusts, eyes = (np.array(column) for column in zip(*rows, strict=True))
    np.savez_compressed(
        out / "labels.npz",
        sets=np.array([photo.set_name for photo in photos]),
        owners=owners,
        windows=windows.astype("f4"),
        points=points.astype("f2"),  # from the window's centre, in sides
        rotations=rotations.astype("f2"),
        trusts=trusts.astype("f4"),
        eyes=eyes.astype("f2"),
        doubtful=np.array(doubtful, "f4"),
        **cut_outs(raw),  # type: ignore[arg-type]
    )
