"""Camera raw files, through LibRaw."""

import io
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from faceparse.media.errors import MediaError, check_size
from faceparse.media.source import Source
from faceparse.media.stills.jpeg import read_jpeg
from faceparse.media.stills.pillow import open_image
from faceparse.picture import Picture

if TYPE_CHECKING:
    from faceparse.media.stills.reader import LeastScale

# Those that are not plain TIFF: CR2, CRW, CR3, RAF, ORF, RW2, MRW, X3F, IIQ and ARRI's.
RAW_SIGNATURE = re.compile(
    rb"II\*\0....CR\x02|......HEAPCCDR|....ftypcrx |FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb|IIII.waR|ARRI\x12", re.DOTALL
)
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # EXIF's, by LibRaw's flip
_PREVIEW_SHARE = 0.55  # of the scale that is asked for: developing costs ten times as much


class NotRawError(MediaError):
    """LibRaw does not know the file."""


def read_raw(source: Source, least_scale: "LeastScale | None") -> Picture:
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(source.read_at(0, source.size))) as raw:
            sizes = raw.sizes
            check_size(sizes.raw_width, sizes.raw_height)
            left, top = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
            width, height = sizes.crop_width, sizes.crop_height
            if not (
                0 <= left <= sizes.width - width < sizes.width and 0 <= top <= sizes.height - height < sizes.height
            ):
                left, top, width, height = 0, 0, sizes.width, sizes.height
            scale = least_scale(width, height) if least_scale else 1
            least_width = width * (_PREVIEW_SHARE * scale if least_scale else 0.95)
            if sizes.pixel_aspect == 1 and (preview := _preview(raw, width / height, least_width, width * scale)):
                return preview.shown(width, height, _ORIENTATIONS[sizes.flip])
            shrink = 2 if scale <= 0.5 and sizes.pixel_aspect == 1 else 1
            rgb = raw.postprocess(
                rawpy.Params(rawpy.DemosaicAlgorithm.LINEAR, half_size=shrink == 2, use_camera_wb=True, user_flip=0)
            )
    except (rawpy.LibRawUnsufficientMemoryError, rawpy.LibRawTooBigError) as error:
        raise MemoryError from error
    except rawpy.LibRawFileUnsupportedError as error:
        raise NotRawError("camera raw of a kind that LibRaw does not read") from error
    except rawpy.LibRawError as error:
        reason = error.args[0].decode(errors="replace") if error.args and isinstance(error.args[0], bytes) else error
        raise NotRawError(f"damaged camera raw: {reason}") from error
    shrink = 1 if rgb.shape[1] == sizes.width else shrink  # a file that is not a mosaic is never halved
    if abs(rgb.shape[1] * shrink - sizes.width) + abs(len(rgb) * shrink - sizes.height) > 2:  # LibRaw has reshaped it
        left, top, width, height = 0, 0, rgb.shape[1] * shrink, len(rgb) * shrink
    rgb = rgb[top // shrink : (top + height) // shrink, left // shrink : (left + width) // shrink]
    picture = Picture.from_rgb(np.ascontiguousarray(np.broadcast_to(rgb, (*rgb.shape[:2], 3))))
    return picture.shown(width, height, _ORIENTATIONS[sizes.flip])


def _preview(raw: Any, aspect: float, least_width: float, wanted_width: float) -> Picture | None:
    """The camera's own JPEG, if it is large enough and shows the whole frame."""
    import rawpy

    with suppress(rawpy.LibRawError, MediaError):
        if (preview := raw.extract_thumb()).format == rawpy.ThumbFormat.JPEG:
            with open_image(source := Source(io.BytesIO(preview.data))) as image:
                if image.width >= least_width and abs(image.width / image.height / aspect - 1) < 0.015:
                    picture, damage = read_jpeg(source, image, max(int(image.width / wanted_width), 1))
                    return None if damage else picture
    return None
