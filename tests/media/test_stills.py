import io
import struct
import wave
import zlib

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from faceparse.media.errors import MediaError
from faceparse.media.probe import kind_of
from faceparse.media.stills.reader import read_pages, read_still
from tests.clips import numbered, scene, write_video

RGB = scene(size=(321, 243), centre=(0.3, 0.4))


def saved(image, form, **options):
    pillow_heif.register_heif_opener()
    image.save(file := io.BytesIO(), form, **options)
    return file


def error(picture, rgb):
    assert (picture.height, picture.width) == rgb.shape[:2]
    return np.abs(picture.rgb().astype(int) - rgb).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_orientation_is_applied_once(form, orientation):
    stored = Image.fromarray(RGB[40:168, 20:180])
    stored.getexif()[274] = orientation
    picture = read_still(saved(stored, form, exif=stored.getexif().tobytes()))
    assert error(picture, np.asarray(ImageOps.exif_transpose(stored))) < 6


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiled_heic_is_assembled_as_libheif_does(orientation):
    stored = Image.fromarray(RGB[:200, :300])
    stored.getexif()[274] = orientation
    file = saved(stored, "HEIF", exif=stored.getexif().tobytes(), tile_size=128)
    picture = read_still(file)
    assert picture.exact_rgb is None  # FFmpeg's planes
    assert error(picture, np.asarray(Image.open(file))) < 3
    with pytest.raises(MediaError):
        read_still(io.BytesIO(file.getvalue()[:-500]))


def test_broken_exif_costs_only_the_orientation():
    assert error(read_still(saved(Image.fromarray(RGB), "JPEG", exif=b"Exif\0\0broken")), RGB) < 5


@pytest.mark.parametrize(
    ("mode", "form", "options"),
    [
        *[("RGB", "JPEG", {"subsampling": kind}) for kind in range(3)],
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"keep_rgb": True}),
        ("RGB", "JPEG", {"restart_marker_rows": 1}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (321, 243))]}),
        ("CMYK", "JPEG", {}),
        ("L", "JPEG", {}),
        *[(mode, "PNG", {}) for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("RGB", form, {}) for form in ("BMP", "GIF", "JPEG2000", "PPM", "TIFF")],
    ],
)
def test_kinds_of_still(mode, form, options):
    image = Image.fromarray(RGB).convert(mode)
    file = saved(image, form, **options)
    assert kind_of(file, "misnamed.txt") == "image"
    assert error(read_still(file), np.asarray(image.convert("RGB"))) < 5


@pytest.mark.parametrize(("kind", "form", "white"), [("<u2", "PNG", 65535), (">u2", "TIFF", 4095), ("f4", "TIFF", 1)])
def test_deep_grey_is_neither_white_nor_black(kind, form, white):
    picture = read_still(saved(Image.fromarray((RGB[..., 1] / 255 * white).astype(kind)), form))
    assert error(picture, RGB[..., [1, 1, 1]]) < 2


def test_a_film_scan():
    encoder = av.CodecContext.create("dpx", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 321, 243, "gbrp10le"
    file = io.BytesIO(bytes(encoder.encode(av.VideoFrame.from_ndarray(RGB))[0]))
    assert kind_of(file, "0001.dpx") == "image"
    assert error(read_still(file), RGB) < 4


def test_what_is_transparent_is_not_seen():
    image = Image.fromarray(RGB)
    image.putalpha(0)
    assert np.ptp(read_still(saved(image, "PNG")).rgb()) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_a_large_photo_is_read_no_larger_than_needed(form):
    large = Image.fromarray(RGB).resize((1600, 1200))
    picture = read_still(saved(large, form), lambda width, height: 0.22)
    assert picture.columns[0] == 400
    assert error(picture, np.asarray(large)) < 4


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize("scale", [1, 0.2])
def test_a_jpeg_that_ends_early_gives_what_is_there(options, scale):
    data = saved(Image.fromarray(RGB), "JPEG", **options).getvalue()
    (page,) = read_pages(io.BytesIO(data[: len(data) * 3 // 4]), lambda *_: scale)
    assert "truncated" in page.damage
    assert np.abs(page.picture.rgb()[:120].astype(int) - RGB[:120]).mean() < 12


def test_a_truncated_png_fails():
    data = saved(Image.fromarray(RGB), "PNG").getvalue()
    with pytest.raises(MediaError, match="truncated"):
        read_still(io.BytesIO(data[: len(data) // 2]))


def test_a_failing_read_is_not_damage():
    class Flaky(io.BytesIO):
        def read(self, size):
            if self.tell() + size > 5000:
                raise ConnectionResetError
            return super().read(size)

    for form in "JPEG", "PNG":
        with pytest.raises(ConnectionResetError):
            read_still(Flaky(saved(Image.fromarray(RGB), form).getvalue()))


@pytest.mark.parametrize(("side", "cause"), [(16_001, "256 megapixels"), (14_200, "truncated")])
def test_the_pixel_limit_is_above_200_megapixels(side, cause):
    data = bytearray(saved(Image.new("1", (8, 8)), "PNG").getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(MediaError, match=cause):
        read_still(io.BytesIO(data))


def test_the_name_decides_only_between_failed_and_skipped(tmp_path):
    video = write_video(tmp_path / "a.mp4", numbered(5)).read_bytes()
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16000))
    assert kind_of(io.BytesIO(video), "a.jpg") == "video"
    assert kind_of(sound, "a.mp4") == "other"
    assert kind_of(io.BytesIO(b"\0\x05\x16\x07" + bytes(100)), "._a.jpg") == "other"
    assert kind_of(io.BytesIO(b"#define A_width 1\n#define A_height 1\nint main() {}"), "a.c") == "other"
    for data in b"", b"<html>Not found</html>\n" * 50, bytes(5000):
        assert kind_of(io.BytesIO(data), "notes.txt") == "other"
        with pytest.raises(MediaError):
            kind_of(io.BytesIO(data), "holiday.MP4")
