"""Index every face in video and photo archives. Each name below loads its libraries when it is first used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceparse.errors import FaceparseError as FaceparseError

if TYPE_CHECKING:
    from faceparse.commands.blur import blur as blur
    from faceparse.commands.corrections import forget_people as forget_people
    from faceparse.commands.corrections import forget_person as forget_person
    from faceparse.commands.corrections import join_people as join_people
    from faceparse.commands.corrections import name_person as name_person
    from faceparse.commands.corrections import remove_appearance as remove_appearance
    from faceparse.commands.estimate import estimate as estimate
    from faceparse.commands.export import export_clips as export_clips
    from faceparse.commands.export import export_crops as export_crops
    from faceparse.commands.frames import read_face as read_face
    from faceparse.commands.frames import read_frames as read_frames
    from faceparse.commands.index import index as index
    from faceparse.commands.markers import export_markers as export_markers
    from faceparse.commands.merge import merge as merge
    from faceparse.commands.move import move as move
    from faceparse.commands.people import people as people
    from faceparse.commands.prune import prune as prune
    from faceparse.commands.search import search as search
    from faceparse.library import Face as Face
    from faceparse.library import FrameResult as FrameResult
    from faceparse.library import LiveParser as LiveParser
    from faceparse.library import parse_image as parse_image
    from faceparse.library import parse_video as parse_video
    from faceparse.run.summary import Summary as Summary
    from faceparse.stages.filters import Filters as Filters
    from faceparse.tables.index import Index as Index
    from faceparse.tables.index import open_index as open_index

# onnxruntime reports to its makers unless this is set when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_NAMES = {
    "errors": "FaceparseError",
    "library": "Face FrameResult LiveParser parse_image parse_video",
    "tables.index": "Index open_index",
    "run.summary": "Summary",
    "stages.filters": "Filters",
    "commands.corrections": "forget_people forget_person join_people name_person remove_appearance",
    "commands.export": "export_clips export_crops",
    "commands.frames": "read_face read_frames",
    "commands.markers": "export_markers",
    **{
        f"commands.{name}": name for name in ("blur", "estimate", "index", "merge", "move", "people", "prune", "search")
    },
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'faceparse' has no attribute {name!r}")
    return getattr(import_module(f"faceparse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)


__all__ = __dir__()
