"""What happens to faces in real footage, done to (n, 3, side, side) batches of Y, Cb and Cr."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparse.training.store import Store, grid, inverse, moved, similarity

# How often each kind of occluder is drawn; the centre of the window it lands on and how far it strays from there; its
# least and greatest half width and half height. All are in window sides.
OCCLUDERS = {
    "hands": (0.27, 0.15, 0.33, 0.25, 0.45, 0.35, 0.6),
    "masks": (0.15, 0.24, 0.04, 0.45, 0.62, 0.26, 0.36),
    "sunglasses": (0.08, -0.29, 0.02, 0.42, 0.52, 0.12, 0.18),
    "shapes": (0.50, 0.0, 0.3, 0.12, 0.75, 0.1, 0.7),
}


class Dice:
    """One random value for each item of a batch, shaped to broadcast over `trailing` more axes."""

    def __init__(self, count: int, device: torch.device, trailing: int = 0) -> None:
        self._shape, self._device = (count,) + (1,) * trailing, device

    def uniform(self, low: float | Tensor = 0, high: float | Tensor = 1) -> Tensor:
        return torch.rand(self._shape, device=self._device) * (high - low) + low

    def normal(self, deviation: float | Tensor = 1) -> Tensor:
        return torch.randn(self._shape, device=self._device) * deviation

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def sign(self) -> Tensor:
        return self.chance(0.5) * 2.0 - 1

    def pair(self, deviation: float | Tensor) -> Tensor:
        return torch.stack([self.normal(deviation), self.normal(deviation)], -1)


class Augmenter:
    def __init__(self, store: Store) -> None:
        self._store, device = store, store.device
        kinds = [store.labels[name] for name in OCCLUDERS]
        self._cut_outs = torch.tensor(np.concatenate(kinds), device=device).permute(0, 3, 1, 2).float()
        self._cut_outs[:, :3] *= self._cut_outs[:, 3:] / 255  # so that edges blend without a fringe
        self._counts = torch.tensor([len(kind) for kind in kinds], device=device)
        self._placing = torch.tensor(list(OCCLUDERS.values()), device=device)
        order = torch.arange(8.0, device=device)
        cosines = (math.pi / 8 * order[:, None] * (order + 0.5)).cos()
        cosines = cosines / cosines.norm(dim=1, keepdim=True)
        self._dct = torch.kron(cosines, cosines)
        self._coarseness = (1 + 0.5 * (order[:, None] + order)).flatten()

    def occlude(
        self, images: Tensor, scenery: Tensor, windows: Tensor, points: Tensor, chosen: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Paste something over the (n, 4) windows of the chosen images; also say how far it covers (n, k, 2) points.

        Coordinates are pixels from the image's centre.
        """
        count, side = len(images), images.shape[-1]
        dice, wide = Dice(count, images.device), Dice(count, images.device, 3)
        kind = torch.searchsorted(self._placing[:, 0].cumsum(0), dice.uniform()).clamp(max=3)
        _, drop, stray, *limits = self._placing[kind].unbind(1)
        half_width, half_height = dice.uniform(*limits[:2]), dice.uniform(*limits[2:])
        spot = dice.pair(stray)
        spot[:, 1] += drop
        centre = moved(similarity(windows[:, :2], windows[:, 2], windows[:, 3]), spot[:, None])[:, 0]
        lean = dice.normal(0.04) + dice.normal(0.9) * ((kind == 0) | (kind == 3) & dice.chance(0.5))
        place = similarity(
            centre, half_height * windows[:, 2], windows[:, 3] + lean, half_width / half_height * dice.sign()
        )
        to_cut_out = inverse(place)
        cut_outs = self._cut_outs[
            (self._counts.cumsum(0) - self._counts)[kind]
            + (dice.uniform() * self._counts[kind]).long().minimum(self._counts[kind] - 1)
        ]
        layers = functional.grid_sample(cut_outs, torch.stack(grid(to_cut_out, side), -1), align_corners=False)
        alpha = layers[:, 3:] / 255

        kind = kind.view(-1, 1, 1, 1)
        flat = torch.cat(
            [wide.uniform(0, 255) * wide.chance(0.75), *(128 + wide.normal(22) * wide.chance(0.6) for _ in "br")], 1
        )
        fill = flat.lerp(scenery, wide.uniform(-0.6, 1.8).clamp(0, 1))
        own = layers[:, :3].clone()
        own[:, :1] *= wide.uniform(0.55, 1.35)
        centre_colour = images[:, :, side // 2 - 4 : side // 2 + 4, side // 2 - 4 : side // 2 + 4].mean(
            (2, 3), keepdim=True
        )
        own_colour = own.sum((2, 3), keepdim=True) / (alpha.sum((2, 3), keepdim=True) + 1)
        own += (centre_colour - own_colour) * alpha * wide.uniform(0.3, 1) * (kind == 0)  # a hand takes the face's skin
        paint = torch.where((kind == 3) | (kind == 1) & wide.chance(0.4), fill * alpha, own)
        images = torch.where(chosen.view(-1, 1, 1, 1), images * (1 - alpha) + paint, images)
        covered = functional.grid_sample(cut_outs[:, 3:], moved(to_cut_out, points)[:, None], align_corners=False)
        return images, covered[:, 0, 0] / 255 * chosen[:, None]

    def crowd(self, images: Tensor, points: Tensor, face_px: float, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Put the middle of another image, as a neighbour's head, in front of the face's edge. Returns as `occlude`."""
        count, side, dice = len(images), images.shape[-1], Dice(len(images), images.device)
        bearing, size = dice.uniform(-0.3, math.pi + 0.3), dice.normal(0.2).exp()
        centre = (
            torch.stack([bearing.cos(), 1.25 * bearing.sin()], 1) * (face_px * size * dice.uniform(0.65, 1))[:, None]
        )
        to_other = inverse(similarity(centre, size * side / 2, dice.normal(0.15)))
        places = torch.stack(grid(to_other, side), -1)

        def head(at: Tensor) -> Tensor:
            radius = torch.hypot(at[..., 0] / 0.56, (at[..., 1] + 0.15) / 0.72) * side / 2 / face_px
            return ((1 - radius) * 25).clamp(0, 1)

        others = functional.grid_sample(images.roll(1, 0), places, padding_mode="border", align_corners=False)
        images = images.lerp(others, head(places)[:, None] * chosen.view(count, 1, 1, 1))
        return images, head(moved(to_other, points)) * chosen[:, None]

    def degrade(self, images: Tensor, blur_px: float) -> Tensor:
        """Movement, light, colour, noise and compression, then the networks' 2x2 blocks of luma and colour."""
        wide = Dice(len(images), images.device, 3)
        gain = wide.normal(0.15).exp() * torch.where(wide.chance(0.17), wide.uniform(-2.4, -0.3).exp(), 1)
        luma = _relit(_smeared(images[:, :1], blur_px), gain, wide)
        luma = luma + torch.randn_like(luma) * wide.uniform(-4, 6).relu() * gain.sqrt()
        luma = torch.where(wide.chance(0.25), self._compressed(luma, wide.uniform(2, 16) * gain.sqrt()), luma)
        luma = functional.pixel_unshuffle(luma.clamp(0, 255).round() - 128, 2)
        colour = _recoloured(functional.avg_pool2d(images[:, 1:], 2) - 128, gain, wide).clamp(-128, 127).round()
        return torch.cat([luma, colour, torch.zeros_like(colour)], 1)

    def _compressed(self, luma: Tensor, strength: Tensor) -> Tensor:
        tiles = functional.pixel_unshuffle(luma, 8).permute(0, 2, 3, 1) @ self._dct.T
        step = self._coarseness * strength
        return functional.pixel_shuffle((((tiles / step).round() * step) @ self._dct).permute(0, 3, 1, 2), 8)


def defocused(images: Tensor, chosen: Tensor, size: int) -> Tensor:
    blurred = functional.avg_pool2d(images, (1, size), 1, (0, size // 2), count_include_pad=False)
    blurred = functional.avg_pool2d(blurred, (size, 1), 1, (size // 2, 0), count_include_pad=False)
    return torch.where(chosen.view(-1, 1, 1, 1), blurred, images)


def _smeared(luma: Tensor, blur_px: float) -> Tensor:
    side, dice = luma.shape[-1], Dice(len(luma), luma.device)
    ramp = (torch.arange(side, device=luma.device) + 0.5) * 2 / side - 1
    still = torch.stack(torch.meshgrid(ramp, ramp, indexing="xy"), -1)
    smear = (dice.pair(blur_px * 2 / side) * dice.chance(0.2)[:, None])[:, None, None]
    total = luma.clone()
    for share in (-1, -0.5, 0.5, 1):
        total += functional.grid_sample(luma, still + share * smear, padding_mode="border", align_corners=False)
    return total / 5


def _relit(luma: Tensor, gain: Tensor, wide: Dice) -> Tensor:
    shading = torch.randn(len(luma), 1, 4, 4, device=luma.device) * wide.uniform(-0.25, 0.45).relu()
    shading = functional.interpolate(shading, size=luma.shape[-1], mode="bilinear").exp()
    luma = 255 * gain * (luma.clamp(min=0) / 255) ** wide.normal(0.28).exp() * shading
    haze = wide.uniform(-1.2, 0.5).relu()  # which also stands for video's narrower range
    return luma.lerp(wide.uniform(60, 230) * gain.clamp(max=1), haze) + wide.uniform(0, 18) * (gain < 0.6)


def _recoloured(colour: Tensor, gain: Tensor, wide: Dice) -> Tensor:
    hue = wide.normal(0.15) + wide.normal(1) * wide.chance(0.06)
    colour = colour * hue.cos() + torch.cat([-colour[:, 1:], colour[:, :1]], 1) * hue.sin()
    cast = torch.randn_like(colour[..., :1, :1]) * (wide.uniform(-4, 7).relu() + 18 * wide.chance(0.05))
    return (colour * wide.normal(0.25).exp() * ~wide.chance(0.14) + cast) * gain
