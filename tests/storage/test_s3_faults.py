"""Outages, credentials, and servers that are not quite S3."""

import time

import pytest
import s3fs

from faceparse.errors import FaceparseError
from faceparse.storage import lease, s3_client
from faceparse.storage.store import OUTAGE
from tests.archive import by_name, upload
from tests.storage.proxy import HANG_UP, proxy

ALL = {"ok": 8, "failed": 1, "skipped": 1}


@pytest.fixture(autouse=True)
def _no_outage_is_remembered(monkeypatch):
    monkeypatch.setattr(OUTAGE, "_noted_at", float("-inf"))


def once_reading(fault, seconds=float("inf")):
    """From the first read of a photo on."""
    began = []

    def fault_for(request):
        if request.command == "GET" and request.path.endswith(".png") and not began:
            began.append(time.monotonic())
        return fault if began and time.monotonic() - began[0] < seconds else None

    return fault_for


def test_an_outage_longer_than_the_lease_and_the_stall_limit_is_waited_out(inline, mixed, s3, monkeypatch):
    assert s3_client.PATIENCE_S >= 120
    monkeypatch.setattr(lease, "RENEW_S", 0.2), monkeypatch.setattr(lease, "LEASE_S", 1)
    upload(mixed, f"{s3}/in")
    with proxy(once_reading(HANG_UP, 3)):
        assert inline(f"{s3}/in", f"{s3}/index", overrides=["stall_seconds=1"]).files == ALL


@pytest.mark.parametrize(("fault", "cause"), [(HANG_UP, "has not answered"), ((400, "ExpiredToken"), "credentials")])
def test_a_long_outage_or_expired_credentials_stop_the_job_and_blame_no_file(
    inline, mixed, s3, tmp_path, monkeypatch, fault, cause
):
    monkeypatch.setattr(s3_client, "PATIENCE_S", 0.5)
    upload(mixed, f"{s3}/in")
    with proxy(once_reading(fault)), pytest.raises(FaceparseError, match=cause):
        inline(f"{s3}/in", tmp_path)
    assert not any(row["retry"] for row in by_name(tmp_path).values())
    assert inline(f"{s3}/in", tmp_path).files == ALL


def test_an_object_in_glacier_says_so(inline, mixed, s3, tmp_path):
    upload(mixed, f"{s3}/in")
    with proxy(lambda request: (403, "InvalidObjectState") if request.path.endswith("/1.png") else None):
        inline(f"{s3}/in", tmp_path)
    assert "Glacier" in (row := by_name(tmp_path)["1.png"])["error"] and row["retry"]


def test_a_server_that_matches_only_unquoted_etags(inline, mixed, s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.05), monkeypatch.setattr(lease, "LEASE_S", 0.1)
    with proxy(lambda request: (412, "PreconditionFailed") if '"' in request.headers.get("If-Match", "") else None):
        assert inline(mixed, f"{s3}/index").files == ALL


def test_a_server_without_conditional_puts_is_named(inline, mixed, s3):
    with (
        proxy(lambda request: (501, "NotImplemented") if "If-None-Match" in request.headers else None),
        pytest.raises(FaceparseError, match="lacks conditional puts"),
    ):
        inline(mixed, f"{s3}/index")


def test_a_public_bucket_needs_no_credentials(inline, mixed, s3, tmp_path, monkeypatch):
    s3fs.S3FileSystem(skip_instance_cache=True).call_s3("create_bucket", Bucket="public")
    upload(mixed, "s3://public/in")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert inline("s3://public/in", tmp_path).files == ALL


def test_a_requester_pays_bucket(inline, mixed, s3, tmp_path, monkeypatch):
    upload(mixed, f"{s3}/in")
    with proxy(lambda request: None if request.headers["x-amz-request-payer"] else (403, "AccessDenied")):
        with pytest.raises(FaceparseError, match="AWS_REQUEST_PAYER=requester"):
            inline(f"{s3}/in", tmp_path)
        monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
        assert inline(f"{s3}/in", tmp_path).files == ALL


def test_an_endpoint_without_a_scheme_is_status_2_and_one_line(command, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:9")
    done = command("index", "s3://bucket/in", "-o", tmp_path / "index")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "starts with https://" in done.stderr
