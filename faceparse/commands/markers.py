"""`faceparse export markers`: in and out points of tracks or people, for a spreadsheet, a player or an editor."""

import csv
import html
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path, PurePath
from typing import Literal

import opentimelineio as otio
import pyarrow.compute as pc
from opentimelineio.opentime import RationalTime, TimeRange

from faceparse.commands.export import chosen_appearances
from faceparse.errors import FaceparseError
from faceparse.media.video.reader import VideoReader
from faceparse.stages.filters import Filters
from faceparse.stages.pixels import opening
from faceparse.storage.locations import Location, is_remote, locate, plain_name
from faceparse.storage.outputs import MARK, writing_output
from faceparse.tables.index import Row, open_index
from faceparse.tables.part import of_sources
from faceparse.wording import counted

_COLUMNS = "source,track_id,person_id,name,in_s,out_s,seconds,in_timecode,out_timecode,first_frame,last_frame"
_TIMECODE_RATES = 24, 25, 30, 48, 50, 60
_JOINED_S = 0.5  # a person's tracks this close in time make one marker
_MOST_EVENTS = 999  # CMX 3600 numbers them with three digits


@dataclass
class _Video:
    row: Row

    def __post_init__(self) -> None:
        if self.row["start_s"] is None:  # format 1 did not record where and how fast a video starts
            with opening(self.row) as opened:
                next(iter(reader := VideoReader(opened)))
            mean_rate = self.row["frames"] / self.row["duration_s"]
            self.row |= reader.facts | (
                {} if abs(reader.facts["frame_rate"] / mean_rate - 1) < 0.05 else {"frame_rate": mean_rate}
            )

    @cached_property
    def count(self) -> int:
        """Of frames in a second of timecode. Other rates are counted at the nearest that editors take."""
        return min(_TIMECODE_RATES, key=lambda count: abs(count - self.row["frame_rate"]))

    @cached_property
    def drops(self) -> bool:
        return self.count in (30, 60) and bool(re.search("[;.]", self.row["timecode"] or ""))

    @cached_property
    def rate(self) -> float:
        slow = self.drops or (self.count % 6 == 0 and abs(self.row["frame_rate"] * 1.001 - self.count) < 0.01)
        return self.count * 1000 / 1001 if slow else self.count

    @property
    def label_rate(self) -> float:
        """OpenTimelineIO takes any NTSC timecode for drop-frame, so the others are labelled at the whole rate."""
        return self.rate if self.drops else self.count

    def frames(self, time_s: float) -> int:
        """The count of frames that is the timecode at a time of the index."""
        start = re.sub(r"[:;.](\d+)$", r";\1" if self.drops else r":\1", self.row["timecode"] or "00:00:00:00")
        try:
            first = otio.opentime.from_timecode(start, self.label_rate).value
        except ValueError as error:
            raise FaceparseError(
                f"{self.row['source']} has the timecode {start}, which its frame rate does not allow"
            ) from error
        return round(first + (self.row["start_s"] + time_s) * self.rate)

    def timecode(self, time_s: float) -> str:
        return otio.opentime.to_timecode(
            RationalTime(self.frames(time_s), self.label_rate), self.label_rate, self.drops
        )


@dataclass
class _Marker:
    video: _Video
    track_id: int | None
    person_id: int | None
    name: str | None
    first_time_s: float
    end_time_s: float
    first_frame: int
    last_frame: int

    @property
    def label(self) -> str:
        return " ".join(
            (self.name or (f"person {self.person_id}" if self.person_id else f"track {self.track_id}")).split()
        )

    @property
    def file_times_s(self) -> tuple[float, float]:
        """As a player shows them."""
        return self.video.row["start_s"] + self.first_time_s, self.video.row["start_s"] + self.end_time_s


def export_markers(
    location: Location,
    output: Location,
    *,
    by: Literal["track", "person"] = "track",
    source: Location | None = None,
    person: tuple[int | str, ...] | int | str = (),
    min_seconds: float | None = None,
    overwrite: bool = False,
) -> str:
    """`output`'s suffix names its format: .csv, .vtt, .edl or .otio. Returns what was done, in words."""
    target, filters = locate(output), Filters(person, min_seconds).resolved()  # type: ignore[arg-type]
    if (suffix := PurePath(target).suffix.lower()) not in _WRITERS:
        raise FaceparseError(f"{target} must end in one of {', '.join(_WRITERS)}")
    index = open_index(location)
    if by == "person" and not index.snapshot.manifest.holding("appearances"):
        raise FaceparseError("the index has no people: run `faceparse people` on it")
    appearances, names = chosen_appearances(index, filters)
    persons = {
        tuple(key): one
        for *key, one in zip(*appearances.select(["source", "track_id", "person_id"]).to_pydict().values(), strict=True)
    }
    tracks = index.snapshot.read(
        "tracks", ["source", "track_id", "first_time_s", "end_time_s", "first_frame", "last_frame"]
    )
    if source is not None:
        tracks = tracks.filter(pc.field("source") == index.file(source)[0]["source"])
    if filters.person or by == "person":
        tracks = tracks.join(appearances.select(["source", "track_id"]), ["source", "track_id"], join_type="left semi")
    files = index.snapshot.read("files")
    videos = {
        row["source"]: _Video(row) for row in files.filter(of_sources(files, tracks["source"].unique())).to_pylist()
    }
    markers = [
        _Marker(videos[name], track, one := persons.get((name, track)), names.get(one or 0), *bounds)
        for name, track, *bounds in zip(*tracks.drop_columns("part").to_pydict().values(), strict=True)
    ]
    markers = [
        one
        for one in (_by_person(markers) if by == "person" else markers)
        if one.end_time_s - one.first_time_s >= (min_seconds or 0) - 1e-6
    ]
    markers.sort(key=lambda one: (one.video.row["source"], one.first_time_s, one.track_id or 0))
    content = _WRITERS[suffix](markers)
    with writing_output(target, index.holds, overwrite, _COLUMNS if suffix == ".csv" else MARK) as file:
        file.write(content.encode(errors="backslashreplace"))
    return f"Wrote {counted(len(markers), 'marker')} to {target}"


