"""Inputs and the index on a real S3 server."""

import http.client
import itertools
import os
import random
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import s3fs
from faceparse.index import lock
from faceparse.index import s3 as s3_store

from faceparse.errors import FaceparseError
from faceparse.storage.locations import open_source
from faceparse.tables.index import open_index
from faceparse.tables.layout import Layout
from tests.clips import write_video
from tests.run.archive import by_name, photo, rows, upload


def another_client():
    return s3fs.S3FileSystem(skip_instance_cache=True)


def without_place(tables):
    for row in itertools.chain(*tables.values()):
        row.update(source=row["source"].rpartition("/")[2], stamp=None)
    return tables


@contextmanager
def flaky_proxy(monkeypatch):
    """Of every 21 requests, refuses one, hangs up on one, and loses the answer to one that it has carried out."""
    server, count = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body, turn = self.rfile.read(int(self.headers.get("Content-Length", 0))), next(count) % 21
            self.close_connection = True
            if turn == 2:
                return self.send_error(503, "Slow Down")
            if turn == 9:
                return None
            upstream = http.client.HTTPConnection(server)
            upstream.request(self.command, self.path, body, self.headers)
            answer = upstream.getresponse()
            content = answer.read()
            upstream.close()
            if turn == 16 and not content:
                return None
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if turn == 16 and "Range" in self.headers else content)

        do_GET = do_PUT = do_HEAD = do_DELETE = do_POST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy, monkeypatch.context() as patch:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        try:
            yield
        finally:
            proxy.shutdown()


def test_passing_errors_change_nothing(inline, mixed, s3, tmp_path, monkeypatch):
    upload(mixed, f"{s3}/in")
    with flaky_proxy(monkeypatch):
        inline(f"{s3}/in/", f"{s3}/index")
    inline(mixed, tmp_path)
    assert without_place(rows(f"{s3}/index")) == without_place(rows(tmp_path))
    assert open_index(f"{s3}/index").faces.count_rows() == len(rows(tmp_path)["faces"])


def test_a_second_clients_writes_are_seen(inline, s3, tmp_path):
    one, three = (photo(tmp_path / "p.png", faces).read_bytes() for faces in (1, 3))
    for key in ("in/c [ab].png", "in/c a.png", "in/é+%20?.png", "inner/not-ours.png"):
        another_client().pipe_file(f"{s3}/{key}", one)
    inline(f"{s3}/in/c [ab].png", f"{s3}/index [1]")
    assert inline.begun == ["c [ab].png"]
    inline(f"{s3}/in", f"{s3}/index [1]")
    for key in ("in/c a.png", "in/new.png"):
        another_client().pipe_file(f"{s3}/{key}", three)
    inline(f"{s3}/in", f"{s3}/index [1]")
    assert inline.begun == ["c a.png", "new.png"]
    files = open_index(f"{s3}/index [1]").files.to_table().sort_by("source")
    assert files["faces"].to_pylist() == [1, 3, 3, 1]


def test_a_shard_reads_its_own_bytes(inline, s3, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 150, (200, 64, 96, 3), np.uint8)
    size = write_video(tmp_path / "v.mp4", noise, gop=25, options={"qp": "1", "sc_threshold": "0"}).stat().st_size
    upload(tmp_path, f"{s3}/in")
    fetched, read_range = [], s3_store.S3.read_range
    monkeypatch.setattr(s3_store, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(s3_store.S3, "read_range", lambda *given: fetched.append(given) or read_range(*given))
    inline(f"{s3}/in", tmp_path / "index")
    assert by_name(tmp_path / "index")["v.mp4"]["frames"] == 200 and len(inline.begun) == 9
    assert sum(end - start for *_, start, end in fetched) < 3.5 * size  # nine passes if each unit read it all


def test_an_object_reads_like_a_file(s3, monkeypatch):
    monkeypatch.setattr(s3_store, "BLOCK_BYTES", 1000)
    chance = random.Random(0)
    content = chance.randbytes(50_500)
    another_client().pipe_file(f"{s3}/object", content)
    with open_source(f"{s3}/object") as file:
        for _ in range(30):
            start, count = chance.randrange(51_000), chance.choice([1, 999, 20_000])
            file.seek(start)
            assert file.read(count) == content[start : start + count]


@pytest.mark.parametrize(
    ("source", "output", "unset", "cause"),
    [
        ("s3://no-such-bucket/in", "{tmp}", (), "bucket does not exist"),
        ("{tmp}", "s3://no-such-bucket/index", (), "bucket does not exist"),
        ("{s3}/typo", "{tmp}", (), "cannot read s3://"),
        ("{s3}/in", "{tmp}", ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "no S3 credentials"),
    ],
)
def test_what_is_missing_gets_one_line(inline, s3, tmp_path, monkeypatch, source, output, unset, cause):
    for name in unset:
        monkeypatch.delenv(name)
    with pytest.raises(FaceparseError, match=cause) as raised:
        inline(*(text.format(s3=s3, tmp=tmp_path) for text in (source, output)))
    assert "\n" not in str(raised.value)


def test_the_lease_as_seen_from_other_machines(s3, tmp_path, monkeypatch):
    machines = itertools.count()
    monkeypatch.setattr(lock, "_witness", lambda token: tmp_path / str(next(machines)))
    monkeypatch.setattr(lock, "RENEW_S", 0.1)
    monkeypatch.setattr(lock, "LEASE_S", 1.5)
    layout = Layout(f"{s3}/index")
    with lock.locked(layout), pytest.raises(FaceparseError, match="another job is writing"), lock.locked(layout):
        pass

    monkeypatch.setattr(lock._Lease, "_keep", lambda self: None)  # a holder that is frozen, or cut off
    with lock.locked(layout) as frozen_check:
        began = time.monotonic()
        with lock.locked(layout) as check:
            assert time.monotonic() - began >= lock.LEASE_S
            check()
            with pytest.raises(FaceparseError, match="taken over"):
                frozen_check()


def test_a_killed_job_resumes_with_the_credentials_in_the_home_folder(hooked, inline, mixed, s3, tmp_path):
    environment = hooked.environment | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    del environment["AWS_SHARED_CREDENTIALS_FILE"]
    keys = [f"{name.lower()} = {environment.pop(name)}" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("\n".join(["[default]", *keys]))
    arguments = upload(mixed, f"{s3}/in"), "-o", f"{s3}/index", "--workers", 1
    hooked.faults({"long.mp4#2": "hang"})
    driver = hooked.start(*arguments, env=environment)
    hooked.wait_for("long.mp4#2")
    with pytest.raises(FaceparseError, match="another job"):
        inline(f"{s3}/in", f"{s3}/index")
    driver.kill(), driver.wait()
    inline(f"{s3}/in", f"{s3}/index")
    assert [name for name in inline.begun if "#" in name] == ["long.mp4#2", "long.mp4#3"]
    inline(f"{s3}/in", tmp_path / "clean")
    assert rows(f"{s3}/index") == rows(tmp_path / "clean")
