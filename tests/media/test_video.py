"""The faults that users of other decoders report."""

import io
import socket
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from faceparse.media.errors import MediaError
from faceparse.media.probe import kind_of
from faceparse.media.video.reader import VideoReader
from faceparse.media.video.spans import plan_spans
from tests.clips import drifting, number_of, numbered, scene, write_video


def read(path, **options):
    reader = VideoReader(io.BytesIO(path.read_bytes()), **options)
    return list(reader), reader


def error(picture, rgb):
    assert (picture.height, picture.width) == rgb.shape[:2]
    return np.abs(picture.rgb().astype(int) - rgb).mean()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_rotation_and_mirroring_are_undone(tmp_path, suffix, degrees, mirrored):
    upright = scene(centre=(0.3, 0.4))
    stored = np.ascontiguousarray(np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90))
    path = write_video(
        tmp_path / f"a.{suffix}", [stored] * 2, prepare=lambda stream: stream.set_display_rotation(degrees, mirrored)
    )
    assert all(error(frame.picture, upright) < 5 for frame in read(path)[0])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_pixels_are_made_square(tmp_path, suffix):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = write_video(tmp_path / f"a.{suffix}", [cv2.resize(scene(), (160, 240))] * 2, prepare=tag)
    assert error(read(path)[0][0].picture, scene()) < 6


@pytest.mark.parametrize(
    "pixel_format", ["yuv410p", "yuv422p", "yuv444p", "yuva420p", "yuv420p10le", "yuv444p16le", "bgr0", "gbrp12le"]
)
def test_every_pixel_format_shows_the_same_picture(tmp_path, pixel_format):
    rgb = scene(size=(321, 241))
    (frame,), _ = read(write_video(tmp_path / "a.mkv", [rgb], "ffv1", pixel_format=pixel_format))
    assert error(frame.picture, rgb) < 4
    assert all(plane.flags.c_contiguous and plane.flags.writeable for plane in frame.picture.planes)


@pytest.mark.parametrize("pixel_format", ["gray", "gray16le"])
def test_grey_video(tmp_path, pixel_format):
    rgb = scene()[..., [1, 1, 1]].copy()
    (frame,), _ = read(write_video(tmp_path / "a.mkv", [rgb], "ffv1", pixel_format=pixel_format))
    assert error(frame.picture, rgb) < 2


def test_planes_are_the_decoders_own_and_outlive_it(tmp_path):
    frames, _ = read(write_video(tmp_path / "a.mp4", numbered(40)))
    assert not any(plane.flags.owndata for plane in frames[0].picture.planes)
    assert [number_of(frame.picture) for frame in frames] == list(range(40))


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_looks_like_its_ordinary_original(tmp_path, transfer):
    """The forward mapping is BT.2408's: BT.709 light in BT.2020 primaries, with white at 203 nits."""
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    weights = np.array([0.2627, 0.6780, 0.0593])
    nits = 203 * (scene() / 255) ** 2.4 @ to_2020.T + 1e-6
    if transfer == 16:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        light = nits / 1000 * (nits @ weights / 1000)[..., None] ** (-1 / 6)
        signal = np.where(light < 1 / 12, (3 * light) ** 0.5, 0.17883 * np.log(abs(12 * light - 0.28467)) + 0.55991)
    luma = signal @ weights
    planes = 64 + 876 * luma, 512 + 896 * (signal[..., 2] - luma) / 1.8814, 512 + 896 * (signal[..., 0] - luma) / 1.4746
    frame = av.VideoFrame(320, 240, "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        np.frombuffer(plane, np.uint16).reshape(240, -1)[:, :320] = values.round()
    frame.color_trc = transfer

    def tag(stream):
        stream.codec_context.color_trc = transfer

    path = write_video(tmp_path / "a.mp4", [frame], pixel_format="yuv444p10le", options={"qp": "4"}, prepare=tag)
    face = np.s_[75:150, 130:190]
    assert np.abs(read(path)[0][0].picture.rgb()[face].astype(int) - scene()[face]).mean() < 6


def test_interlaced_video_shows_one_field(tmp_path):
    combed = scene()
    combed[1::2] = scene(centre=(0.6, 0.45))[1::2]
    path = write_video(tmp_path / "a.ts", [combed] * 3, options={"x264-params": "tff=1", "qp": "10"})
    assert error(read(path)[0][0].picture, scene()) < 8 < np.abs(combed.astype(int) - scene()).mean()


def test_a_change_of_size_keeps_the_first_size_and_the_faces_shape(tmp_path):
    sizes = (320, 240), (160, 120), (120, 240)
    parts = [write_video(tmp_path / "a.ts", [cv2.resize(scene(), size)] * 30).read_bytes() for size in sizes]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames, reader = read(path)
    assert (len(frames), reader.damage) == (90, None)
    fitted = np.pad(cv2.resize(scene(), (120, 240)), ((0, 0), (100, 100), (0, 0)))
    assert error(frames[45].picture, scene()) < 8
    assert error(frames[75].picture, fitted) < 4
    last = plan_spans(io.BytesIO(path.read_bytes()), 0.5)[-1]
    assert error(read(path, span=last)[0][-1].picture, fitted) < 4


def test_tags_that_are_not_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(5), "mpeg4", metadata={"title": "cafX!"})
    path.write_bytes(path.read_bytes().replace(b"cafX!", b"caf\xe9!"))
    assert len(read(path)[0]) == 5


