"""Index every face in video and photo archives. Each name below loads its libraries when it is first used."""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from faceparse import index
from faceparse.errors import FaceparseError

if TYPE_CHECKING:
    from faceparse.index.reading import Index, open_index
    from faceparse.library import Face, FrameResult, LiveParser, parse_image, parse_video
    from faceparse.run.summary import Summary

# onnxruntime reports to its makers unless this is set when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Face",
    "FaceparseError",
    "FrameResult",
    "Index",
    "LiveParser",
    "Summary",
    "index",
    "open_index",
    "parse_image",
    "parse_video",
]
_HOMES = {"Index": "index.reading", "open_index": "index.reading", "Summary": "run.summary"}


class _CallableIndex(ModuleType):
    """`faceparse.index` names both the subpackage and the job. Calling it runs `faceparse.run.job.index`."""

    def __call__(self, *arguments: Any, **options: Any) -> "Summary":
        from faceparse.run import job

        return job.index(*arguments, **options)


index.__class__ = _CallableIndex


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'faceparse' has no attribute {name!r}")
    return getattr(import_module(f"faceparse.{_HOMES.get(name, 'library')}"), name)


def __dir__() -> list[str]:
    return __all__
