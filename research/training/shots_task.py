"""What the shot network learns from."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.vision.shots import features
from research.training.networks import ShotsNet
from research.training.optimiser import DEVICE
from research.training.store import Store
from research.training.transitions import film, shot_bank

_SHOTS, _FILMS, _FRAMES = 6000, 36_000, 256


class ShotsTask:
    def __init__(self, store: Store, work: Path) -> None:
        """Films take longer to make than to learn from, so they are made once and kept."""
        if not (bank := work / "shot-bank.npy").exists():
            np.save(bank, shot_bank(store, _SHOTS))
        if not (films := work / "films.npy").exists():
            shots = np.load(bank)
            made = (film(shots, _FRAMES) for _ in range(_FILMS))
            np.save(films, [np.r_[targets, features(thumbnails).T].astype(np.float16) for thumbnails, targets in made])
        self._films = torch.from_numpy(np.load(films))

    def losses(self, net: ShotsNet, count: int) -> Tensor:
        films = self._films[torch.randint(len(self._films), (count,))].to(DEVICE).float()
        targets, given = films[:, :3], films[:, 3:]
        entropy = functional.binary_cross_entropy_with_logits(
            net(given + 0.02 * torch.randn_like(given)), targets, reduction="none"
        )
        return entropy.mean((0, 2)) * torch.tensor([8.0, 3.0, 1.0]).to(entropy)
