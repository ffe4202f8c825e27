"""Made-up footage for the shot network: photos under a moving camera and moving things, and the changes between them.

Everything is in thumbnails, as (frames, 3, side, side) floats of Y, Cb and Cr.
"""

import math
from random import choice, choices, gauss, randint, randrange, uniform

import cv2
import numpy as np

from faceparse.vision.frames import COLOUR_PX, THUMBNAIL_PX
from research.training.degradation import chance, sign, smooth_noise
from research.training.store import Store, from_corner, inverse, shared_out, similarity, warped

SIDE, SHOT_FRAMES = THUMBNAIL_PX, 110
_RENDERED_PX = 72
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2)
_SETS: dict[str, float] = {
    "wider": 45,
    "caltech": 10,
    "masks-web": 5,
    "objects": 10,
    "houses": 6,
    "backgrounds": 12,
    "sports": 6,
    "helen": 6,
}


def _log_uniform(low: float, high: float) -> float:
    return math.exp(uniform(math.log(low), math.log(high)))


def _wander(count: int, frames: float) -> np.ndarray:
    """Smooth noise with a deviation of about 1, which turns every so many frames."""
    knots = np.random.normal(size=(1, int(count / frames) + 3))
    return cv2.resize(knots, (int(knots.shape[1] * frames) + 1, 1), interpolation=cv2.INTER_CUBIC)[0, :count]


def _path(speed: float, jitter: float) -> np.ndarray:
    """(frames, 4): x and y in frame widths, log zoom and turn."""
    rates = [_wander(SHOT_FRAMES, _log_uniform(4, 80)) * speed * share * chance(0.75) for share in (1, 0.5, 0.7, 0.3)]
    if speed and chance(0.3):  # a pan, a tilt or a zoom that sets in and ends
        time, start = np.arange(SHOT_FRAMES), randrange(SHOT_FRAMES)
        lasting = np.minimum(time - start, start + (length := _log_uniform(6, 60)) - time) / _log_uniform(0.5, 8)
        rates[choice((0, 0, 1, 2, 2))] += lasting.clip(0, 1) * sign() * min(_log_uniform(0.3, 1.5) / length, 0.1)
    shake = [_wander(SHOT_FRAMES, uniform(1, 5)) * jitter for _ in range(4)]
    path = (np.cumsum(rates, 1) + shake).T
    return path - path[randrange(SHOT_FRAMES)]


def shot_bank(store: Store, count: int) -> np.ndarray:
    """(count, frames, 3, side, side) bytes. Each two neighbours show one scene, from different places."""
    photo, shots = shared_out(store.sets, np.ones(len(store.sets)), _SETS), []

    def plate(number: int) -> np.ndarray:
        size = store.sizes[number]
        return store.crop(number, similarity(size / 2, size.min() / 256, 0, sign() * size[0] / size.min()), 256)

    for number in range(count):
        if number % 2 == 0:
            ground, things, busy = plate(photo()), [plate(photo()) for _ in range(4)], _log_uniform(0.03, 1)
        speed, zoom = 0.04 * busy * _log_uniform(0.1, 2) * chance(0.75), _log_uniform(0.2, 1)
        camera, start = _path(speed, 0.006 * busy * chance(0.4)), 128 + np.random.uniform(-1, 1, 2) * 128 * (1 - zoom)
        ground_now = cv2.GaussianBlur(ground, (0, 0), uniform(1, 4)) if chance(0.3) else ground
        actors = []
        for thing in things[: choice((0, 1, 1, 1, 2, 3, 4))]:
            radius = np.hypot(*np.mgrid[-1:1:256j, -1:1:256j]) + 0.15 * smooth_noise(5, 256, 256)
            layer = np.dstack([cv2.GaussianBlur(thing, (0, 0), uniform(0.5, 4)), (radius < 0.75) * np.uint8(255)])
            path = _path(0.05 * busy * _log_uniform(0.2, 2), 0.02 * busy) + np.array(
                [gauss(0, 0.25), gauss(0.1, 0.15), 0, 0]
            )
            actors.append((layer, path, _log_uniform(0.25, 1.5), uniform(0.4, 1)))
        frames, shrinking = [], cv2.INTER_LINEAR if chance(0.25) else cv2.INTER_AREA  # fine detail aliases
        for t, (x, y, closer, turn) in enumerate(camera.clip((-9, -9, -1.2, -9), (9, 9, 0.8, 9)).tolist()):
            view = similarity(start + np.array([x, y]) * 256 * zoom, 256 * zoom * math.exp(closer) / _RENDERED_PX, turn)
            image = warped(ground_now, from_corner(view, _RENDERED_PX), _RENDERED_PX, cv2.BORDER_REFLECT)
            for layer, path, size, narrow in actors:
                place = similarity(
                    path[t, :2] * _RENDERED_PX,
                    size * math.exp(path[t, 2] - closer) * _RENDERED_PX / 256,
                    3 * path[t, 3],
                    narrow,
                )
                seen = warped(layer, from_corner(inverse(place) + np.array([0, 0, 128]), _RENDERED_PX), _RENDERED_PX)
                image = cv2.copyTo(cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB), seen[..., 3] // 128, image)
            frames.append(cv2.resize(image, (SIDE, SIDE), interpolation=shrinking))
        shots.append(np.array(frames).transpose(0, 3, 1, 2))
    return np.array(shots)


