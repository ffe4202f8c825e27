"""Take a shipped 8-bit network back into torch, so that training can go on from it."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from research.training.networks import EmbedderNet, LightNet, PartsNet, ProposerNet

_ROW_NORM = 1.5  # where the optimiser's decay and steps balance


def _folded_convolutions(path: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Kernels and biases by the name of their torch module, which the exporter leaves in each node's name."""
    graph, found = onnx.load(path).graph, {}
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "QLinearConv":
            input_scale, kernel, scale, bias = (values[node.input[at]] for at in (1, 3, 4, 8))
            scopes = node.name.split("/")[1:]
            name = ".".join(scope for scope, inner in pairwise(scopes) if not inner.startswith(f"{scope}."))
            found[name.removeprefix("net.")] = kernel * scale[:, None, None, None], bias * scale * input_scale
    return found


@torch.no_grad()
def restore(net: ProposerNet | PartsNet | LightNet | EmbedderNet, weights: Path, name: str, examples: Tensor) -> None:
    """Exporting folded each batch norm into its convolution. This parts them again, by the statistics of `examples`."""
    modules, hooks = dict(net.eval().named_modules()), []
    for path, (kernel, bias) in _folded_convolutions(weights / f"{name}.onnx").items():
        convolution, norm = modules[path], modules[f"{path[:-1]}1"]
        gain = torch.tensor(kernel).flatten(1).norm(dim=1).clamp(min=1e-9) / _ROW_NORM
        convolution.weight.copy_(torch.tensor(kernel) / gain[:, None, None, None])

        def calibrate(norm: nn.Module, inputs: tuple[Tensor], gain: Tensor = gain, bias: np.ndarray = bias) -> None:
            norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
            norm.weight.copy_(gain * (norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(gain * norm.running_mean + torch.tensor(bias))

        hooks.append(norm.register_forward_pre_hook(calibrate))
    net(examples)
    for hook in hooks:
        hook.remove()
    with np.load(weights / "heads.npz") as heads:
        for part, layer in net.named_children():
            if isinstance(layer, nn.Linear):
                head = torch.tensor(heads[f"{name}.{part}"])
                layer.weight.copy_(head[:, :-1])
                layer.bias.copy_(head[:, -1])
