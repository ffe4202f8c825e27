"""Crops and clips, read back by Pillow, ffmpeg and DuckDB."""

import io
import shutil
import subprocess
from fractions import Fraction

import cv2
import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import faceparse
from faceparse import Filters
from faceparse.errors import FaceparseError
from faceparse.storage.locations import read_bytes
from faceparse.vision.alignment import ARCFACE, five_points
from faceparse.vision.faces import blank_faces
from tests.archive import upload
from tests.clips import SAMPLES, drifting, scene, write_video
from tests.programs import ffmpeg, ffprobe, program

pytestmark = pytest.mark.usefixtures("begun")


def manifest(folder):
    found = duckdb.read_parquet(f"{folder}/manifest.parquet").df().to_dict("records")
    assert {row["path"] for row in found} == {path.name for path in folder.glob("[!.]*")} - {"manifest.parquet"}
    return found


def frames_of(clip):
    return np.frombuffer(ffmpeg(clip, "-vsync passthrough -pix_fmt rgb24 -f rawvideo"), np.uint8).reshape(
        -1, 256, 256, 3
    )


@pytest.fixture
def index(tmp_path):
    faceparse.index(shutil.copytree(SAMPLES, tmp_path / "in"), tmp_path / "index", people=True)
    return tmp_path / "index"


def test_crops_are_aligned(tmp_path):
    Image.fromarray(scene(roll_deg=30, face_height=120)).save(tmp_path / "a.png")
    faceparse.index(tmp_path / "a.png", tmp_path / "index")
    faceparse.export_crops(tmp_path / "index", tmp_path / "out", size=224, margin=0.5, format="png")
    (row,) = manifest(tmp_path / "out")
    (face,) = faceparse.parse_image(np.asarray(Image.open(tmp_path / "out" / row["path"])))
    assert np.abs(five_points(face.landmarks.T) - ARCFACE - 56 - 56j).mean() < 6 and row["roll_deg"] > 25


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 4),
        ({"every": 10}, 12),
        ({"filters": Filters(min_seconds=1)}, 2),
        ({"filters": Filters(min_seconds=3)}, 0),
        ({"filters": Filters(min_height=170)}, 2),
        ({"filters": Filters(max_yaw=0.001)}, 0),
        ({"filters": Filters(min_sharpness=1)}, 0),
        ({"filters": Filters(uncovered=True, alone=True)}, 4),
        ({"filters": Filters(talking=True)}, 0),
    ],
)
def test_filters(index, tmp_path, options, count):
    faceparse.export_crops(index, tmp_path / "out", **options)
    assert len(manifest(tmp_path / "out")) == count


def test_one_persons_crops_follow_the_index(index, tmp_path):
    faceparse.name_person(index, faceparse.search(index, SAMPLES / "astronaut.jpg")[0].person_id, "Eileen")
    faceparse.export_crops(index, out := tmp_path / "out", only := Filters(person="Eileen"))
    assert [row["name"] for row in manifest(out)] == ["Eileen"] * 2
    assert not faceparse.export_crops(index, out, only).indexed
    faceparse.remove_appearance(index, tmp_path / "in/two_shots.mp4", track_id=0)
    faceparse.export_crops(index, out, only)
    assert len(manifest(out)) == 1
    with pytest.raises(FaceparseError, match="another choice of filters"):
        faceparse.export_crops(index, out)


def test_a_clean_stretch_outlasts_a_lapse_but_not_a_second_face():
    own = blank_faces(200)
    own["frame"], own["time_s"] = range(200), np.arange(200) / 25
    passing = ~np.isin(own["frame"], [20, 21, 22, 100, *range(150, 170)])
    stretches = Filters(alone=True, min_seconds=1.5).stretches(own, passing, own["time_s"] + 0.04, np.array([100]))
    assert stretches == [slice(0, 100), slice(101, 150)]