def _flat(luma: float) -> np.ndarray:
    return np.array([luma, 128, 128], np.float32).reshape(1, 3, 1, 1)


def _region(softness: float = 1) -> np.ndarray:
    """A soft patch of the picture, or all of it."""
    if chance(0.45):
        return np.ones((SIDE, SIDE), np.float32)
    return (0.5 + smooth_noise(randint(2, 5), SIDE, SIDE) / softness).clip(0, 1)


def _window(least: float, most: float) -> tuple[slice, slice]:
    rows, columns = (round(SIDE * uniform(least, most)) for _ in range(2))
    top, left = randint(0, SIDE - rows), randint(0, SIDE - columns)
    return slice(top, top + rows), slice(left, left + columns)


def _with_events(shot: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Flashes, strobes, lights that dim, stage lights and captions: none of them is a change of shot."""
    count, black = len(shot), _flat(0)
    time, gain, glare = np.arange(count), np.ones(count), np.zeros(count)
    if chance(0.12):
        for at in np.random.randint(count, size=choice((1, 1, 2, 5))):
            glare += uniform(0.3, 1.3) * (time >= at) * np.exp(-((abs(time - at) / uniform(0.5, 3)) ** choice((1, 6))))
    if chance(0.05):
        period, at = randint(2, 8), randrange(count)
        strobe = (time % period < randint(1, period - 1)) & (abs(time - at) < randint(8, 60))
        glare, gain = (
            (glare + strobe * uniform(0.3, 1.1), gain) if chance(0.5) else (glare, 1 - strobe * uniform(0.4, 0.97))
        )
    if chance(0.3):
        ramp = ((time - randrange(count)) / _log_uniform(2, 50)).clip(0, 1)
        ramp, way = ramp if chance(0.5) else 1 - ramp, choice(("gain", "gain", "offset", "gamma", "exposure"))
        luma, level = shot[:, 0], ramp[:, None, None]
        if way == "gain":
            gain = gain * (1 - ramp * uniform(0.2, 0.82))
        elif way == "offset":
            shot[:, 0] = (luma - level * uniform(0.3, 1) * np.percentile(luma, 60)).clip(0)
        elif way == "gamma":
            shot[:, 0] = 255 * (luma / 255) ** (1 + level * uniform(-0.55, 1.5))
        else:
            shot[:, 0] = (luma * (1 + level * uniform(0.2, 1) * min(230 / (luma.mean() + 1) - 1, 3))).clip(0, 255)
    if chance(0.25):  # leaves, water, crowds and lights: the detail turns over while the layout stays
        knots = np.random.normal(size=(int(count / _log_uniform(3, 40)) + 2, SIDE * SIDE)).astype(np.float32)
        detail = cv2.resize(knots, (SIDE * SIDE, count), interpolation=cv2.INTER_CUBIC).reshape(count, SIDE, SIDE)
        shot[:, 0] += detail * _region() * uniform(0.1, 0.6) * shot[:, 0].std()
    if (gain != 1).any() or glare.any():
        where, gain, glare = _region(), gain[:, None, None, None], glare[:, None, None, None]
        shot = black + (shot - black) * (1 + (gain - 1 + glare * uniform(0, 2)) * where)
        shot += (_flat(255) - shot) * (glare * where * uniform(0, 1)).clip(0, 1)
    for _ in range(randint(1, 3) * chance(0.12)):
        level = _wander(count, _log_uniform(1, 12)).clip(0, 1.5)[:, None, None, None]
        shot = shot + level * _region(0.6) * np.array([uniform(10, 70), gauss(0, 18), gauss(0, 18)]).reshape(3, 1, 1)
    if chance(0.15):
        rows, columns = (
            _window(0.12, 0.4)
            if chance(0.4)
            else (slice(SIDE - randint(4, 8), SIDE - randint(0, 2)), slice(randint(0, 3), SIDE))
        )
        paint = _flat(choice((0, 255, uniform(0, 255)))) if chance(0.6) else choice(bank)[:1, :, rows, columns]
        shown = ((time - randrange(count)) * sign() / choice((0.1, 0.1, 5, 12))).clip(0, uniform(0.7, 1))
        shot[..., rows, columns] += (paint - shot[..., rows, columns]) * shown[:, None, None, None]
    return shot.clip(0, 255).astype(np.float32)


def _transition(a: np.ndarray, b: np.ndarray, kind: str) -> np.ndarray:
    share = ((np.arange(len(a)) + 1) / (len(a) + 1)).astype(np.float32)[:, None, None, None]
    share = share * share * (3 - 2 * share) if chance(0.25) else share
    if kind == "dissolve":
        return a + (b - a) * share
    if kind == "dip":
        ground, middle, hold = _flat(0 if chance(0.65) else 255), uniform(0.15, 0.85), uniform(0, 0.3) * chance(0.5)
        showing = np.maximum(1 - share / (middle * (1 - hold)), 1 - (1 - share) / ((1 - middle) * (1 - hold))).clip(
            0, 1
        )
        return ground + (np.where(share < middle, a, b) - ground) * showing
    if kind == "slide":
        axis, way, pushing = choice((2, 3, 3)), sign(), chance(0.7)
        pairs = np.concatenate([np.flip(each, axis) if way < 0 else each for each in (a, b)], axis)
        frames = np.array(
            [
                pair.take(np.arange(SIDE) + round(SIDE * at), axis - 1)
                for pair, at in zip(pairs, share.ravel().tolist(), strict=True)
            ]
        )
        frames = np.flip(frames, axis) if way < 0 else frames
        return frames if pushing else np.where((_X if axis == 3 else _Y) * way > 1 - 2 * share, frames, a)
    order = (
        choice(
            (
                _X,
                _X,
                _Y,
                _X + _Y,
                _X - _Y,
                np.hypot(_X, _Y),
                np.hypot(_X, _Y),
                abs(_X),
                np.arctan2(_X, _Y),
                np.maximum(abs(_X), abs(_Y)),
            )
        )
        * sign()
    )
    softness = _log_uniform(0.04, 0.6)
    return a + (b - a) * ((share * (1 + softness) - (order - order.min()) / np.ptp(order)) / softness).clip(0, 1)


def film(bank: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Thumbnails as the tracker makes them, and the network's (3, count) targets."""
    frames, targets, scene = np.zeros((0, 3, SIDE, SIDE), np.float32), np.zeros((3, count + 500), np.float32), 0
    cuts_only, quick, behind = chance(0.3), chance(0.25), 0
    while len(frames) < count + 70:
        scene = scene ^ 1 if chance(0.3) else randrange(len(bank))
        kind = "cut" if cuts_only else choices(("cut", "dissolve", "dip", "wipe", "slide"), (55, 38, 13, 12, 7))[0]
        length = (
            0 if kind == "cut" else min(round(_log_uniform(4, 70 if kind == "dissolve" else 40)), len(frames) - behind)
        )
        wanted = length + round(_log_uniform(2, 40) if quick else _log_uniform(20, 240))
        places = (np.arange(wanted) * choice((1, 1, 1, 0.5, 0.8)) + randrange(2 * SHOT_FRAMES)).astype(int) % (
            2 * SHOT_FRAMES - 2
        )
        shot = bank[scene][SHOT_FRAMES - 1 - abs(places - SHOT_FRAMES + 1)].astype(np.float32)
        shot = (
            shot * 0 + _flat(choice((0, 0, 255)))
            if chance(0.02) and wanted > 25 and kind != "dip"
            else _with_events(shot, bank)
        )
        if start := len(frames) - length:
            if length >= 3:
                frames[start:] = _transition(frames[start:], shot[:length], kind)
                targets[1] = np.maximum(
                    targets[1],
                    np.exp(-0.5 * ((np.arange(count + 500) - start - length / 2) / max(length / 7, 1.5)) ** 2),
                )
                targets[2, start : start + length] = 1
            else:
                targets[0, len(frames)] = 1
        behind, frames = len(frames) + 1, np.concatenate([frames, shot[length:]])
    return _as_thumbnails(frames[:count], bank), targets[:, :count]


def _as_thumbnails(frames: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """With what lasts through a whole film: its grade, bars or a fixed surround, and noise."""
    black = _flat(0)
    frames = black + (frames - black) * np.float32(_log_uniform(0.08, 0.6) if chance(0.2) else 1)
    frames[:, 1:] = 128 + (frames[:, 1:] - 128) * (0 if chance(0.12) else uniform(0.5, 1.2))
    frames[:, 0] += (
        np.random.standard_normal(frames[:, 0].shape) * _log_uniform(0.1, 2.5) * min(frames[:, 0].mean() / 60, 1)
    )
    if chance(0.3):
        inset = randint(2, 8)
        bars = choice(((slice(inset, -inset), slice(0, SIDE)), (slice(0, SIDE), slice(inset, -inset))))
        (rows, columns), surround = (
            (bars, black) if chance(0.7) else (_window(0.45, 0.85), choice((black, choice(bank)[:1])))
        )
        whole = np.broadcast_to(surround, frames.shape).astype(np.float32)
        height, width = whole[0, 0, rows, columns].shape
        whole[..., rows, columns] = _shrinking(height) @ frames @ _shrinking(width).T
        frames = whole
    luma = frames[:, 0] * (219 / 255) + 16 if chance(0.8) else frames[:, 0]
    colour = _shrinking(COLOUR_PX) @ frames[:, 1:] @ _shrinking(COLOUR_PX).T
    return np.c_[luma.reshape(len(frames), -1), colour.reshape(len(frames), -1)].round().clip(0, 255).astype(np.uint8)


def _shrinking(side: int) -> np.ndarray:
    return cv2.resize(np.eye(SIDE, dtype=np.float32), (SIDE, side), interpolation=cv2.INTER_AREA)
