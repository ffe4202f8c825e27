"""Inputs and the index on a real S3 server."""

import itertools
import random
import time

import numpy as np
import pytest
import s3fs

from faceparse.errors import FaceparseError
from faceparse.storage import lease
from faceparse.storage import s3 as s3_store
from faceparse.storage.locations import open_source
from faceparse.tables.index import open_index
from tests.archive import by_name, photo, rows, upload
from tests.clips import write_video
from tests.storage.proxy import HANG_UP, LOSE_THE_ANSWER, proxy


def another_client():
    return s3fs.S3FileSystem(skip_instance_cache=True)


def without_place(tables):
    for row in itertools.chain(*tables.values()):
        row.update(source=row["source"].rpartition("/")[2], stamp=None)
    return tables


def test_passing_errors_change_nothing(inline, mixed, s3, tmp_path):
    upload(mixed, f"{s3}/in")
    turns = itertools.count()
    faults = {2: (503, "SlowDown"), 9: HANG_UP, 16: LOSE_THE_ANSWER}
    with proxy(lambda request: faults.get(next(turns) % 21)):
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
    monkeypatch.setattr(lease, "_witness", lambda token: tmp_path / str(next(machines)))
    monkeypatch.setattr(lease, "RENEW_S", 0.1)
    monkeypatch.setattr(lease, "LEASE_S", 1.5)
    place = f"{s3}/index", f"{s3}/index/lock"
    with lease.locked(*place), pytest.raises(FaceparseError, match="another job is writing"), lease.locked(*place):
        pass

    monkeypatch.setattr(lease._Lease, "_keep", lambda self: None)  # a holder that is frozen, or cut off
    with lease.locked(*place) as frozen_check:
        began = time.monotonic()
        with lease.locked(*place) as check:
            assert time.monotonic() - began >= lease.LEASE_S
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
