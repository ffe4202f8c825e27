"""One self-contained page about an index. Its size and the time to make it are bounded, whatever the index holds."""

import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, zip_longest
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceparse.errors import FaceparseError
from faceparse.storage.locations import Location, locate, shared_start
from faceparse.storage.outputs import writing_output
from faceparse.tables.index import Index, Row, ask
from faceparse.tables.part import Part, of_sources
from faceparse.view.status import status_of
from faceparse.view.templates import template
from faceparse.view.thumbnails import Thumbnail, cut_out
from faceparse.view.timeline import Timeline, timeline
from faceparse.vision.faces import BOX
from faceparse.wording import plain

MOST_PEOPLE, MOST_VIDEOS, MOST_STILLS, MOST_FAILED, MOST_OTHERS, MOST_CAUSES = 200, 200, 120, 500, 2000, 30
_MOST_TRACKS, _MOST_APPEARANCES, _FACES_OF_A_STILL = 1600, 10_000, 4  # the first two in the whole page
_HEADING = "<h1>faceparse report</h1>"  # by which a later run knows the page


@dataclass
class Card:
    file: Row
    part: Part
    timeline: Timeline | None = None
    thumbnails: dict[int, Thumbnail] = field(default_factory=dict)  # by track, or by face
    portraits: list[Thumbnail] = field(default_factory=list)  # of the people whose best face is here
    persons: dict[int, str] = field(default_factory=dict)  # labels by track
    names: list[str] = field(default_factory=list)
    note: str | None = None  # why some pictures are missing

    def fill(self, deadline: float) -> None:
        self.note = cut_out(self.file, [*self.portraits, *self.thumbnails.values()], deadline)
        bars = self.timeline.bars if self.timeline else []
        gapped = [bar for bar in bars if bar.track["faces"] <= bar.track["last_frame"] - bar.track["first_frame"]]
        if gapped:
            part, source = Part(self.part.locations, self.part.format_1), self.file["source"]
            faces, frames = (
                part.rows_of("faces", source, ["track_id", "time_s"]),
                part.rows_of("frames", source, ["time_s"]),
            )
            for bar in gapped:
                own = faces["time_s"].to_numpy()[faces["track_id"].to_numpy() == bar.track["track_id"]]
                bar.leave_out_gaps(own, float(np.median(np.diff(frames["time_s"]))))


@dataclass
class Person:
    row: Row
    appearances: list[Row]
    thumbnail: Thumbnail

    @property
    def label(self) -> str:
        return self.row["name"] or f"Person {self.row['person_id']}"


def report(
    location: Location, output: Location, match: str = "", picture_seconds: float = 15, *, overwrite: bool = False
) -> None:
    """Lists only the sources and people that contain `match`. Cutting faces out stops after `picture_seconds`."""
    output = locate(output)
    if PurePath(output).suffix.lower() not in (".html", ".htm"):
        raise FaceparseError(f"{output} must end in .html")

    def write(index: Index) -> None:
        with writing_output(output, index.holds, overwrite, _HEADING) as file:
            page, cards = _gather(index, match)
            deadline = time.monotonic() + picture_seconds
            with ThreadPoolExecutor(min(2 * (os.cpu_count() or 1), 16)) as pool:
                list(pool.map(lambda card: card.fill(deadline), cards))
            file.write(template("report.html").render(page).encode(errors="backslashreplace"))

    ask(location, write)


def _matching(texts: pa.ChunkedArray, match: str) -> np.ndarray:
    wanted = plain(match)
    return (
        np.array([text is not None and wanted in plain(text) for text in texts.to_pylist()], bool)
        if match
        else np.ones(len(texts), bool)
    )


