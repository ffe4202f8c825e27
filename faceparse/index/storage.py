"""From a path or an s3:// URI to the store that holds it."""

import os
import re
from functools import cache
from io import BufferedReader
from typing import BinaryIO

from faceparse.errors import FaceparseError
from faceparse.index.disk import FILE_URI, Disk, path_of, source_of
from faceparse.index.store import Item, Store

Location = str | os.PathLike[str]


def locate(location: Location) -> str:
    """The form in which the `source` column names a location."""
    text = os.fspath(location)
    if not text:
        raise FaceparseError("an empty string is not a path")
    if text[:5].lower() == "s3://":
        return "s3://" + text[5:].rstrip("/")
    if text.startswith(FILE_URI):
        text = path_of(text)
    elif scheme := re.match(r"[A-Za-z][\w+]+://", text):
        raise FaceparseError(f"{text}: only paths and s3:// are supported, not {scheme[0]}")
    return source_of(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111  (links stay unresolved)


def is_remote(location: str) -> bool:
    return location.startswith("s3://")


def store_for(location: str) -> Store:
    if is_remote(location):
        return _s3(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
    return Disk()


@cache
def _s3(_aws_settings: tuple[tuple[str, str], ...]) -> Store:
    from faceparse.index.s3 import S3  # s3fs takes half a second to import

    return S3()


def stat(source: str) -> Item:
    """The size and stamp that `files` would record now."""
    return store_for(source).stat(source)


def open_source(source: str) -> BinaryIO:
    """A seekable file, for a location in the form that `locate` gives."""
    return BufferedReader(store_for(source).open(source))


def read_bytes(source: str) -> bytes:
    with open_source(source) as file:
        return file.read()
