"""Two tiny layers that tell where the proposer's last and costliest layer is worth computing."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from faceparse.picture import Bytes
from faceparse.vision.kernels.convolution import run, values
from faceparse.vision.learned.network import LAYER, Network
from faceparse.vision.learned.shapes import GATED_LOGIT

_HIDDEN = 32  # the fewest channels that a layer can have
_MISSED = 0.002  # the share of the wanted cells on which it shuts
_STEPS, _BATCH, _RATE = 4000, 2048, 0.01


def _cells(network: Network, scenes: Bytes) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the last layer's input as bytes and the proposer's logit."""
    last, head, inputs, logits = network.layers[-1], network.arrays["head"][0], [], []
    for blocks in scenes:
        given, made = run(network.program, blocks[None], np.array([last["source"], len(network.layers)]) - 1)
        inputs.append(given[0, 1:-1, 1:-1].reshape(-1, given.shape[3]))
        logits.append(values(made, last["scale"], last["zero"]).reshape(-1, made.shape[3]) @ head[:-1] + head[-1])
    return np.concatenate(inputs), np.concatenate(logits)


def _fitted(inputs: np.ndarray, scale: float, wanted: np.ndarray) -> nn.Sequential:
    net = nn.Sequential(nn.Linear(inputs.shape[1], _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1))
    optimiser, kinds = torch.optim.AdamW(net.parameters()), (np.flatnonzero(~wanted), np.flatnonzero(wanted))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, _STEPS)
    for _ in range(_STEPS):
        chosen = np.concatenate([kind[np.random.randint(len(kind), size=_BATCH // 2)] for kind in kinds])
        logits = net(torch.from_numpy(inputs[chosen]).float() * scale)[:, 0]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(wanted[chosen]).float()).backward()
        optimiser.step()
        schedule.step()
    return net.requires_grad_(False)


def _arrays(name: str, linear: nn.Module) -> dict[str, np.ndarray]:
    padding = 0, _HIDDEN - len(linear.bias)
    weights, bias = np.pad(linear.weight.numpy(), (padding, (0, 0))), np.pad(linear.bias.numpy(), padding)
    unit = (np.abs(weights).max(1) / 63).clip(1e-4)
    kernel = np.rint(weights / unit[:, None]).astype(np.int8)[:, None, None]
    return {f"{name}.kernel": kernel, f"{name}.unit": unit, f"{name}.bias": bias}


def gated(network: Network, scenes: Bytes) -> Network:
    """The proposer with a gate, which learns from its own answers on (n, rows, columns, 8) scenes."""
    inputs, logits = _cells(network, scenes)
    last, count, wanted = network.layers[-1:].copy(), len(network.layers), logits > GATED_LOGIT
    net = _fitted(inputs, scale := float(network.layers["scale"][(source := last["source"][0]) - 1]), wanted)
    faces = torch.from_numpy(inputs[wanted]).float() * scale
    net[2].bias -= net(faces).quantile(_MISSED)
    hidden_scale, last["gate"] = float(net[:2](faces).max()) / 255, count + 1
    layers = [("gate.0", source, -1, -1, 1, 0, hidden_scale, 0), ("gate.2", count, -1, -1, 1, 0, 0.05, 0)]
    arrays = network.arrays | _arrays("gate.0", net[0]) | _arrays("gate.2", net[2])
    return Network(np.concatenate([network.layers[:-1], np.array(layers, LAYER), last]), arrays)
