"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import signal
import sys
from typing import Any

import click

from faceparse.errors import FaceparseError

INCOMPLETE, UNUSABLE, INTERRUPTED = 1, 2, 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FaceparseError as error:
            message = str(error)
        except click.UsageError as error:
            message = error.format_message()
        click.echo(f"faceparse: {message}", err=True)
        sys.exit(UNUSABLE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="faceparse")
def main() -> None:
    """Index every face in video and photo archives into Parquet."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread for each core


@main.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--output", "-o", required=True, metavar="INDEX", help="Folder or s3:// prefix for the tables.")
@click.option("--config", metavar="NAME|FILE", help="default, survey, paper, exhaustive, or a TOML file.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one setting. May be repeated.")
@click.option("--model", metavar="PATH", help="The authors' .mat model, for paper and exhaustive.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Most workers.  [default: one for each core]")
@click.option("--address", metavar="RAY_ADDRESS", help="A Ray cluster: auto or HOST:PORT.  [default: a local Ray]")
@click.option("--overwrite", is_flag=True, help="Delete the index's rows and start again.")
def index(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """Find and parse the faces in each INPUT.

    INPUT is a file, a folder, an s3:// prefix, or @list.txt with one of those a line. Running the same command again
    does only what is missing or has changed.

    Exit status: 0 if every file is ok or skipped, 1 if one is partial or failed, 2 if the job could not run.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from faceparse.run import job

        summary = job.index(inputs, output, progress=True, **options)
    except KeyboardInterrupt:
        again = "the command again without --overwrite" if options["overwrite"] else "the same command again"
        click.echo(f"Stopped. Finished work is kept: run {again} to resume.", err=True)
        sys.exit(INTERRUPTED)
    click.echo(summary)
    sys.exit(0 if summary.complete else INCOMPLETE)


@main.command()
@click.argument("location", metavar="INDEX")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(location: str, as_json: bool) -> None:
    """Sum up an index, also while a job is writing it."""
    from faceparse.view.status import status

    found = status(location)
    click.echo(found.json() if as_json else found)


@main.command()
@click.argument("location", metavar="INDEX")
@click.option("--output", "-o", required=True, metavar="FILE", help="The HTML file to write.")
@click.option("--match", metavar="TEXT", default="", help="List only the sources whose path contains this.")
@click.option(
    "--picture-seconds",
    type=click.FloatRange(min=0),
    default=15,
    show_default=True,
    metavar="N",
    help="Most time to spend cutting faces out of the sources.",
)
def report(location: str, output: str, **options: Any) -> None:
    """Write one self-contained page about an index. It holds pictures of people."""
    from faceparse.view.report import report

    report(location, output, **options)
    click.echo(f"Wrote {click.format_filename(output)}")


@main.command()
@click.argument("location", metavar="INDEX")
@click.argument("source")
@click.option("--output", "-o", required=True, metavar="FILE", help="The picture or video to write.")
@click.option(
    "--start", "start_s", type=click.FloatRange(min=0), default=0.0, metavar="SECONDS", help="From this time."
)
@click.option("--end", "end_s", type=click.FloatRange(min=0), metavar="SECONDS", help="Up to this time.")
def render(location: str, source: str, output: str, start_s: float, end_s: float | None) -> None:
    """Draw the indexed faces on a photo or a video."""
    from faceparse.view.render import render

    render(location, source, output, start_s=start_s, end_s=end_s)
    click.echo(f"Wrote {click.format_filename(output)}")
