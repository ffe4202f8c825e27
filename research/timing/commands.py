"""Whole commands on every core, start-up and output included."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import faceparse
from faceparse.vision.stopwatch import TIMED_STAGES
from research.evaluation import scores
from research.evaluation.scores import Row, Rows
from research.timing.footage import SAMPLES, SITCOM, looped

PEER = Path(__file__).parents[2] / "jobs/peer.py"


def _timed(*arguments: Any) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)
    return time.perf_counter() - start, done.stdout


def _index_s(media: Path, index: Path, *options: str) -> float:
    return _timed("-m", "faceparse", "index", media, "--output", index, "--overwrite", *options)[0]


def _first_copy(index: Path) -> list[Row]:
    return [face for face in scores.rows_of(index, "faces") if Path(face["source"]).parent.name == "0"]


def _copies(media: Path, count: int, folder: Path) -> Path:
    for copy in range(count):
        shutil.copytree(media, folder / str(copy))
    return folder


def peers(sets: Path, scratch: Path) -> Rows:
    """Speed and accuracy beside both peers, and our time by stage."""
    ours, theirs, models = scratch / "ours", scratch / "theirs", sets.parent / "models"
    _index_s(SAMPLES, ours)  # fills the compile cache
    for name, copies in ("clips", 4), ("scenes", 15):
        media, labels = _copies(sets / name / "media", copies, scratch / name), scores.labels_of(sets / name)
        floor_s, report = _timed(PEER, models, "decode", media, theirs)
        frames, ours_s = json.loads(report)["frames"], _index_s(media, ours)
        for who in "faceparse", "fast", "accurate":
            seconds = ours_s if who == "faceparse" else _timed(PEER, models, who, media, theirs)[0]
            f1 = scores.detection(labels, _first_copy(ours if who == "faceparse" else theirs))["f1"]
            times = {"times ours": seconds / ours_s, "over decoding": seconds / floor_s}
            yield f"{name}, {who}", {"seconds": seconds, "frames a second": frames / seconds, **times, "F1": f1}
        table = faceparse.open_index(ours).frames.to_table()
        columns = ("faces", *(f"{stage}_ms" for stage in ("decode", *TIMED_STAGES, "total")))
        yield name, {column: float(np.mean(table[column])) for column in columns}


def commands(sets: Path, scratch: Path) -> Rows:
    """Seconds for each command, on the bundled samples and on two labelled sets."""
    inputs = {"samples": SAMPLES, "clips": sets / "clips/media", "scenes": sets / "scenes/media"}
    lines = {
        "index --dry-run": "index MEDIA --output OUT --dry-run",
        "index": "index MEDIA --output INDEX",
        "index, with nothing to do": "index MEDIA --output INDEX",
        "index --people": "index MEDIA --output OUT --people",
        "people": "people INDEX",
        "search": "search INDEX PHOTO",
        "status": "status INDEX",
        "report": "report INDEX --output OUT.html",
        "export markers": "export markers INDEX --output OUT.csv",
        "export crops": "export crops INDEX --output OUT",
        "export clips": "export clips INDEX --output OUT",
        "blur": "blur MEDIA --output OUT",
    }
    _index_s(SAMPLES, scratch / "warm", "--people")
    for number, (title, line) in enumerate(lines.items()):
        figures: scores.Figures = {}
        for name, media in inputs.items():
            words = {f"OUT{suffix}": scratch / f"{name}{number}{suffix}" for suffix in ("", ".html", ".csv")}
            words |= {"MEDIA": media, "INDEX": scratch / name, "PHOTO": SAMPLES / "astronaut.jpg"}
            if name != "scenes" or title not in ("export markers", "export clips"):
                figures[name] = _timed("-m", "faceparse", *(words.get(word, word) for word in line.split()))[0]
        yield title, figures


def scaling(sets: Path, scratch: Path) -> Rows:
    """Start-up, one worker against two, and the survey."""
    _index_s(SAMPLES, index := scratch / "index")
    yield "faceparse --help", {"seconds": _timed("-m", "faceparse", "--help")[0]}
    yield "one photo", {"seconds": _index_s(SAMPLES / "astronaut.jpg", index)}
    inputs = {
        "clips, 4 times over": _copies(sets / "clips/media", 4, scratch / "many"),
        "one video of 21 minutes": looped(sets / "clips/media" / SITCOM, 48, scratch / "long.mp4"),
    }
    for name, media in inputs.items():
        one, two = (_index_s(media, index, "--workers", workers) for workers in "12")
        survey = _index_s(media, index, "--workers", "1", "--config", "survey")
        yield name, {"1 worker, s": one, "2 workers, s": two, "gain": one / two, "survey, 1 worker, s": survey}
