"""Commands that make an index and keep it up."""

from typing import Any

import click

import faceparse
from faceparse.cli.program import choosing_inputs, configuring, finish, index_argument, main, say, scheduling


@main.command()
@choosing_inputs
@click.option("--output", "-o", required=True, metavar="INDEX", help="Folder or s3:// prefix for the tables.")
@click.option("--people", is_flag=True, help="Also store face embeddings, which are biometric data, and group them.")
@click.option("--refresh", is_flag=True, help="Redo the files that an earlier release or other weights indexed.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and estimate its cost from a sample.")
@configuring
@click.option("--model", metavar="PATH", help="The authors' .mat model, for --config paper and exhaustive.")
@scheduling
@click.option("--overwrite", is_flag=True, help="Start again. The old rows go once the first new ones are ready.")
def index(dry_run: bool, workers: int | None, address: str | None, **options: Any) -> None:
    """Find and parse the faces in each INPUT.

    INPUT is a file, a folder, an s3:// prefix, or @list.txt with one of those a line. Running the same command again
    does only what is missing or has changed.

    Exit status: 0 if every file is ok or skipped, 1 if one is partial or failed, 2 if the job could not run.
    """
    if dry_run:
        click.echo(faceparse.estimate(**options))
        return
    click.get_current_context().meta["replaces"] = options["overwrite"]
    finish(faceparse.index(workers=workers, address=address, progress=True, **options))


@main.command()
@index_argument
@click.argument("old", metavar="OLD_PREFIX")
@click.argument("new", metavar="NEW_PREFIX")
def move(**options: Any) -> None:
    """Follow an archive to another folder or bucket, without indexing it again."""
    say(faceparse.move(**options))


@main.command()
@index_argument
@click.option("--force", is_flag=True, help="Also drop what looks like an unmounted disk.")
def prune(**options: Any) -> None:
    """Drop the rows of files that have been deleted."""
    say(faceparse.prune(**options))


@main.command()
@click.argument("locations", nargs=-1, required=True, metavar="INDEX...")
@click.option("--output", "-o", required=True, metavar="INDEX", help="A new index, or one to add to.")
def merge(**options: Any) -> None:
    """Join indexes into one, with each file once."""
    say(faceparse.merge(**options))
