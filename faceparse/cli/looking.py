"""Commands that show an index."""

import sys
from typing import Any

import click

from faceparse.cli.program import INCOMPLETE, index_argument, main, replacing, say

_SECONDS = click.FloatRange(min=0)


@main.command()
@index_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(location: str, as_json: bool) -> None:
    """Sum up an index, also while a job is writing it. Exit status 1 means that it has lost rows."""
    from faceparse.view.status import status

    found = status(location)
    click.echo(found.json() if as_json else found)
    sys.exit(INCOMPLETE if found.damage else 0)


@main.command()
@index_argument
@click.option("--output", "-o", required=True, metavar="FILE", help="The HTML file to write.")
@click.option("--match", metavar="TEXT", default="", help="List only the files and people whose name contains this.")
@click.option(
    "--picture-seconds",
    type=_SECONDS,
    default=15,
    show_default=True,
    metavar="N",
    help="Most time to spend on pictures.",
)
@replacing
def report(**options: Any) -> None:
    """Write one self-contained page about an index. It holds pictures of people."""
    from faceparse.view.report import report

    report(**options)
    say(f"Wrote {options['output']}")


@main.command()
@index_argument
@click.argument("source")
@click.option("--output", "-o", required=True, metavar="FILE", help="The picture or video to write.")
@click.option("--start", "start_s", type=_SECONDS, default=0.0, metavar="SECONDS", help="From this time.")
@click.option("--end", "end_s", type=_SECONDS, metavar="SECONDS", help="Up to this time.")
@click.option("--page", type=click.IntRange(min=0), default=0, metavar="N", help="Of a TIFF, counting from 0.")
@replacing
def render(**options: Any) -> None:
    """Draw the indexed faces on a photo or a video."""
    from faceparse.view.render import render

    render(**options)
    say(f"Wrote {options['output']}")
