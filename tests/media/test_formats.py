"""Public test files of many formats, against their known frame counts, sizes and times."""

import csv

import pytest

from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_still
from faceparse.media.video.reader import VideoReader
from faceparse.media.video.spans import plan_spans
from tests.programs import shared

FORMATS = shared("bench/sets/formats")
EXPECTED = list(csv.DictReader((FORMATS / "expected.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("want", EXPECTED, ids=lambda want: want["file"])
def test_reads_as_expected(want):
    with (FORMATS / "media" / want["file"]).open("rb") as file:
        kind = kind_of(file, want["file"])
        assert (kind == "other") == (want["status"] == "skipped")
        if kind == "image":
            picture = read_still(file)
            assert (1, picture.width, picture.height) == tuple(int(want[key]) for key in ("frames", "width", "height"))
        for sample_seconds in (0, 1) if kind == "video" else ():
            readers = [VideoReader(file, span, sample_seconds) for span in plan_spans(file, 0.5)]
            times_s = [frame.time_s for reader in readers for frame in reader]
            assert sum(reader.count for reader in readers) == int(want["frames"])
            assert {(reader.width, reader.height) for reader in readers} == {(int(want["width"]), int(want["height"]))}
            assert ("partial" if any(reader.damage for reader in readers) else "ok") in want["status"]
            if not sample_seconds:
                assert times_s[-1] - times_s[0] == pytest.approx(float(want["last_time_s"]), abs=0.002)
