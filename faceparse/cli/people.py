"""Commands about who is in an index."""

import json
from dataclasses import asdict
from typing import Any

import click

import faceparse
from faceparse.cli.program import configuring, finish, index_argument, main, say, scheduling
from faceparse.wording import printable


@main.command()
@index_argument
@click.option("--regroup", is_flag=True, help="Group everyone afresh. Names, corrections and ids are kept.")
@click.option("--refresh", is_flag=True, help="Allow another people.model, and embed every file again with it.")
@configuring
@scheduling
def people(**options: Any) -> None:
    """Embed the files that lack it, and group their faces into people. Embeddings are biometric data."""
    finish(faceparse.people(progress=True, **options))


@main.command()
@index_argument
@click.argument("photo")
@click.option("--face", type=click.IntRange(min=1), metavar="N", help="Which of the photo's faces, from 1 on the left.")
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True, metavar="N", help="Most to list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def search(as_json: bool, **options: Any) -> None:
    """List the appearances that look like the face in PHOTO, best first. A match is not proof of identity."""
    matches = faceparse.search(**options)
    if as_json or matches:
        click.echo(json.dumps(list(map(asdict, matches)), indent=2) if as_json else printable(map(str, matches)))
    if not matches:
        click.echo("No face in the index is close enough to this one.", err=as_json)
    elif len(matches) == options["limit"]:
        click.echo("There may be more: raise --limit to see them.", err=True)


@main.group()
def person() -> None:
    """Name, join, correct and forget people. PERSON is an id or a name."""


@person.command()
@index_argument
@click.argument("person")
@click.argument("name")
def name(**options: Any) -> None:
    """Give a person a name."""
    say(faceparse.name_person(**options))


@person.command()
@index_argument
@click.argument("persons", nargs=-1, required=True, metavar="PERSON PERSON...")
def join(location: str, persons: tuple[str, ...]) -> None:
    """Make two or more people one, under the first one's id."""
    say(faceparse.join_people(location, *persons))


@person.command()
@index_argument
@click.argument("source")
@click.option("--track", "track_id", type=int, metavar="N", help="A track of the video.")
@click.option("--face", type=int, metavar="N", help="A face of the photo, as the `face` column numbers it.")
@click.option("--page", "frame", type=int, default=0, metavar="N", help="Of a TIFF, counting from 0.")
def remove(**options: Any) -> None:
    """Take one appearance out of its person."""
    say(faceparse.remove_appearance(**options))


@person.command()
@index_argument
@click.argument("who", required=False, metavar="[PERSON]")
@click.option("--everyone", is_flag=True, help="Delete every embedding, person, name and correction.")
def forget(location: str, who: str | None, everyone: bool) -> None:
    """Erase one person's embeddings and name, or everyone's."""
    if everyone == (who is not None):
        raise click.UsageError("give either a PERSON or --everyone")
    say(faceparse.forget_people(location) if who is None else faceparse.forget_person(location, who))
