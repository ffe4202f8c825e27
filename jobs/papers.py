"""Measure the tables of docs/papers.md on one core, and print them as Markdown."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import cv2

from faceparse.settings import load_settings
from faceparse.vision.learned.appearance import LearnedAppearance
from faceparse.vision.learned.proposer import LearnedProposer
from faceparse.vision.learned.shapes import FULL
from faceparse.vision.models import Models
from faceparse.vision.paper.appearance import HogAppearance
from faceparse.vision.paper.viola_jones import ViolaJones
from research.evaluation.markdown import show
from research.papers import covers
from research.papers.footage import FOOTAGE
from research.papers.photos import photos
from research.papers.tables import single_steps, whole_pipeline

Rows = Iterator[tuple[str, dict[str, float]]]
VARIANTS = {
    "no rescue": ["search.occlusion_rescue=false"],
    "slack 0.25": ["tracking.slack=0.25"],
    "no tracking": ["tracking.enabled=false"],
}


def exhaustive(sets: Path, model: Path) -> Rows:
    for name, footage in FOOTAGE.items():
        yield name, whole_pipeline(load_settings("exhaustive", model=model), sets, footage)


def paper(sets: Path, model: Path) -> Rows:
    for name, footage in FOOTAGE.items():
        yield name, whole_pipeline(load_settings("paper", model=model), sets, footage)
        for label, overrides in VARIANTS.items() if footage.every else ():
            yield f"{name}, {label}", whole_pipeline(load_settings("paper", overrides, model), sets, footage)


def restrictions(sets: Path, model: Path) -> Rows:
    settings, content = load_settings("paper", model=model), model.read_bytes()
    return single_steps(
        settings, lambda each: HogAppearance(content, each.search), ViolaJones(settings.viola_jones), sets
    )


def default(sets: Path, _: Path) -> Rows:
    settings = load_settings()
    for name, footage in FOOTAGE.items():
        yield name, whole_pipeline(settings, sets, footage)
    proposer = LearnedProposer(settings.proposer, models := Models.read(settings))
    yield from single_steps(settings, lambda _: LearnedAppearance(models, "parts", FULL), proposer, sets)


def occlusion(raw: Path, model: Path) -> Rows:
    appearance = HogAppearance(model.read_bytes(), load_settings("paper").search)
    mixture = appearance.mixture
    faces = list(covers.face_trials(appearance, photos(raw, covers.FACE_PHOTOS, mixture, from_end=True)))
    empty = list(covers.empty_trials(appearance, photos(raw, covers.EMPTY_PHOTOS, mixture)))
    yield from covers.compare(faces, empty, mixture.theta.tolist())
    yield from covers.flagged(faces)


def main() -> None:
    tables = {table.__name__: table for table in (exhaustive, paper, restrictions, default, occlusion)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path, help="the labelled sets; for `occlusion`, the `raw` folder of jobs/train.py")
    parser.add_argument("--model", type=Path, help="face_p146_small.mat, for every table but `default`")
    args = parser.parse_args()
    if args.table != "default" and not args.model:
        parser.error(f"the {args.table} table needs --model")
    cv2.setNumThreads(1)
    show(tables[args.table](args.data, args.model))


if __name__ == "__main__":
    main()
