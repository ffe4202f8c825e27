"""Make a folder of weights from public photos. docs/training.md describes the steps."""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import cv2
import torch

from faceparse.vision.learned.weights import WEIGHTS
from research.training import embedder_task, labels, pack, runs, shipping, sources
from research.training.store import Store

MINUTES = {"proposer": 26.0, "parts": 30.0, "light": 36.0, "embedder": 160.0, "shots": 12.0}


def _arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for photos, labels and checkpoints; holds `teachers`")
    parser.add_argument("--minutes", type=float, nargs="+", default=[], help=f"with no step: for {', '.join(MINUTES)}")
    parser.add_argument("--unseen", type=Path, help="a folder of photos, such as a benchmark's, to leave copies of out")
    steps = parser.add_subparsers(dest="step", help="by default every step, ending in WORK/weights")
    steps.add_parser("label")
    steps.add_parser("pack")
    steps.add_parser("vectors").add_argument("--faces", type=int, default=360_000)
    mine = steps.add_parser("mine")
    mine.add_argument("--batches", type=int, default=9000)
    mine.add_argument("--start", type=Path, default=WEIGHTS, help="the weights that judge what covers a face")
    learn = steps.add_parser("learn")
    learn.add_argument("network", choices=runs.NETWORKS)
    learn.add_argument("length", type=float, metavar="minutes")
    learn.add_argument("--start", type=Path, nargs="?", const=WEIGHTS, help="go on from these weights, or the shipped")
    learn.add_argument("--rate", type=float, help="the highest learning rate; by default 0.0025, or 0.0005 going on")
    steps.add_parser("export").add_argument("weights", type=Path, help="the folder to write, for the `weights` setting")
    return parser


def _take(args: argparse.Namespace) -> None:
    work = args.work
    if args.step == "label":
        for name in sources.SOURCES:
            sources.export(name, work / "clones", work / "raw")
        labels.label(work / "raw", work / "teachers", args.unseen, work / "labels")
    elif args.step == "pack":
        pack.pack_photos(work / "labels", work / "packed")
        pack.pack_labels(work / "raw", work / "labels", work / "packed")
    elif args.step == "vectors":
        embedder_task.label_faces(Store(work / "packed"), work / "teachers", work / "vectors", args.faces)
    elif args.step == "mine":
        runs.mine(work, args.start, args.batches)
    elif args.step == "learn":
        runs.learn(args.network, work, args.length, args.start, args.rate)
    else:
        shutil.copytree(WEIGHTS, args.weights, ignore=shutil.ignore_patterns("_*"))
        shipping.write_weights(work, args.weights)


def main() -> None:
    args = (parser := _arguments()).parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    if args.step:
        _take(args)
        return
    minutes = MINUTES | dict(zip(MINUTES, args.minutes, strict=False))
    learn = {name: ["learn", name, str(length), *["--start"] * (name != "shots")] for name, length in minutes.items()}
    steps = [["label"], ["pack"], ["vectors"], learn.pop("proposer"), ["mine"], *learn.values()]
    for step in [*steps, ["export", str(args.work / "weights")]]:
        _take(parser.parse_args([str(args.work), *step], argparse.Namespace(unseen=args.unseen)))


if __name__ == "__main__":
    main()
