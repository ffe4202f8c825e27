"""A photo or an animation as arrays, to be altered and saved again with only its orientation and colour profile."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence, JpegImagePlugin

from faceparse.media.encoders import encode_still
from faceparse.media.errors import MediaError
from faceparse.media.source import Source
from faceparse.media.stills import openimageio
from faceparse.media.stills.pillow import UnknownImageError, is_transparent, open_image, orientation_of, picture_of
from faceparse.media.stills.raw import RAW_SIGNATURE
from faceparse.media.stills.reader import raw_in_tiff, read_pages
from faceparse.picture import Picture

MOST_HELD_PIXELS = 500e6  # in all the pages of a TIFF or frames of an animation
# Pillow would cut these down to 8 bits.
_DEEP = {
    "PNG": ".png",
    "TIFF": ".tif",
    "PPM": ".pnm",
    "JPEG2000": ".jp2",
    "JPEG XL": ".jxl",
    "DPX": ".dpx",
    "OpenEXR": ".exr",
}
_DEEP_SIGNATURES = {b"SDPX": "DPX", b"XPDS": "DPX", b"\x76\x2f\x31\x01": "OpenEXR"}
_KEPT = (
    "Orientation",
    "ICCProfile",
    "CICP",
    "oiio:ColorSpace",
    "oiio:Gamma",
    "XResolution",
    "YResolution",
    "ResolutionUnit",
    "dpx:Transfer",
)
_QUALITY: dict[str, dict[str, Any]] = {"WEBP": {"quality": 92}, "AVIF": {"quality": 85, "speed": 8}}


@dataclass
class Layer:
    """One page or frame."""

    pixels: np.ndarray  # (rows, columns, channels) as stored, in any depth
    orientation: int = 1
    has_alpha: bool = False
    black: tuple[int, ...] = (0, 0, 0)  # of its colour channels

    def __post_init__(self) -> None:
        if self.has_alpha:  # or a face could be recovered from under the transparency
            self.pixels[self.pixels[..., -1] <= 0] = 0

    @property
    def colours(self) -> np.ndarray:
        return self.pixels[..., : self.pixels.shape[2] - self.has_alpha]

    def picture(self) -> Picture:
        values = self.colours
        if values.dtype != np.uint8:
            values = np.nan_to_num(values.astype(np.float32), posinf=0).clip(0)
            values = (values / (np.percentile(values[::4, ::4], 99.5) or 1)).clip(0, 1) ** (
                0.45 if self.pixels.dtype.kind == "f" else 1
            )
            values = cv2.convertScaleAbs(values, alpha=255).reshape(values.shape)
        mode = "CMYK" if len(self.black) == 4 else "RGB" if values.shape[2] >= 3 else "L"
        image = Image.frombytes(mode, values.shape[1::-1], values[..., : len(mode)].tobytes())
        return picture_of(image).shown(*image.size, self.orientation)


@dataclass
class Photo:
    layers: list[Layer]
    save: Callable[[BinaryIO], object]
    suffix: str = ""  # to add to its name, where it cannot be written in its own format
    note: str | None = None
    in_browsers: bool = False


def open_photo(file: BinaryIO) -> Photo:
    source = Source(file)
    name = _DEEP_SIGNATURES.get(source.read_at(0, 4))
    if RAW_SIGNATURE.match(source.read_at(0, 16)):
        return _developed(file, ".jpg")
    try:
        with open_image(source) as image:
            if image.format == "TIFF" and raw_in_tiff(source, image, lambda *_: 0.1):
                return _developed(file, ".jpg")
            if image.format == "HEIF":
                return _heif(source)
            if image.format not in _DEEP or (image.format == "PNG" and getattr(image, "is_animated", False)):
                return _with_pillow(image)
            name = image.format
    except UnknownImageError:
        name = name or (openimageio.format_of(source) or [None])[0]
        if name == "TIFF" and raw_in_tiff(source, None, lambda *_: 0.1):
            return _developed(file, ".jpg")
    return _with_openimageio(source, name) if name in _DEEP else _developed(file, ".png")


def _developed(file: BinaryIO, suffix: str) -> Photo:
    page = next(read_pages(file))
    if page.damage:
        raise MediaError(page.damage)
    layer = Layer(np.array(page.picture.rgb()))
    note = f"written as an 8-bit {suffix[1:].upper()}, since its own format cannot be written"
    return Photo([layer], lambda output: output.write(encode_still(layer.pixels, suffix, 95)), suffix, note, True)


def _check_total(layers: list[Layer]) -> None:
    if len(layers) > 1 and len(layers) * layers[-1].pixels[..., 0].size > MOST_HELD_PIXELS:
        raise MediaError(f"its pictures together are above the limit of {MOST_HELD_PIXELS / 1e6:.0f} megapixels")


def _with_pillow(image: Any) -> Photo:
    form = "JPEG" if image.format == "MPO" else image.format
    moves = form != "JPEG" and getattr(image, "is_animated", False)
    options = _QUALITY.get(form, {}) | {
        key: image.info[key] for key in ("icc_profile", "dpi", "loop") if key in image.info
    }
    if form == "JPEG":
        options |= {
            "qtables": image.quantization,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": "progressive" in image.info,
        }
    if (orientation := orientation_of(image)) != 1 and not moves:
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        options["exif"] = exif.tobytes()
    layers, durations = [], []
    mode = "RGBA" if is_transparent(image) else image.mode if image.mode in ("L", "CMYK") and not moves else "RGB"
    for frame in ImageSequence.Iterator(image) if moves else [image]:
        pixels = np.array(frame if frame.mode == mode else frame.convert(mode)).reshape(frame.height, frame.width, -1)
        layers.append(
            Layer(pixels, 1 if moves else orientation, mode == "RGBA", (255,) * 4 if mode == "CMYK" else (0, 0, 0))
        )
        durations.append(frame.info.get("duration", 100))
        _check_total(layers)

    def save(output: BinaryIO) -> None:
        first, *rest = (Image.frombytes(mode, layer.pixels.shape[1::-1], layer.pixels) for layer in layers)  # type: ignore[arg-type]
        timing = {"save_all": True, "append_images": rest, "duration": durations} | (
            {"disposal": 2} if form == "GIF" else {}
        )
        first.save(output, form, **options, **timing if moves else {})

    return Photo(layers, save, in_browsers=form != "TGA")


def _heif(source: Source) -> Photo:
    import pillow_heif

    source.seek(0)
    image = pillow_heif.open_heif(source, convert_hdr_to_8bit=False)
    layer = Layer(np.array(image).reshape(*image.size[::-1], -1), 1, image.has_alpha)
    kept = {key: image.info[key] for key in ("icc_profile", "icc_profile_type") if key in image.info}
    profile = {
        key: value
        for key, value in image.info.get("nclx_profile", {}).items()
        if key in ("color_primaries", "transfer_characteristics")
    }

    def save(output: BinaryIO) -> None:
        encoding = {
            "quality": 70,
            "enc_params": {"preset": "ultrafast", "x265:pools": "none", "x265:frame-threads": "1"},
        }
        pillow_heif.encode(image.mode, image.size, layer.pixels.tobytes(), output, **encoding, **kept, **profile)

    return Photo([layer], save, note=f"only the main one of {len(image)} pictures was kept" if len(image) > 1 else None)


def _with_openimageio(source: Source, name: str) -> Photo:
    import OpenImageIO

    layers, specs = [], []
    with openimageio.opened(source, name, _DEEP[name]) as file:
        for at, spec in openimageio.page_specs(file, name):
            channels = min(spec.nchannels, 3) if spec.alpha_channel not in (1, 3) else spec.alpha_channel + 1
            if (pixels := file.read_image(at, 0, 0, channels, spec.format)) is None:
                raise MediaError(f"damaged image: {file.geterror()}")
            if name == "PNG" and spec.get("Orientation", 1) != 1:  # the library writes no orientation into one
                (stored := OpenImageIO.ImageBuf(pixels)).orientation = spec.get("Orientation")
                pixels, spec["Orientation"] = OpenImageIO.ImageBufAlgo.reorient(stored).get_pixels(spec.format), 1
            layers.append(Layer(pixels, spec.get("Orientation", 1), channels in (2, 4) and spec.alpha_channel > 0))
            specs.append(clean := OpenImageIO.ImageSpec(pixels.shape[1], len(pixels), channels, spec.format))
            bits = ["oiio:BitsPerSample"] * (spec.get("oiio:BitsPerSample", 0) > 8)
            for kept in (each for each in spec.extra_attribs if each.name in (*_KEPT, *bits)):
                clean.attribute(kept.name, kept.type, kept.value)
            clean.attribute("oiio:UnassociatedAlpha", 1)
            clean.attribute("compression", {"JPEG XL": "jpegxl:95", "TIFF": "zip", "OpenEXR": "zip"}.get(name, ""))
            clean.attribute("png:compressionLevel", 3)
            _check_total(layers)

    def save(output: BinaryIO) -> None:
        with tempfile.NamedTemporaryFile(suffix=_DEEP[name]) as written:
            writer: Any = OpenImageIO.ImageOutput.create(written.name)
            for at, (layer, spec) in enumerate(zip(layers, specs, strict=True)):
                if not (
                    writer.open(written.name, spec, "AppendSubimage" if at else "Create")
                    and writer.write_image(layer.pixels)
                ):
                    raise OSError(f"cannot write {name}: {writer.geterror()}")
            if not writer.close():
                raise OSError(f"cannot write {name}: {writer.geterror()}")
            shutil.copyfileobj(written, output)

    return Photo(layers, save, in_browsers=name == "PNG")
