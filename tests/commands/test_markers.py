"""Markers, read back by Python's csv, webvtt-py and OpenTimelineIO."""

import csv
import subprocess
from fractions import Fraction

import opentimelineio as otio
import pytest
import webvtt

import faceparse
from faceparse.errors import FaceparseError
from tests.archive import film
from tests.clips import SAMPLES
from tests.programs import program

NTSC = Fraction(30_000, 1001)


def sheet(index, path, **options):
    faceparse.export_markers(index, path, **options)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("fps", "start", "wanted"),
    [
        (25, "10:00:00:00", ("10:00:00:10", "10:00:01:05")),
        (NTSC, "00:00:59;15", ("00:00:59;25", "00:01:00;17")),  # a minute's first two numbers are dropped
        (NTSC, "00:00:59:15", ("00:00:59:25", "00:01:00:15")),
        (Fraction(24_000, 1001), "01:00:00:00", ("01:00:00:10", "01:00:01:06")),
        (25, None, ("00:00:00:10", "00:00:01:05")),
    ],
)
def test_timecodes_start_at_the_files_own(inline, tmp_path, fps, start, wanted):
    """The second track is in frames 10 to 29."""
    inline(
        film(tmp_path / "v.mov", 40, fps=fps, metadata={"timecode": start} if start else {}),
        index := tmp_path / "index",
    )
    row = sheet(index, tmp_path / "m.csv")[1]
    assert (row["in_timecode"], row["out_timecode"]) == wanted
    faceparse.export_markers(index, edl := tmp_path / "m.edl")
    assert " ".join(wanted) in edl.read_text() and ("NON-DROP" in edl.read_text()) == (";" not in wanted[0])
    rate = float(fps) if ";" in wanted[0] else round(fps)
    first = otio.opentime.from_timecode(wanted[0], rate).value
    faceparse.export_markers(index, tmp_path / "m.otio")
    for timeline in (
        otio.adapters.read_from_file(str(edl), rate=rate),
        otio.adapters.read_from_file(f"{tmp_path}/m.otio"),
    ):
        span = list(timeline.find_clips())[1].source_range
        assert (span.start_time.value, span.duration.value) == (first, 20)
    assert span.duration.rate == pytest.approx(fps)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_picture_that_starts_after_its_sound(inline, tmp_path, name):
    inputs = "-f", "lavfi", "-i", "anullsrc=d=3", "-itsoffset", "1", "-i", film(tmp_path / "v.mp4", 40)
    subprocess.run(
        [program("ffmpeg"), "-v", "error", *inputs, "-c:v", "copy", "-c:a", "alac", tmp_path / name], check=True
    )
    inline(tmp_path / name, tmp_path / "index")
    faceparse.export_markers(tmp_path / "index", tmp_path / "m.vtt")
    cue = webvtt.read(tmp_path / "m.vtt")[1]
    assert (cue.start, cue.end, cue.text) == ("00:00:01.400", "00:00:02.200", "track 1")
    assert sheet(tmp_path / "index", tmp_path / "m.csv")[1]["in_timecode"] == "00:00:01:10"


def test_names_stay_text(begun, tmp_path):
    faceparse.index(SAMPLES, index := tmp_path / "index", people=True)
    name = '=1+1, "é" <b>\n--> x'
    faceparse.name_person(index, faceparse.search(index, SAMPLES / "astronaut.jpg")[0].person_id, name)
    assert [row["name"] for row in sheet(index, tmp_path / "m.csv", by="person", person=name)] == [f"'{name}"]
    faceparse.export_markers(index, tmp_path / "m.vtt", by="person")
    assert [cue.raw_text[:6] for cue in webvtt.read(tmp_path / "m.vtt")] == ["=1+1, ", "person"]
    assert "&lt;b&gt; --&gt; x" in (tmp_path / "m.vtt").read_text()
    faceparse.export_markers(index, tmp_path / "m.edl", by="person")
    assert len(list(otio.adapters.read_from_file(f"{tmp_path}/m.edl", rate=25).find_clips())) == 2


def test_what_a_format_cannot_hold_is_refused(inline, tmp_path):
    inline([film(tmp_path / "a.mp4", 9), film(tmp_path / "b.mp4", 9, fps=30)], index := tmp_path / "index")
    for name, cause in ("m.vtt", "one video"), ("m.edl", "one frame rate"), ("m.xls", "must end in"):
        with pytest.raises(FaceparseError, match=cause):
            faceparse.export_markers(index, tmp_path / name)
    assert "1 marker " in faceparse.export_markers(index, tmp_path / "m.edl", source=tmp_path / "b.mp4")
