"""Calibrate one of Zhu and Ramanan's models for `--config paper`, on training photos. See docs/papers.md."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np

from faceparse.settings import load_settings
from faceparse.vision.paper.appearance import HogAppearance, calibration_path
from faceparse.vision.paper.pyramid import INTERVAL
from research.papers.calibration import PHOTOS, calibrate, implied_heights, sightings
from research.papers.photos import photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the authors' .mat file")
    parser.add_argument("raw", type=Path, help="the `raw` folder of photos that jobs/train.py makes")
    args = parser.parse_args()
    appearance = HogAppearance(args.model.read_bytes(), load_settings("exhaustive").search)
    seen = list(sightings(appearance, (photo.rgb for photo in photos(args.raw, PHOTOS, appearance.mixture))))
    arrays = calibrate(seen)
    np.savez_compressed(path := calibration_path(len(appearance.mixture.filters)), allow_pickle=False, **arrays)

    misses = np.abs(INTERVAL * np.log2(implied_heights(seen) / arrays["detector_height"]))
    print(f"{len(seen)} faces; by tree: {np.bincount([face.tree for face in seen]).tolist()}")
    print(f"(h - d) S = {arrays['detector_height']:.1f} px; best level within l-1..l+1: {(misses < 1.5).mean():.0%}")
    print(f"median region: {np.median(arrays['regions'][:, 2:] - arrays['regions'][:, :2]):.2f} of the window's side")
    print(f"frontal Threshold_k: {' '.join(f'{value:.3f}' for value in arrays['thresholds'][6])}\nwrote {path}")


if __name__ == "__main__":
    main()
