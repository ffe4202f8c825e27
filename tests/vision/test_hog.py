"""Each stage of the HOG model against the authors' own arrays, and the loader against wrong files."""

import io

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from faceparse.errors import FaceparseError
from faceparse.vision.kernels.inference import placements
from faceparse.vision.kernels.responses import respond
from faceparse.vision.paper.hog import OFFSET, hog, level_features, map_size
from faceparse.vision.paper.matlab import read_model
from faceparse.vision.paper.pyramid import CELL, level_image, levels, scale_factor
from faceparse.vision.trees import tree_of
from tests.vision.zhu_ramanan import FOLDER, MODEL, needs_reference, reference_image


@pytest.fixture(scope="module")
def stages():
    return dict(np.load(FOLDER / "stages" / "frontal_small.npz"))


@needs_reference
def test_the_pyramid_has_the_authors_levels(stages):
    height, width, _ = reference_image("frontal_small").shape
    searched = levels(width, height)
    assert [[map_size(height, n), map_size(width, n), 32] for n in searched] == stages["hog_shapes"][5:].tolist()
    np.testing.assert_allclose([CELL / scale_factor(n) for n in searched], stages["scales"][5:])
    assert stages["padx"] == stages["pady"] == OFFSET


@needs_reference
@pytest.mark.parametrize("level", [7, 12])
def test_images_and_features_equal_the_authors(stages, level):
    image = stages[f"image_level{level}"].transpose(2, 0, 1).copy()
    np.testing.assert_allclose(level_image(reference_image("frontal_small"), level), image, atol=1e-9, rtol=0)
    np.testing.assert_allclose(hog(image), stages[f"hog_level{level}"], atol=1e-5)


@needs_reference
def test_response_message_and_root_score_equal_the_authors(stages):
    mixture, features = read_model(MODEL.read_bytes()), stages["hog_level7"].astype(np.float32, order="C")
    rows, columns = stages["response_level7_filter73"].shape
    tree, regions = tree_of(mixture.parts, 6), np.tile(np.int32([0, 0, columns, rows]), (68, 1))
    responses = respond(features, mixture.filters, mixture.filter_bias, tree, regions)
    np.testing.assert_allclose(responses[72, :, :columns], stages["response_level7_filter73"], atol=1e-5)

    roots = placements(responses, tree, regions, -np.inf, True)[0] + mixture.tree_bias[6]
    np.testing.assert_allclose(roots.reshape(rows, columns), stages["root_score_level7_component7"], atol=1e-4)

    last_two = tree[66:].copy()
    last_two["parent"] = -1, 0
    responses[last_two["filter"][0]] = 0  # which leaves only the message
    message = placements(responses, last_two, regions[:2], -np.inf, True)[0].reshape(rows, columns)
    np.testing.assert_allclose(message, stages["message_level7_component7_part68"], atol=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_a_rectangle_of_features_equals_that_part_of_the_whole_level(seed):
    rng = np.random.default_rng(seed)
    rgb = rng.integers(0, 256, (*rng.integers(20, 150, 2), 3), np.uint8)
    level = rng.choice(levels(*rgb.shape[:2]))
    whole = hog(level_image(rgb, level))
    starts = [rng.integers(0, size - 4) for size in whole.shape[:2]]
    rows, columns = (range(at, rng.integers(at + 5, size + 1)) for at, size in zip(starts, whole.shape, strict=False))
    np.testing.assert_allclose(level_features(rgb, level, rows, columns), whole[np.ix_(rows, columns)], atol=1e-6)


def mat_file(**variables):
    savemat(file := io.BytesIO(), variables)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a readable MATLAB"),
        (b"<!DOCTYPE html>" * 40, "not a readable MATLAB"),
        (mat_file(model=np.eye(300))[:2000], "not a readable MATLAB"),
        (mat_file(other=1), "no Zhu-Ramanan face model"),
        (mat_file(model=np.eye(3)), "no Zhu-Ramanan face model"),
        (mat_file(model={"components": np.eye(3)}), "13 face trees"),
    ],
    ids=range(6),
)
def test_a_wrong_file_is_refused_in_one_line(content, cause):
    with pytest.raises(FaceparseError, match=cause) as refusal:
        read_model(content)
    assert "\n" not in str(refusal.value)


@needs_reference
def test_a_model_whose_parts_point_past_its_filters_is_refused():
    model = loadmat(MODEL)["model"]
    model["filters"][0, 0] = model["filters"][0, 0][:, :100]
    with pytest.raises(FaceparseError, match="a part has no filter"):
        read_model(mat_file(model=model))
