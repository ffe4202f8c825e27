"""Measure the tables of docs/performance.md, and print them as Markdown. The machine must be otherwise idle."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

import av
import cv2
import numpy as np

import faceparse
from faceparse.media.video.reader import VideoReader
from faceparse.vision.stopwatch import TIMED_STAGES
from research.evaluation import scores
from research.evaluation.markdown import show
from research.evaluation.scores import BOX, Figures, Row

Rows = Iterator[tuple[str, Figures]]
SAMPLES, PEER = Path(__file__).parent.parent / "samples", Path(__file__).with_name("peer.py")
SITCOM, FRAMES, FPS = "sitcom_table_cuts_720p.mp4", 150, 25
ENCODERS = {
    "H.264": ("libx264", {"preset": "veryfast"}),
    "HEVC": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none"}),
    "AV1": ("libsvtav1", {"preset": "11"}),
    "MPEG-2": ("mpeg2video", {"b": "8M"}),
}


def _timed(*arguments: Any) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)
    return time.perf_counter() - start, done.stdout


def _index_s(media: Path, index: Path, *options: str) -> float:
    return _timed("-m", "faceparse", "index", media, "--output", index, "--overwrite", *options)[0]


def _first_copy(index: Path) -> list[Row]:
    return [face for face in scores.rows_of(index, "faces") if Path(face["source"]).parent.name == "0"]


def commands(sets: Path, scratch: Path) -> Rows:
    """Whole commands on every core, start-up and Parquet included, and our time by stage."""
    ours, theirs = scratch / "ours", scratch / "theirs"
    _index_s(SAMPLES, ours)  # fills the compile cache
    for name, peer, copies in (("clips", "fast", 8), ("scenes", "accurate", 30)):
        media, labels = scratch / name, scores.labels_of(sets / name)
        for copy in range(copies):
            shutil.copytree(sets / name / "media", media / str(copy))
        floor_s, report = _timed(PEER, sets.parent / "models", "decode", media, theirs)
        frames = json.loads(report)["frames"]
        ours_s, peer_s = _index_s(media, ours), _timed(PEER, sets.parent / "models", peer, media, theirs)[0]
        for who, seconds, index in (("faceparse", ours_s, ours), (f"{peer} peer", peer_s, theirs)):
            speed = {"frames a second": frames / seconds, "times the peer": peer_s / seconds}
            f1 = scores.detection(labels, _first_copy(index))["f1"]
            yield f"{name}, {who}", {"seconds": seconds, **speed, "over decoding": seconds / floor_s, "F1": f1}
        table = faceparse.open_index(ours).frames.to_table()
        columns = ("faces", *(f"{stage}_ms" for stage in ("decode", *TIMED_STAGES, "total")))
        yield name, {column: float(np.mean(table[column])) for column in columns}


def _looped(clip: Path, laps: int, path: Path) -> Path:
    with av.open(clip) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        length = sum(packet.duration or 0 for packet in packets)
        for lap in range(laps):
            for original in packets:
                packet = av.Packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
                packet.pts, packet.dts = (original.pts or 0) + lap * length, (original.dts or 0) + lap * length
                packet.duration = original.duration
                target.mux(packet)
    return path


def scaling(sets: Path, scratch: Path) -> Rows:
    """Start-up, one worker against two, and the survey."""
    index, many = scratch / "index", scratch / "many"
    _index_s(SAMPLES, index)
    yield "faceparse --help", {"seconds": _timed("-m", "faceparse", "--help")[0]}
    yield "one photo", {"seconds": _index_s(SAMPLES / "astronaut.jpg", index)}
    for copy in range(4):
        shutil.copytree(sets / "clips/media", many / str(copy))
    inputs = {"clips, 4 times over": many}
    for name, laps in (("21 minutes", 48), ("an hour", 137)):
        inputs[f"one video of {name}"] = _looped(sets / "clips/media" / SITCOM, laps, scratch / f"{laps}.mp4")
    for name, media in inputs.items():
        one, two = (_index_s(media, index, "--workers", workers) for workers in "12")
        survey = _index_s(media, index, "--workers", "1", "--config", "survey")
        yield name, {"1 worker, s": one, "2 workers, s": two, "gain": one / two, "survey, 1 worker, s": survey}


def _cpu_ms(work: Callable[[], Any], count: int) -> float:
    """The least of two runs, the first of which may load kernels."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1e3 * min(times) / count


def _encode(path: Path, frames: list[np.ndarray], height: int, codec: str) -> Path:
    with av.open(path, "w") as container:
        stream: Any = container.add_stream(ENCODERS[codec][0], rate=FPS, options=ENCODERS[codec][1])
        stream.width, stream.height, stream.codec_context.gop_size = height * 16 // 18 * 2, height, 2 * FPS
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode())
    return path


def _video_figures(path: Path, labels: list[Row], scale: float) -> Figures:
    def decode() -> None:
        with av.open(path) as container:
            container.streams.video[0].codec_context.thread_count = 1
            sum(1 for _ in container.decode(video=0))

    faces = [
        {"file": SITCOM, "frame": result.frame} | {side: getattr(face, side) / scale for side in BOX}
        for result in faceparse.parse_video(path)
        for face in result.faces
    ]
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
    cases = [(height, "H.264") for height in (240, 480, 720, 1080, 2160)] + [
        (1080, codec) for codec in list(ENCODERS)[1:]
    ]
    for height, codec in cases:
        path = _encode(scratch / "clip.mkv", frames, height, codec)
        yield f"{codec} {height}p", _video_figures(path, labels, height / 720)
    portrait = np.asarray(cv2.imread(str(SAMPLES / "astronaut.jpg"), cv2.IMREAD_COLOR_RGB))
    for count in (0, 1, 30):
        tiles = np.array([portrait[20:260, 96:352] if k < count else portrait[270:510, :256] for k in range(40)])
        wall = cv2.resize(tiles.reshape(5, 8, 240, 256, 3).swapaxes(1, 2).reshape(1200, 2048, 3), (1280, 720))
        swaying = [np.roll(wall, round(6 * np.sin(k / 8)), 1) for k in range(FRAMES)]
        yield f"H.264 720p, {count} faces", _video_figures(_encode(scratch / "clip.mkv", swaying, 720, "H.264"), [], 1)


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


def main() -> None:
    tables = {table.__name__: table for table in (commands, scaling, video, photos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("sets", type=Path, help="the labelled sets, with the peer's `models` folder beside them")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        show(tables[args.table](args.sets, Path(scratch)))


if __name__ == "__main__":
    main()
