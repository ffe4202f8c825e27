"""These need the `train` extra, which is too large to install for every test run."""

import cv2
import numpy as np
import pytest

from faceparse.picture import Picture
from faceparse.vision.learned.crops import crops
from faceparse.vision.learned.shapes import CROP_PX, GROWTH
from tests.clips import portrait

torch = pytest.importorskip("torch", reason="needs the train extra")

WINDOW = 224, 130, 88, 0.1


@pytest.fixture
def packed(tmp_path):
    """A portrait with made-up points, and a photo without faces."""
    random = np.random.default_rng(0)
    files = [cv2.imencode(".png", rgb[..., ::-1])[1] for rgb in (portrait(), portrait()[270:])]
    np.savez(tmp_path / "photos-00.npz", data=np.concatenate(files), lengths=[len(file) for file in files])
    np.savez(
        tmp_path / "labels.npz",
        sets=["wider", "objects"],
        owners=[0],
        windows=np.float32([WINDOW]),
        points=random.uniform(-0.5, 0.5, (1, 68, 2)),
        rotations=np.eye(3)[None],
        trusts=[1.0],
        doubtful=np.zeros((0, 4)),
        **dict.fromkeys(("hands", "masks", "sunglasses", "shapes"), np.full((1, 64, 64, 4), 255, np.uint8)),
    )
    return tmp_path


def test_training_crops_a_window_as_parsing_does(packed):
    from research.training.store import Store, similarity

    window = torch.tensor([WINDOW])
    to_photo = similarity(window[:, :2], window[:, 2] * GROWTH / CROP_PX, window[:, 3])
    trained_on = Store(packed, torch.device("cpu")).crop(torch.tensor([0]), to_photo, CROP_PX)[0][0].numpy()
    blocks = crops(Picture.from_rgb(portrait()), np.float32([(*WINDOW[:3], np.degrees(WINDOW[3]))]))[0][0]
    assert np.corrcoef(trained_on[0, ::2, 1::2].ravel(), blocks[..., 1].ravel())[0, 1] > 0.998
    assert np.abs(trained_on[1:].reshape(2, 48, 2, 48, 2).mean((2, 4)) - blocks[..., 4:6].transpose(2, 0, 1)).mean() < 1


def test_the_parts_network_learns(packed):
    from research.training.networks import PartsNet
    from research.training.optimiser import train
    from research.training.parts_task import PartsTask
    from research.training.store import Store

    torch.manual_seed(0)
    task, net = PartsTask(Store(packed, torch.device("cpu")), torch.tensor([[1.0, 200, 100, 60, 0, 0]])), PartsNet()
    before = task.losses(net, 32).sum()
    train(net, lambda: task.losses(net, 8), 0.1, packed / "parts.pt")
    assert task.losses(net.train(), 32).sum() < 0.9 * before
    assert torch.load(packed / "parts.pt").keys() == net.state_dict().keys()