CUT = {"mp4": "libx264", "mkv": "libx264", "ts": "libx264", "flv": "libx264", "avi": "mpeg4", "wmv": "wmv2"}
CUT |= {"mxf": "mpeg2video", "mpg": "mpeg2video", "webm": "libvpx-vp9", "gif": "gif"}


@pytest.mark.parametrize("suffix", CUT)
def test_a_truncated_file_keeps_what_decodes(tmp_path, suffix):
    options = {"container_options": {"movflags": "faststart"}} if suffix == "mp4" else {}
    options |= {"pixel_format": "rgb8"} if suffix == "gif" else {}
    path = write_video(tmp_path / f"a.{suffix}", drifting(60), CUT[suffix], **options)
    assert read(path)[1].damage is None
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    frames, reader = read(path)
    assert 10 < len(frames) < 60
    assert reader.damage.startswith(("truncated", "damaged"))


def test_an_mp4_without_its_index_fails(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(30))
    with pytest.raises(MediaError, match="cut off before its index"):
        kind_of(io.BytesIO(path.read_bytes()[:2000]), "a.mp4")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_failing_read_is_not_damage(tmp_path, suffix, share):
    data = write_video(tmp_path / f"a.{suffix}", drifting(40), options={"qp": "1"}).read_bytes()

    class Flaky(io.BytesIO):
        def read(self, size):
            if self.tell() <= share * len(data) + 100 < self.tell() + size:
                raise ConnectionResetError
            return super().read(size)

    with pytest.raises(ConnectionResetError):
        list(VideoReader(Flaky(data)))


def test_a_playlist_opens_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip = write_video(tmp_path / "clip.ts", numbered(30))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in "clip.ts", clip, f"http://127.0.0.1:{server.getsockname()[1]}/clip.ts":
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{target}\n#EXT-X-ENDLIST\n"
            for name, text in ("a.m3u8", hls), ("a.ffconcat", f"ffconcat version 1.0\nfile {target}\n"):
                (tmp_path / name).write_text(text)
                with (tmp_path / name).open("rb") as file:
                    assert kind_of(file, name) == "other"
                    with pytest.raises(MediaError):
                        list(VideoReader(file))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_video_above_the_pixel_limit_is_refused():
    with pytest.raises(MediaError, match="megapixels"):
        list(VideoReader(io.BytesIO(b"YUV4MPEG2 W16100 H16000 F25:1 Cmono\nFRAME\n" + bytes(1000))))


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
def test_animations_are_video(tmp_path, suffix):
    first, *rest = map(Image.fromarray, numbered(4))
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=[100, 200, 300, 100])
    file = io.BytesIO(path.read_bytes())
    assert kind_of(file, "a") == "video"
    (span,) = plan_spans(file, 60)
    frames, reader = read(path, span=span)
    assert [number_of(frame.picture) for frame in frames] == [0, 1, 2, 3]
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.1, 0.3, 0.6])
    assert reader.damage is None


def test_a_bare_stream_is_timed_by_its_rate(tmp_path):
    frames, _ = read(write_video(tmp_path / "a.h264", numbered(20), fps=10))
    assert [frame.time_s - frames[0].time_s for frame in frames] == pytest.approx(np.arange(20) / 10)


def test_less_deblocking_changes_pixels_only_a_little(tmp_path):
    path = write_video(tmp_path / "a.mp4", drifting(12), options={"crf": "32"})
    exact = [frame.picture.rgb() for frame in read(path)[0]]
    errors = [
        np.mean([error(frame.picture, rgb) for frame, rgb in zip(read(path, deblocking=mode)[0], exact, strict=True)])
        for mode in ("all", "references", "none")
    ]
    assert 0 == errors[0] < errors[1] < errors[2] < 3


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for count in 400, 4000:
        file = io.BytesIO(write_video(tmp_path / "a.mkv", numbered(count)).read_bytes())
        tracemalloc.start()
        assert sum(1 for _ in VideoReader(file)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
