"""Step 2: the labelled photos, shrunk and compressed into a few files that are quick to move to a GPU."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from faceparse.model.shapes import SIDE_PER_HEIGHT
from faceparse.training.fusing import Fuser
from faceparse.training.labelling import PORTRAITS, Photo, hull, labelled, resized, tilt_of
from faceparse.training.occluders import cut_outs

MOST_BOXES = 128
PART_BYTES = 55 << 20


def held_out(photo: Photo) -> bool:
    """One photo in 16 is kept for fitting thresholds."""
    return zlib.crc32(photo.path.name.encode()) % 16 == 0


def _wanted(photo: Photo) -> bool:
    if held_out(photo) or len(photo.boxes) + len(photo.doubtful) > MOST_BOXES:
        return False
    if photo.set_name in PORTRAITS:
        return len(photo.boxes) > 0
    plentiful = photo.set_name in ("sports", "backgrounds", "pets") and not len(photo.boxes)
    return not plentiful or zlib.crc32(photo.path.name.encode()) % 5 < 3


def _compress(photo: Photo) -> tuple[np.ndarray, float]:
    """The photo, no larger than its faces need, and its scale relative to the labels."""
    image = cv2.imread(str(photo.path))
    assert image is not None
    longest = max(image.shape) * photo.scale
    scale = min(1.0, (400 if photo.set_name in ("objects", "houses", "sports") else 300) / longest)
    if len(photo.boxes):
        enough = 140 if photo.set_name in ("lfpw", "helen") else 100
        scale = min(
            1.0, (900 if photo.set_name == "wider" else 640) / longest, enough / np.percentile(photo.boxes[:, 3], 30)
        )
    quality = 88 if photo.set_name in ("lfpw", "helen") else 80
    return cv2.imencode(".webp", resized(image, scale * photo.scale), (cv2.IMWRITE_WEBP_QUALITY, quality))[1], scale


def box_windows(boxes: np.ndarray) -> np.ndarray:
    """Centre and side of the window of an upright face with each box."""
    side = SIDE_PER_HEIGHT * np.maximum(boxes[:, 3], 1.1 * boxes[:, 2])
    return np.c_[boxes[:, :2] + boxes[:, 2:] * (0.5, 0.6), side]


def _faces(photo: Photo, fuser: Fuser) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
    """Window, points, rotation and trust of each face, in the labels' pixels."""
    faces = []
    for rough, fit in zip(box_windows(photo.boxes), photo.fits, strict=True):
        points, rotation, trust = fuser(fit) if fit else (np.tile(rough[:2], (68, 1)), np.eye(3), 0.0)
        tilt = tilt_of(rotation)
        centre, side = hull(points, tilt)
        if np.linalg.norm(centre - rough[:2]) > 0.35 * rough[2] or not 0.7 < side / rough[2] < 1.5:
            trust = trust if fit and fit.human is not None else 0.0
        faces.append((np.r_[centre, side, tilt] if trust else np.r_[rough, 0], points, rotation, trust))
    return faces


def pack_photos(labels: Path, out: Path) -> None:
    """Write `out/photos-N.npz`."""
    out.mkdir(exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        files, scales = zip(*pool.map(_compress, filter(_wanted, labelled(labels))), strict=True)
    lengths = np.array([len(file) for file in files])
    part_of = np.cumsum(lengths) // PART_BYTES
    for part in np.unique(part_of):
        chosen = np.flatnonzero(part_of == part)
        data = np.concatenate([files[i] for i in chosen])
        np.savez(out / f"photos-{part:02}.npz", data=data, lengths=lengths[chosen], scales=np.array(scales)[chosen])


def pack_labels(raw: Path, labels: Path, out: Path) -> None:
    """Write `out/labels.npz` for the photos that `pack_photos` wrote."""
    photos = list(filter(_wanted, labelled(labels)))
    scales = np.concatenate([np.load(part)["scales"] for part in sorted(out.glob("photos-*.npz"))])
    fuser = Fuser([fit for photo in photos for fit in photo.fits if fit])
    rows, doubtful = [], []
    for number, (photo, scale) in enumerate(zip(photos, scales, strict=True)):
        for window, points, rotation, trust in _faces(photo, fuser):
            relative = (points - window[:2]) / window[2]
            rows.append(
                (
                    number,
                    np.r_[(window[:2] + 0.5) * scale - 0.5, window[2] * scale, window[3]],
                    relative,
                    rotation,
                    trust,
                )
            )
        doubtful += [(number, *window * scale) for window in box_windows(photo.doubtful)]
    owners, windows, points, rotations, trusts = (np.array(column) for column in zip(*rows, strict=True))
    np.savez_compressed(
        out / "labels.npz",
        sets=np.array([photo.set_name for photo in photos]),
        owners=owners,
        windows=windows.astype("f4"),
        points=points.astype("f2"),  # from the window's centre, in sides
        rotations=rotations.astype("f2"),
        trusts=trusts.astype("f4"),
        doubtful=np.array(doubtful, "f4"),
        **cut_outs(raw),  # type: ignore[arg-type]
    )
