"""Camera raw, film scans, pages, crops and fields."""

import io
import subprocess
from itertools import islice

import av
import cv2
import numpy as np
import pytest
import tifffile
from av.video.reformatter import Colorspace
from PIL import Image

import faceparse
from faceparse.media.errors import MediaError
from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_pages, read_still
from faceparse.media.video.reader import VideoReader
from faceparse.settings import Settings
from tests.archive import by_name, rows, squares
from tests.clips import drifting, number_of, numbered, scene, write_video
from tests.media import made
from tests.programs import program

RGB = scene(size=(640, 480), centre=(0.3, 0.4), face_height=160)


def opened(path):
    return io.BytesIO(path.read_bytes())


def likeness(picture, rgb):
    assert (picture.height, picture.width) == rgb.shape[:2]
    return np.corrcoef(picture.rgb().ravel(), rgb.ravel())[0, 1]


@pytest.mark.parametrize(("orientation", "quarters"), [(1, 0), (3, 2), (6, -1), (8, 1)])
@pytest.mark.parametrize("scale", [1, 0.4])
def test_raw_with_only_a_thumbnail_is_developed_upright_at_its_own_size(tmp_path, orientation, quarters, scale):
    file = opened(made.dng(tmp_path / "a.dng", RGB, orientation))
    assert kind_of(file, "a.nef") == "image"
    assert likeness(read_still(file, lambda *_: scale), np.rot90(RGB, quarters)) > 0.97


@pytest.mark.parametrize(("scale", "used"), [(0.5, True), (1, False)])
def test_a_raw_files_preview_is_used_where_it_is_large_enough(tmp_path, scale, used):
    file = opened(made.dng(tmp_path / "a.dng", RGB, 6, preview=255 - RGB[::2, ::2]))
    assert likeness(read_still(file, lambda *_: scale), np.rot90(255 - RGB if used else RGB, -1)) > 0.95


def test_a_cut_raw_file_is_not_read_as_its_thumbnail(tmp_path):
    with pytest.raises(MediaError, match="camera raw"):
        read_still(io.BytesIO(made.dng(tmp_path / "a.dng", RGB).read_bytes()[:40_000]))


STILLS = {
    "a.jxl": made.with_openimageio,
    "a.tga": lambda path, rgb: Image.fromarray(rgb).save(path),
    "blank-alpha.tga": lambda path, rgb: Image.fromarray(np.dstack([rgb, 0 * rgb[..., 0]])).save(path),
    "a.cin": made.cineon,
    "a.psd": made.psd,
    "white-is-zero-8.tif": lambda path, rgb: tifffile.imwrite(path, 255 - rgb[..., 1], photometric="miniswhite"),
    "white-is-zero-16.tif": lambda path, rgb: tifffile.imwrite(path, ~(rgb[..., 1] * np.uint16(257)), photometric=0),
}


@pytest.mark.parametrize("name", STILLS)
def test_other_stills(tmp_path, name):
    STILLS[name](tmp_path / name, RGB)
    assert kind_of(file := opened(tmp_path / name), name) == "image"
    assert np.abs(read_still(file).rgb().astype(int) - (RGB[..., [1]] if "white" in name else RGB)).mean() < 4


def test_the_pages_of_a_tiff_that_pillow_cannot_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([RGB, 255 - RGB]) / 255, photometric="rgb")
    first, second = islice(read_pages(opened(tmp_path / "a.tif")), 3)
    assert likeness(first.picture, RGB) > 0.99 < likeness(second.picture, 255 - RGB)


