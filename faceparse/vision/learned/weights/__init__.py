"""The shipped weights. `jobs/train.py` makes them, and docs/training.md says how."""

from pathlib import Path

WEIGHTS = Path(__file__).parent
EMBEDDER = "embedder.npz"
FILES = ("proposer.npz", "light.npz", "light-trees.npz", "parts.npz", "parts-trees.npz", "shots.onnx", EMBEDDER)
