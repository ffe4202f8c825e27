"""One job at a time on an index, by a lock that a killed job does not leave stuck."""

import json
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from faceparse.errors import FaceparseError
from faceparse.index.disk import path_of
from faceparse.index.layout import Layout, new_id
from faceparse.index.storage import is_remote
from faceparse.index.store import StorageError

if TYPE_CHECKING:
    from faceparse.index.s3 import S3

RENEW_S = 3.0
LEASE_S = 30.0


@contextmanager
def locked(layout: Layout) -> Iterator[Callable[[], None]]:
    """Yields a check, to be called before each change to the tables, that raises if the lock has been lost."""
    busy = FaceparseError(f"another job is writing to {layout.root}")
    if is_remote(layout.root):
        with _Lease(cast("S3", layout.store), layout.work("lock")).held(busy) as check:
            yield check
        return
    try:
        held = FileLock(path_of(layout.work("lock"))).acquire(blocking=False)
    except Timeout:
        raise busy from None
    with held:  # the kernel lets go when the process dies
        yield lambda: None


def _witness(token: str) -> Path:
    """A file that the holder keeps locked on its own machine, where a rerun need not wait for the lease to lapse."""
    return Path(tempfile.gettempdir(), f"faceparse-{int(token, 16):x}.lock")


class _Lease:
    """An object that its holder keeps rewriting, by conditional puts. No two machines' clocks are compared."""

    def __init__(self, store: "S3", location: str) -> None:
        self._store, self._location = store, location
        self._token, self._etag, self._renewed = new_id(), "", 0.0
        self._renewing, self._released = threading.Lock(), threading.Event()

    def _holder(self) -> tuple[str, str] | None:
        """The lease's ETag and its holder's token."""
        with suppress(FileNotFoundError):
            head = self._store.call("head_object", self._location)
            return head["ETag"], {key.lower(): value for key, value in head["Metadata"].items()}.get("token", "0")
        return None

    def _put(self, etag: str | None) -> bool:
        """Replace that version of the lease, or create it."""
        asked = time.monotonic()
        body = json.dumps({"host": socket.gethostname(), "renewal": new_id()}).encode()
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            answer = self._store.call(
                "put_object", self._location, Body=body, Metadata={"token": self._token}, **condition
            )
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if code not in (404, 409, 412):
                raise
            holder = self._holder()  # a put whose answer was lost fails its own retry
            return holder is not None and holder[1] == self._token and holder[0] != etag and self._put(holder[0])
        self._etag, self._renewed = answer["ETag"], asked
        return True

    def _acquire(self) -> bool:
        if (holder := self._holder()) is None:
            return self._put(None)
        if (witness := _witness(holder[1])).exists():
            try:
                FileLock(witness).acquire(blocking=False).lock.release()
            except (Timeout, PermissionError):
                return False
            witness.unlink(missing_ok=True)
            return self._put((self._holder() or [None])[0])
        lapses = time.monotonic() + LEASE_S
        while time.monotonic() < lapses:
            time.sleep(RENEW_S / 3)
            if (now := self._holder()) != holder:
                return now is None and self._put(None)
        return self._put(holder[0])

    def _renew(self, older_than_s: float) -> None:
        with self._renewing:
            if time.monotonic() - self._renewed >= older_than_s and not self._put(self._etag):
                raise StorageError(f"another job has taken over {self._location}")

    def _keep(self) -> None:
        while not self._released.wait(RENEW_S):
            with suppress(OSError, StorageError):  # the check before the next change reports it
                self._renew(0)

    @contextmanager
    def held(self, busy: Exception) -> Iterator[Callable[[], None]]:
        with FileLock(_witness(self._token)):
            try:
                if not self._acquire():
                    raise busy
                keeper = threading.Thread(target=self._keep, daemon=True)
                keeper.start()
                try:
                    yield lambda: self._renew(LEASE_S / 3)
                finally:
                    self._released.set()
                    keeper.join()
                    with suppress(OSError):
                        if (holder := self._holder()) and holder[1] == self._token:
                            self._store.delete([self._location])
            finally:
                with suppress(OSError):
                    _witness(self._token).unlink()
