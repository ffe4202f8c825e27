"""What the commands share: their exit statuses, how they end, and their common options."""

import gc
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import click

from faceparse.errors import FaceparseError, UnexpectedError
from faceparse.run.startup import do_without
from faceparse.wording import cause, printable

INCOMPLETE, UNUSABLE, INTERRUPTED = 1, 2, 130
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
            raise
        except KeyboardInterrupt as stop:
            again = "the command again without --overwrite" if ctx.meta.get("replaces") else "the same command again"
            _end(
                " ".join(("Stopped.", *getattr(stop, "__notes__", [f"Finished work is kept: run {again} to resume."]))),
                INTERRUPTED,
            )
        except click.UsageError as error:
            _end(f"faceparse: {error.format_message()}", UNUSABLE)
        except Exception as error:
            expected = isinstance(error, FaceparseError | OSError | MemoryError) and not isinstance(
                error, UnexpectedError
            )
            _end(f"faceparse: {cause(error)}{'' if expected else _keep_traceback(error)}", UNUSABLE)


def _keep_traceback(error: Exception) -> str:
    with (
        suppress(OSError),
        tempfile.NamedTemporaryFile(
            "w", prefix="faceparse-", suffix=".log", delete=False, errors="backslashreplace"
        ) as log,
    ):
        traceback.print_exception(error, file=log)
        return f". This is a fault in faceparse: its traceback is in {log.name}"
    return ""


def _end(message: str, status: int) -> NoReturn:
    """At once: a thread may be stuck on a dead mount, and Python would change the status if a stream is full."""
    for stream, text in (sys.stdout, ""), (sys.stderr, printable([message]) + "\n"):
        with suppress(OSError):
            stream.write(text)
            stream.flush()
    os._exit(status)


def finish(summary: Any) -> None:
    click.echo(summary)
    gc.freeze()  # or Python would search all that it has imported for garbage as it ends
    sys.exit(0 if summary.complete else INCOMPLETE)


def say(text: str) -> None:
    click.echo(printable(text.split("\n")))


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="faceparse")
def main() -> None:
    """Index every face in video and photo archives into Parquet, and act on the index.

    Exit status: 0 if all went well, 1 if it finished but a file is partial or failed, 2 if it could not run or go on.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread for each core
    do_without("pandas")


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


index_argument = click.argument("location", metavar="INDEX")
replacing = click.option("--overwrite", is_flag=True, help="Replace files that faceparse did not make. Never an input.")
choosing_inputs = _all_of(
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    click.option(
        "--exclude", multiple=True, metavar="GLOB", help="Leave out what matches, as in .gitignore. May be repeated."
    ),
    click.option("--only", type=click.Choice(["videos", "photos"]), help="Leave out the other kind."),
)
configuring = _all_of(
    click.option("--config", metavar="NAME|FILE", help="A shipped configuration, such as survey, or a TOML file."),
    click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one setting. May be repeated."),
)
scheduling = _all_of(
    click.option(
        "--workers", type=click.IntRange(min=1), metavar="N", help="Most workers.  [default: one for each core]"
    ),
    click.option("--address", metavar="RAY_ADDRESS", help="A Ray cluster: auto or HOST:PORT.  [default: a local Ray]"),
)
filtering = _all_of(
    click.option("--person", multiple=True, metavar="ID|NAME", help="Only this person. May be repeated."),
    click.option("--min-seconds", type=float, metavar="S", help="Only tracks that last this long."),
)
filtering_faces = _all_of(
    filtering,
    click.option("--min-height", type=float, metavar="PX", help="Only faces this high."),
    click.option("--max-yaw", type=float, metavar="DEGREES", help="Only heads turned no further than this."),
    click.option("--max-pitch", type=float, metavar="DEGREES", help="Only heads raised or bowed no further than this."),
    click.option("--min-sharpness", type=float, metavar="0..1", help="Only faces this sharp."),
    click.option("--min-mouth-motion", type=float, metavar="N", help="Only tracks whose mouth moves this much."),
    click.option("--uncovered", is_flag=True, help="Only faces that nothing covers."),
    click.option("--alone", is_flag=True, help="Only faces with no other in the picture."),
    click.option("--talking", is_flag=True, help="Clean talking of one face alone, for 3 s or more."),
)
