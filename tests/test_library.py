import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

import faceparse
from faceparse.storage.locations import store_for
from tests.clips import FACE_BOXES, SAMPLES, drifting, portrait, write_video

PHOTO, CLIP = SAMPLES / "astronaut.jpg", SAMPLES / "two_shots.mp4"


def box(face):
    return face.x, face.y, face.width, face.height


def test_importing_loads_no_library_and_parsing_needs_no_ray():
    code = f"""
import sys, faceparse
assert not {{"numpy", "av", "cv2", "numba", "pyarrow", "pydantic"}} & set(sys.modules)
faceparse.parse_image({str(PHOTO)!r})
assert not {{"ray", "pyarrow", "s3fs"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_exists():
    assert all(callable(getattr(faceparse, name)) for name in dir(faceparse))
    assert not hasattr(faceparse, "parse_audio")


@pytest.mark.parametrize("name", FACE_BOXES)
def test_a_path_and_an_array_give_the_same_face(name):
    (face,), (again,) = faceparse.parse_image(SAMPLES / f"{name}.jpg"), faceparse.parse_image(portrait(name))
    assert box(face) == pytest.approx(FACE_BOXES[name], abs=0.2 * FACE_BOXES[name][3])
    assert np.abs(face.landmarks - again.landmarks).max() < 0.03 * face.height
    assert (face.landmarks.shape, len(face.visibility), face.track_id, face.stage) == ((68, 2), 11, None, "detect")
    assert repr(face).startswith(f"Face(x={face.x:.0f}, ")


def test_a_photo_on_s3(s3):
    with store_for(s3).writing(f"{s3}/a.jpg") as file:
        file.write(PHOTO.read_bytes())
    assert box(faceparse.parse_image(f"{s3}/a.jpg")[0]) == box(faceparse.parse_image(PHOTO)[0])


def test_threads_and_interleaved_videos_do_not_disturb_each_other(tmp_path):
    def boxes(results):
        return [[box(face) for face in result.faces] for result in results]

    other = write_video(tmp_path / "a.mp4", drifting(100, "grace_hopper"))
    alone = boxes(faceparse.parse_video(CLIP))
    together = zip(faceparse.parse_video(CLIP), faceparse.parse_video(other), strict=True)
    assert boxes(result for result, _ in together) == alone
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: boxes(faceparse.parse_video(CLIP)), range(3))) == [alone] * 3


def test_a_video_gives_what_the_job_indexes(tmp_path):
    results = list(faceparse.parse_video(CLIP))
    assert [(one.frame, one.shot, len(one.faces)) for one in results] == [(n, n // 50, 1) for n in range(100)]
    assert [one.time_s for one in results] == pytest.approx(np.arange(100) / 25)
    assert len({one.faces[0].track_id for one in results}) == 2
    assert faceparse.index(CLIP, tmp_path / "index", workers=1).complete
    rows = faceparse.open_index(tmp_path / "index").faces.to_table().sort_by("frame")
    assert rows["x"].to_pylist() == [one.faces[0].x for one in results]


def test_settings_reach_the_parser():
    assert [one.frame for one in faceparse.parse_video(CLIP, overrides={"sample_seconds": 1})] == [0, 25, 50, 75]
    assert faceparse.parse_image(PHOTO, overrides={"faces.min_height_px": 300}) == []


def test_a_damaged_video_warns_after_its_frames(tmp_path):
    (path := tmp_path / "cut.mp4").write_bytes(CLIP.read_bytes()[:90_000])
    with pytest.warns(UserWarning, match="truncated"):
        assert 20 < len(list(faceparse.parse_video(path))) < 100


def test_the_live_parser_answers_each_frame_at_once():
    live, buffer = faceparse.LiveParser(), np.zeros((240, 320, 3), np.uint8)
    results = []
    for number, rgb in enumerate(drifting(20)):
        buffer[:] = rgb[..., ::-1]  # as a camera reuses one BGR buffer
        results.append(live.push(buffer[..., ::-1], number / 25))
    assert [(one.frame, len(one.faces)) for one in results] == [(n, 1) for n in range(20)]
    assert {one.faces[0].track_id for one in results} == {0}
    assert results[-1].faces[0].stage == "track"
    with pytest.raises(faceparse.FaceparseError, match="backwards"):
        live.push(buffer, 0)
    with pytest.raises(faceparse.FaceparseError, match="size has changed"):
        live.push(buffer[:100], 1)
    assert faceparse.LiveParser().push(buffer).time_s == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 3, 3)])
def test_a_sliver_has_no_face(shape):
    assert faceparse.parse_image(np.zeros(shape, np.uint8)) == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: faceparse.parse_image("missing.jpg"), "missing.jpg: No such file"),
        (lambda: faceparse.parse_image(SAMPLES / "README.md"), "not a readable image"),
        (lambda: faceparse.parse_image(CLIP), "use parse_video"),
        (lambda: next(faceparse.parse_video(PHOTO)), "use parse_image"),
        (lambda: faceparse.parse_image(portrait() / 255), "uint8 RGB"),
        (lambda: faceparse.parse_image(portrait()[..., 0]), "uint8 RGB"),
        (lambda: faceparse.open_index(SAMPLES), "not a faceparse index"),
    ],
)
def test_mistakes_name_their_cause(call, cause):
    with pytest.raises(faceparse.FaceparseError, match=cause):
        call()


def test_threads_leave_the_programs_warnings_alone():
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(faceparse.parse_image, [PHOTO] * 40))
    assert [each for each in warnings.filters if each not in before and each[2] is Warning] == []


def test_the_host_program_keeps_its_numba_and_can_pickle_a_caller():
    code = f"""
import os, types, numba, numba.core.caching as caching, numba.core.cpu as cpu
def state():
    owners = caching, caching.Cache, caching.CacheImpl, caching.IndexDataCacheFile, cpu.CPUContext, numba.config
    return [dict(vars(owner)) for owner in owners], {{key for key in os.environ if "NUMBA" in key}}
before = state()
import faceparse
faceparse.parse_image({str(PHOTO)!r})
assert state() == before and type(faceparse) is types.ModuleType
from ray import cloudpickle
assert cloudpickle.loads(cloudpickle.dumps(lambda: faceparse.index))() is faceparse.index
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_pixels_behind_an_indexs_rows(begun, tmp_path):
    faceparse.index([CLIP, PHOTO], tmp_path)
    index = faceparse.open_index(tmp_path)
    first, second = faceparse.read_frames(index, CLIP, [70, 3])
    assert (first.frame, second.time_s, second.faces[0]["track_id"]) == (3, pytest.approx(2.8), 1)
    with av.open(CLIP) as clip:
        errors = [
            np.abs(frame.to_ndarray(format="rgb24") - second.rgb.astype(int)).mean() for frame in clip.decode(video=0)
        ]
    assert np.argmin(errors) == 70 and min(errors) < 2
    assert faceparse.parse_image(second.rgb)[0].landmarks[30] == pytest.approx(
        [second.faces[0][name][30] for name in ("landmarks_x", "landmarks_y")], abs=3
    )
    for row in index.tracks.to_table().to_pylist():
        (face,) = faceparse.parse_image(faceparse.read_face(index, row, 140))
        assert (face.y, face.height) == pytest.approx((20, 100), abs=6)
    with pytest.raises(faceparse.FaceparseError, match="no frame 100"):
        next(faceparse.read_frames(index, CLIP, [100]))
