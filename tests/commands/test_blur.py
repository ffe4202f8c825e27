"""`blur`, with the shipped models. Outputs are read back by ffprobe, ffmpeg and Pillow."""

import itertools
import json
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import faceparse
from faceparse.errors import FaceparseError
from faceparse.picture import Picture
from faceparse.storage.locations import read_bytes
from faceparse.vision.concealment import SIGHTING, schedule
from faceparse.vision.embedder import Embedder
from faceparse.vision.models import Models
from faceparse.vision.parser import Parser
from faceparse.vision.settings import ParseSettings
from tests.archive import upload
from tests.clips import SAMPLES, scene, write_video
from tests.media import made
from tests.programs import ffmpeg, ffprobe, program
from tests.running import survives

pytestmark = pytest.mark.usefixtures("begun")
RGB = scene(centre=(0.3, 0.4))
FACE, REST = np.s_[56:136, 62:130], np.s_[170:, 170:]
KEPT = (
    "codec_name width height pix_fmt sample_aspect_ratio field_order color_space color_transfer color_primaries "
    "color_range side_data_list"
)


def blurred(path, style="solid", **options):
    assert faceparse.blur(path, path.parent / "out", style=style, **options).complete
    (output,) = (path.parent / "out").glob(f"{path.name}*")
    return output


def assert_hidden(rgb):
    assert rgb[FACE].mean() < 8 and np.abs(rgb[REST].astype(int) - RGB[REST]).mean() < 12


def setting(**values):
    return lambda stream: [setattr(stream.codec_context, *item) for item in values.items()]


