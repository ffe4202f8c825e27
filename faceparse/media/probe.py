"""What a file holds, told from its content."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO, Literal

from faceparse.media.animation import is_animated_webp
from faceparse.media.container import NoVideoError, Video
from faceparse.media.decoding import first_frame
from faceparse.media.errors import MediaError
from faceparse.media.source import Source
from faceparse.media.stills import open_image

HEAD_BYTES = 4096
_STILL = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0|RIFF....WEBP"
    rb"|....ftyp(?:hei[cxms]|mif1|avif)|\0\0\0\x0cjP  \r\n\x87\n....ftypjp|\xff\x4f\xff\x51|P[4-6]\n[#\d]|8BPS\0",
    re.DOTALL,
)
_MAY_MOVE = re.compile(rb"GIF8[79]a|\x89PNG(?!(?:(?!acTL).)*?IDAT)", re.DOTALL)  # acTL comes before the pixels
_MAC_METADATA = b"\0\x05\x16\x07"  # the "._photo.jpg" that macOS leaves beside each file on a foreign disk
_MEDIA_SUFFIX = re.compile(
    r"\.(3g[p2]|asf|avi|divx|dv|f4v|flv|h26[45]|hevc|ivf|m2ts|m[124]v|mkv|mov|mp4|mpe?g|mts|mxf|ogv|qt|rm|rmvb|ts|vob"
    r"|webm|wmv|y4m|apng|avif|bmp|dpx|exr|gif|hei[cf]|hif|j2k|jfif|jp2|jpe?g|jpe|jxl|mpo|png|p[bgp]m|psd|tiff?|webp)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Probe:
    """Size and duration are the header's, for estimates: the pictures have the true ones."""

    kind: Literal["video", "image", "other"]
    width: int = 0
    height: int = 0
    duration_s: float = 0.0


def sniff(head: bytes) -> bool:
    """Whether a file that begins with these HEAD_BYTES is surely a still."""
    return bool(_STILL.match(head)) and not _MAY_MOVE.match(head) and not is_animated_webp(head)


def probe(file: BinaryIO, name: str) -> Probe:
    """`name` only decides whether unreadable bytes are an error or just another kind of file."""
    source = Source(file)
    head = source.read_at(0, HEAD_BYTES)
    if head.startswith(_MAC_METADATA):
        return Probe("other")
    if _STILL.match(head) or _MAY_MOVE.match(head):
        with open_image(source) as image:
            if sniff(head) or not getattr(image, "is_animated", False):
                return Probe("image", *image.size)
            if is_animated_webp(head):
                return Probe("video", *image.size)
    named_as_media = _MEDIA_SUFFIX.fullmatch(PurePath(name).suffix)
    try:
        video = Video(file)
    except MediaError as error:
        if named_as_media and not isinstance(error, NoVideoError):
            raise
        return Probe("other")
    with video.container, video.source.reading():
        # FFmpeg takes the odd font or program for a bare stream, on the strength of a few bytes.
        if not (named_as_media or video.is_common or first_frame(video)):
            return Probe("other")
        return Probe(
            "image" if video.is_still else "video", video.context.width, video.context.height, video.duration_s
        )
