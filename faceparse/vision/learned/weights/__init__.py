"""The shipped weights. `jobs/train.py` makes them, and docs/training.md says how."""

from pathlib import Path

WEIGHTS = Path(__file__).parent
EMBEDDER = "embedder.onnx"
FILES = ("proposer.onnx", "light.onnx", "parts.onnx", "heads.npz", "light.npz", "parts.npz", "shots.onnx", EMBEDDER)
