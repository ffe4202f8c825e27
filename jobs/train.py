"""Make a folder of weights from public photos. docs/training.md describes the steps."""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import cv2
import torch

from faceparse.vision.learned.weights import WEIGHTS
from research.training import embedder_task, labels, pack, runs, sources
from research.training.store import Store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for photos, labels and checkpoints; holds `teachers`")
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("label").add_argument("benchmark", type=Path, help="folder of photos that must stay unseen")
    steps.add_parser("pack")
    steps.add_parser("vectors").add_argument("--faces", type=int, default=360_000)
    mine = steps.add_parser("mine")
    mine.add_argument("--batches", type=int, default=8000)
    mine.add_argument("--start", type=Path, default=WEIGHTS, help="the weights that judge what covers a face")
    learn = steps.add_parser("learn")
    learn.add_argument("network", choices=runs.NETWORKS)
    learn.add_argument("minutes", type=float)
    learn.add_argument("--start", type=Path, nargs="?", const=WEIGHTS, help="go on from these weights, or the shipped")
    steps.add_parser("export").add_argument("weights", type=Path, help="the folder to write, for the `weights` setting")
    args = parser.parse_args()
    work = args.work
    cv2.setNumThreads(1)
    torch.set_num_threads(1)

    if args.step == "label":
        for name in sources.SOURCES:
            sources.export(name, work / "clones", work / "raw")
        labels.label(work / "raw", work / "teachers", args.benchmark, work / "labels")
    elif args.step == "pack":
        pack.pack_photos(work / "labels", work / "packed")
        pack.pack_labels(work / "raw", work / "labels", work / "packed")
    elif args.step == "vectors":
        embedder_task.label_faces(Store(work / "packed"), work / "teachers", work / "vectors", args.faces)
    elif args.step == "mine":
        runs.mine(work, args.start, args.batches)
    elif args.step == "learn":
        runs.learn(args.network, work, args.minutes, args.start)
    else:
        from research.training.shipping import write_weights

        shutil.copytree(WEIGHTS, args.weights, ignore=shutil.ignore_patterns("_*"))
        write_weights(work, args.weights)


if __name__ == "__main__":
    main()
