"""Step 1: find the faces in every training photo and record what each teacher says of them."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from faceparse.vision.boxes import iou
from research.training.reserved import Reserved
from research.training.teachers import Teachers

CLOSE_CROPS = ("fairface", "closed-eyes", "utk", "fiw", "fiw-test")
PORTRAITS = ("lfpw", "helen", "cfp", "pointing", "celeba", "congress", *CLOSE_CROPS)  # one subject a photo
SCENES = ("wider", "masks", "masks-web", "caltech", "sports", "objects")
FACELESS = ("pets", "houses", "backgrounds", "flowers")
LEAST_FITTED_PX = 24
LONGEST_SIDE = 1024


@dataclass
class Fit:
    """What the teachers say of one face."""

    points: np.ndarray  # (68, 2), 3DDFA
    rotation: np.ndarray  # (3, 3), 3DDFA
    spread: float  # how far 3DDFA's points move between crops, as a share of the face's size
    meshes: list[tuple[np.ndarray, np.ndarray, float]]  # of the face and of its mirror image; none in profile
    blinks: list[np.ndarray]  # for each mesh: how far the subject's right eye and left eye are shut
    human: np.ndarray | None = None  # 68 iBUG points, or CFP's 30


@dataclass
class Photo:
    set_name: str
    path: Path
    scale: float  # from the file's pixels to the labels'
    boxes: np.ndarray  # (n, 4)
    doubtful: np.ndarray  # (n, 4) that count neither way
    fits: list[Fit | None] = field(default_factory=list)


def photo_paths(raw: Path, name: str) -> list[Path]:
    if name == "wider":
        return [raw / name / path for path in _wider_boxes(raw)]
    paths = sorted(p for p in (raw / name).rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if name == "fairface":
        return [path for path in paths if path.parent.name == "train"]  # val is kept for the model card
    if name == "fiw":
        return [path for path in paths if path.parts[-3] < "F0700"]  # the benchmark draws on the later families
    return [path for path in paths if path.parent.name.startswith("Person")] if name == "pointing" else paths


@cache
def _wider_boxes(raw: Path) -> dict[str, np.ndarray]:
    """Every third photo of the list is held out, since the benchmark draws on those."""
    photos = (raw / "wider-boxes/labelv2.txt").read_text().split("#")[1:]
    kept = [photo.strip().splitlines() for number, photo in enumerate(photos) if number % 3]
    return {name.split()[0]: np.array([row.split()[:4] for row in rows], float) for name, *rows in kept}


def _human_boxes(raw: Path, name: str, path: Path, shape: tuple[int, ...]) -> np.ndarray:
    corners = np.zeros((0, 4))
    if name == "wider":
        corners = _wider_boxes(raw)[path.relative_to(raw / name).as_posix()]
    elif name == "masks":
        found = ElementTree.parse(raw / name / "xml" / f"{path.stem}.xml").iter("bndbox")
        corners = np.array([[side.text for side in box] for box in found], float)
    elif name == "masks-web" and path.with_suffix(".txt").exists():
        rows = np.array(path.with_suffix(".txt").read_text().split(), float).reshape(-1, 5)[:, 1:]
        corners = np.c_[rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2] * np.tile(shape[1::-1], 2)
    corners = corners.reshape(-1, 4)
    return np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]]


def _human_points(raw: Path, name: str, path: Path) -> np.ndarray | None:
    if name in ("lfpw", "helen"):
        return np.loadtxt(path.with_suffix(".pts"), comments=("version", "n_points", "{", "}")) - 1
    if name == "cfp" and path.parent.name == "profile":
        return np.loadtxt(raw / name / "Fiducials" / Path(*path.parts[-3:]).with_suffix(".txt"), delimiter=",") - 1
    return None


def resized(image: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return image
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _merged(found: np.ndarray) -> np.ndarray:
    """Suppression in which each survivor becomes the weighted mean of the boxes it removes."""
    best = found[list(cv2.dnn.NMSBoxes(found[:, :4].tolist(), found[:, 4].tolist(), 0, 0.3))].reshape(-1, 5)
    votes = (iou(best, found) > 0.5) * found[:, 4] ** 4
    return np.c_[votes @ found[:, :4] / votes.sum(1, keepdims=True), best[:, 4]]


def _detect(teachers: Teachers, name: str, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that are surely faces, and those that may be."""
    if name in PORTRAITS:
        scale = {"lfpw": 384, "helen": 384}.get(name, 80 if name in CLOSE_CROPS else 160) / max(image.shape)
        found = _merged(teachers.yunet(np.pad(resized(image, scale), ((8, 8), (8, 8), (0, 0))))) - (8, 8, 0, 0, 0)
        return found[found[:, 4] > 0.6, :4] / scale, found[found[:, 4] <= 0.6, :4] / scale
    longest = {"wider": 960, "sports": 448}.get(name, 320 if name in FACELESS else 704)
    scale = min(longest / max(image.shape), 2.5)
    sizes = [teachers.scrfd(resized(image, s)) / (s, s, s, s, 1) for s in (scale, scale / 2.2)]
    found = _merged(np.concatenate(sizes))
    sure = found[:, 4] > 0.55
    if (second_vote := ~sure & (found[:, 4] > 0.35)).any():
        others = teachers.yunet(resized(image, scale)) / (scale, scale, scale, scale, 1)
        sure |= second_vote & (iou(found, others[others[:, 4] > 0.55]).max(1, initial=0) > 0.4)
    return found[sure, :4], found[~sure & (found[:, 4] > 0.22), :4]


