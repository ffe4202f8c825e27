"""Take a shipped 8-bit network back into torch, so that training can go on from it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from faceparse.vision.learned.network import Network
from research.training.networks import EightBitNet

_ROW_NORM = 1.5  # where the optimiser's decay and steps balance


@torch.no_grad()
def restore(net: EightBitNet, weights: Path, name: str, examples: Tensor) -> None:
    """Exporting folded each batch norm into its convolution. This parts them again, by the statistics of `examples`."""
    modules, hooks = dict(net.eval().named_modules()), []
    network = Network.load((weights / f"{name}.npz").read_bytes())
    for path in modules.keys() & set(network.layers["name"].tolist()):
        kernel, unit, bias = (network.arrays[f"{path}.{part}"] for part in ("kernel", "unit", "bias"))
        kernel = kernel.transpose(0, 3, 1, 2) * unit[:, None, None, None]
        convolution, norm = modules[path], modules[f"{path[:-1]}1"]
        gain = torch.tensor(kernel).flatten(1).norm(dim=1).clamp(min=1e-9) / _ROW_NORM
        convolution.weight.copy_(torch.tensor(kernel) / gain[:, None, None, None])

        def calibrate(norm: nn.Module, inputs: tuple[Tensor], gain: Tensor = gain, bias: np.ndarray = bias) -> None:
            norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
            norm.weight.copy_(gain * (norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(gain * norm.running_mean + torch.tensor(bias))

        hooks.append(norm.register_forward_pre_hook(calibrate))
    net.shipped(examples)
    for hook in hooks:
        hook.remove()
    for part, layer in net.named_children():
        if isinstance(layer, nn.Linear):
            head = torch.tensor(network.arrays[part])
            layer.weight.copy_(head[:, :-1])
            layer.bias.copy_(head[:, -1])
