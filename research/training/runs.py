"""Step 3: train one network. Each run is one thread, so several can share a machine."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from faceparse.vision.embedder import SEEN
from faceparse.vision.learned.shapes import FULL, LIGHT
from research.training.embedder_task import EmbedderTask
from research.training.networks import EmbedderNet, LightNet, PartsNet, ProposerNet, ShotsNet
from research.training.optimiser import DEVICE, load, tensors, train
from research.training.parts_task import PartsTask
from research.training.proposer_task import ProposerTask
from research.training.real_covers import visible_points
from research.training.restoration import restore
from research.training.shots_task import ShotsTask
from research.training.store import Store

Net = ProposerNet | PartsNet | LightNet | EmbedderNet | ShotsNet
Task = ProposerTask | PartsTask | EmbedderTask | ShotsTask
NETWORKS: dict[str, type[Net]] = {
    "proposer": ProposerNet,
    "parts": PartsNet,
    "light": LightNet,
    "embedder": EmbedderNet,
    "shots": ShotsNet,
}
_BATCHES = {"proposer": 32, "parts": 96, "light": 128, "embedder": 128, "shots": 24}
_FRESH_RATE, _GOING_ON_RATE = 2.5e-3, 5e-4


def task_of(name: str, store: Store, work: Path) -> Task:
    if name == "proposer":
        return ProposerTask(store)
    if name == "embedder":
        return EmbedderTask(store, work / "vectors")
    if name == "shots":
        return ShotsTask(store, work)
    crop = FULL if name == "parts" else LIGHT
    return PartsTask(store, crop, np.load(work / "mistakes.npy"), np.load(work / "visible.npy"))


def examples(name: str, task: Task, count: int) -> torch.Tensor:
    """A batch of what the network's `shipped` part takes."""
    assert not isinstance(task, ShotsTask), "the shot network learns in minutes, and always from scratch"
    pictures = tensors([task.sample()[:1] for _ in range(count)])[0].cpu()
    return (pictures[..., *SEEN] if name == "embedder" else pictures) - 128


def trained(name: str, work: Path) -> Net:
    load(net := NETWORKS[name](), work / f"{name}.pt")
    return net.eval()


def learn(name: str, work: Path, minutes: float, start: Path | None, rate: float | None = None) -> None:
    """Write `work/NAME.pt`, going on from the weights in the folder `start` if there is one."""
    task, net = task_of(name, Store(work / "packed"), work), NETWORKS[name]()
    if start:
        restore(net, start, name, examples(name, task, 256))
        if isinstance(task, EmbedderTask) and isinstance(net, EmbedderNet):
            task.align(net)
    losses = partial(task.losses, net, _BATCHES[name])  # type: ignore[arg-type]
    train(net, losses, minutes, work / f"{name}.pt", rate or (_GOING_ON_RATE if start else _FRESH_RATE))


def mine(work: Path, weights: Path, batches: int) -> None:
    """Write what the parts networks need beside the labels: the proposer's false windows, and what covers each face."""
    store = Store(work / "packed")
    if not (work / "visible.npy").exists():
        blank = PartsTask(store, FULL, np.ones((1, 6)), np.ones((len(store.owners), 68)))
        restore(parts := PartsNet(), weights, "parts", examples("parts", blank, 256))
        np.save(work / "visible.npy", visible_points(store, parts.to(DEVICE)))
    proposer = trained("proposer", work).to(DEVICE)
    np.save(work / "mistakes.npy", ProposerTask(store).mistakes(proposer, batches))  # type: ignore[arg-type]
