"""Measure how the job grows, for docs/clusters.md:  python jobs/scale.py [video] [stills] [shards] [people]

Makes its inputs from the bundled portrait in a temporary folder, and runs the command on each. Needs the test extra.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
import psutil

from faceparse.tables.extents import embedding_fields
from faceparse.tables.index import open_index
from faceparse.tables.layout import Layout
from faceparse.tables.ledger import Change, open_ledger
from faceparse.tables.staging import staging
from faceparse.vision.embedder import unit
from faceparse.vision.records import record_type

PORTRAIT = Path(__file__).parent.parent / "samples/astronaut.jpg"
FPS = 10
Figures = dict[str, float | str]


def write_video(path: Path, size: tuple[int, int], gop: int, seconds: int) -> Path:
    """One swaying face. A single group of pictures is encoded, and its packets repeated."""
    portrait, scale = cv2.imread(str(PORTRAIT)), size[1] / 400
    assert portrait is not None
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "veryfast", "bf": "0"})
        stream.width, stream.height = size
        packets = []
        for number in range(gop):
            shift = (size[0] / 2 - 224 * scale) + 8 * scale * np.sin(2 * np.pi * number / gop)
            pixels = cv2.warpAffine(portrait, np.array([[scale, 0, shift], [0, scale, 0]]), size)
            packets += stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "bgr24"))
        packets += stream.encode()
        for number in range(seconds * FPS):
            original = packets[number % gop]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            packet.pts = packet.dts = number
            packet.duration = 1
            container.mux(packet)
    return path


def measure(source: Path, *options: str) -> Figures:
    output = source.with_suffix(".index")
    return run("index", source, "--output", output, *options) | {"parts": len(list((output / "faces").iterdir()))}


def run(*arguments: str | Path) -> Figures:
    """CPU time and resident memory are sampled ten times a second from the command and all that it starts."""
    command, started = [sys.executable, "-m", "faceparse", *map(str, arguments)], time.monotonic()
    cpu_s: dict[int, float] = {}
    peak_mb: dict[int, int] = {}
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in (driver, *driver.children(recursive=True)):
                    cpu_s[process.pid] = max(sum(process.cpu_times()[:2]), cpu_s.get(process.pid, 0))
                    peak_mb[process.pid] = max(process.memory_info().rss // 10**6, peak_mb.get(process.pid, 0))
            time.sleep(0.1)
    if driver.returncode:
        sys.exit(f"{' '.join(command)} exited with {driver.returncode}")
    return {
        "wall_s": round(time.monotonic() - started, 1),
        "cpu_s": round(sum(cpu_s.values()), 1),
        "driver_cpu_s": round(cpu_s[driver.pid], 2),
        "driver_mb": peak_mb.pop(driver.pid),
        "worker_mb": max(peak_mb.values(), default=0),
    }


def video(folder: Path) -> Iterator[Figures]:
    for minutes in (6, 60):
        path = write_video(folder / f"{minutes}.mp4", (1920, 1080), 50, 60 * minutes)
        yield {"minutes": minutes} | measure(path)
    yield {"minutes": minutes, "workers": 1} | measure(path, "--workers", "1", "--overwrite")


def stills(folder: Path) -> Iterator[Figures]:
    portrait = cv2.imread(str(PORTRAIT))
    assert portrait is not None
    content = cv2.imencode(".jpg", cv2.resize(portrait[:256, 96:352], (96, 96), interpolation=cv2.INTER_AREA))[1]
    for count in (10_000, 100_000):
        for number in range(count):
            path = folder / f"{count}/{number // 1000}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.tobytes())
        yield {"stills": count} | measure(folder / str(count))
    yield {"stills": "again"} | measure(old := folder / str(count))
    index, new = old.with_suffix(".index"), old.rename(folder / "moved")
    yield {"command": "move"} | run("move", index, old, new)
    for path in new.glob("*/*0.jpg"):
        path.unlink()
    yield {"command": "prune"} | run("prune", index)
    yield {"command": "merge"} | run("merge", index, folder / "10000.index", "--output", folder / "both")
    yield {"command": "status"} | run("status", index)
    yield {"command": "report"} | run("report", index, "--output", folder / "report.html")


def add_embeddings(index: Path, first: int, count: int) -> None:
    """Made-up vectors of 100,000 people, a few of them seen very often. Two of one person have a cosine of 0.55."""
    random = np.random.default_rng(first)
    with open_ledger(Layout(str(index))) as ledger:
        size, change = len(ledger.read("embeddings")["vector"][0]), Change()
        fields = embedding_fields(size, (ledger.manifest.embedder or {})["model"])
        people = np.random.default_rng(0).standard_normal((100_000, size), np.float32)
        for start in range(first, first + count, 10_000):
            rows = np.zeros(10_000, record_type(fields))
            vectors = people[(len(people) * random.random(len(rows)) ** 3).astype(int)]
            vectors += 0.9 * random.standard_normal(vectors.shape, np.float32)
            rows["vector"], rows["certainty"] = unit(vectors), 1
            rows["outfit"] = unit(random.standard_normal(rows["outfit"].shape, np.float32))
            for name in "track_id", "first_frame", "last_frame", "best_frame":
                rows[name] = np.arange(len(rows)) % 10
            with staging(ledger.layout) as part:
                part.fields["embeddings"] = fields
                for at in range(0, len(rows), 10):
                    part.add(f"/archive/{start + at}.mp4", embeddings=rows[at : at + 10])
            change.add(part.staged)
        ledger.commit(change)


def people(folder: Path) -> Iterator[Figures]:
    run("index", PORTRAIT, "--output", index := folder / "index", "--people")
    for first, count in (1, 1_000_000), (1_000_001, 10_000):
        add_embeddings(index, first, count)
        yield {"new embeddings": count} | run("people", index) | {"people": open_index(index).people.count_rows()}
    yield {"command": "search"} | run("search", index, PORTRAIT)
    person = str(open_index(index).people.head(1)["person_id"][0])
    yield {"command": "name"} | run("person", "name", index, person, "A name")


def shards(folder: Path) -> Iterator[Figures]:
    for count in (300, 3000):
        path = write_video(folder / f"{count}.mp4", (128, 96), FPS, count)
        yield {"shards": count} | measure(path, "--set", "shard_seconds=1")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (video, stills, shards, people)}
    for name in sys.argv[1:] or tables:
        with tempfile.TemporaryDirectory() as scratch:
            for figures in tables[name](Path(scratch)):
                print(json.dumps(figures), flush=True)
