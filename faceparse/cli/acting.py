"""Commands that write new media and markers."""

from dataclasses import fields
from typing import Any

import click

import faceparse
from faceparse.cli.program import (
    choosing_inputs,
    configuring,
    filtering,
    filtering_faces,
    finish,
    index_argument,
    main,
    replacing,
    say,
    scheduling,
)

_into_folder = click.option("--output", "-o", required=True, metavar="FOLDER", help="Folder or s3:// prefix to write.")
_size = click.option("--size", type=int, metavar="PX", help="The square's side.")
_margin = click.option("--margin", type=float, metavar="SHARE", help="Room round the face, as a share of its size.")


@main.command()
@choosing_inputs
@_into_folder
@click.option("--style", type=click.Choice(["blur", "pixels", "solid"]), default="blur", show_default=True)
@click.option("--keep", multiple=True, metavar="PHOTO", help="Spare the person in this photo. May be repeated.")
@configuring
@scheduling
@replacing
def blur(**options: Any) -> None:
    """Write each photo and video again with its faces hidden. Some may be missed, so check the result."""
    finish(faceparse.blur(progress=True, **options))


@main.group()
def export() -> None:
    """Cut crops and clips out of an index's files, or hand markers to an editor."""


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    filters = faceparse.Filters(**{field.name: options.pop(field.name) for field in fields(faceparse.Filters)})
    return {name: value for name, value in options.items() if value is not None} | {
        "filters": filters,
        "progress": True,
    }


@export.command()
@index_argument
@_into_folder
@click.option("--every", type=int, metavar="N", help="Every Nth face of a track, in place of its best.")
@click.option("--format", type=click.Choice(["jpg", "png"]), default="jpg", show_default=True)
@_size
@_margin
@filtering_faces
@scheduling
@replacing
def crops(**options: Any) -> None:
    """Aligned faces: the best of each track, and each face in a photo."""
    finish(faceparse.export_crops(**_arguments(options)))


@export.command()
@index_argument
@_into_folder
@_size
@_margin
@filtering_faces
@scheduling
@replacing
def clips(**options: Any) -> None:
    """A steady square clip of each track, with its sound."""
    finish(faceparse.export_clips(**_arguments(options)))


@export.command()
@index_argument
@click.option("--output", "-o", required=True, metavar="FILE", help="Ends in .csv, .vtt, .edl or .otio.")
@click.option("--by", type=click.Choice(["track", "person"]), default="track", show_default=True)
@click.option("--source", metavar="VIDEO", help="Only this video.")
@filtering
@replacing
def markers(**options: Any) -> None:
    """In and out points of each track or person."""
    say(faceparse.export_markers(**options))