def test_each_page_of_a_tiff_is_a_frame_and_no_track_joins_them(inline, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in squares((4, 8)), squares((4, 8), (40, 8)), np.pad(squares((4, 8)), ((0, 9), (0, 0), (0, 0))):
            file.write(page, metadata=None)
            file.write(page[::2, ::2], subfiletype=1, metadata=None)
    inline(tmp_path / "a.tif", tmp_path / "index")
    tables = rows(tmp_path / "index")
    assert [(face["frame"], face["face"], face["track_id"]) for face in tables["faces"]] == [
        (0, 0, None), (1, 0, None), (1, 1, None), (2, 0, None)
    ]  # fmt: skip
    assert (tables["files"][0]["frames"], tables["tracks"]) == (3, [])


@pytest.mark.parametrize("name", ["camera.mjpeg", "misnamed.jpg"])
def test_a_bare_run_of_jpegs_is_a_video(name):
    file = io.BytesIO(b"".join(map(made.jpeg, numbered(10))))
    assert kind_of(file, name) == "video"
    assert [number_of(frame.picture) for frame in VideoReader(file)] == list(range(10))


def test_a_gain_map_is_not_a_page():
    file = io.BytesIO(made.jpeg(RGB) + made.jpeg(RGB[::4, ::4, 0]))
    assert kind_of(file, "a.jpg") == "image" and len(list(read_pages(file))) == 1


def test_a_jpeg_that_ends_early_is_partial_with_its_faces(begun, tmp_path):
    (tmp_path / "a.jpg").write_bytes((content := made.jpeg(RGB))[: len(content) * 4 // 5])
    faceparse.index(tmp_path / "a.jpg", tmp_path / "index")
    assert [by_name(tmp_path / "index")["a.jpg"][key] for key in ("status", "faces", "retry")] == ["partial", 1, False]


def test_the_containers_crop_is_applied(tmp_path):
    path = write_video(tmp_path / "a.mkv", [RGB] * 2)
    edges = (
        f"pixel-crop-{edge}={pixels}" for edge, pixels in {"left": 40, "right": 8, "top": 20, "bottom": 60}.items()
    )
    subprocess.run(
        [program("mkvpropedit"), "-q", path, "-e", "track:v1", *(word for edge in edges for word in ("-s", edge))],
        check=True,
    )
    subprocess.run(
        [program("mkvpropedit"), "-q", path, "-e", "track:v1", "-d", "display-width", "-d", "display-height"],
        check=False,
    )
    assert likeness(next(iter(VideoReader(opened(path)))).picture, RGB[20:-60, 40:-8]) > 0.99


def test_a_clean_aperture_is_applied(tmp_path):
    content = write_video(tmp_path / "a.mov", [RGB] * 2).read_bytes()
    clap = b"\0\0\0\x28clap" + np.array([600, 1, 440, 1, 0, 1, 0, 1], ">i4").tobytes()
    content = bytearray(content)
    for box in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        at = content.rindex(box) - 4
        content[at : at + 4] = (int.from_bytes(content[at : at + 4]) + len(clap)).to_bytes(4)
    content[(at := content.rindex(b"avcC") - 4) : at] = clap
    assert likeness(next(iter(VideoReader(io.BytesIO(content)))).picture, RGB[20:-20, 20:-20]) > 0.99


@pytest.mark.parametrize("suffix", ["ts", "mp4"])
def test_field_coded_hevc_gives_whole_frames(tmp_path, suffix):
    fields = (frame[parity::2].copy() for frame in numbered(20, size=(192, 144)) for parity in (0, 1))
    options = {"x265-params": "log-level=none:pools=none:interlace=tff"}
    frames = list(
        VideoReader(opened(write_video(tmp_path / f"a.{suffix}", fields, "libx265", fps=50, options=options)))
    )
    assert [(number_of(frame.picture), frame.picture.height) for frame in frames] == [(n, 144) for n in range(20)]
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(0.04)


def test_a_second_video_stream_is_recorded(inline, tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("libx264", 25, width=96, height=64) for _ in range(2)]
        for rgb in [*numbered(5), None]:
            for stream in streams:
                container.mux(stream.encode(rgb if rgb is None else av.VideoFrame.from_ndarray(rgb)))
    inline(tmp_path / "a.mkv", tmp_path / "index")
    assert "one of 2 video streams" in by_name(tmp_path / "index")["a.mkv"]["note"]


@pytest.mark.parametrize(
    ("size", "tag", "matrix"), [((96, 64), 1, "ITU709"), ((1280, 720), 2, "ITU709"), ((1280, 720), 6, "ITU601")]
)
def test_colours_follow_the_videos_matrix(tmp_path, size, tag, matrix):
    rgb = cv2.resize(np.uint8([[(220, 40, 40), (40, 200, 60)]]), size, interpolation=cv2.INTER_NEAREST)
    frame = av.VideoFrame.from_ndarray(rgb).reformat(format="yuv420p", dst_colorspace=Colorspace[matrix])
    frame.colorspace = tag
    path = write_video(
        tmp_path / "a.mp4", [frame], prepare=lambda stream: setattr(stream.codec_context, "colorspace", tag)
    )
    picture = next(iter(VideoReader(opened(path)))).picture
    assert np.abs(picture.rgb().astype(int) - rgb).mean() < 2
    assert np.abs(picture.crop(np.eye(2, 3), *size).astype(int) - rgb)[2:-2, 2:-2].mean() < 2


@pytest.mark.parametrize(("codec", "options"), [("libx264", {"bf": "0"}), ("libx264", {}), ("libx265", {})])
def test_the_default_decode_does_not_drift_in_a_long_group_of_pictures(tmp_path, codec, options):
    path = write_video(tmp_path / "a.mp4", drifting(120), codec, gop=1000, options=options | {"crf": "36"})

    def error(deblocking):
        pairs = zip(VideoReader(opened(path)), VideoReader(opened(path), deblocking=deblocking), strict=True)
        return np.mean([cv2.absdiff(a.picture.planes[0], b.picture.planes[0])[:, :320].mean() for a, b in pairs][60:])

    assert error(Settings().deblocking) < 0.1 * error("none")
