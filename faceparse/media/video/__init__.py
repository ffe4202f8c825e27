"""Video, from a container's packets to numbered pictures."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`VideoReader` is imported on first use, since the modules that it needs also need this package."""
    if name != "VideoReader":
        raise AttributeError(name)
    from faceparse.media.video.reader import VideoReader

    return VideoReader
