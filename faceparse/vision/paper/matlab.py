"""Zhu and Ramanan's published models, from their MATLAB files."""

import io

import numpy as np
from scipy.io import loadmat

from faceparse.errors import FaceparseError
from faceparse.vision.faces import COMPONENTS
from faceparse.vision.mixture import Mixture
from faceparse.vision.trees import SIZES, TREES, blank_parts, tree_of

PUBLISHED_THETA = -0.65, -0.83, 0.69, 3


def read_model(content: bytes) -> Mixture:
    """The model in a .mat file's bytes, without the regions and component thresholds that calibration adds."""
    try:
        variables = loadmat(io.BytesIO(content), variable_names=["model"], squeeze_me=True, struct_as_record=False)
    except Exception as error:  # SciPy raises nearly every kind on bytes that are not what it expects
        raise FaceparseError("the model is not a readable MATLAB v5 .mat file") from error
    try:
        return _mixture(variables["model"])
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise FaceparseError("the .mat file holds no Zhu-Ramanan face model, as face_p146_small.mat does") from error
    except ValueError as error:
        raise FaceparseError(f"the .mat file's model cannot be used: {error}") from error


def _mixture(model: "np.record") -> Mixture:
    if [len(listed) for listed in model.components] != SIZES.tolist():
        raise ValueError("it does not have the 13 face trees")
    if model.sbin != 4 or any(each.w.shape != (5, 5, 32) for each in model.filters):
        raise ValueError("its filters are not 5x5 HOG cells of 4 pixels")
    parts, tree_bias, names = blank_parts(), np.zeros(TREES, np.float32), list(COMPONENTS)
    for m, listed in enumerate(model.components):
        tree = tree_of(parts, m)
        if [int(part.parent) - 1 for part in listed] != tree["parent"].tolist():
            raise ValueError("its trees are not joined as the face trees are")
        root, *springs = (model.defs[int(part.defid) - 1] for part in listed)
        tree_bias[m] = root.w
        tree["filter"] = [int(part.filterid) - 1 for part in listed]
        tree["spring"][1:] = [spring.w for spring in springs]
        tree["anchor"][1:] = [spring.anchor[:2] - 1.0 for spring in springs]
        if len(tree) == 68:  # the occlusion paper cuts edges, so each side of the lips is a connected subtree
            tree["component"][31:38], tree["component"][38:51] = names.index("right_lips"), names.index("left_lips")
    filters = np.array([each.w for each in model.filters], np.float32)
    thresholds = np.full((TREES, len(names)), np.nan, np.float32)
    theta = np.array(PUBLISHED_THETA, np.float32)
    return Mixture(filters, np.zeros(len(filters), np.float32), parts, tree_bias, thresholds, theta)
