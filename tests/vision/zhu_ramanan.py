"""The authors' models and reference outputs, which are not part of the project."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "zhu-ramanan"
MODEL = FOLDER / "models" / "face_p146_small.mat"
needs_reference = pytest.mark.usefixtures("authors_files")


def reference_image(name):
    return np.array(Image.open(FOLDER / "images" / f"{name}.png").convert("RGB"))
