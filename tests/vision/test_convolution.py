"""The 8-bit kernel against plain integer arithmetic, on each kind of processor that this one can stand in for."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from faceparse.vision.kernels.convolution import INPUT_ZERO, run
from faceparse.vision.kernels.simd import FEATURES
from faceparse.vision.learned.network import LAYER, Network


def made_up(random, depth, *layers):
    """Each layer is a source and either an addend, or channels, kernel size, stride, margin and gate."""
    rows, arrays, depths = [], {}, [depth]
    for n, (source, *rest) in enumerate(layers):
        if len(rest) == 1:
            rows.append(("sum", source, rest[0], -1, 1, 0, 1.7, random.integers(100)))
            depths.append(depths[source])
            continue
        channels, size, stride, margin, gate = rest
        rows.append((str(n), source, -1, gate, stride, margin, 1.1, random.choice((0, 0, 90))))
        kernel = arrays[f"{n}.kernel"] = random.integers(-64, 65, (channels, *size, depths[source]), np.int8)
        unit = arrays[f"{n}.unit"] = random.uniform(0.5, 2, channels).astype(np.float32) / 40 / kernel[0].size ** 0.5
        arrays[f"{n}.bias"] = random.integers(-3000, 3000, channels) * unit * (1.1 if source else 1)
        depths.append(channels)
    return Network(np.array(rows, LAYER), arrays)


def plainly(network, index, maps):
    """A layer's bytes before they are rounded."""
    layer = network.layers[index]
    scales, zeros = np.r_[1, network.layers["scale"]], np.r_[INPUT_ZERO, network.layers["zero"]]
    source, addend = (
        (maps[at] - zeros[at].astype(float)) * scales[at] for at in (layer["source"], layer["addend"] % (index + 1))
    )
    if layer["addend"] >= 0:
        times = 1 if addend.shape == source.shape else 2
        made = source + addend.repeat(times, 1).repeat(times, 2)[:, : source.shape[1], : source.shape[2]]
    else:
        kernel, unit, bias = (network.arrays[f"{index}.{part}"] for part in ("kernel", "unit", "bias"))
        margin, stride = layer["margin"], layer["stride"]
        source = np.pad(source, [(0, 0), *[(margin, margin)] * 2, (0, 0)]) if margin >= 0 else source[:, 1:-1, 1:-1]
        windows = sliding_window_view(source, kernel.shape[1:3], (1, 2))[:, ::stride, ::stride]
        made = np.einsum("nyxcij,oijc->nyxo", windows, kernel) * unit + bias
    return (made / layer["scale"] + layer["zero"]).clip(0, 255)


def check(network, pixels):
    maps = [pixels, *(each[:, 1:-1, 1:-1] for each in run(network.program, pixels, np.arange(len(network.layers))))]
    for index, gate in enumerate(network.layers["gate"]):
        wanted = plainly(network, index, maps)
        counts = maps[gate][..., 0] > 0 if gate >= 0 else np.ones(wanted.shape[:3], bool)
        assert wanted.shape == maps[index + 1].shape and wanted.std() > 5
        assert np.abs(maps[index + 1] - wanted)[counts].max(initial=0) < 0.52


@pytest.mark.parametrize("seed", range(12))
def test_each_layer_equals_plain_arithmetic(seed):
    random = np.random.default_rng(seed)
    fine, coarse = random.choice((32, 48, 64, 96, 128), 2)
    network = made_up(
        random, 8,
        (0, fine, (3, 3), 2, 1, -1), (1, coarse, (3, 3), 2, 1, -1), (2, fine, (1, 1), 1, 0, -1), (1, 3),
        (4, fine, (3, 3), 1, 1, -1), (4, 5), (6, 32, (1, 1), 1, 0, -1), (6, 64, (3, 3), 1, 1, 7),
    )  # fmt: skip
    check(network, random.integers(0, 256, (random.integers(1, 4), *random.integers(1, 24, 2), 8), np.uint8))


def test_unpadded_and_trimmed_layers_on_extreme_pixels():
    random = np.random.default_rng(0)
    network = made_up(random, 3, (0, 64, (4, 4), 4, 0, -1), (1, 48, (3, 3), 1, -1, -1), (2, 192, (3, 2), 1, 0, -1))
    network.arrays["0.kernel"][:8], network.arrays["0.kernel"][8:16] = 64, -64
    check(network, random.choice(np.uint8([0, 255]), (2, 28, 24, 3)))


@pytest.mark.parametrize("features", ["+avx2,+fma,+avx512f,+avx512bw", "+avx2,+fma,+avxvnni", "+avx2,+fma", "+sse2"])
def test_other_processors_agree(features):
    if platform.machine() != "x86_64" or not set(features.split(",")) <= set(FEATURES.split(",")):
        pytest.skip("this processor cannot stand in for that one")
    code = "from tests.vision.test_convolution import *; test_each_layer_equals_plain_arithmetic(0)"
    code += "; test_unpadded_and_trimmed_layers_on_extreme_pixels()"
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize("fault", ["kernel of 8 bits", "kernel of another depth", "later source", "wide margin"])
def test_a_network_that_the_kernel_would_misread_is_refused(fault):
    network = made_up(np.random.default_rng(0), 8, (0, 32, (3, 3), 1, 1, -1), (1, 32, (3, 3), 1, 1, -1))
    if fault == "kernel of 8 bits":
        network.arrays["1.kernel"][0] = 100
    elif fault == "kernel of another depth":
        network.arrays["1.kernel"] = np.zeros((32, 3, 3, 64), np.int8)
    else:
        network.layers["source" if fault == "later source" else "margin"][1] = 2
    with pytest.raises(ValueError, match="layer 1"):
        network(np.zeros((1, 8, 8, 8), np.uint8))
