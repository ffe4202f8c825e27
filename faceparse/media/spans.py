"""Split a video into spans that can be decoded apart."""

from typing import BinaryIO

from faceparse.media.container import Video
from faceparse.media.video import Span


def plan_spans(file: BinaryIO, shard_seconds: float) -> list[Span]:
    return [Span(seconds=Video(file).duration_s)]
