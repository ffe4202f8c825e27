"""The training loop, for a given number of minutes of processor time."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WARM_UP, PLATEAU = 0.02, 0.2  # shares of the time


def _orthogonal(matrix: Tensor) -> Tensor:
    """Nearly the closest matrix whose singular values are all 1, by Newton-Schulz steps."""
    x = (matrix / (matrix.norm() + 1e-9)).bfloat16()
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class _Optimiser:
    """Muon for the convolutions, whose kernels torch's own does not take, and AdamW for the rest."""

    def __init__(self, net: nn.Module) -> None:
        hidden = (module[0] for module in net.modules() if isinstance(module, nn.Sequential))
        self._kernels = [module.weight for module in hidden if isinstance(module, nn.Conv1d | nn.Conv2d)]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        rest = [p for p in net.parameters() if all(p is not kernel for kernel in self._kernels)]
        self._adam = torch.optim.AdamW(rest, 0.0, (0.9, 0.98), weight_decay=0.003, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate / 2
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 0.07)
            change = _orthogonal(kernel.grad.lerp(momentum, 0.93).flatten(1)).view(kernel.shape)
            kernel.mul_(1 - 0.1 * rate).sub_(change, alpha=3 * rate)


def load(net: nn.Module, checkpoint: Path) -> float:
    """Returns the share of its run that the checkpoint had done."""
    saved = torch.load(checkpoint, map_location="cpu")
    net.load_state_dict(saved["net"])
    return float(saved["done"])


def train(net: nn.Module, losses: Callable[[], Tensor], minutes: float, checkpoint: Path, rate: float) -> None:
    """Minimise the sum of `losses()`. It saves every two minutes, and a stopped run goes on from there."""
    done = load(net, checkpoint) if checkpoint.exists() else 0.0
    net.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser, recent = _Optimiser(net), []
    saved = start = time.process_time()
    start -= done * 60 * minutes
    while done < 1:
        net.zero_grad()
        terms = losses()
        terms.sum().backward()
        optimiser.step(rate * min(done / WARM_UP, 1, (1 - done) / (1 - PLATEAU)))
        recent.append(terms.detach().cpu())
        done = (time.process_time() - start) / (60 * minutes)
        if done >= 1 or time.process_time() - saved > 120:
            print(f"{checkpoint.stem} {done:.0%}, {len(recent)} steps:", np.mean(recent, 0).round(4), flush=True)
            torch.save({"net": net.state_dict(), "done": done}, unfinished := checkpoint.with_suffix(".partial"))
            unfinished.replace(checkpoint)
            saved, recent = time.process_time(), []
    net.eval()


def tensors(rows: list[tuple[np.ndarray | float, ...]]) -> list[Tensor]:
    """A batch from its samples. The first of each is a picture with its channels last."""
    pictures, *others = (torch.from_numpy(np.array(column)).to(DEVICE) for column in zip(*rows, strict=True))
    return [pictures.permute(0, 3, 1, 2).float(), *(column.float() for column in others)]


def forward(net: nn.Module, pictures: Tensor) -> Tensor:
    with torch.autocast(DEVICE.type, torch.bfloat16):
        return net(pictures)
