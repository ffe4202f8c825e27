import io
import os

import numpy as np
import pytest
from PIL import Image

from faceparse.errors import FaceparseError
from faceparse.media.video.reader import VideoReader
from faceparse.storage.locations import read_bytes, store_for
from faceparse.view.overlay import HIDDEN, draw_face, pose_axes, track_colour
from faceparse.view.render import render
from tests.clips import number_of, numbered, write_video
from tests.view.made import face_row, file_row, write_part

TIMES_S = [n / 50 if n < 100 else 2 + (n - 100) / 5 for n in range(120)]
BOX = 20, 150, 70, 70


def has_box(rgb, track_id=None):
    return np.abs(rgb[218:223, 30:80].mean(axis=1) - track_colour(track_id)).sum(axis=1).min() < 150


@pytest.fixture
def video(tmp_path):
    """Numbered frames at two rates, with a face in every third."""
    frames = (np.vstack([frame[:120], frame[120:] * 0]) for frame in numbered(120, size=(320, 240)))
    source = write_video(tmp_path / "clip [1].mp4", frames, times_s=TIMES_S)
    faces = [face_row(source, time_s, 3, BOX) for time_s in TIMES_S[::3]]
    return write_part(tmp_path / "index", files=[file_row(source, duration_s=6.0, frames=120)], faces=faces), source


@pytest.mark.parametrize(("suffix", "start_s", "end_s"), [("mp4", 0, None), ("mp4", 1.5, 3), ("webm", 1.9, 2.5)])
def test_faces_land_on_their_frames_and_the_timing_is_kept(video, tmp_path, suffix, start_s, end_s):
    render(*video, output := tmp_path / f"out.{suffix}", start_s, end_s)
    frames = list(VideoReader(io.BytesIO(output.read_bytes())))
    wanted = [n for n, time_s in enumerate(TIMES_S) if start_s <= time_s < (end_s or 99)]
    assert [number_of(frame.picture) for frame in frames] == wanted
    assert [frame.time_s for frame in frames] == pytest.approx([TIMES_S[n] - start_s for n in wanted], abs=1e-3)
    assert [has_box(frame.picture.rgb(), 3) for frame in frames] == [n % 3 == 0 for n in wanted]


def test_one_frame_of_a_video(video, tmp_path):
    render(*video, tmp_path / "out.png", start_s=2.3)
    assert has_box(np.asarray(Image.open(tmp_path / "out.png")), 3)


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
def test_a_photo(request, place):
    root = str(request.getfixturevalue(place))
    with store_for(root).writing(source := f"{root}/a.png") as file:
        Image.new("RGB", (320, 240)).save(file, "PNG")
    write_part(f"{root}/index", files=[file_row(source, "image")], faces=[face_row(source, box=BOX)])
    render(f"{root}/index", source, f"{root}/out.JPG")
    assert has_box(np.asarray(Image.open(io.BytesIO(read_bytes(f"{root}/out.JPG")))))


def test_mistakes_get_one_line_and_lose_nothing(video, tmp_path):
    index, source = video
    content, output = source.read_bytes(), tmp_path / "out.mp4"
    (tmp_path / "link").symlink_to(tmp_path)
    render(index, source, output)
    earlier = output.read_bytes()
    for arguments, cause in [
        ((source, source), "one of the inputs"),
        ((source, tmp_path / "link" / source.name), "one of the inputs"),
        ((tmp_path / "other.mp4", output), "is not in"),
        ((source, tmp_path / "out.avi"), "must end in"),
        ((source, tmp_path / "no/out.mp4"), "cannot write"),
        ((source, output, 2, 1), "before the end"),
        ((source, output, 7), "only 6.00 s long"),
        ((source, output, 2.05, 2.1), "no frame"),
    ]:
        with pytest.raises(FaceparseError, match=cause):
            render(index, *arguments)
    assert source.read_bytes() == content
    os.utime(source, (0, 0))
    with pytest.raises(FaceparseError, match="has changed"):
        render(index, source, output)
    source.unlink()
    with pytest.raises(FaceparseError, match="moved or deleted"):
        render(index, source, output)
    assert output.read_bytes() == earlier


@pytest.mark.parametrize("hidden", [(), ("left_lips", "right_lips")])
def test_only_hidden_components_are_red(hidden):
    draw_face(rgb := np.zeros((240, 320, 3), np.uint8), face_row("a", hidden=hidden))
    assert (rgb == HIDDEN).all(axis=2).any() == bool(hidden)


def test_a_tree_without_some_points_or_angles():
    face = face_row("a", box=BOX, pitch_deg=None, roll_deg=None)
    face["landmarks_x"][20:50] = face["landmarks_y"][20:50] = [np.nan] * 30
    draw_face(rgb := np.zeros((240, 320, 3), np.uint8), face)
    assert has_box(rgb)
    assert not rgb[:140].any()


def test_the_axes_follow_the_tables_signs():
    assert pose_axes(30, 0, 0)[2] == pytest.approx([0.5, 0])  # the nose points right
    assert pose_axes(0, 30, 0)[2] == pytest.approx([0, -0.5])  # and up
    assert pose_axes(0, 0, 90)[0] == pytest.approx([0, 1])  # clockwise