def _gather(index: Index, match: str) -> tuple[dict[str, Any], list[Card]]:
    """The page's content, and the cards whose pictures are to be cut, the most wanted first."""
    snapshot = index.snapshot
    files, people, appearances = (
        snapshot.read("files").sort_by("source"),
        snapshot.read("people"),
        snapshot.read("appearances"),
    )
    ends = [files["source"][at].as_py().split("/")[:-1] for at in (0, -1)] if len(files) else [[]]
    folder = "".join(f"{name}/" for name in ends[0][: shared_start(ends)])
    labels = {row["person_id"]: row["name"] for row in people.select(["person_id", "name"]).to_pylist()}
    named = files.filter(_matching(files["source"], match))
    in_named = appearances.filter(of_sources(appearances, named["source"]))["person_id"]
    people = people.filter(
        pc.or_(pa.array(_matching(people["name"], match)), pc.is_in(people["person_id"], in_named.combine_chunks()))
    )
    people = people.append_column("unnamed", pc.is_null(people["name"])).sort_by("unnamed")
    lists = {
        "videos": named.filter((pc.field("kind") == "video") & (pc.field("faces") > 0)),
        "stills": named.filter((pc.field("kind") == "image") & (pc.field("faces") > 0)),
        "failed": named.filter(pc.field("status").isin(["partial", "failed"])),
        "others": named.filter(
            (pc.field("status") == "skipped") | ((pc.field("status") == "ok") & (pc.field("faces") == 0))
        ),
    }
    part_of = cache(snapshot.part)
    videos = [Card(row, part_of(row["part"])) for row in lists["videos"][:MOST_VIDEOS].to_pylist()]
    stills = [Card(row, part_of(row["part"])) for row in lists["stills"][:MOST_STILLS].to_pylist()]
    _add_faces(videos, stills)
    cards = {card.file["source"]: card for card in chain(*zip_longest(videos, stills)) if card}
    for row in appearances.filter(
        pc.and_(of_sources(appearances, list(cards)), pc.is_valid(appearances["person_id"]))
    ).to_pylist():
        card, name = cards[row["source"]], labels.get(row["person_id"])
        card.persons[row["track_id"]] = name or f"person {row['person_id']}"
        card.names += [name] if name and name not in card.names else []
    persons = _persons(people[:MOST_PEOPLE].to_pylist(), appearances)
    for row in files.filter(of_sources(files, [person.row["best_source"] for person in persons])).to_pylist():
        cards.setdefault(row["source"], Card(row, part_of(row["part"])))
    for person in persons:
        cards[person.row["best_source"]].portraits.append(person.thumbnail)
    bars = (
        (n, card.file["source"], bar.track["track_id"])
        for n, card in enumerate(videos)
        if card.timeline
        for bar in card.timeline.bars
    )
    page = {
        "status": status_of(index, files),
        "match": match,
        "folder": folder,
        "short": lambda source: source.removeprefix(folder),
        "people": persons,
        "videos": videos,
        "stills": stills,
        "failed": lists["failed"][:MOST_FAILED].to_pylist(),
        "others": lists["others"][:MOST_OTHERS].to_pylist(),
        "anchors": {(source, track): f"video{n}-track{track}" for n, source, track in bars},
        "totals": {name: len(rows) for name, rows in lists.items()} | {"people": len(people)},
        "most_causes": MOST_CAUSES,
    }
    return page, sorted(cards.values(), key=lambda card: not card.portraits)


def _add_faces(videos: list[Card], stills: list[Card]) -> None:
    for card in videos:
        source = card.file["source"]
        shots, tracks = card.part.rows_of("shots", source, ["first_time_s"]), card.part.rows_of("tracks", source)
        card.timeline = timeline(card.file["duration_s"], shots, tracks, _MOST_TRACKS // len(videos))
        card.thumbnails = {bar.track["track_id"]: Thumbnail.of(bar.track, "best_") for bar in card.timeline.bars}
    for card in stills:
        faces = card.part.rows_of("faces", card.file["source"], ["frame", "time_s", "face", *BOX])
        largest = faces.sort_by([("height", "descending")])[:_FACES_OF_A_STILL].to_pylist()
        card.thumbnails = {face["face"] + 1000 * face["frame"]: Thumbnail.of(face) for face in largest}


def _persons(rows: list[Row], appearances: pa.Table) -> list[Person]:
    """Those with few appearances get them all, and the others share what is left of the page's room."""
    own = appearances.filter(pc.field("person_id").isin(pa.array([row["person_id"] for row in rows], pa.int64())))
    own = own.sort_by([("source", "ascending"), ("first_time_s", "ascending")])
    ids, room, lists = own["person_id"].to_numpy(), _MOST_APPEARANCES, defaultdict(list)
    for left, row in zip(range(len(rows), 0, -1), sorted(rows, key=lambda row: row["appearances"]), strict=True):
        places = np.flatnonzero(ids == row["person_id"])
        best = own.take(places).sort_by([("quality", "descending"), ("source", "ascending")])[:1].to_pylist()
        lists[row["person_id"]] = best + own.take(places[: room // left]).to_pylist()
        room -= len(lists[row["person_id"]]) - 1
    return [
        Person(row | {"best_source": best["source"]}, listed, Thumbnail.of(best, "best_"))
        for row in rows
        if lists[row["person_id"]]
        for best, *listed in [lists[row["person_id"]]]
    ]