def test_a_talking_clip_needs_a_moving_mouth(tmp_path):
    rgb = scene("grace_hopper", face_height=130)
    lips = faceparse.parse_image(rgb)[0].landmarks[62].round().astype(int).tolist()
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in rgb.shape[1::-1]))
    jaw = (1 - ((x - lips[0]) / 24) ** 2).clip(0) * (y > lips[1]) * np.interp(y, (lips[1] + 25, lips[1] + 60), (1, 0))

    def opened(gap):
        dropped = (y - gap * jaw).astype(np.float32)
        inside = (dropped <= lips[1]) & (y > lips[1])
        return np.where(inside[..., None], np.uint8((30, 10, 10)), cv2.remap(rgb, x, dropped, cv2.INTER_LINEAR))

    talking = map(opened, [0, 4, 9, 12, 9, 4] * 15)
    clips = write_video(tmp_path / "talking.mp4", talking), write_video(tmp_path / "silent.mp4", [rgb] * 90)
    faceparse.index(clips, tmp_path / "index")
    faceparse.export_clips(tmp_path / "index", tmp_path / "out", Filters(talking=True))
    assert [row["path"][:7] for row in manifest(tmp_path / "out")] == ["talking"]


KINDS = {
    "plain": ({}, lambda rgb: rgb),
    "stretched": (
        {"prepare": lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(2))},
        lambda rgb: cv2.resize(rgb, (160, 240)),
    ),
    "rotated": ({"prepare": lambda stream: stream.set_display_rotation(90)}, lambda rgb: np.rot90(rgb, -1).copy()),
    "interlaced": ({"options": {"flags": "+ildct+ilme"}}, lambda rgb: rgb),
    "10-bit": ({"pixel_format": "yuv420p10le"}, lambda rgb: rgb),
    "variable": ({"times_s": np.cumsum([0] + [0.02, 0.04, 0.1] * 13)}, lambda rgb: rgb),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_clip_is_square_steady_and_on_the_face(tmp_path, kind):
    options, stored = KINDS[kind]
    faceparse.index(write_video(tmp_path / "a.mkv", map(stored, drifting(40)), **options), tmp_path / "index")
    faceparse.export_clips(tmp_path / "index", tmp_path / "out")
    (row,) = manifest(tmp_path / "out")
    clip = tmp_path / "out" / row["path"]
    faces = [faceparse.parse_image(rgb)[0] for rgb in frames_of(clip)]
    middles = np.array([(face.x + face.width / 2, face.y + face.height / 2) for face in faces])
    assert len(faces) == row["frames"] == 40 and np.abs(middles - 128).max() < 32
    assert all(0.7 < face.width / face.height < 1 and abs(face.roll_deg) < 15 for face in faces)
    times_s = [float(frame["pts_time"]) for frame in ffprobe(clip, "-show_frames")["frames"]]
    assert times_s == pytest.approx(options.get("times_s", np.arange(40) / 25), abs=2e-3)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_a_clips_sound_is_in_step_when_the_picture_starts_late(tmp_path, name):
    """A beep sounds as the second shot's frame 10 shows: 0.5 + 2 + 0.4 s into the file."""
    beep = "-f", "lavfi", "-i", "aevalsrc='if(between(t,2.9,3),sin(6000*t),0)':s=48000:d=5"
    picture = "-itsoffset", "0.5", "-i", SAMPLES / "two_shots.mp4", "-c:v", "copy", "-c:a", "aac"
    subprocess.run([program("ffmpeg"), "-v", "error", *beep, *picture, tmp_path / name], check=True)
    faceparse.index(tmp_path / name, tmp_path / "index")
    faceparse.export_clips(tmp_path / "index", tmp_path / "out")
    row = manifest(tmp_path / "out")[1]
    sound = np.frombuffer(ffmpeg(tmp_path / "out" / row["path"], "-ac 1 -ar 48000 -f f32le"), np.float32)
    assert row["has_sound"] and (np.abs(sound) > 0.3).argmax() / 48_000 == pytest.approx(0.4, abs=0.005)
    assert len(sound) / 48_000 == pytest.approx(2, abs=0.03)


def test_from_and_to_s3(s3):
    faceparse.index(upload(SAMPLES, f"{s3}/in"), f"{s3}/index")
    for export, count in (faceparse.export_crops, 4), (faceparse.export_clips, 2):
        export(f"{s3}/index", out := f"{s3}/{count}")
        paths = pq.read_table(io.BytesIO(read_bytes(f"{out}/manifest.parquet")))["path"].to_pylist()
        assert [len(read_bytes(f"{out}/{path}")) > 2000 for path in paths] == [True] * count
