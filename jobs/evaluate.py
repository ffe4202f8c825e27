"""Measure the tables of docs/model-card.md, and print them as Markdown."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import cv2

import faceparse
from research.evaluation import scores
from research.evaluation.ablation import ablation
from research.evaluation.changes import shot_figures
from research.evaluation.groups import by_group, by_range
from research.evaluation.hiding import hidden, recognised
from research.evaluation.markdown import show
from research.evaluation.people import b_cubed, false_matches, verification
from research.evaluation.scores import Rows
from research.evaluation.steadiness import awkward, steadiness
from research.evaluation.talking import talking


def accuracy(sets: Path) -> Rows:
    """The whole job, with default settings."""
    for name, measure in scores.MEASURES.items():
        with tempfile.TemporaryDirectory() as index:
            faceparse.index(sets / name / "media", index)
            labels, faces = scores.labels_of(sets / name), scores.rows_of(Path(index), "faces")
        yield name, measure(labels, faces)
        pairs, _ = scores.match(labels, faces)
        if name == "clips":
            yield name, {"from Face-Track": 100 * sum(face["stage"] == "track" for face in faces) / len(faces)}
        elif name == "scenes":
            yield from by_range(pairs, lambda label: label["height"], [20, 40, 64, 128, 1024], "px")
        elif name == "poses":
            yield from by_range(pairs, lambda label: abs(label["yaw_deg"]), [0, 30, 60, 100], "degrees of yaw")


def shots(sets: Path) -> Rows:
    with tempfile.TemporaryDirectory() as index:
        faceparse.index(sets / "shots/media", index)
        yield (
            "shots",
            shot_figures(sets / "shots", *(scores.rows_of(Path(index), table) for table in ("shots", "tracks"))),
        )


def people(sets: Path) -> Rows:
    """With the shipped embedder, and with EdgeFace-XS from `models`, beside the sets, as `people.model`."""
    for name in "cast", "albums", "families":
        with tempfile.TemporaryDirectory() as index:
            faceparse.index(sets / name / "media", index)
            for model, own in (
                ("shipped", {}),
                ("EdgeFace-XS", {"people.model": sets.parent / "models/edgeface_xs.onnx"}),
            ):
                faceparse.people(index, overrides=own, refresh=True)
                tables = (scores.rows_of(Path(index), table) for table in ("faces", "appearances"))
                yield f"{name}, {model}", b_cubed(scores.labels_of(sets / name), *tables)


def blur(sets: Path) -> Rows:
    cases = [("scenes", "solid"), ("cast", "solid"), *product(("scenes", "albums"), ("blur", "pixels"))]
    for name, style in cases:
        with tempfile.TemporaryDirectory() as output:
            faceparse.blur(sets / name / "media", output, style=style)
            yield f"{name}, {style}", (hidden if style == "solid" else recognised)(sets / name, Path(output))


def survey(sets: Path) -> Rows:
    """How many of the default's tracks in `clips` have a face in the survey."""
    found = []
    for config in ("default", "survey"):
        with tempfile.TemporaryDirectory() as index:
            faceparse.index(sets / "clips/media", index, config=config)
            found.append(scores.rows_of(Path(index), "faces"))
    tracks = defaultdict(list)
    for face, twin in scores.match([face | {"counts": True} for face in found[0]], found[1])[0]:
        tracks[face["file"], face["track_id"]].append((face, twin))
    seen: scores.Pairs = [
        ({"seconds": pairs[-1][0]["time_s"] - pairs[0][0]["time_s"]}, next((twin for _, twin in pairs if twin), None))
        for pairs in tracks.values()
    ]
    yield from by_range(seen, lambda track: track["seconds"], [0, 1, 2, 60], "s long")


def peer(sets: Path) -> Rows:
    """Its models are in `models`, beside the sets."""
    for kind, names in (("accurate", scores.MEASURES), ("fast", ("clips", "news", "scenes", "tracks", "cast"))):
        for name in names:
            with tempfile.TemporaryDirectory() as index:
                command = Path(__file__).with_name("peer.py"), sets.parent / "models", kind, sets / name / "media"
                subprocess.run([sys.executable, *command, index], check=True, capture_output=True)
                faces = scores.rows_of(Path(index), "faces")
            yield f"{kind} peer, {name}", scores.MEASURES[name](scores.labels_of(sets / name), faces)


def main() -> None:
    of_sets = accuracy, shots, people, blur, survey, peer, ablation, steadiness, awkward
    tables = {table.__name__: table for table in (*of_sets, by_group, verification, false_matches, talking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "data", type=Path, help="the labelled sets; for the last four tables, the `raw` folder of jobs/train.py"
    )
    args = parser.parse_args()
    cv2.setNumThreads(1)
    show(tables[args.table](args.data))


if __name__ == "__main__":
    main()
