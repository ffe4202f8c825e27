"""What a file holds, told from its content."""

import re
from typing import BinaryIO, Literal

import av

from faceparse.media.errors import MediaError
from faceparse.media.source import Source
from faceparse.media.stills.pillow import open_image
from faceparse.media.stills.raw import RAW_SIGNATURE
from faceparse.media.suffixes import format_by_suffix, kind_by_suffix
from faceparse.media.video.animation import is_animated_webp
from faceparse.media.video.container import NoDecoderError, NoVideoError, Video
from faceparse.media.video.decoder import first_frame

Kind = Literal["video", "image", "other"]
_HEAD_BYTES = 4096
_STILL = re.compile(
    rb"\x89PNG|II[*+]\0|MM\0[*+]|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0|RIFF....WEBP|....ftyp(?:hei[cxms]|mif1|avif)"
    rb"|\0\0\0\x0cjP  \r\n\x87\n....ftypjp|\xff\x4f\xff\x51|P[4-6]\n[#\d]|8BPS\0"
    rb"|\0\0\0\x0cJXL |\x80\x2a\x5f\xd7|\xd7\x5f\x2a\x80|" + RAW_SIGNATURE.pattern,
    re.DOTALL,
)
_MAY_MOVE = re.compile(rb"GIF8[79]a|\x89PNG(?!(?:(?!acTL).)*?IDAT)", re.DOTALL)  # acTL comes before the pixels
# Formats that are known by their first bytes even where they cannot be read.
_KNOWN = {
    rb"....ftyp(?!M4[ABP])": "MP4", rb"\x1a\x45\xdf\xa3": "Matroska", rb"RIFF....AVI ": "AVI",
    rb"\x06\x0e\x2b\x34\x02\x05": "MXF", rb"....RED[12]": "REDCODE raw", rb"gimp xcf": "GIMP", rb".{128}DICM": "DICOM",
    rb"II\xbc": "JPEG XR", rb"BPG\xfb": "BPG", rb"FLIF": "FLIF", rb"AT&TFORM": "DjVu", rb"SDPX|XPDS": "DPX",
    rb"\x76\x2f\x31\x01": "OpenEXR", rb"FLV\x01": "Flash video",
}  # fmt: skip
_MAC_METADATA = b"\0\x05\x16\x07"  # the "._photo.jpg" that macOS leaves beside each file on a foreign disk
_JPEG = b"\xff\xd8\xff"
_MOST_SEARCHED_BYTES = 16 << 20


def kind_of(file: BinaryIO, name: str) -> Kind:
    """`name` matters for formats with no signature, and where the content cannot be read: then a picture's or a
    video's suffix makes that an error, and any other makes it just another kind of file."""
    source, named = Source(file), format_by_suffix(name)
    head = source.read_at(0, _HEAD_BYTES)
    if head.startswith(_MAC_METADATA) or (name.endswith((".ts", ".mts")) and head and b"\0" not in head):  # TypeScript
        return "other"
    if head.startswith(_JPEG):
        return "video" if _is_run_of_jpegs(source, head, kind_by_suffix(name)) else "image"
    if is_animated_webp(head):
        return "video"
    if _MAY_MOVE.match(head):
        with open_image(source) as image:
            if not getattr(image, "is_animated", False):
                return "image"
    elif _STILL.match(head) or named == "TGA" or source.read_at(source.size - 18, 16) == b"TRUEVISION-XFILE":
        return "image"
    try:
        video = Video(file)
    except NoVideoError:
        return "other"
    except MediaError as error:
        if named in ("camera raw", "JPEG XL") and source.size:  # some have no signature, or a weak one
            return "image"
        known = next((format_name for start, format_name in _KNOWN.items() if re.match(start, head, re.DOTALL)), named)
        if known is None and not isinstance(error, NoDecoderError):
            return "other"
        raise MediaError(f"{error} ({known})" if known and source.size else str(error)) from error
    with video.container, video.source.reading():
        # FFmpeg takes the odd font or program for a bare stream, on the strength of a few bytes.
        if video.is_common or kind_by_suffix(name) == "video" or first_frame(video):
            return "image" if video.is_still else "video"
        return "other" if named is None else "image" if kind_by_suffix(name) == "image" or video.is_still else "video"


def is_animation(file: BinaryIO) -> bool:
    """Of a video: whether it is a GIF, a PNG, a WebP or an AVIF."""
    return bool(re.match(rb"GIF8|\x89PNG|RIFF....WEBP|....ftypavis", Source(file).read_at(0, 16), re.DOTALL))


def _is_run_of_jpegs(source: Source, head: bytes, named_kind: str | None) -> bool:
    """A photo may carry other JPEGs: a thumbnail, a gain map, a depth map or a second view. Those are not frames."""
    if named_kind == "image" and b"Exif\0" in head:
        return False
    data = source.read_at(0, _MOST_SEARCHED_BYTES)
    if data.find(head[:8], 8) < 0 or b"MPF\0" in data[: 1 << 17]:
        return False
    parser = av.CodecContext.create("mjpeg", "r")
    starts = [bytes(packet)[:8] for packet in parser.parse(data) + parser.parse(None)]
    return starts.count(head[:8]) >= (2 if named_kind == "video" else 3)
