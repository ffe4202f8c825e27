"""What the trees, the proposer's evidence and the occlusion rule each add to the bare parts network."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from faceparse.media.stills.reader import read_still
from faceparse.settings import load_settings
from faceparse.vision.learned.weights import WEIGHTS
from faceparse.vision.mixture import Mixture
from faceparse.vision.parser import Parser
from research.evaluation import scores
from research.evaluation.scores import ANGLES, BOX, Figures, Row, Rows

_SETS = ("news", "scenes", "landmarks", "poses", "covered", "empty")
_OPEN = ["search.theta1=-6", "search.occlusion_rescue=false"]


def _without_trees(folder: Path) -> Path:
    """Weights whose springs hold nothing, and whose part responses place the parts but add nothing to the score."""
    shutil.copytree(WEIGHTS, folder, dirs_exist_ok=True)
    for path in folder / "light-trees.npz", folder / "parts-trees.npz":
        mixture = Mixture.load(path.read_bytes())
        mixture.filters *= 1e-3
        mixture.filter_bias *= 1e-3
        mixture.parts["spring"] *= 1e-7
        mixture.save(path)
    return folder


def _faces(sets: Path, overrides: list[str], weights: Path = WEIGHTS) -> dict[str, list[Row]]:
    parser = Parser(load_settings(None, [*overrides, f"weights={weights}"]))
    found: dict[str, list[Row]] = {name: [] for name in _SETS}
    for name, rows in found.items():
        for path in sorted((sets / name / "media").iterdir()):
            with path.open("rb") as file:
                faces = parser.still(read_still(file)).faces
            rows += [
                dict(zip(BOX + ANGLES, face["box"].tolist() + face["angles"].tolist(), strict=True))
                | dict(zip(("landmarks_x", "landmarks_y"), face["landmarks"].tolist(), strict=True))
                | {"file": path.name, "frame": 0, "score": face["score"]}
                for face in faces
            ]
    return found


def _figures(labels: dict[str, list[Row]], faces: dict[str, list[Row]]) -> Figures:
    measured = {name: scores.MEASURES[name](labels[name], faces[name]) for name in _SETS}
    wanted = (("news", "f1"), ("scenes", "f1"), ("empty", "false_per_100"), ("covered", "found"),
              ("landmarks", "nme"), ("covered", "nme"), ("poses", "nme_box"))  # fmt: skip
    return {f"{name} {figure}": measured[name][figure] for name, figure in wanted}


def _at_best_threshold(labels: dict[str, list[Row]], faces: dict[str, list[Row]]) -> Figures:
    """Scores of different make-up share no threshold, so each gets the one with the best F1 on news and scenes."""

    def above(least: float) -> dict[str, list[Row]]:
        return {name: [row for row in rows if row["score"] >= least] for name, rows in faces.items()}

    def f1(kept: dict[str, list[Row]]) -> float:
        return sum(scores.detection(labels[name], kept[name])["f1"] for name in ("news", "scenes"))

    return _figures(labels, max(map(above, np.arange(-3, 6, 0.5)), key=f1))


def ablation(sets: Path) -> Rows:
    labels = {name: scores.labels_of(sets / name) for name in _SETS}
    alone = [*_OPEN, "proposer.weight=0"]
    with tempfile.TemporaryDirectory() as scratch:
        bare = _faces(sets, [*alone, "search.restrict_regions=false"], _without_trees(Path(scratch)))
    yield "bare network, best threshold", _at_best_threshold(labels, bare)
    yield "with the trees, best threshold", _at_best_threshold(labels, _faces(sets, alone))
    yield "and the proposer's evidence, best threshold", _at_best_threshold(labels, _faces(sets, _OPEN))
    yield "shipped thresholds, no occlusion rule", _figures(labels, _faces(sets, ["search.occlusion_rescue=false"]))
    yield "shipped thresholds", _figures(labels, _faces(sets, []))
