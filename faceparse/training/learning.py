"""Step 3: train the proposer, collect its mistakes, and train the parts network on faces and on those."""

from functools import partial
from pathlib import Path

import torch

from faceparse.training.networks import PartsNet, ProposerNet
from faceparse.training.optimising import train
from faceparse.training.parts_task import PartsTask
from faceparse.training.proposer_task import ProposerTask
from faceparse.training.store import Store


def learn(packed: Path, checkpoints: Path, proposer_minutes: float, parts_minutes: float) -> None:
    """Write `proposer.pt`, `mistakes.pt` and `parts.pt`, going on from any that exist. 0 minutes skips a network."""
    checkpoints.mkdir(exist_ok=True)
    on_gpu = torch.cuda.is_available()
    store = Store(packed, torch.device("cuda" if on_gpu else "cpu"))
    if proposer_minutes:
        proposer, scenes, count = ProposerNet().to(store.device), ProposerTask(store), 192 if on_gpu else 12
        train(proposer, partial(scenes.losses, proposer, count), proposer_minutes, checkpoints / "proposer.pt")
        found = scenes.mistakes(proposer, round(proposer_minutes * (350 if on_gpu else 100)), count)
        torch.save(found[found[:, 5].argsort(descending=True)[:300_000]].cpu(), checkpoints / "mistakes.pt")
    if parts_minutes:
        parts, crops = PartsNet().to(store.device), PartsTask(store, torch.load(checkpoints / "mistakes.pt"))
        train(parts, partial(crops.losses, parts, 768 if on_gpu else 48), parts_minutes, checkpoints / "parts.pt")
