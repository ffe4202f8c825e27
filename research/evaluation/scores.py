"""Faces against a labelled set. Labels and faces are rows with the columns of the `faces` table, and `file`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from faceparse.vision.boxes import pair
from faceparse.vision.faces import ANGLES, BOX, COMPONENTS

Row = dict[str, Any]
Pairs = list[tuple[Row, Row | None]]
Figures = dict[str, float]
Rows = Iterator[tuple[str, Figures]]  # of a table
_FOUND = 0.3  # IoU; loose, because the sets and the detectors draw boxes in different styles
_WORST_POINT_ERROR = 20
_LEAST_PX = 24  # an unlabelled face below a label's `least_px`, or else below this, is not false


def labels_of(folder: Path) -> list[Row]:
    return pq.read_table(folder / "labels.parquet").to_pylist()


def rows_of(index: Path, table: str) -> list[Row]:
    return [row | {"file": Path(row["source"]).name} for row in ds.dataset(index / table).to_table().to_pylist()]


def largest(faces: list[Row]) -> dict[tuple[str, int], Row]:
    """By file and frame."""
    return {(face["file"], face["frame"]): face for face in sorted(faces, key=lambda face: face["height"])}


def match(labels: list[Row], faces: list[Row]) -> tuple[Pairs, list[Row]]:
    """Each label that counts with its face or None, and the faces in labelled frames that match no label."""
    wanted: dict[tuple[str, int], list[Row]] = defaultdict(list)
    found: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for label in labels:
        wanted[label["file"], label["frame"]] += [label] if label["x"] is not None else []
    for face in faces:
        found[face["file"], face["frame"]].append(face)
    pairs: Pairs = []
    extra = []
    for key, here in wanted.items():
        a, b = (np.array([[row[side] for side in BOX] for row in rows]).reshape(-1, 4) for rows in (here, found[key]))
        taken = dict(pair(a, b, _FOUND))
        pairs += [(row, found[key][taken[i]] if i in taken else None) for i, row in enumerate(here) if row["counts"]]
        extra += [face for j, face in enumerate(found[key]) if j not in taken.values()]
    return pairs, extra


def recall(pairs: Pairs) -> float:
    return 100 * sum(face is not None for _, face in pairs) / len(pairs)


def _points(row: Row) -> np.ndarray:
    return np.array([row["landmarks_x"], row["landmarks_y"]], float).T


def _point_error(pairs: Pairs, unit: Callable[[Row], Any]) -> float:
    errors = [
        100 * np.nanmean(np.linalg.norm(_points(face) - _points(label), axis=1)) / unit(label)
        for label, face in pairs
        if face and label["landmarks_x"]
    ]
    return float(np.minimum(np.nan_to_num(errors, nan=_WORST_POINT_ERROR), _WORST_POINT_ERROR).mean())


def _visibility(pairs: Pairs) -> Figures:
    """Balanced accuracy over the components that are wholly visible or mostly hidden."""
    right: dict[bool, list[bool]] = {True: [], False: []}
    for label, face in pairs:
        if face and label["hidden"] and face.get("visibility"):
            for name, points in COMPONENTS.items():
                hidden = sum(label["hidden"][point] for point in points) / len(points)
                if hidden == 0 or hidden > 0.6:
                    right[hidden == 0].append((face["visibility"][name] >= 0.5) == (hidden == 0))
    return {"visibility": 50 * float(np.mean(right[True]) + np.mean(right[False]))} if right[True] else {}


def _flagged(pairs: Pairs) -> Figures:
    """How often `occluded` is true of a face that nothing covers, and of one with an eye, nose or lips covered."""
    telling = [list(points) for name, points in COMPONENTS.items() if name.endswith(("eye", "nose", "lips"))]
    flags: dict[str, list[bool]] = defaultdict(list)
    for label, face in pairs:
        if face and label["hidden"] and "occluded" in face:
            under = np.array(label["hidden"]) & ~np.isnan(_points(label)[:, 0])  # the head itself hides those with NaN
            if not under.any() or max(under[points].mean() for points in telling) > 0.6:
                flags["covered_flagged" if under.any() else "clear_flagged"].append(face["occluded"])
    return {name: 100 * float(np.mean(values)) for name, values in sorted(flags.items())}


def detection(labels: list[Row], faces: list[Row]) -> Figures:
    pairs, extra = match(labels, faces)
    least_px = {label["file"]: label.get("least_px") or _LEAST_PX for label in labels}
    hits = sum(face is not None for _, face in pairs)
    false = sum(face["height"] >= least_px[face["file"]] for face in extra)
    precision, f1 = 100 * hits / max(hits + false, 1), 200 * hits / (hits + false + len(pairs))
    return {"precision": precision, "recall": recall(pairs), "f1": f1}


def empty(labels: list[Row], faces: list[Row]) -> Figures:
    return {"false_per_100": 100 * len(faces) / len(labels)}


def landmarks(labels: list[Row], faces: list[Row]) -> Figures:
    pairs, _ = match(labels, faces)
    error = _point_error(pairs, lambda label: np.linalg.norm(_points(label)[36] - _points(label)[45]))
    return {"found": recall(pairs), "nme": error, **_visibility(pairs)}


def poses(labels: list[Row], faces: list[Row]) -> Figures:
    pairs, _ = match(labels, faces)
    turns = np.array([[face[name] - label[name] for name in ANGLES] for label, face in pairs if face])
    return {
        "found": recall(pairs),
        "found_profile": recall([each for each in pairs if abs(each[0]["yaw_deg"]) > 60]),
        "mae_deg": float(np.abs((turns + 180) % 360 - 180).mean()),
        "nme_box": _point_error(pairs, lambda label: np.sqrt(label["width"] * label["height"])),
        **_visibility(pairs),
        **_flagged(pairs),
    }


def eyes(labels: list[Row], faces: list[Row]) -> Figures:
    """Balanced accuracy of open against shut, by the columns and by an aspect ratio of 0.2. A null is wrong."""

    def by_columns(face: Row) -> bool | None:
        known = [face[name] for name in ("left_eye_open", "right_eye_open") if face.get(name) is not None]
        return bool(np.mean(known) >= 0.5) if known else None

    def by_points(face: Row) -> bool:
        lids = _points(face)[36:48].reshape(2, 6, 2)
        first, second, width = np.linalg.norm(lids[:, (1, 2, 0)] - lids[:, (5, 4, 3)], axis=2).T
        return bool(np.mean((first + second) / (2 * width)) >= 0.2)

    found, truth = largest(faces), np.array([label["eyes_open"] for label in labels])
    seen, figures = [found.get((label["file"], label["frame"])) for label in labels], {}
    for name, is_open in ("state", by_columns), ("points", by_points):
        right = np.array([face and is_open(face) for face in seen]) == truth
        figures[name] = 50 * float(right[truth].mean() + right[~truth].mean())
    return figures


def cast(labels: list[Row], faces: list[Row]) -> Figures:
    """`mixed` is the share of faces in a track that is mostly another person's."""
    pairs, _ = match(labels, faces)
    hits = [(label, face) for label, face in pairs if face and "track_id" in face]
    counts = Counter((face["track_id"], label["person"]) for label, face in hits)
    owners = {track: count for (track, _), count in reversed(counts.most_common())}
    stays = {(label["person"], label["shot"]) for label, _ in hits}
    of_tracks = (
        {"mixed": 100 - 100 * sum(owners.values()) / len(hits), "tracks_per_stay": len(owners) / len(stays)}
        if hits
        else {}
    )
    return {"recall": recall(pairs)} | of_tracks


def tracks(labels: list[Row], faces: list[Row]) -> Figures:
    pairs, _ = match(labels, faces)
    ids = {(label["file"], face["track_id"]) for label, face in pairs if face and "track_id" in face}
    people = len({label["file"] for label in labels})
    return {"recall": recall(pairs)} | ({"ids_per_person": len(ids) / people} if ids else {})


MEASURES = {"clips": detection, "news": detection, "scenes": detection, "empty": empty, "landmarks": landmarks,
            "poses": poses, "covered": landmarks, "eyes": eyes, "tracks": tracks, "cast": cast}  # fmt: skip
