"""These need the `train` extra, which is too large to install for every test run."""

import random
import shutil

import numpy as np
import pytest

import faceparse
from faceparse.picture import Picture
from faceparse.vision.embedder import centred, unit
from faceparse.vision.learned.crops import crops, evened_blocks
from faceparse.vision.learned.network import Network
from faceparse.vision.learned.shapes import FULL, LIGHT
from faceparse.vision.learned.weights import WEIGHTS
from tests.clips import portrait
from tests.programs import need_module

need_module("torch")

import torch  # noqa: E402

from research.training import gate, quantiser, runs, shipping  # noqa: E402
from research.training.centring import centring  # noqa: E402
from research.training.proposer_task import planes  # noqa: E402
from research.training.restoration import restore  # noqa: E402
from research.training.store import Store, pyramid, similarity  # noqa: E402

WINDOW = 224, 130, 88, 0.1


@pytest.fixture
def work(tmp_path):
    """The portrait with the shipped model's points, and a photo without faces."""
    (packed := tmp_path / "packed").mkdir(), (tmp_path / "vectors").mkdir()
    photos = [pyramid(np.ascontiguousarray(rgb[..., ::-1])) for rgb in (portrait(), portrait()[270:])]
    (packed / "pixels.bin").write_bytes(b"".join(plane.tobytes() for photo in photos for plane in photo))
    np.save(packed / "shapes.npy", [[plane.shape for plane in photo] for photo in photos])
    np.savez(
        packed / "labels.npz",
        sets=["wider", "objects"],
        owners=[0],
        windows=np.float32([WINDOW]),
        points=[(faceparse.parse_image(portrait())[0].landmarks - WINDOW[:2]) / WINDOW[2]],
        rotations=np.eye(3)[None],
        trusts=[1.0],
        eyes=[(1.0, 1.0)],
        doubtful=np.zeros((0, 4)),
        **dict.fromkeys(
            ("hands", "masks", "sunglasses", "shapes", "fringes", "microphones"), np.full((1, 64, 64, 4), 255, np.uint8)
        ),
    )
    np.save(tmp_path / "mistakes.npy", [[1.0, 200, 100, 60, 0, 0]]), np.save(tmp_path / "visible.npy", np.ones((1, 68)))
    random.seed(0), np.random.seed(0), torch.manual_seed(0), torch.compiler.set_stance("force_eager")
    return tmp_path


@pytest.mark.parametrize("crop", [FULL, LIGHT])
def test_training_crops_a_window_as_parsing_does(work, crop):
    image = Store(work / "packed").crop(0, similarity(WINDOW[:2], WINDOW[2] / crop.side_px, WINDOW[3]), crop.pixels)
    parsed = crops(Picture.from_rgb(portrait()), np.float32([(*WINDOW[:3], np.degrees(WINDOW[3]))]), crop)[0][0]
    assert np.abs(evened_blocks(*planes(image)).astype(int) - parsed).mean() < 2.5


def densely(network, examples):
    network.layers["gate"] = -1
    return network((examples + 128).permute(0, 2, 3, 1).byte().contiguous().numpy())


@pytest.mark.parametrize("name", ["proposer", "light", "parts", "embedder"])
def test_a_network_gives_the_same_in_8_bits(name):
    torch.manual_seed(0)
    shape = {"light": (8, 32, 32), "embedder": (3, 96, 80)}.get(name, (8, 48, 48))
    net, examples = runs.NETWORKS[name](), torch.randint(-128, 128, (8, *shape)).float()
    for _ in range(30):  # for the batch norms' statistics
        net.shipped(examples)
    shipped = densely(quantiser.quantised(net, [examples]), examples)
    floats = net.eval().shipped(examples)[0].permute(0, 2, 3, 1).detach().numpy()
    assert np.abs(shipped - floats).mean() < 0.15 * floats.std()


@pytest.mark.parametrize("name", ["proposer", "light", "parts"])
def test_training_can_go_on_from_the_shipped_weights(work, name):
    task, net = runs.task_of(name, Store(work / "packed"), work), runs.NETWORKS[name]()
    restore(net, WEIGHTS, name, examples := runs.examples(name, task, 32))
    shipped = densely(Network.load((WEIGHTS / f"{name}.npz").read_bytes()), examples)
    restored = net.shipped(examples)[0].permute(0, 2, 3, 1).detach().numpy()
    assert np.corrcoef(shipped.ravel(), restored.ravel())[0, 1] > 0.99


def test_a_network_learns_and_its_folder_of_weights_loads(work, monkeypatch):
    monkeypatch.setitem(runs._BATCHES, "proposer", 4), monkeypatch.setattr(shipping, "calibrate", lambda *_: None)
    monkeypatch.setattr(shipping, "_GATE_SCENES", 200), monkeypatch.setattr(gate, "_STEPS", 200)
    task = runs.task_of("proposer", Store(work / "packed"), work)
    before = task.losses(runs.NETWORKS["proposer"](), 32).sum()
    runs.learn("proposer", work, 0.15, None)
    assert task.losses(runs.trained("proposer", work).train(), 32).sum() < 0.9 * before
    (work / "proposer.pt").unlink()
    runs.learn("proposer", work, 0.001, WEIGHTS)
    shipping.write_weights(work, own := shutil.copytree(WEIGHTS, work / "own"))
    assert (own / "proposer.npz").read_bytes() != (WEIGHTS / "proposer.npz").read_bytes()
    assert len(faceparse.parse_image(portrait(), overrides={"weights": own})) == 1


def test_centring_parts_the_strangers_of_a_crowded_kind_and_keeps_each_person():
    random = np.random.default_rng(0)
    kinds = random.normal(size=(4, 128)) * [[1], [0.5], [0], [0]]

    def faces(people):
        return np.float32(kinds[np.arange(len(people)) % 4] + people + 0.6 * random.normal(size=people.shape)) / 16

    last_step, people = centring(faces(random.normal(size=(2000, 128)))), random.normal(size=(200, 128))
    before = faces(people), faces(people)
    after = [centred(vectors, **last_step) for vectors in before]
    assert np.linalg.norm(after[0], axis=1) == pytest.approx(np.linalg.norm(before[0], axis=1), rel=1e-4)
    crowded, parted = (unit(a)[::4] @ unit(b)[::4].T for a, b in (before, after))
    assert np.median(crowded) > 0.35 and abs(np.median(parted)) < 0.05 and parted.diagonal().min() > 0.5