def hull(points: np.ndarray, tilt: float) -> tuple[np.ndarray, float]:
    """The centre and longer side of the points' bounding box, taken upright to the face."""
    axes = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    upright = points @ axes.T
    return (upright.min(0) + upright.max(0)) / 2 @ axes, float(np.ptp(upright, axis=0).max())


def tilt_of(rotation: np.ndarray) -> float:
    """How far clockwise the head's own up points in the image, in radians."""
    return float(np.arctan2(rotation[0, 1], rotation[1, 1]))


def fit_face(teachers: Teachers, image: np.ndarray, box: np.ndarray) -> Fit:
    x, y, width, height = box
    start = np.array([x + width / 2, y + height / 2 + 0.07 * (width + height)])
    points, rotation = teachers.head(image, start, 0.79 * (width + height))
    centre, side = hull(points, 0)
    tilt = tilt_of(rotation)
    tilt -= np.clip(tilt, -0.35, 0.35)  # 3DDFA knows heads that lean this far, and loses more by being turned
    crops = (centre, side * 1.45), ((centre + start) / 2, (side * 1.6 + 0.79 * (width + height)) / 2)
    tries = [teachers.head(image, at, size, tilt, mirrored) for at, size in crops for mirrored in (False, True)]
    all_points, rotations = (np.array(values) for values in zip(*tries, strict=True))
    points = all_points.mean(0)
    u, _, v = np.linalg.svd(rotations.mean(0))
    fit = Fit(points, u @ v, float(np.linalg.norm(all_points - points, axis=2).mean() / side), [], [])
    if fit.rotation[2, 2] > np.cos(np.radians(65)) and height >= 32:
        tilt = tilt_of(fit.rotation)
        centre, side = hull(points, tilt)
        centre = centre + 0.08 * side * np.array([np.sin(tilt), -np.cos(tilt)])  # the mesh takes in the forehead
        for mirrored in (False, True):
            vertices, to_image, presence = teachers.mesh(image, centre, side * 1.7, tilt, mirrored)
            fit.meshes.append((vertices[:468].astype(np.float16), to_image, presence))
            fit.blinks.append(teachers.blinks(vertices)[:: -1 if mirrored else 1])
    return fit


_teachers = cache(Teachers)


def _label(raw: Path, teacher_folder: Path, name: str, path: Path) -> Photo | None:
    teachers, original = _teachers(teacher_folder), cv2.imread(str(path))
    if original is None:
        return None
    scale = min(1.0, LONGEST_SIDE / max(original.shape))
    points = _human_points(raw, name, path)
    if points is not None:
        scale = min(scale, 200 / np.ptp(points, axis=0).max())
        points = (points + 0.5) * scale - 0.5
    image = resized(original, scale)
    human = _human_boxes(raw, name, path, original.shape) * scale
    boxes, doubtful = _detect(teachers, name, image)
    if name == "wider":  # its annotators missed a few clear faces
        boxes, doubtful = human, boxes[iou(boxes, human).max(1, initial=0) < 0.2]
    if name in FACELESS:  # what the detector is sure of may be a passer-by
        return Photo(name, path, scale, boxes[:0], boxes)
    if name.startswith("masks"):  # their boxes are drawn in other styles, so they only add what the teachers miss
        boxes = np.r_[boxes, human[iou(human, boxes).max(1, initial=0) < 0.2]]
        doubtful = doubtful[iou(doubtful, boxes).max(1, initial=0) < 0.4]
    if name in PORTRAITS and len(boxes):
        order = np.argsort(-boxes[:, 3])
        if points is not None:
            order = np.argsort(-iou(np.r_[points.min(0), np.ptp(points, axis=0)][None], boxes)[0])
        boxes, doubtful = boxes[order[:1]], np.r_[doubtful, boxes[order[1:]]]
    photo = Photo(name, path, scale, boxes, doubtful)
    for number, box in enumerate(boxes):
        fit = fit_face(teachers, image, box) if box[3] >= LEAST_FITTED_PX else None
        if fit and number == 0:
            fit.human = points
        photo.fits.append(fit)
    return photo


def label(raw: Path, teacher_folder: Path, benchmark: Path | None, out: Path) -> None:
    """Write `out/SET.pickle` for each set that has none yet, leaving out copies of the photos under `benchmark`."""
    out.mkdir(exist_ok=True)
    cv2.setNumThreads(1)  # before any thread starts, or the forked workers would wait on it
    reserved = Reserved(benchmark)
    for name in (*PORTRAITS, *SCENES, *FACELESS):
        if not (out / f"{name}.pickle").exists():
            paths = photo_paths(raw, name)
            allowed = [path for path in paths if path not in reserved]
            with ProcessPoolExecutor() as pool:
                photos = pool.map(partial(_label, raw, teacher_folder, name), allowed, chunksize=32)
                (out / f"{name}.pickle").write_bytes(pickle.dumps([photo for photo in photos if photo]))
            print(f"labelled {name}, without {len(paths) - len(allowed)} photos of the benchmark", flush=True)


def labelled(folder: Path) -> Iterator[Photo]:
    for path in sorted(folder.glob("*.pickle")):
        yield from pickle.loads(path.read_bytes())
