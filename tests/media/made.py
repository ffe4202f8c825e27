"""Files of the kinds that archives hold, made from an RGB array."""

import io
import struct

import numpy as np
import OpenImageIO
import tifffile
from PIL import Image


def jpeg(rgb, **options):
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", **{"quality": 92} | options)
    return file.getvalue()


def dng(path, rgb, orientation=1, preview=None):
    """A small thumbnail first, as cameras write it, then the sensor's mosaic."""
    height, width = rgb.shape[:2]
    colour = np.add.outer(np.arange(height) % 2, np.arange(width) % 2)
    mosaic = (4095 * (np.take_along_axis(rgb, colour[..., None], 2)[..., 0] / 255) ** 2.2).astype(np.uint16)
    xyz_to_srgb = 3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570
    tags = [
        (274, "H", 1, orientation), (271, "s", 0, "Made"), (272, "s", 0, "Up"), (50706, "B", 4, (1, 4, 0, 0)),
        (50721, "2i", 9, [part for value in xyz_to_srgb for part in (round(1e4 * value), 10_000)]),
        (50728, "2I", 3, (1,) * 6),
    ]  # fmt: skip
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    with tifffile.TiffWriter(path) as file:
        file.write(rgb[::8, ::8], subfiletype=1, subifds=1 + (preview is not None), extratags=tags, metadata=None)
        file.write(mosaic, photometric=32803, extratags=pattern, metadata=None)
        if preview is not None:
            layout = {"shape": preview.shape, "dtype": "u1", "rowsperstrip": len(preview), "photometric": "ycbcr"}
            file.write(iter([jpeg(preview)]), compression="zlib", subfiletype=1, metadata=None, **layout)
    if preview is not None:
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].pages[1].tags["Compression"].overwrite(7)  # JPEG, for which tifffile wants another package
    return path


def with_openimageio(path, pixels):
    assert OpenImageIO.ImageBuf(np.ascontiguousarray(pixels)).write(str(path)), OpenImageIO.geterror()
    return path


def psd(path, rgb):
    """Its fourth channel is a saved selection, which covers nothing."""
    header = struct.pack(">4sH6xHIIHH3IH", b"8BPS", 1, 4, *rgb.shape[:2], 8, 3, 0, 0, 0, 0)
    path.write_bytes(header + rgb.transpose(2, 0, 1).tobytes() + bytes(rgb[..., 0].size))
    return path


def cineon(path, rgb):
    height, width = rgb.shape[:2]
    codes = (685 + 300 * np.log10((rgb / 255) ** 2.2 * 0.9892 + 0.0108)).round().astype(np.uint32)
    pixels = (codes[..., 0] << 22 | codes[..., 1] << 12 | codes[..., 2] << 2).astype(">u4").tobytes()
    header = bytearray(2048)
    struct.pack_into(">6I4s", header, 0, 0x802A5FD7, 2048, 1024, 1024, 0, 2048 + len(pixels), b"V4.5")
    header[193], header[681] = 3, 5  # three channels, packed to the left in 32 bits
    for channel in range(3):
        struct.pack_into(">3BxII4f", header, 196 + 28 * channel, 0, channel + 1, 10, width, height, 0, 0, 1023, 2.048)
    path.write_bytes(header + pixels)
    return path