def _by_person(markers: list[_Marker]) -> list[_Marker]:
    joined: list[_Marker] = []
    for one in sorted(markers, key=lambda one: (one.video.row["source"], one.person_id, one.first_time_s)):
        last = joined[-1] if joined else None
        if (
            last
            and last.video is one.video
            and last.person_id == one.person_id
            and one.first_time_s <= last.end_time_s + _JOINED_S
        ):
            last.end_time_s, last.last_frame = (
                max(last.end_time_s, one.end_time_s),
                max(last.last_frame, one.last_frame),
            )
        else:
            joined.append(replace(one, track_id=None))
    return joined


def _csv(markers: list[_Marker]) -> str:
    """The byte order mark tells Excel that it is UTF-8, and an apostrophe that a name is no formula."""
    text = io.StringIO()
    text.write(f"\ufeff{_COLUMNS}\r\n")
    for one in markers:
        name = re.sub(r"^(?=\s*[=+\-@\d]|[\t\r])", "'", one.name or "")
        times_s = (f"{time_s:.3f}" for time_s in (*one.file_times_s, one.end_time_s - one.first_time_s))
        timecodes = map(one.video.timecode, (one.first_time_s, one.end_time_s))
        csv.writer(text).writerow(
            [
                one.video.row["source"],
                one.track_id,
                one.person_id,
                name,
                *times_s,
                *timecodes,
                one.first_frame,
                one.last_frame,
            ]
        )
    return text.getvalue()


def _vtt(markers: list[_Marker]) -> str:
    if len({id(one.video) for one in markers}) > 1:
        raise FaceparseError("a WebVTT file belongs to one video: name it with --source")

    def stamp(time_s: float) -> str:
        minutes, ms = divmod(round(time_s * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"

    cues = (f"{' --> '.join(map(stamp, one.file_times_s))}\n{html.escape(one.label, quote=False)}\n" for one in markers)
    return "\n".join([f"WEBVTT\n\nNOTE {MARK}\n", *cues])


def _timeline(markers: list[_Marker], rate_of: Callable[[_Video], float]) -> otio.schema.Timeline:
    """Each marker as a clip of its source, one after another."""
    track = otio.schema.Track("faces")
    for video, own in groupby(markers, lambda one: one.video):
        rate, source = rate_of(video), video.row["source"]

        def span(start_s: float, end_s: float, video: _Video = video, rate: float = rate) -> TimeRange:
            return TimeRange(
                RationalTime(first := video.frames(start_s), rate),
                RationalTime(max(video.frames(end_s) - first, 1), rate),
            )

        url = source if is_remote(source) else Path(plain_name(source)).as_uri()
        for one in own:
            media, marked = (
                otio.schema.ExternalReference(url, span(-video.row["start_s"], video.row["duration_s"])),
                span(one.first_time_s, one.end_time_s),
            )
            clip = otio.schema.Clip(" ".join(source.rpartition("/")[2].split()), media, marked)
            clip.markers.append(
                otio.schema.Marker(
                    one.label, marked, metadata={"faceparse": {"track_id": one.track_id, "person_id": one.person_id}}
                )
            )
            track.append(clip)
    return otio.schema.Timeline(f"Faces, {MARK}", [track])


def _otio(markers: list[_Marker]) -> str:
    return otio.adapters.write_to_string(_timeline(markers, lambda video: video.rate), "otio_json")


def _edl(markers: list[_Marker]) -> str:
    if len(clocks := {(one.video.label_rate, one.video.drops) for one in markers} or {(25, False)}) > 1:
        raise FaceparseError("an EDL has one frame rate, and these videos have several: name one with --source")
    if len(markers) > _MOST_EVENTS:
        raise FaceparseError(
            f"an EDL holds {_MOST_EVENTS} events, not {len(markers):,}: "
            "narrow them with --source or --person, or write .otio"
        )
    ((rate, drops),) = clocks
    title, _, events = otio.adapters.write_to_string(
        _timeline(markers, lambda video: video.label_rate), "cmx_3600", rate=rate
    ).partition("\n")
    return f"{title}\nFCM: {'' if drops else 'NON-'}DROP FRAME\n{events}"


_WRITERS = {".csv": _csv, ".vtt": _vtt, ".edl": _edl, ".otio": _otio}
