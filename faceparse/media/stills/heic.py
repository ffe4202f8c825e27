"""A phone's HEIC photo through FFmpeg, which decodes HEVC three times as fast as libheif but shows only its tiles."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import av
import numpy as np

from faceparse.media.errors import MediaError
from faceparse.media.planes import PictureMaker
from faceparse.media.source import Source
from faceparse.media.video.container import Video
from faceparse.media.video.damage import TRUNCATED, top_boxes
from faceparse.media.video.decoder import Deblocking, Decoder
from faceparse.picture import Picture

_MOST_META_BYTES = 1 << 20
_CORNERS = np.arange(4).reshape(2, 2)


@dataclass
class _Layout:
    tiles: list[int]  # item ids, row by row
    size: tuple[int, int] = (0, 0)  # as stored
    turn: tuple[bool, ...] = (False, False, False)  # transposed, flip_x, flip_y


def read_heic(source: Source, deblocking: Deblocking) -> Picture | None:
    """None for anything unusual or damaged, which libheif should then judge."""
    if any(kind == b"mdat" and end > source.size for kind, end in top_boxes(source)):
        raise MediaError(TRUNCATED)  # libheif would leave the missing tiles blank, and say nothing
    with suppress(LookupError, ValueError, struct.error, MediaError):
        layout = _layout(source.read_at(0, _MOST_META_BYTES))
        video = Video(source)  # type: ignore[arg-type]
        with video.container:
            return _assemble(_tiles(video, layout.tiles, deblocking), layout)
    return None


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while (length := int.from_bytes(data[at : at + 4])) >= 8:
        yield data[at + 4 : at + 8], data[at + 8 : at + length]
        at += length


def _layout(head: bytes) -> _Layout:
    """ISO/IEC 23008-12, in the versions with 16-bit item ids."""
    meta = dict(_boxes(dict(_boxes(head))[b"meta"][4:]))
    properties = dict(_boxes(meta[b"iprp"]))
    associations, references = properties[b"ipma"], meta.get(b"iref", b"\0")
    if meta[b"pitm"][0] or references[0] or any(associations[:4]):
        raise ValueError("wide ids")
    primary = meta[b"pitm"][4:6]
    layout = _Layout([int.from_bytes(primary)])
    for kind, body in _boxes(references[4:]):
        if kind == b"dimg" and body[:2] == primary:
            layout.tiles = np.frombuffer(body[4:], ">u2").tolist()
            if primary + b"\0\0grid" not in meta[b"iinf"]:
                raise ValueError("derived, but not a grid")
    at = 8
    while associations[at : at + 2] != primary:
        at += 3 + associations[at + 2]
    pool, corners = list(_boxes(properties[b"ipco"])), _CORNERS
    for number in associations[at + 3 : at + 3 + associations[at + 2]]:
        kind, body = pool[(number & 0x7F) - 1]
        if kind == b"ispe":
            layout.size = struct.unpack(">4xII", body)
        elif kind == b"irot":
            corners = np.rot90(corners, body[0] & 3)
        elif kind == b"imir":
            corners = np.flip(corners, body[0] & 1)
    for layout.turn in product((False, True), repeat=3):
        transposed, flip_x, flip_y = layout.turn
        if ((_CORNERS.T if transposed else _CORNERS)[:: 1 - 2 * flip_y, :: 1 - 2 * flip_x] == corners).all():
            break
    return layout


def _tiles(video: Video, ids: list[int], deblocking: Deblocking) -> Iterator[Picture]:
    """FFmpeg shows each item as a stream of one packet. Tiles share their parameters, so one decoder does for all."""
    streams = {stream.id: stream for stream in video.container.streams.video}
    for stream in streams.values():
        stream.discard = av.stream.Discard.default
    video.context, video.crop, video.is_still = streams[ids[0]].codec_context, (0, 0, 0, 0), True
    if any(streams[item].codec_context.extradata != video.context.extradata for item in ids):
        raise ValueError("unlike tiles")
    with suppress(av.FFmpegError):
        every: Iterator[Any] = video.container.demux()
        packets = {packet.stream.id: packet for packet in every if packet.size}
        decoder, make_picture = Decoder(video, deblocking), PictureMaker(video, None)
        for item in ids:
            (frame,) = decoder.decode(packets[item]) + decoder.decode(None)
            if video.damage or frame.is_corrupt or packets[item].is_corrupt:
                return
            yield make_picture(frame)


def _assemble(tiles: Iterator[Picture], layout: _Layout) -> Picture:
    (width, height), count = layout.size, 0
    for count, tile in enumerate(tiles, 1):
        if count == 1:
            across, down = -(-width // tile.columns[0]), -(-height // len(tile.planes[0]))
            if across * down != len(layout.tiles):
                raise ValueError("the tiles do not fill the picture")
            shapes = [(len(plane), used) for plane, used in zip(tile.planes, tile.columns, strict=True)]
            planes = [np.empty((down, rows, across, used), np.uint8) for rows, used in shapes]
        row, column = divmod(count - 1, across)
        for whole, part, used in zip(planes, tile.planes, tile.columns, strict=True):
            whole[row, :, column] = part[:, :used]
    if count != len(layout.tiles):
        raise ValueError("a tile is missing")
    kept = [(-(-height * rows // shapes[0][0]), -(-width * used // shapes[0][1])) for rows, used in shapes]
    transposed, flip_x, flip_y = layout.turn
    return replace(
        tile,
        planes=tuple(
            plane.reshape(-1, across * plane.shape[3])[:rows] for plane, (rows, _) in zip(planes, kept, strict=True)
        ),  # type: ignore[arg-type]
        columns=tuple(used for _, used in kept),  # type: ignore[arg-type]
        width=height if transposed else width,
        height=width if transposed else height,
        transposed=transposed,
        flip_x=flip_x,
        flip_y=flip_y,
    )
