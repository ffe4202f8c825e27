"""The training loop, for a given number of minutes on whatever device the network is on."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

WARM_UP, PLATEAU = 0.02, 0.25  # shares of the time


def _orthogonal(matrix: Tensor) -> Tensor:
    """Nearly the closest matrix whose singular values are all 1, by Newton-Schulz steps."""
    x = (matrix / (matrix.norm() + 1e-9)).to(torch.bfloat16 if matrix.is_cuda else torch.float32)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class _Optimiser:
    """Muon for the convolutions, whose kernels torch's own does not take, and AdamW for the rest."""

    def __init__(self, net: nn.Module) -> None:
        hidden = (module[0] for module in net.modules() if isinstance(module, nn.Sequential))
        self._kernels = [module.weight for module in hidden if isinstance(module, nn.Conv2d)]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        self.rate = torch.zeros((), device=self._kernels[0].device)
        rest = [p for p in net.parameters() if all(p is not kernel for kernel in self._kernels)]
        self._adam = torch.optim.AdamW(rest, self.rate, (0.9, 0.98), weight_decay=0.003, capturable=self.rate.is_cuda)

    @torch.no_grad()
    def step(self) -> None:
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 0.07)
            change = _orthogonal(kernel.grad.lerp(momentum, 0.93).flatten(1)).view(kernel.shape)
            kernel -= self.rate * (3 * change + 0.1 * kernel)


def train(net: nn.Module, losses: Callable[[], Tensor], minutes: float, checkpoint: Path, rate: float = 4e-3) -> None:
    """Minimise the sum of `losses()`, from the checkpoint if there is one, saving to it every minute."""
    if checkpoint.exists():
        net.load_state_dict(torch.load(checkpoint, map_location="cpu"))
    net.train()
    optimiser = _Optimiser(net)

    def step() -> Tensor:
        net.zero_grad()
        terms = losses()
        terms.sum().backward()
        optimiser.step()
        return terms.detach()

    run = _recorded(step) if optimiser.rate.is_cuda else step
    start, steps, reported, recent = time.monotonic(), 0, 0, []
    while (done := (time.monotonic() - start) / (60 * minutes)) < 1:
        optimiser.rate.fill_(rate * min(done / WARM_UP, 1, (1 - done) / (1 - PLATEAU)))
        recent.append(run().cpu())
        steps += 1
        if done * minutes * 3 > reported + 1:
            reported += 1
            print(
                f"{checkpoint.stem} {done:4.0%} step {steps}", torch.stack(recent).mean(0).numpy().round(4), flush=True
            )
            recent.clear()
            if reported % 3 == 0:
                torch.save(net.state_dict(), checkpoint)
    torch.save(net.state_dict(), checkpoint)
    net.eval()


def _recorded(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """The step as a CUDA graph: networks this small would otherwise leave the GPU waiting for Python."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        terms = step()

    def replay() -> Tensor:
        graph.replay()
        return terms

    return replay


def forward(net: nn.Module, blocks: Tensor) -> Tensor:
    with torch.autocast(blocks.device.type, torch.bfloat16, enabled=blocks.is_cuda, cache_enabled=False):
        return net(blocks.contiguous(memory_format=torch.channels_last))
