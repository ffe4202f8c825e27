"""An index in a few figures."""

import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from faceparse.run.progress import Report
from faceparse.run.summary import STATUSES, by_suffix, suffix_of
from faceparse.storage.locations import Location
from faceparse.tables.index import Index, ask
from faceparse.vision.frames import TIMINGS
from faceparse.wording import clock, counted, printable

MOST_TIMED_PARTS = 64
_MOST_TIMED_FRAMES = 250_000  # of each part
_CAUSES_PRINTED = 20
_EXAMPLES, _PEOPLE_SHOWN = 3, 10


@dataclass(frozen=True)
class Failure:
    status: str
    cause: str
    files: int
    examples: list[str]


@dataclass(frozen=True)
class Status:
    location: str
    files: dict[str, int]  # by status
    videos: int
    images: int
    video_hours: float
    frames: int
    faces: int
    tracks: int
    failures: list[Failure]  # most common first
    stage_ms: dict[str, float]  # mean for a frame examined
    timed_frames: int  # how many frames those means are over: in a large index, a sample
    running: dict[str, Any] | None
    faces_in_stills: int
    skipped: dict[str, int]  # by suffix
    notes: dict[str, int]  # files by their note
    made_with: dict[str, int]  # files by the release and the weights that made their rows
    people: int | None  # None if the index was never asked for them
    most_seen: list[dict[str, Any]]  # the first rows of `people`
    damage: str | None

    def json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.files.items())
        length = f"{self.video_hours:,.2f} hours" if self.video_hours >= 0.1 else f"{self.video_hours * 3600:.1f} s"
        lines = [
            self.location,
            *([f"Damaged   {self.damage}"] if self.damage else []),
            *(
                [f"Running   {Report(**{key: self.running[key] for key in Report._fields if key in self.running})}"]
                if self.running
                else []
            ),
            f"Files     {sum(self.files.values()):,}: {statuses}",
            f"Indexed   {counted(self.videos, 'video')} ({length}) and {counted(self.images, 'still')}",
            f"Found     {counted(self.tracks, 'track')} in videos, {counted(self.faces_in_stills, 'face')} in stills",
            f"Rows      {counted(self.frames, 'frame')}, {self.faces:,} of `faces`: one for each face in each frame",
            *([f"Skipped   {by_suffix(Counter(self.skipped))}"] if self.skipped else []),
            *(f"Note      {counted(count, 'file')}: {note}" for note, count in self.notes.items()),
            *(
                f"Made by   {name}: {counted(count, 'file')}"
                for name, count in self.made_with.items()
                if len(self.made_with) > 1
            ),
        ]
        if self.people is not None:
            most = ", of whom these are seen most" * (self.people > _PEOPLE_SHOWN)
            lines += ["", counted(self.people, "person", "people") + most]
            lines += [
                f"  {row['person_id']}  {clock(row['seconds']):>9} on screen, "
                f"{counted(row['appearances'], 'appearance')} in {counted(row['files'], 'file')}"
                + (f"  {row['name']}" if row["name"] else "")
                for row in self.most_seen
            ]
        if self.failures:
            lines += ["", "Failures by cause"]
        for failure in self.failures[:_CAUSES_PRINTED]:
            lines += [f"  {failure.files:,} {failure.status}: {failure.cause}"]
            lines += [f"      {source}" for source in failure.examples]
        if len(self.failures) > _CAUSES_PRINTED:
            lines += [f"  and {counted(len(self.failures) - _CAUSES_PRINTED, 'more cause')}, which --json lists"]
        if self.stage_ms:
            lines += ["", f"Time by stage, in ms a frame (mean of {counted(self.timed_frames, 'frame')})"]
            lines += [f"  {stage:<12}{ms:8.3f}" for stage, ms in self.stage_ms.items()]
        return printable(lines)


def status(location: Location) -> Status:
    """Counts the files committed so far, so it also works while a job is running."""
    return ask(location, lambda index: status_of(index, index.snapshot.read("files")), damaged=True)


def status_of(index: Index, files: pa.Table) -> Status:
    def count(table: pa.Table, column: str, value: str) -> int:
        return pc.sum(pc.equal(table[column], value)).as_py() or 0

    def total(column: str) -> Any:
        return pc.sum(files[column]).as_py() or 0

    indexed = files.filter(ds.field("status").isin(["ok", "partial"]))
    stage_ms, timed_frames = _stage_ms(index)
    manifest, people = index.snapshot.manifest, index.snapshot.read("people").drop_columns("part")
    return Status(
        location=index.location,
        files={status: count(files, "status", status) for status in STATUSES},
        videos=count(indexed, "kind", "video"),
        images=count(indexed, "kind", "image"),
        video_hours=total("duration_s") / 3600,
        frames=total("frames"),
        faces=total("faces"),
        tracks=index.tracks.count_rows(),
        failures=_failures(files),
        stage_ms=stage_ms,
        timed_frames=timed_frames,
        running=index.progress(),
        faces_in_stills=pc.sum(files.filter(ds.field("kind") == "image")["faces"]).as_py() or 0,
        skipped=dict(
            Counter(map(suffix_of, files.filter(ds.field("status") == "skipped")["source"].to_pylist())).most_common()
        ),
        notes=dict(Counter(files["note"].drop_null().to_pylist()).most_common(_CAUSES_PRINTED)),
        made_with={
            "faceparse {version}, weights {fingerprint} ({id})".format(id=recipe, **manifest.made_with[recipe]): number
            for recipe, number in Counter(files["made_with"].drop_null().to_pylist()).items()
        },
        people=len(people) if manifest.embedder else None,
        most_seen=people[:_PEOPLE_SHOWN].to_pylist(),
        damage=index.damage,
    )


def _failures(files: pa.Table) -> list[Failure]:
    """Causes that differ only in their numbers, such as a byte offset, are one cause."""
    failed = files.filter(ds.field("status").isin(["partial", "failed"])).sort_by("source")
    groups: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for source, status, error in zip(
        *(failed[name].to_pylist() for name in ("source", "status", "error")), strict=True
    ):
        groups.setdefault((status, re.sub(r"\b\d+\b", "N", error or "")), []).append((source, error))
    failures = []
    for (status, pattern), members in groups.items():
        sources, errors = zip(*members, strict=True)
        cause = errors[0] if len(set(errors)) == 1 else pattern
        failures.append(Failure(status, cause, len(members), list(sources[:_EXAMPLES])))
    return sorted(failures, key=lambda failure: -failure.files)


def _stage_ms(index: Index) -> tuple[dict[str, float], int]:
    """A large index has billions of frames: read the start of some parts, and weigh each by its whole length."""

    def measure(part: ds.Fragment) -> tuple[int, int, list[float]]:
        head = part.head(_MOST_TIMED_FRAMES, columns=list(TIMINGS), batch_readahead=1, use_threads=False)
        return part.count_rows(), len(head), [pc.mean(column).as_py() or 0.0 for column in head.columns]

    parts = list(index.frames.get_fragments())
    with ThreadPoolExecutor(8) as pool:
        measured = list(pool.map(measure, random.Random(0).sample(parts, min(len(parts), MOST_TIMED_PARTS))))
    if not (rows := sum(length for length, _, _ in measured)):
        return {}, 0
    stage_ms = {
        name.removesuffix("_ms"): sum(length * means[at] for length, _, means in measured) / rows
        for at, name in enumerate(TIMINGS)
    }
    return stage_ms, sum(read for _, read, _ in measured)
