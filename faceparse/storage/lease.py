"""One job at a time on a folder, by a lock that a killed job does not leave stuck."""

import json
import secrets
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
from faceparse.storage.disk import path_of
from faceparse.storage.locations import is_remote, store_for
from faceparse.storage.store import OUTAGE, StorageError

if TYPE_CHECKING:
    from faceparse.storage.s3 import S3

RENEW_S = 3.0
LEASE_S = 30.0


@contextmanager
def locked(folder: str, location: str) -> Iterator[Callable[[], None]]:
    """Yields a check, to be called before each change to the folder, that raises if the lock has been lost."""
    busy = FaceparseError(f"another job is writing to {folder}")
    if is_remote(location):
        with _Lease(cast("S3", store_for(location)), location).held(busy) as check:
            yield check
        return
    if Path(path_of(location)).is_file() and Path(path_of(location)).stat().st_size:  # locking would empty it
        raise _in_the_way(location)
    try:
        held = FileLock(path_of(location)).acquire(blocking=False)
    except Timeout:
        raise busy from None
    with held:  # the kernel lets go when the process dies
        yield lambda: None


def _in_the_way(location: str) -> FaceparseError:
    return FaceparseError(f"{location} is not faceparse's and is in the way of its lock: choose another --output")


def _witness(token: str) -> Path:
    """A file that the holder keeps locked on its own machine, where a rerun need not wait for the lease to lapse."""
    return Path(tempfile.gettempdir(), f"faceparse-{int(token, 16):x}.lock")


class _Lease:
    """An object that its holder keeps rewriting, by conditional puts. No two machines' clocks are compared."""

    def __init__(self, store: "S3", location: str) -> None:
        self._store, self._location = store, location
        self._token, self._etag, self._renewed = secrets.token_hex(12), "", 0.0
        self._renewing, self._released = threading.Lock(), threading.Event()
        self._quoting = True  # Ceph and DigitalOcean Spaces match an ETag only without its quotes

    def _holder(self) -> tuple[str, str] | None:
        """The lease's ETag and its holder's token."""
        with suppress(FileNotFoundError):
            head = self._store.head(self._location)
            if not (token := {key.lower(): value for key, value in head["Metadata"].items()}.get("token")):
                raise _in_the_way(self._location)
            return head["ETag"], token
        return None

    def _put(self, etag: str | None) -> bool:
        """Replace that version of the lease, or create it."""
        asked = time.monotonic()
        body = json.dumps({"host": socket.gethostname(), "renewal": secrets.token_hex(12)}).encode()
        condition = {"IfMatch": etag if self._quoting else etag.strip('"')} if etag else {"IfNoneMatch": "*"}
        try:
            answer = self._store.call(
                "put_object", self._location, Body=body, Metadata={"token": self._token}, **condition
            )
        except OSError as error:
            status = 404 if isinstance(error, FileNotFoundError) else getattr(error, "status", None)
            holder = self._holder() if status in (404, 409, 412) else None
            met = status == 412 and (holder and holder[0]) == etag  # the condition held, and was refused all the same
            if met and etag and self._quoting:
                self._quoting = False
                return self._put(etag)
            if status == 501 or (met and etag):
                raise StorageError(
                    f"this S3 server lacks conditional puts, which the lock {self._location} needs: "
                    "write the output to a disk or to another server"
                ) from error
            if status not in (404, 409, 412):
                raise
            # A put whose answer was lost fails its own retry.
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
                self._renew(0)  # a server that cannot renew it must say so before any work
                keeper = threading.Thread(target=self._keep, daemon=True)
                keeper.start()
                try:
                    yield lambda: self._renew(LEASE_S / 3)
                finally:
                    self._released.set()
                    if not OUTAGE.lasts:  # it will lapse by itself
                        keeper.join()
                        with suppress(OSError, StorageError):
                            if (holder := self._holder()) and holder[1] == self._token:
                                self._store.delete([self._location])
            finally:
                with suppress(OSError):
                    if not (self._etag and OUTAGE.lasts):  # or else it tells a rerun that the holder has gone
                        _witness(self._token).unlink()
