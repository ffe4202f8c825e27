"""Spans laid end to end equal a sequential decode, and a survey gives the same numbers and times."""

import io
import pickle
import random
import struct
import zlib
from itertools import accumulate

import av
import pytest

from faceparse.media.video import survey
from faceparse.media.video.player import SAME_TIME_S, Player
from faceparse.media.video.reader import Span, VideoReader
from faceparse.media.video.spans import plan_spans
from tests.clips import number_of, numbered, write_video

COUNT = 200
OPEN_GOP = {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
B_FRAMES = {"bf": "2", "sc_threshold": "1000000000"}
CLIPS = {
    "closed.mp4": {"audio": True},
    "open.mp4": {"options": OPEN_GOP},
    "open.mkv": {"options": OPEN_GOP, "audio": True},
    "open.ts": {"options": OPEN_GOP, "audio": True},
    "open.m2ts": {"options": OPEN_GOP},
    "open.avi": {"options": OPEN_GOP},
    "open.flv": {"options": OPEN_GOP},
    "fragmented.mp4": {"options": OPEN_GOP, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "interlaced.ts": {"options": {"x264-params": "interlaced=1"}},
    "hevc.mp4": {"codec": "libx265"},
    "hevc.ts": {"codec": "libx265"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "live.webm": {"codec": "libvpx-vp9", "container_options": {"live": "1"}},
    "av1.mkv": {"codec": "libsvtav1", "options": {"preset": "12"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": B_FRAMES},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": B_FRAMES, "audio": True, "size": (384, 256)},
    "mpeg2.vob": {"codec": "mpeg2video", "options": B_FRAMES | {"b": "4M", "qmax": "2"}, "size": (720, 480)},
    "mpeg2.mxf": {"codec": "mpeg2video", "options": B_FRAMES},
    "mpeg4.avi": {"codec": "mpeg4", "options": B_FRAMES, "audio": True},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj422p"},
    "wmv2.wmv": {"codec": "wmv2"},
    "variable.mkv": {"times_s": [n / 50 if n < 100 else 2 + (n - 100) / 10 for n in range(COUNT)]},
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")

    def make(name):
        if not (folder / name).exists():
            recipe = dict(CLIPS[name])
            write_video(folder / name, numbered(COUNT, size=recipe.pop("size", (96, 64))), **recipe)
        return (folder / name).read_bytes()

    return make


def read(data, spans=(Span(),), sample_seconds=0):  # noqa: B008
    """Rows of (frame, time, number shown, checksum), joined as the job joins them; the count; whether damaged."""
    rows, count, elapsed_s, damaged, following = [], 0, 0.0, False, None
    for span in spans:
        reader = VideoReader(io.BytesIO(data), pickle.loads(pickle.dumps(span)), sample_seconds)
        expected, following = following, None
        for frame in reader.reading_on():
            if frame.index >= reader.count:
                following = frame.picture
                break
            if frame.index == 0 and expected and not damaged:
                assert number_of(expected) == number_of(frame.picture)
            time_s = round(elapsed_s + frame.time_s - reader.start_s, 5)
            pixels = frame.picture.plane(0, 96, 64)
            rows.append((count + frame.index, time_s, number_of(frame.picture), zlib.crc32(pixels)))
        count, elapsed_s = count + reader.count, elapsed_s + reader.end_s - reader.start_s
        damaged = damaged or bool(reader.damage)
    return rows, count, damaged


def plan(data, shard_seconds):
    return plan_spans(io.BytesIO(data), shard_seconds)


@pytest.mark.parametrize("name", CLIPS)
def test_spans_equal_a_sequential_decode(clip, name):
    data, chance = clip(name), random.Random(name)
    whole = read(data)
    times_s = CLIPS[name].get("times_s") or [n / 25 for n in range(COUNT)]
    assert [row[:3] for row in whole[0]] == [(n, pytest.approx(times_s[n], abs=1e-3), n) for n in range(COUNT)]
    assert whole[1:] == (COUNT, False)
    for shard_seconds in 0.1, chance.uniform(0.5, 1.5), chance.uniform(1.5, 3):
        spans = plan(data, shard_seconds)
        assert len(spans) > 1
        assert read(data, spans) == whole


@pytest.mark.parametrize("name", CLIPS)
def test_a_survey_gives_true_numbers_and_times(clip, name):
    data = clip(name)
    whole, *_ = read(data)
    for sample_seconds, shard_seconds in (1, 100), (0.1, 100), (0.7, 2):
        rows, count, damaged = read(data, plan(data, shard_seconds), sample_seconds)
        assert (count, damaged, rows[0][0]) == (COUNT, False, 0)
        assert rows == [whole[row[0]] for row in rows]
        assert 0.4 < len(rows) * sample_seconds / whole[-1][1] < 1.7


@pytest.mark.parametrize(
    "name", ["closed.mp4", "open.mkv", "open.ts", "hevc.mp4", "vp9.webm", "mpeg2.mpg", "mjpeg.avi"]
)
def test_a_survey_decodes_little(clip, name, monkeypatch):
    decoded, decode = [], survey.Decoder.decode
    monkeypatch.setattr(survey.Decoder, "decode", lambda *given: decoded.extend(frames := decode(*given)) or frames)
    rows, *_ = read(clip(name), sample_seconds=1)
    assert len(decoded) == len(rows) < 12


def found_again(data, duration_s, rows):
    """The number shown at each row's time, and how many pictures it took."""
    player, numbers, count = Player(io.BytesIO(data), duration_s), [], 0
    for row in rows:
        for picture, time_s in player.play(row[1]):
            count += 1
            if time_s > row[1] - SAME_TIME_S:
                numbers.append(number_of(picture))
                break
    return numbers, count


@pytest.mark.parametrize("name", CLIPS)
def test_a_frame_is_found_again_by_its_time(clip, name):
    whole, *_ = read(clip(name))
    rows = [*sorted(random.Random(name).sample(whole[60:], 3)), whole[-1]]
    numbers, count = found_again(clip(name), 8, rows)
    assert numbers == [row[2] for row in rows]
    assert count < COUNT * 0.8 or name == "mpeg2.mpg"  # its packs are so full that few keyframes have a stamp


def test_a_survey_holds_only_part_of_a_long_group(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_PACKETS", 30)
    monkeypatch.setattr(survey, "CannotSkipError", AssertionError)
    data = write_video(tmp_path / "a.mp4", numbered(COUNT), gop=1000, options=OPEN_GOP).read_bytes()
    assert read(data, sample_seconds=1) == (read(data)[0][::25], COUNT, False)


def test_gradual_refresh_is_neither_split_nor_skipped(tmp_path):
    data = write_video(tmp_path / "a.mkv", numbered(COUNT), options={"x264-params": "intra-refresh=1"}).read_bytes()
    whole = read(data)
    assert read(data, plan(data, 1)) == whole
    assert read(data, sample_seconds=1) == (whole[0][::25], COUNT, False)


@pytest.mark.parametrize("starts_s", [(0, 0, 0), (1, 5, 9), (500, 20, 9000), (95440, 100, 103)])
def test_spliced_recordings_play_on(tmp_path, starts_s):
    """The last case also passes the end of the 33-bit clock."""
    data = b""
    for part, start_s in enumerate(starts_s):
        times_s = [start_s + n / 25 for n in range(100)]
        data += write_video(tmp_path / "a.ts", numbered(100, 100 * part), times_s=times_s).read_bytes()
    whole = read(data)
    assert [row[:3] for row in whole[0]] == [(n, pytest.approx(n / 25, abs=1e-3), n) for n in range(300)]
    for shard_seconds in 0.1, 2:
        assert len(spans := plan(data, shard_seconds)) > 3
        assert read(data, spans) == whole
    rows, count, _ = read(data, sample_seconds=1)
    assert (rows, count) == ([whole[0][row[0]] for row in rows], 300)
    assert found_again(data, 12, whole[0][80::90])[0] == [80, 170, 260]


@pytest.mark.parametrize("hidden", [5, 17, 30])
def test_an_edit_list_hides_the_first_frames(tmp_path, hidden):
    times_s = [(n - hidden) / 25 for n in range(COUNT)]
    data = write_video(tmp_path / "a.mp4", numbered(COUNT), times_s=times_s, options=OPEN_GOP).read_bytes()
    whole = read(data)
    assert [row[2] for row in whole[0]] == list(range(hidden, COUNT))
    assert len(spans := plan(data, 0.3)) > 3
    assert read(data, spans) == whole
    rows, count, _ = read(data, sample_seconds=1)
    assert (rows, count, rows[0][0]) == ([whole[0][row[0]] for row in rows], whole[1], 0)


@pytest.mark.parametrize("cuts_s", [(0, 4.2), (4.2, 1), (0.4, 2)], ids=["skip", "back", "repeat"])
def test_an_edit_list_of_two_parts(clip, cuts_s):
    """The index is at the end of this file, so it can grow without moving any picture."""
    data = bytearray(clip("open.mp4"))
    at = data.rindex(b"elst") - 4
    delay, ticks_per_s = int.from_bytes(data[at + 20 : at + 24]), 12_800
    edits = [struct.pack(">III", 3000, delay + round(cut_s * ticks_per_s), 1 << 16) for cut_s in cuts_s]
    data[at + 12 : at + 28] = struct.pack(">I", 2) + b"".join(edits)
    for kind in b"elst", b"edts", b"trak", b"moov":
        box = data.rindex(kind) - 4
        data[box : box + 4] = (int.from_bytes(data[box : box + 4]) + 12).to_bytes(4)
    whole = read(data)
    assert [row[2] for row in whole[0]] == [round(25 * cut_s) + n for cut_s in cuts_s for n in range(75)]
    assert read(data, plan(data, 0.5)) == whole
    rows, count, _ = read(data, sample_seconds=1)
    assert ([row[:3] for row in rows], count) == ([whole[0][row[0]][:3] for row in rows], 150)


@pytest.mark.parametrize("name", ["open.ts", "hevc.ts", "mpeg2.ts"])
def test_a_recording_that_starts_anywhere(clip, name):
    chance = random.Random(name)
    for _ in range(4):
        data = clip(name)[188 * chance.randrange(20, 150) :]
        whole = read(data)
        assert whole[0][-1][2] == COUNT - 1
        assert read(data, plan(data, 0.7)) == whole
        rows, count, _ = read(data, sample_seconds=1)
        assert (rows, count) == ([whole[0][row[0]] for row in rows], whole[1])


def packet_positions(data):
    with av.open(io.BytesIO(data)) as container:
        return list(accumulate((packet.pos or 0 for packet in container.demux(video=0) if packet.size), max))


DAMAGED = [
    "closed.mp4",
    "open.mp4",
    "open.mkv",
    "open.ts",
    "hevc.mp4",
    "vp9.webm",
    "mpeg2.ts",
    "mpeg2.mpg",
    "mpeg4.avi",
]


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_costs_the_same_frames_in_spans(clip, name, seeds=range(5)):
    for seed in seeds:
        data, chance = bytearray(clip(name)), random.Random(seed)
        positions = packet_positions(data)
        first = chance.randrange(15, len(positions) - 45)
        start, stop = positions[first] + chance.randrange(20), positions[first + chance.randint(8, 20)]
        data[start:stop] = bytes(stop - start)
        rows, count, damaged = read(data)
        assert damaged
        assert count > COUNT / 2
        assert rows[-1][2] == COUNT - 1
        sharded = read(data, plan(data, chance.uniform(0.1, 2)))
        assert ([row[:2] for row in sharded[0]], *sharded[1:]) == ([row[:2] for row in rows], count, True), seed


def test_a_lost_fragment_header_is_reported(clip):
    data = bytearray(clip("fragmented.mp4"))
    at = data.index(b"moof", len(data) // 2)
    data[at - 4 : at + 60] = bytes(64)
    assert read(data)[2]


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv", "long.ts", "long.avi"])
def test_a_span_reads_only_its_own_bytes(tmp_path, name):
    class Counted(io.BytesIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(size)

    frames = numbered(1500, size=(192, 128))
    data = write_video(tmp_path / name, frames, options={"qp": "1", "preset": "ultrafast"}).read_bytes()
    spans = plan(data, 3)
    assert len(spans) == pytest.approx(20, abs=1)
    file = Counted(data)
    assert len(list(VideoReader(file, spans[15]))) == pytest.approx(75, abs=25)
    assert file.count < len(data) / 4
