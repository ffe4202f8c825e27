"""From a path or an s3:// URI to the store that holds it."""

import os
import re
from collections.abc import Iterator
from functools import cache
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from faceparse.errors import FaceparseError
from faceparse.storage.disk import FILE_URI, Disk, path_of, source_of
from faceparse.storage.store import Item, Store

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
    path, *names = Path(os.path.expanduser(text)).absolute().parts  # noqa: PTH111  (leaves an unknown ~name alone)
    for name in names:
        # Links stay as they are written, but ".." after a link leads up from its target, as it does for `ls`.
        if name == "..":
            path = str((Path(path).resolve() if Path(path).is_symlink() else Path(path)).parent)
        else:
            path = f"{path.rstrip('/')}/{name}"
    return source_of(path)


def real_location(source: str) -> str:
    """With every link resolved."""
    return source if is_remote(source) else source_of(os.path.realpath(path_of(source)))


def plain_name(source: str) -> str:
    """The path or URI in which names and slashes stand as they are."""
    return source if is_remote(source) else path_of(source)


def below(source: str, folder: str) -> str | None:
    """The rest of `source` after `folder`: "" if they are the same, else "/...". None if it is not in the folder."""
    name, prefix = plain_name(source), plain_name(folder).rstrip("/")
    return name[len(prefix) :] if f"{name}/".startswith(f"{prefix}/") else None


def joined(folder: str, rest: str) -> str:
    """The inverse of `below`."""
    name = plain_name(folder).rstrip("/") + rest
    return name if is_remote(folder) else source_of(name or "/")


def ancestors(source: str) -> Iterator[str]:
    """The folders above a location, nearest first, up to the root or the bucket."""
    name = plain_name(source)
    while (name := name.rpartition("/")[0]) not in ("", "s3:/"):
        yield name if is_remote(source) else source_of(name)
    if not is_remote(source):
        yield "/"


def is_remote(location: str) -> bool:
    return location.startswith("s3://")


def store_for(location: str) -> Store:
    if is_remote(location):
        return _s3(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
    return Disk()


@cache
def _s3(_aws_settings: tuple[tuple[str, str], ...]) -> Store:
    from faceparse.storage.s3 import S3  # s3fs takes half a second to import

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


def shared_start(paths: list[list[str]]) -> int:
    """How many names all the paths begin with."""
    return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False)))
