"""The strongest CPU peer, as a careful user would assemble it:  peer.py MODELS PEER MEDIA_DIR INDEX_DIR [--workers N]

fast      YuNet-s at 640 px on every 10th frame; 3DDFA follows the faces in between
accurate  YuNet-n at 640 px on every frame, then 3DDFA
decode    decodes every frame and does nothing else: the floor

One single-threaded process per worker. Writes INDEX_DIR/faces and prints the time taken.
MODELS holds yunet_n.onnx, yunet_s.onnx, 3ddfa_mb05.onnx and bfm68.npz. It uses nothing of faceparse's.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when it is imported
import onnxruntime as ort

PEERS = {"fast": ("yunet_s.onnx", 10), "accurate": ("yunet_n.onnx", 1), "decode": (None, 1)}
MIN_SCORE = 0.7


@cache
def session(model: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return ort.InferenceSession(model, options)


@cache
def head_model(models: Path) -> dict[str, np.ndarray]:
    return dict(np.load(models / "bfm68.npz"))


def run(model: Path, image: np.ndarray) -> list[np.ndarray]:
    net = session(model)
    return net.run(None, {net.get_inputs()[0].name: np.array(cv2.split(image), np.float32)[None]})


def detect(model: Path, image: np.ndarray, side: int = 640) -> list[tuple[float, ...]]:
    """Faces as (x, y, width, height, score)."""
    scale = min(1.0, side / max(image.shape[:2]))
    small = cv2.resize(image, None, fx=scale, fy=scale) if scale < 1 else image
    small = cv2.copyMakeBorder(small, 0, -small.shape[0] % 32, 0, -small.shape[1] % 32, cv2.BORDER_CONSTANT)
    out, boxes, scores = run(model, small), [], []
    for level, stride in enumerate((8, 16, 32)):
        squared = out[level].ravel() * out[3 + level].ravel()
        for cell in np.flatnonzero(squared > MIN_SCORE**2):
            row, column = divmod(cell, small.shape[1] // stride)
            shift, size = out[6 + level][0, cell, :2], np.exp(out[6 + level][0, cell, 2:])
            boxes.append((np.r_[np.add(shift, (column, row)) - size / 2, size] * stride / scale).tolist())
            scores.append(float(squared[cell]) ** 0.5)
    return [(*boxes[i], scores[i]) for i in cv2.dnn.NMSBoxes(boxes, scores, 0, 0.3)]


def fit(models: Path, image: np.ndarray, x: float, y: float, side: float) -> tuple[np.ndarray, np.ndarray]:
    """3DDFA on the square around (x, y): 68 points, and yaw, pitch and roll in degrees."""
    step, corner = side / 120, np.array([x, y]) - side / 2
    to_image = np.array([[step, 0, corner[0]], [0, step, corner[1]]])
    crop = cv2.warpAffine(image, to_image, (120, 120), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    weights = run(models / "3ddfa_mb05.onnx", (crop.astype(np.float32) - 127.5) / 128)[0][0]
    camera, head = weights[:12].reshape(3, 4), head_model(models)
    flat = (head["u"] + head["w"] @ weights[12:]).reshape(68, 3) @ camera[:2, :3].T + camera[:2, 3]
    a, b = camera[:2, :3] / np.linalg.norm(camera[:2, :3], axis=1, keepdims=True)
    angles = np.arcsin(np.clip(a[2], -1, 1)), np.arctan2(b[2], a[0] * b[1] - a[1] * b[0]), np.arctan2(a[1], a[0])
    return (flat * (1, -1) + (-1, 120)) * step + corner, np.degrees(angles)


def frames(path: Path, convert: bool) -> Iterator[Any]:
    if path.suffix.lower() in (".jpg", ".png"):
        yield cv2.imread(str(path))
        return
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="bgr24") if convert else None


def index(models: Path, peer: str, path: Path) -> tuple[int, list[dict[str, Any]]]:
    cv2.setNumThreads(1)
    (detector, every), rows, count = PEERS[peer], [], 0
    live: list[Any] = []
    for number, image in enumerate(frames(path, convert=detector is not None)):
        count += 1
        if detector is None:
            continue
        if number % every == 0:
            live = [
                (x + w / 2, y + h / 2 + 0.07 * (w + h), 0.79 * (w + h), (x, y, w, h), s)
                for x, y, w, h, s in detect(models / detector, image)
            ]
        following = []
        for x, y, side, box, score in live:
            points, angles = fit(models, image, x, y, side)
            low, size = points.min(0), np.ptp(points, axis=0)
            following.append((*(low + size / 2), size.max() * 2**0.5, None, score))
            values = map(float, (*(box or (*low, *size)), score, *angles))
            rows.append(
                dict(
                    zip(("x", "y", "width", "height", "score", "yaw_deg", "pitch_deg", "roll_deg"), values, strict=True)
                )
                | {"source": str(path), "frame": number, "landmarks_x": points[:, 0], "landmarks_y": points[:, 1]}
            )
        live = following
    return count, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("media", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args, start = parser.parse_args(), time.perf_counter()
    paths = sorted((p for p in args.media.rglob("*") if p.is_file()), key=lambda p: -p.stat().st_size)
    with ProcessPoolExecutor(args.workers) as pool:
        results = list(pool.map(partial(index, args.models, args.peer), paths, chunksize=1 + len(paths) // 500))
    (args.index / "faces").mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.Table.from_pylist([row for _, rows in results for row in rows]), args.index / "faces/part.parquet"
    )
    used = os.times()
    print(
        json.dumps(
            {
                "frames": sum(count for count, _ in results),
                "wall_s": round(time.perf_counter() - start, 2),
                "cpu_s": round(sum(used[:4]), 2),
            }
        )
    )


if __name__ == "__main__":
    main()