VIDEOS = {
    "plain.mp4": {},
    "stretched.mp4": {
        "frames": [cv2.resize(RGB, (160, 240))] * 12,
        "prepare": setting(sample_aspect_ratio=Fraction(2)),
    },
    "rotated.mp4": {
        "frames": [np.rot90(RGB, -1).copy()] * 12,
        "prepare": lambda stream: stream.set_display_rotation(90),
    },
    "interlaced.ts": {"options": {"flags": "+ildct+ilme"}, "audio": True},
    "10-bit.mkv": {
        "codec": "libx265",
        "pixel_format": "yuv420p10le",
        "prepare": setting(color_primaries=9, color_trc=14),
    },
    "variable.mkv": {"times_s": [0, 0.04, 0.08, 0.3, 0.32, 0.9, 1, 1.04, 1.5, 1.52, 1.54, 2]},
    "variable.mp4": {"times_s": [0, 0.04, 0.08, 0.3, 0.32, 0.9, 1, 1.04, 1.5, 1.52, 1.54, 2], "options": {"bf": "0"}},
    "sound.mkv": {"audio": True},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "mpeg2.mpg": {"codec": "mpeg2video", "audio": True},
    "mpeg4.avi": {"codec": "mpeg4", "audio": True},
    "prores.mov": {"codec": "prores", "pixel_format": "yuv422p10le", "metadata": {"timecode": "10:00:00:00"}},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_keeps_its_format_frames_timing_and_sound(tmp_path, name):
    output = blurred(source := write_video(tmp_path / name, **{"frames": [RGB] * 12} | VIDEOS[name]))
    before, after = (
        ffprobe(path, "-show_streams", "-show_frames", "-select_streams", "v") for path in (source, output)
    )
    assert output.name == name
    for found in before, after:
        found["streams"][0].setdefault("sample_aspect_ratio", "1:1")
    assert [after["streams"][0].get(key) for key in KEPT.split()] == [
        before["streams"][0].get(key) for key in KEPT.split()
    ]
    assert after["streams"][0].get("tags", {}).get("timecode") == before["streams"][0].get("tags", {}).get("timecode")
    old, new = (
        np.float64([frame["best_effort_timestamp_time"] for frame in one["frames"][:11]]) for one in (before, after)
    )
    assert len(after["frames"]) == 12 and new - new[0] == pytest.approx(old - old[0], abs=1e-3)
    if "audio" in VIDEOS[name]:
        assert ffmpeg(source, "-map 0:a -c copy -f data") == ffmpeg(output, "-map 0:a -c copy -f data")
        leads = [float(ffprobe(path, "-show_streams")["streams"][1]["start_time"]) for path in (source, output)]
        assert new[0] - leads[1] == pytest.approx(old[0] - leads[0], abs=2e-3)
    pixels = ffmpeg(output, "-vsync passthrough -s 320x240 -pix_fmt rgb24 -f rawvideo")
    for rgb in np.frombuffer(pixels, np.uint8).reshape(12, 240, 320, 3):
        assert_hidden(rgb)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic", "bmp", "gif", "tga", "jp2"])
def test_a_photo_keeps_its_format_and_orientation(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    turned = suffix in ("jpg", "png", "webp", "tif", "avif", "heic")
    image = Image.fromarray(np.rot90(RGB) if turned else RGB)
    image.getexif()[274] = 6
    image.save(source := tmp_path / f"a.{suffix}", **{"exif": image.getexif().tobytes()} if turned else {})
    output = Image.open(blurred(source))
    assert output.format == Image.open(source).format
    assert_hidden(np.asarray(ImageOps.exif_transpose(output).convert("RGB")))


def test_every_page_of_a_deep_tiff_and_every_frame_of_an_animation(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for _ in range(2):
            file.write(RGB * np.uint16(257), metadata=None)
    pages = [page.asarray() for page in tifffile.TiffFile(blurred(tmp_path / "a.tif")).pages]
    assert [page.dtype for page in pages] == [np.uint16] * 2
    frames = [Image.fromarray(np.roll(RGB, n, 1)) for n in range(3)]
    frames[0].save(tmp_path / "b.gif", save_all=True, append_images=frames[1:], duration=[50, 200, 70])
    animation, durations = Image.open(blurred(tmp_path / "b.gif")), []
    for n in range(3):
        animation.seek(n)
        (
            pages.append(np.asarray(animation.convert("RGB")) * np.uint16(257)),
            durations.append(animation.info["duration"]),
        )
    assert durations == [50, 200, 70] and all(page[FACE].max() == 0 and page.any() for page in pages)


def test_a_format_that_cannot_be_written_says_what_was(tmp_path):
    summary = faceparse.blur(made.dng(tmp_path / "a.dng", RGB), tmp_path / "out", style="solid")
    assert "a.dng.jpg" in str(summary) and np.asarray(Image.open(tmp_path / "out/a.dng.jpg"))[FACE].mean() < 8


def test_no_thumbnail_motion_clip_or_location_leaks_from_a_photo(tmp_path):
    (
        (source := tmp_path / "a.jpg").write_bytes(made.jpeg(RGB)),
        (tmp_path / "small").write_bytes(made.jpeg(RGB[::2, ::2])),
    )
    tags = f"-ThumbnailImage<={tmp_path}/small", "-GPSLatitude=48.1", "-XMP:PersonInImage=SECRET", "-Comment=SECRET"
    subprocess.run([program("exiftool"), "-q", "-overwrite_original", *tags, source], check=True)
    source.write_bytes(source.read_bytes() + write_video(tmp_path / "motion.mp4", [RGB] * 3).read_bytes())
    content = (output := blurred(source)).read_bytes()
    assert content.count(b"\xff\xd8\xff") == 1 and b"ftyp" not in content and b"SECRET" not in content
    assert not [tag for tag in json.loads(subprocess.check_output(["exiftool", "-j", output]))[0] if "GPS" in tag]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_no_cover_art_second_stream_or_location_leaks_from_a_video(tmp_path, suffix):
    clip, source = write_video(tmp_path / "clip.mkv", [RGB] * 5, audio=True), tmp_path / f"a.{suffix}"
    inputs = "-i", clip, "-i", SAMPLES / "astronaut.jpg", "-map", "0", "-map", "0:v", "-map", "1", "-c", "copy"
    tags = "-disposition:v:2", "attached_pic", "-metadata", "location=+48.1+011.5/", "-metadata", "title=SECRET"
    subprocess.run([program("ffmpeg"), "-v", "error", *inputs, *tags, source], check=True)
    found = ffprobe(output := blurred(source), "-show_streams", "-show_format")
    assert [stream["codec_type"] for stream in found["streams"]] == ["video", "audio"]
    assert "location" not in str(found["format"]["tags"]).lower() and b"SECRET" not in output.read_bytes()


def test_a_file_that_cannot_be_read_whole_gives_no_output(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "cut.mp4").write_bytes((SAMPLES / "two_shots.mp4").read_bytes()[:90_000])
    (folder / "cut.jpg").write_bytes(made.jpeg(RGB)[:9000]), (folder / "notes.txt").write_text("SECRET")
    summary = faceparse.blur(folder, tmp_path / "out")
    assert summary.files == {"failed": 2, "skipped": 1} and "no output" in str(summary)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {".faceparse", "review.html"}
    assert "cut.mp4" in (tmp_path / "out/review.html").read_text()


@pytest.mark.parametrize("style", ["blur", "pixels"])
@pytest.mark.parametrize("name", ["astronaut", "grace_hopper"])
def test_the_embedder_does_not_know_a_treated_face(tmp_path, style, name):
    source = Path(shutil.copy(SAMPLES / f"{name}.jpg", tmp_path))
    before, after = (np.asarray(Image.open(path)) for path in (source, blurred(source, style)))
    faces, embedder = (
        Parser(ParseSettings()).still(Picture.from_rgb(before)).faces,
        Embedder(Models.read(ParseSettings())),
    )
    (old,), (new,) = (embedder(Picture.from_rgb(rgb), faces) for rgb in (before, after))
    assert old @ new / np.linalg.norm(old) / np.linalg.norm(new) < 0.25 and after[FACE].any()


@pytest.mark.parametrize("suffix", ["png", "mp4"])
def test_keep_spares_one_person(tmp_path, suffix):
    both, source = np.hstack([RGB, scene("grace_hopper", centre=(0.3, 0.4))]), tmp_path / f"a.{suffix}"
    write_video(source, [both] * 10) if suffix == "mp4" else Image.fromarray(both).save(source)
    pixels = ffmpeg(blurred(source, keep=SAMPLES / "grace_hopper.jpg"), "-pix_fmt rgb24 -f rawvideo")
    for rgb in np.frombuffer(pixels, np.uint8).reshape(-1, 240, 640, 3):
        assert_hidden(rgb[:, :320])
        assert np.abs(rgb[:, 320:][FACE].astype(int) - both[:, 320:][FACE]).mean() < 8


def test_gaps_are_filled_and_ends_are_padded():
    seen = np.array([(20, 0, (0, 0, 10, 10)), (40, 0, (20, 0, 30, 10))], SIGHTING)
    frames, regions = schedule(seen, np.arange(100) / 25)
    assert frames.tolist() == list(range(13, 48))
    left, top, right, bottom = regions[frames == 30][0]
    assert left < 10 and right > 20 and top < 0 and bottom > 10


def test_it_works_on_s3_and_does_only_what_has_changed(begun, s3):
    upload(SAMPLES, f"{s3}/in/sub")
    assert faceparse.blur(f"{s3}/in", f"{s3}/out").indexed == {"ok": 3, "skipped": 1}
    assert not faceparse.blur(f"{s3}/in", f"{s3}/out").indexed
    assert read_bytes(f"{s3}/out/sub/astronaut.jpg")[:2] == b"\xff\xd8" and b"sub/two_shots.mp4" in read_bytes(
        f"{s3}/out/review.html"
    )


def test_it_replaces_neither_an_input_nor_a_file_of_the_users(tmp_path):
    folder, out = shutil.copytree(SAMPLES, tmp_path / "in"), shutil.copytree(SAMPLES, tmp_path / "out")
    with pytest.raises(FaceparseError, match="within the output"):
        faceparse.blur(folder, folder, overwrite=True)
    with pytest.raises(FaceparseError, match="did not make it"):
        faceparse.blur(folder, out)
    assert all(
        (each / path.name).read_bytes() == path.read_bytes() for path in SAMPLES.iterdir() for each in (folder, out)
    )


def test_a_kill_at_any_write_is_resumed(tmp_path):
    (source := tmp_path / "a.jpg").write_bytes(made.jpeg(RGB))
    wanted = blurred(source, "blur").read_bytes()
    for changes in itertools.count():
        out = tmp_path / str(changes)
        ended = survives(changes, lambda out=out: faceparse.blur(source, out))
        assert not (out / "a.jpg").exists() or (out / "a.jpg").read_bytes() == wanted
        assert faceparse.blur(source, out).files == {"ok": 1} and (out / "a.jpg").read_bytes() == wanted
        assert {path.name for path in out.iterdir()} == {".faceparse", "review.html", "a.jpg"}
        if ended:
            break
    assert changes > 8
