"""Make the shipped weights from public photos, on a GPU if torch sees one. docs/model-card.md has the details."""

import argparse
from pathlib import Path

from faceparse.model.weights import WEIGHTS

STEPS = ("label", "pack", "learn", "fit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for photos, labels and checkpoints; holds `teachers`")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--minutes", nargs=2, type=float, default=(8, 7), metavar=("PROPOSER", "PARTS"))
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="where the result goes")
    args = parser.parse_args()
    raw, labels, packed, checkpoints = (args.work / name for name in ("raw", "labels", "packed", "checkpoints"))

    # Each step imports its own libraries, so that a machine hired only to learn needs just torch and OpenCV.
    if "label" in args.steps:
        from faceparse.training.labelling import label
        from faceparse.training.sources import SOURCES, export

        for name in SOURCES:
            export(name, args.work / "clones", raw)
        label(raw, args.work / "teachers", labels)
    if "pack" in args.steps:
        from faceparse.training.packing import pack_labels, pack_photos

        if not (packed / "labels.npz").exists():
            pack_photos(labels, packed)
        pack_labels(raw, labels, packed)
    if "learn" in args.steps:
        from faceparse.training.learning import learn

        learn(packed, checkpoints, *args.minutes)
    if "fit" in args.steps:
        from faceparse.training.calibrating import calibrate
        from faceparse.training.fitting import fit

        args.weights.mkdir(exist_ok=True)
        fit(packed, checkpoints, args.weights)
        calibrate(labels, args.weights)


if __name__ == "__main__":
    main()
