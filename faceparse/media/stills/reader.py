"""Photos and other single pictures, by whichever library reads them best."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from PIL import ExifTags, Image

from faceparse.media.errors import MediaError, check_size
from faceparse.media.planes import PictureMaker
from faceparse.media.source import Source
from faceparse.media.stills import openimageio
from faceparse.media.stills.heic import read_heic
from faceparse.media.stills.jpeg import read_jpeg
from faceparse.media.stills.pillow import UnknownImageError, open_image, orientation_of, picture_of
from faceparse.media.stills.raw import RAW_SIGNATURE, NotRawError, read_raw
from faceparse.media.video.container import Video
from faceparse.media.video.decoder import first_frame
from faceparse.picture import Picture

LeastScale = Callable[[int, int], float]  # from a picture's size to how far its planes may be shrunk
_NOT_A_PAGE = 1 | 4  # flags of a TIFF's reduced copies and masks


class Page(NamedTuple):
    picture: Picture  # its size is the full one, however far its planes are shrunk
    damage: str | None = None
    note: str | None = None

    @property
    def facts(self) -> dict[str, Any]:
        return self.picture.facts | {"pixel_aspect": 1.0, "note": self.note}


def read_pages(file: BinaryIO, least_scale: LeastScale | None = None) -> Iterator[Page]:
    """Only a TIFF has more than one. A later page that cannot be read raises when its turn comes."""
    source = Source(file)
    if RAW_SIGNATURE.match(source.read_at(0, 16)):
        yield Page(read_raw(source, least_scale))
        return
    try:
        with open_image(source) as image:
            if image.format == "TIFF":
                yield from _tiff_pages(source, image, least_scale)
            else:
                yield _page(source, image, least_scale)
    except UnknownImageError:
        yield from map(Page, _without_pillow(source, least_scale))


def read_still(file: BinaryIO, least_scale: LeastScale | None = None) -> Picture:
    """The first page."""
    return next(read_pages(file, least_scale)).picture


def _page(source: Source, image: Image.Image, least_scale: LeastScale | None) -> Page:
    shrink, damage, note = max(int(1 / least_scale(*image.size)), 1) if least_scale else 1, None, None
    if image.format == "HEIF":
        if (count := getattr(image, "n_frames", 1)) > 1:
            note = f"only the main one of {count} pictures was indexed"
        quick = not image.has_transparency_data and read_heic(source, "none" if shrink > 1 else "all")
        if quick and (quick.width, quick.height) == image.size:  # or else it is cropped
            return Page(quick, None, note)
    if image.format in ("JPEG", "MPO"):
        size = image.size
        picture, damage = read_jpeg(source, image, shrink)
    else:
        image.load()  # TIFF turns itself upright here
        size, picture = image.size, picture_of(image, shrink)
    return Page(picture.shown(*size, orientation_of(image)), damage, note)


def raw_in_tiff(source: Source, image: Any, least_scale: LeastScale | None) -> Picture | None:
    """Most raw formats are TIFFs that open with a thumbnail. `image` is None if Pillow cannot open it."""
    tags, own = ExifTags.Base, image.tag_v2 if image else {}
    if image and tags.DNGVersion not in own and tags.Make not in own:
        return None
    try:
        raw = read_raw(source, least_scale)
    except NotRawError:
        is_thumbnail = image and (own.get(tags.NewSubfileType, 0) & _NOT_A_PAGE or max(image.size) < 700)
        if tags.DNGVersion in own or (tags.SubIFDs in own and is_thumbnail):
            raise
        return None
    return (
        raw
        if not image or tags.DNGVersion in own or raw.width * raw.height > 1.2 * image.width * image.height
        else None
    )


def _tiff_pages(source: Source, image: Any, least_scale: LeastScale | None) -> Iterator[Page]:
    if raw := raw_in_tiff(source, image, least_scale):
        yield Page(raw)
        return
    pages = 0
    with suppress(EOFError):
        while True:
            if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _NOT_A_PAGE:
                check_size(*image.size)
                yield _page(source, image, least_scale)
                pages += 1
            image.seek(image.tell() + 1)
    if not pages:  # some scanners flag their only picture as a reduced copy
        image.seek(0)
        yield _page(source, image, least_scale)


def _without_pillow(source: Source, least_scale: LeastScale | None) -> Iterator[Picture]:
    other = openimageio.format_of(source)
    if other is None:
        with suppress(MediaError):  # film scans and the like: DPX, OpenEXR, 12-bit JPEG
            video = Video(source)  # type: ignore[arg-type]
            with video.container, video.source.reading():
                if video.is_still and (frame := first_frame(video)):
                    yield PictureMaker(video, None)(frame)
                    return
    if (other is None or other[0] == "TIFF") and (raw := raw_in_tiff(source, None, least_scale)):  # or has no header
        yield raw
    elif other:
        yield from openimageio.read_pages(source, *other)
    else:
        raise UnknownImageError("not a readable image")
