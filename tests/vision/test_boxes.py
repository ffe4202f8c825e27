import numpy as np

from faceparse.vision.boxes import SAME_FACE, iou, pair


def test_iou_counts_pixels():
    random = np.random.default_rng(0)
    boxes = np.c_[random.integers(0, 20, (12, 2)), random.integers(1, 20, (12, 2))]
    masks = np.zeros((12, 40, 40), bool)
    for mask, (x, y, width, height) in zip(masks, boxes, strict=True):
        mask[y : y + height, x : x + width] = True
    counted = (masks[:, None] & masks).sum((2, 3)) / (masks[:, None] | masks).sum((2, 3))
    np.testing.assert_allclose(iou(boxes, boxes), counted, atol=1e-6)


def test_pairs_are_one_to_one_and_leave_no_match_unmade():
    random = np.random.default_rng(1)
    for _ in range(50):
        a, b = (random.uniform(10, 30, (random.integers(6), 4)) for _ in range(2))
        rows, columns = np.array(pair(a, b), int).reshape(-1, 2).T
        assert len(set(rows)) == len(set(columns)) == len(rows)
        assert (iou(a, b)[rows, columns] >= SAME_FACE).all()
        assert (iou(np.delete(a, rows, 0), np.delete(b, columns, 0)) < SAME_FACE).all()
