"""The scheduler's end of the pool: starts it, and notices when it dies or falls silent."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from faceparse.errors import FaceparseError

START_S, SILENCE_S, STOP_S = 300.0, 90.0, 20.0
_LONGEST_FOLDER = 40  # Ray's sockets lie 66 characters below it, and a socket's path may have 107
_MAIN = "import json, sys; sys.path[:], given = json.loads(sys.argv[1]); import faceparse.run.pool as p; p.main(*given)"
_LOST = "the connection to Ray was lost: run the command again to resume"


class Link:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._due = connection, time.monotonic() + START_S
        self._outgoing: SimpleQueue[Any] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()

    def _send_all(self) -> None:
        with suppress(OSError):  # `receive` reports it
            while (message := self._outgoing.get()) is not None:
                self._connection.send(message)
            self._connection.send(None)

    def send(self, *message: Any) -> None:
        self._outgoing.put(message)

    def receive(self, wait_s: float) -> Iterator[tuple[str, int, Any]]:
        try:
            while self._connection.poll(wait_s):
                kind, call, content = self._connection.recv()
                if kind == "fatal":
                    raise FaceparseError(content)
                self._due, wait_s = time.monotonic() + SILENCE_S, 0
                yield kind, call, content
        except (EOFError, OSError) as error:
            raise FaceparseError(_LOST) from error
        if time.monotonic() > self._due:
            raise FaceparseError("Ray has stopped answering: run the command again to resume")

    def close(self) -> None:
        """Waits for the pool to hang up, and reads meanwhile so that it is not held up."""
        self._outgoing.put(None)
        deadline = time.monotonic() + STOP_S
        with suppress(EOFError, OSError):
            while self._connection.poll(max(deadline - time.monotonic(), 0)):
                self._connection.recv_bytes()
        self._connection.close()


def already_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _short_folder() -> str:
    for parent in (tempfile.gettempdir(), "/tmp", "/dev/shm", "/var/tmp"):
        if len(os.fsencode(parent)) + len("/fp-12345678") <= _LONGEST_FOLDER:
            with suppress(OSError):
                return tempfile.mkdtemp(prefix="fp-", dir=parent)
    raise FaceparseError("Ray needs a temporary folder with a short path: set TMPDIR to one of at most 28 characters")


@contextmanager
def linked(address: str | None, workers: int | None, most_useful: int) -> Iterator[Link]:
    """To the program's own Ray if it has one, else to the cluster at `address`, else to a new local Ray."""
    ours, theirs = Pipe()
    if already_connected():
        from faceparse.run.pool import serve

        def run() -> None:
            with theirs:
                serve(theirs)

        threading.Thread(target=run, daemon=True).start()
        try:
            yield (link := Link(ours))
        finally:
            link.close()
        return
    folder = _short_folder()
    given = json.dumps([sys.path, (theirs.fileno(), address or "", workers or 0, most_useful, folder)])
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # In a group of its own, so that Ctrl-C reaches only this process, which then stops it in order.
    process = subprocess.Popen(
        [sys.executable, "-c", _MAIN, given], pass_fds=[theirs.fileno()], process_group=0, **quiet
    )  # type: ignore[call-overload]
    theirs.close()
    try:
        yield (link := Link(ours))
    finally:
        link.close()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)
