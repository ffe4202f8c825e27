"""The shipped weights. `jobs/train.py` makes them, and docs/model-card.md says from what."""

from pathlib import Path

WEIGHTS = Path(__file__).parent
FILES = ("proposer.onnx", "parts.onnx", "heads.npz", "mixture.npz")
