"""Makes the clips and photos that tests read. `python -m tests.clips` rewrites the bundled clip."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

SAMPLES = Path(__file__).parent.parent / "samples"
FACE_BOXES = {"astronaut": (178, 70, 92, 106), "grace_hopper": (168, 130, 188, 204)}  # x, y, width, height
_BITS = 12
_QUIET = {"libx265": {"x265-params": "log-level=none:pools=none"}, "libvpx-vp9": {"cpu-used": "8"}}


@cache
def portrait(name="astronaut"):
    return np.asarray(Image.open(SAMPLES / f"{name}.jpg"))


def scene(name="astronaut", size=(320, 240), centre=(0.5, 0.45), face_height=90, roll_deg=0):
    """An RGB frame with the portrait's face at `centre`, given as shares of the frame."""
    x, y, width, height = FACE_BOXES[name]
    middle = x + width / 2, y + height / 2
    matrix = cv2.getRotationMatrix2D(middle, -roll_deg, face_height / height)
    matrix[:, 2] += np.multiply(centre, size) - middle
    return cv2.warpAffine(portrait(name), matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def drifting(count, name="astronaut", size=(320, 240), face_height=90):
    """One face that sways, nears and tilts gently."""
    for phase in np.arange(count) / 16:
        centre = 0.5 + 0.06 * np.sin(phase), 0.45 + 0.02 * np.cos(phase)
        yield scene(name, size, centre, face_height * (1 + 0.05 * np.sin(phase / 2)), 4 * np.sin(phase * 0.7))


def numbered(count, first=0, size=(96, 64)):
    """Frames that spell their own number in stripes, over a moving texture. `number_of` reads it back."""
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8), size)
    for number in range(first, first + count):
        frame = np.roll(texture, number, axis=1)
        stripes = np.uint8(255) * (number >> np.arange(_BITS) & 1).astype(np.uint8)
        frame[: size[1] // 2] = stripes[np.arange(size[0]) * _BITS // size[0], None]
        yield frame


def number_of(picture):
    stripes = picture.plane(0, _BITS * 8, 64)[8:24].reshape(16, _BITS, 8)[:, :, 2:6].mean(axis=(0, 2))
    return int((stripes > 128) @ (1 << np.arange(_BITS)))


def write_video(
    path,
    frames,
    codec="libx264",
    *,
    fps=25,
    times_s=None,
    gop=12,
    options=None,
    pixel_format="yuv420p",
    audio=False,
    container_options=None,
    metadata=None,
    prepare=None,
):
    """Encodes RGB arrays or av frames into the container that the suffix names. `prepare(stream)` may set tags."""
    with open(path, "wb") as file, av.open(file, "w", container_options=container_options) as container:  # noqa: PTH123
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, rate=fps, options=_QUIET.get(codec, {}) | (options or {}))
        context = stream.codec_context
        context.pix_fmt, context.gop_size, context.thread_count = pixel_format, gop, 1
        tick = context.time_base = Fraction(1, 1000) if times_s is not None else 1 / Fraction(fps)
        sound = container.add_stream("mp2", rate=48000, layout="mono") if audio else None
        for number, pixels in enumerate(frames):
            frame = pixels if isinstance(pixels, av.VideoFrame) else av.VideoFrame.from_ndarray(pixels)
            if number == 0:
                context.width, context.height = frame.width, frame.height
                if prepare:
                    prepare(stream)
            frame.pts, frame.time_base = number if times_s is None else round(times_s[number] * 1000), tick
            container.mux(stream.encode(frame))
            if sound:
                container.mux(sound.encode(_silence(number, 48000 // fps)))
        for each in container.streams:
            container.mux(each.encode())
    return Path(path)


def _silence(number, samples):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.int16), layout="mono")
    frame.sample_rate, frame.pts = 48000, number * samples
    return frame


def write_sample(path):
    """Two seconds of each portrait, with a cut between them at frame 50."""
    shots = *drifting(50, "astronaut", (480, 360), 135), *drifting(50, "grace_hopper", (480, 360), 225)
    return write_video(path, shots, gop=25, options={"crf": "26"}, container_options={"movflags": "faststart"})


if __name__ == "__main__":
    write_sample(SAMPLES / "two_shots.mp4")
