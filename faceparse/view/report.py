"""One self-contained page about an index. Its size and the time to make it are bounded, whatever the index holds."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import PurePath
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from faceparse.errors import FaceparseError
from faceparse.index.reading import Index
from faceparse.index.schemas import BOX
from faceparse.index.storage import Location, locate
from faceparse.run.summary import counted
from faceparse.view.access import Row, ask, files_of, rows_of, writing
from faceparse.view.overlay import track_colour
from faceparse.view.status import status_of
from faceparse.view.thumbnails import Thumbnail, cut_out
from faceparse.view.timeline import MOST_TRACKS, Timeline, timeline

MOST_VIDEOS, MOST_STILLS, MOST_FAILED, MOST_CAUSES = 200, 120, 500, 30
_TRACK_PICTURES, _FACES_OF_A_STILL = 1600, 4


@dataclass
class Card:
    file: Row
    timeline: Timeline | None
    thumbnails: list[Thumbnail] = field(default_factory=list)
    note: str | None = None  # why some pictures are missing


def report(location: Location, output: Location, match: str = "", picture_seconds: float = 15) -> None:
    """Lists only sources that contain `match`. Cutting faces out of the sources stops after `picture_seconds`."""
    output = locate(output)
    if PurePath(output).suffix.lower() not in (".html", ".htm"):
        raise FaceparseError(f"{output} must end in .html")
    with writing(output) as file:
        page = ask(location, lambda index: _gather(index, match))
        cards = [card for card in chain(*zip_longest(page["videos"], page["stills"])) if card]
        deadline = time.monotonic() + picture_seconds
        with ThreadPoolExecutor(min(2 * (os.cpu_count() or 1), 16)) as pool:
            notes = pool.map(lambda card: cut_out(card.file, card.thumbnails, deadline), cards)
            for card, note in zip(cards, notes, strict=True):
                card.note = note
        file.write(_template().render(page).encode(errors="backslashreplace"))


def _gather(index: Index, match: str) -> dict[str, Any]:
    files = files_of(index)
    named = files.filter(pc.match_substring(files["source"], match, ignore_case=True)).sort_by("source")
    indexed = named.filter(ds.field("status").isin(["ok", "partial"]))
    videos = indexed.filter(ds.field("kind") == "video")
    stills = indexed.filter((ds.field("kind") == "image") & (ds.field("faces") > 0))
    failed = named.filter(ds.field("status").isin(["partial", "failed"]))
    return {
        "status": status_of(index, files),
        "match": match,
        "videos": _video_cards(index, videos[:MOST_VIDEOS].to_pylist()),
        "stills": _still_cards(index, stills[:MOST_STILLS].to_pylist()),
        "failed": failed[:MOST_FAILED].to_pylist(),
        "totals": {"videos": len(videos), "stills": len(stills), "failed": len(failed)},
    }


def _video_cards(index: Index, files: list[Row]) -> list[Card]:
    shots = _by_source(rows_of(index.shots, files).to_table(["source", "first_time_s"]), files)
    tracks = _by_source(rows_of(index.tracks, files).to_table(), files)
    cards = []
    for file, its_shots, its_tracks in zip(files, shots, tracks, strict=True):
        drawn = timeline(file["duration_s"], its_shots, its_tracks)
        pictured = sorted(
            (bar.track for bar in drawn.bars[: _TRACK_PICTURES // len(files)]), key=lambda t: t["track_id"]
        )
        thumbnails = [
            Thumbnail(tuple(track[f"best_{name}"] for name in BOX), track["best_time_s"], track["track_id"])
            for track in pictured
        ]
        cards.append(Card(file, drawn, thumbnails))
    return cards


def _still_cards(index: Index, files: list[Row]) -> list[Card]:
    faces = rows_of(index.faces, files).to_table(["source", *BOX]).sort_by([("height", "descending")])
    return [
        Card(file, None, [Thumbnail(tuple(face.values())) for face in its.select(BOX)[:_FACES_OF_A_STILL].to_pylist()])
        for file, its in zip(files, _by_source(faces, files), strict=True)
    ]


def _by_source(rows: pa.Table, files: list[Row]) -> list[pa.Table]:
    return [rows.filter(pc.equal(rows["source"], file["source"])) for file in files]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faceparse.view", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "number": "{:,}".format,
        "clock": _clock,
        "colour": lambda track_id: "#{:02x}{:02x}{:02x}".format(*track_colour(track_id)),
    }
    return environment.get_template("report.html", globals={"most_tracks": MOST_TRACKS, "most_causes": MOST_CAUSES})


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths // 10:02}" if minutes >= 60 else f"{minutes}:{tenths / 10:04.1f}"
