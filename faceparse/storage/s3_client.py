"""Requests to S3: which failures are waited out, which stop the job, and which belong to one object."""

import errno
import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import aiohttp
import s3fs
from botocore import exceptions
from fsspec.asyn import sync

from faceparse.storage.store import OUTAGE, StorageError

Answer = TypeVar("Answer")
PATIENCE_S = 150.0
_CONFIG = {
    "retries": {"total_max_attempts": 1},
    "max_pool_connections": 32,
    # Google Cloud Storage and older servers reject the checksums that botocore otherwise adds.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}
_NO_CREDENTIALS = "no S3 credentials: set AWS_PROFILE or the AWS access keys"
_BAD_CREDENTIALS = {
    "ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "RequestTimeTooSkewed", "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}  # fmt: skip
_CUT_OFF = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, aiohttp.ClientError
_READS = ("head_object", "get_object", "list_objects_v2")


class Refusal(OSError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(errno.EIO, message)
        self.status = status


def split(location: str) -> tuple[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return bucket, key


def _answer(error: BaseException) -> tuple[int, str, str] | None:
    """The server's status, code and message."""
    if not isinstance(error, exceptions.ClientError):
        return None
    details = error.response.get("Error", {})
    return error.response["ResponseMetadata"]["HTTPStatusCode"], details.get("Code", ""), details.get("Message", "")


def _is_passing(error: BaseException) -> bool:
    if answer := _answer(error):
        return answer[0] in (408, 429, 500, 502, 503, 504) or answer[1] in ("RequestTimeout", "SlowDown")
    return isinstance(error, (*_CUT_OFF, TimeoutError)) and not isinstance(error, exceptions.SSLError)


class Client:
    """Reads a public bucket unsigned where signed requests cannot be made or are denied."""

    def __init__(self) -> None:
        self._payer = {"RequestPayer": "requester"} if os.environ.get("AWS_REQUEST_PAYER") == "requester" else {}
        options = {"use_listings_cache": False, "skip_instance_cache": True, "config_kwargs": _CONFIG}
        self._signed = s3fs.S3FileSystem(requester_pays=bool(self._payer), **options)
        self._unsigned = s3fs.S3FileSystem(anon=True, **options)
        self._public: set[str] = set()

    def filesystem(self, location: str) -> s3fs.S3FileSystem:
        return self._unsigned if split(location)[0] in self._public else self._signed

    def call(self, method: str, location: str, **arguments: Any) -> dict[str, Any]:
        """A listing takes `location` as its prefix. An object's content comes back as the bytes `Body`."""
        bucket, key = split(location)
        arguments |= {"Bucket": bucket, "Prefix" if method == "list_objects_v2" else "Key": key}
        try:
            return self._patiently(location, lambda: self._request(self.filesystem(location), method, arguments))
        except (PermissionError, exceptions.NoCredentialsError) as denial:
            if bucket in self._public and method not in _READS:
                raise StorageError(_NO_CREDENTIALS) from denial
            if method in _READS and bucket not in self._public:
                try:
                    answer = self._patiently(location, lambda: self._request(self._unsigned, method, arguments))
                    if not isinstance(denial, PermissionError):
                        self._public.add(bucket)
                    return answer
                except PermissionError:
                    pass
            if isinstance(denial, PermissionError):
                raise
            raise StorageError(_NO_CREDENTIALS) from denial

    def _request(self, filesystem: s3fs.S3FileSystem, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Straight to the client, since s3fs would read "?versionId=" in a key as a version."""
        client = filesystem.s3

        async def request() -> dict[str, Any]:
            answer = await getattr(client, method)(**arguments, **self._payer)
            if "Body" in answer:
                async with answer["Body"]:
                    answer["Body"] = await answer["Body"].read()
            return answer

        return sync(filesystem.loop, request)

    def _patiently(self, location: str, request: Callable[[], Answer]) -> Answer:
        """Repeats the request through an outage or throttling, for PATIENCE_S."""
        began, pause = time.monotonic(), 0.05
        while True:
            try:
                return request()
            except exceptions.NoCredentialsError:
                raise
            except (
                OSError,
                ValueError,
                exceptions.BotoCoreError,
                exceptions.ClientError,
                aiohttp.ClientError,
            ) as error:
                if not _is_passing(error):
                    raise _plain(error) from error
                if time.monotonic() - began > PATIENCE_S:
                    raise self._blame(location, error) from error
            OUTAGE.note()
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 4)

    def _blame(self, location: str, error: BaseException) -> Exception:
        """The object, if the server answers another request."""
        bucket, key = split(location)
        try:
            self._request(self.filesystem(location), "list_objects_v2", {"Bucket": bucket, "Prefix": key, "MaxKeys": 1})
        except Exception as other:
            if _is_passing(other):
                return StorageError(f"S3 has not answered for {PATIENCE_S:.0f} s: {' '.join(str(error).split())}")
        return OSError(errno.EIO, str(error))


def _plain(error: BaseException) -> BaseException:
    if not (answer := _answer(error)):
        if isinstance(error, OSError):
            return OSError(*error.args)
        if "endpoint" in str(error).lower() and isinstance(error, ValueError):
            return StorageError(f"cannot use S3: {error}; an endpoint starts with https:// or http://")
        return StorageError(f"cannot use S3: {' '.join(str(error).split())}")
    status, code, message = answer
    if code in _BAD_CREDENTIALS:
        return StorageError(f"S3 no longer accepts the credentials ({message or code}): renew them and run it again")
    if code == "InvalidObjectState":
        return OSError(errno.EIO, "the object is archived in Glacier: restore it first")
    if code == "NoSuchBucket":
        return OSError(errno.ENXIO, "the bucket does not exist")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object")
    if status == 403:
        return PermissionError(
            errno.EACCES, "Access denied (for a requester-pays bucket, set AWS_REQUEST_PAYER=requester)"
        )
    return Refusal(status, message or code)
