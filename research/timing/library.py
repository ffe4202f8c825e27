"""The library on one core, in CPU time."""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

import faceparse
from faceparse.media.video.reader import VideoReader
from research.evaluation import scores
from research.evaluation.scores import BOX, Figures, Row, Rows
from research.timing.footage import ENCODERS, FPS, SAMPLES, SITCOM, encode

FRAMES = 150


def _cpu_ms(work: Callable[[], Any], count: int) -> float:
    """The least of two runs, the first of which may load kernels."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1e3 * min(times) / count


def _faces(path: Path, name: str, scale: float = 1, **options: Any) -> list[Row]:
    return [
        {"file": name, "frame": result.frame} | {side: getattr(face, side) / scale for side in BOX}
        for result in faceparse.parse_video(path, **options)
        for face in result.faces
    ]


def _video_figures(path: Path, labels: list[Row], scale: float) -> Figures:
    def decode() -> None:
        with av.open(path) as container:
            container.streams.video[0].codec_context.thread_count = 1
            sum(1 for _ in container.decode(video=0))

    faces = _faces(path, SITCOM, scale)
    ours, survey = (_cpu_ms(lambda c=c: list(faceparse.parse_video(path, config=c)), FRAMES) for c in (None, "survey"))  # type: ignore[misc]
    floor = _cpu_ms(decode, FRAMES)
    return {
        "faces a frame": len(faces) / FRAMES,
        "ms a frame": ours,
        "over decoding": ours / floor,
        "hours a core-hour": 1e3 / FPS / ours,
        "survey, times faster": ours / survey,
    } | ({"F1": scores.detection(labels, faces)["f1"]} if labels else {})


def video(sets: Path, scratch: Path) -> Rows:
    """The library on one core: a labelled clip at each size and in each codec, then a wall of 0, 1 and 30 faces."""
    with (sets / "clips/media" / SITCOM).open("rb") as file:
        frames = [frame.picture.rgb() for frame in islice(VideoReader(file), FRAMES)]
    labels = [row for row in scores.labels_of(sets / "clips") if row["file"] == SITCOM and row["frame"] < FRAMES]
    cases = [(height, "H.264") for height in (240, 480, 720, 1080, 2160)]
    cases += [(1080, codec) for codec in list(ENCODERS)[1:]]
    for height, codec in cases:
        path = encode(scratch / "clip.mkv", frames, (height * 16 // 18 * 2, height), codec)
        yield f"{codec} {height}p", _video_figures(path, labels, height / 720)
    portrait = np.asarray(cv2.imread(str(SAMPLES / "astronaut.jpg"), cv2.IMREAD_COLOR_RGB))
    for count in (0, 1, 30):
        tiles = np.array([portrait[20:260, 96:352] if k < count else portrait[270:510, :256] for k in range(40)])
        wall = cv2.resize(tiles.reshape(5, 8, 240, 256, 3).swapaxes(1, 2).reshape(1200, 2048, 3), (1280, 720))
        swaying = [np.roll(wall, round(6 * np.sin(k / 8)), 1) for k in range(FRAMES)]
        yield (
            f"H.264 720p, {count} faces",
            _video_figures(encode(scratch / "clip.mkv", swaying, (1280, 720), "H.264"), [], 1),
        )


def photos(_: Path, scratch: Path) -> Rows:
    """The library on one core: a portrait as a JPEG of each size, with grain as a camera would give it."""
    portrait, path = np.asarray(cv2.imread(str(SAMPLES / "grace_hopper.jpg")))[:384], scratch / "photo.jpg"
    for width in (160, 1024, 4000, 8000):
        sized = cv2.resize(portrait, (width, width * 3 // 4), interpolation=cv2.INTER_AREA)
        grain = np.random.default_rng(0).integers(0, 8, sized.shape[:2], np.uint8)
        cv2.imwrite(str(path), cv2.add(sized, cv2.merge([grain] * 3)), (cv2.IMWRITE_JPEG_QUALITY, 90))
        ours, floor = _cpu_ms(lambda: faceparse.parse_image(path), 1), _cpu_ms(lambda: cv2.imread(str(path)), 1)
        figures = {"faces": len(faceparse.parse_image(path)), "ms": ours, "over decoding": ours / floor}
        yield f"{width} x {width * 3 // 4}", figures


def decoding(sets: Path, scratch: Path) -> Rows:
    """Each choice of `deblocking` on `clips`, as they are and encoded again with long groups of pictures."""
    labels, originals = scores.labels_of(sets / "clips"), sorted((sets / "clips/media").iterdir())
    _faces(SAMPLES / "two_shots.mp4", "")
    for crf, gop in (None, None), ("28", "250"), ("36", "1000"):
        paths = [scratch / path.name for path in originals] if crf else originals
        for original, path in zip(originals, paths, strict=True) if crf and gop else ():
            with av.open(original) as container:
                size = container.streams.video[0].width, container.streams.video[0].height
                encode(path, container.decode(video=0), size, "H.264", crf=str(crf), g=str(gop), bf="0")
        figures: Figures = {}
        for choice in "all", "auto", "none":
            start = time.process_time()
            faces = [face for path in paths for face in _faces(path, path.name, overrides={"deblocking": choice})]
            figures[f"{choice}, s"], figures[f"{choice}, F1"] = (
                time.process_time() - start,
                scores.detection(labels, faces)["f1"],
            )
        yield f"-crf {crf} -g {gop} -bf 0" if crf else "as they are", figures
