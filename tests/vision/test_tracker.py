from itertools import permutations

import cv2
import numpy as np
import pytest

from faceparse.picture import Picture
from faceparse.vision.cutter import cut
from faceparse.vision.faces import FACE, STAGES
from faceparse.vision.frames import Chunk
from faceparse.vision.parser import Parser
from faceparse.vision.records import concatenate
from faceparse.vision.settings import ParseSettings
from tests.clips import drifting, portrait, scene

PARSER = Parser(ParseSettings())
ROOM = np.ascontiguousarray(portrait()[270:510, :480])  # no face, but enough detail that a face's coming is no cut


def follow(frames, parser=PARSER, fps=25):
    """Through the tracker and the cutter, as the job does it."""
    tracker, parsed, count = parser.tracker(), [], 0
    for count, rgb in enumerate(frames, 1):
        parsed += tracker.push(Picture.from_rgb(rgb), (count - 1) / fps, count - 1)
    parsed += tracker.finish()
    assert len(parsed) == count
    chunks = list(cut([Chunk.of(parsed)], parser.find_changes, lambda: count / fps))
    faces = concatenate((chunk.faces for chunk in chunks), FACE)
    return [one._replace(faces=faces[faces["frame"] == one.frame]) for one in parsed]


def tracks(parsed):
    return [sorted(frame.faces["track"].tolist()) for frame in parsed]


def room(*heads):
    """Each head is a portrait's name and the x at which it stands. Later ones are in front."""
    frame = ROOM.copy()
    for name, x in heads:
        frame[70:160, x - 36 : x + 36] = scene(name, (72, 90), (0.5, 0.5), 62)
    return frame


def test_one_face_is_one_track_fitted_anew_in_every_frame():
    parsed = follow(drifting(60))
    assert tracks(parsed) == [[0]] * 60
    assert [STAGES[frame.faces["stage"][0]] for frame in parsed] == ["detect"] + ["track"] * 59
    assert len({frame.faces["landmarks"].tobytes() for frame in parsed}) == 60
    assert all(sum(frame.watch.ms) > 0 for frame in parsed)


@pytest.mark.parametrize("first", [1, 5, 13, 26])
def test_looking_back_finds_a_face_from_its_first_frame(first):
    parsed = follow([room()] * first + [room(("astronaut", 200))] * (30 - first))
    assert not any(frame.abrupt for frame in parsed)
    assert tracks(parsed) == [[]] * first + [[0]] * (30 - first)


@pytest.mark.parametrize("at", [0, 7, 12, 29])
def test_a_single_hit_is_dropped(at):
    frames = [room()] * 30
    frames[at] = room(("astronaut", 200))
    assert tracks(follow(frames)) == [[]] * 30


def test_a_slide_needs_no_confirming():
    frames = [room(("astronaut", 100)), room(), room(("astronaut", 400)), room()]
    assert [len(frame.faces) for frame in follow(frames, fps=1)] == [1, 0, 1, 0]


@pytest.mark.parametrize("gap", [1, 5, 30])
def test_a_hidden_face_keeps_its_track_and_has_no_rows_meanwhile(gap):
    shown = [room(("astronaut", 200))] * 20
    assert tracks(follow(shown + [room()] * gap + shown)) == [[0]] * 20 + [[]] * gap + [[0]] * 20


def test_a_long_absence_starts_a_new_track():
    shown = [room(("astronaut", 200))] * 10
    assert tracks(follow(shown + [room()] * 60 + shown))[-1] == [1]


@pytest.mark.parametrize("gap", [0, 1, 20])
@pytest.mark.parametrize("at", [15, 22])
def test_another_face_in_the_same_place_starts_a_new_track(gap, at):
    parsed = follow([room(("astronaut", 200))] * at + [room()] * gap + [room(("grace_hopper", 200))] * 25)
    assert tracks(parsed) == [[0]] * at + [[]] * gap + [[1]] * 25


def test_a_face_that_dissolves_into_another_ends_its_track():
    a, b = room(("astronaut", 200)), room(("grace_hopper", 200))
    found = tracks(follow([a] * 20 + [cv2.addWeighted(a, 1 - k / 30, b, k / 30, 0) for k in range(30)] + [b] * 20))
    assert found[:25] == [[0]] * 25 and found[-20:] == [found[-1]] * 20 and found[-1] not in ([], [0])


def test_two_who_swap_places_while_hidden_keep_their_tracks():
    before, after = (room((a, 160), (b, 270)) for a, b in permutations(("astronaut", "grace_hopper")))
    frames = [before] * 20 + [room()] * 15 + [after] * 20
    parsed = follow(np.hstack([frame, ROOM, ROOM[::-1]]) for frame in frames)  # in a smaller room it is a jump cut
    first, last = (frame.faces[np.argsort(frame.faces["box"][:, 0])]["track"] for frame in (parsed[0], parsed[-1]))
    assert len(first) == 2 and first.tolist() == last[::-1].tolist()


def test_a_face_is_followed_through_fast_motion_and_blur():
    places = [60] * 5 + list(range(60, 440, 24)) + [420] * 5
    frames = (cv2.blur(room(("astronaut", x)), (9 if 60 < x < 420 else 1, 1)) for x in places)
    assert tracks(follow(frames)) == [[0]] * len(places)


def test_an_upside_down_video_is_followed_with_its_roll():
    parsed = follow(np.ascontiguousarray(rgb[::-1, ::-1]) for rgb in drifting(30))
    assert tracks(parsed) == [[0]] * 30
    assert min(abs(frame.faces["angles"][0, 2]) for frame in parsed) > 160


def test_crossing_faces_keep_their_tracks():
    parsed = follow(room(("grace_hopper", 360 - 4 * k), ("astronaut", 120 + 4 * k)) for k in range(60))
    first, last = (frame.faces[np.argsort(frame.faces["box"][:, 0])]["track"] for frame in (parsed[0], parsed[-1]))
    assert len(first) == 2
    assert first.tolist() == last[::-1].tolist()


def test_no_track_crosses_a_cut_between_faces_in_the_same_place():
    parsed = follow([*drifting(17), *drifting(17, "grace_hopper")])
    assert [k for k, frame in enumerate(parsed) if frame.abrupt] == [17]
    assert tracks(parsed) == [[0]] * 17 + [[1]] * 17


def test_a_cut_to_black_ends_the_track():
    parsed = follow([*drifting(17), *np.zeros((10, 240, 320, 3), np.uint8)])
    assert parsed[17].abrupt
    assert tracks(parsed) == [[0]] * 17 + [[]] * 10


def test_a_grid_of_faces_is_followed_whole():
    grid = np.tile(scene(size=(80, 80), face_height=44), (4, 6, 1))
    assert tracks(follow([grid] * 14)) == [list(range(24))] * 14


def test_trackers_share_no_state():
    first, second = (b"".join(frame.faces["landmarks"].tobytes() for frame in follow(drifting(20))) for _ in range(2))
    assert first == second


def test_without_looking_back_every_frame_comes_out_at_once():
    tracker = Parser(ParseSettings(tracking={"look_back": False})).tracker()
    for number, rgb in enumerate(drifting(15)):
        assert tracks(tracker.push(Picture.from_rgb(rgb), number / 25)) == [[0]]


def test_frames_are_held_back_no_longer_than_four_passes():
    random, tracker, held = np.random.default_rng(0), PARSER.tracker(), 0
    for number in range(200):
        heads = [("astronaut", x) for x in (60, 200, 400) if random.random() < 0.6]
        held += 1 - len(tracker.push(Picture.from_rgb(room(*heads)), number / 25))
        assert held <= 4 * PARSER.settings.proposer.every_frames + 3


def test_a_face_at_rest_does_not_jitter_and_moving_leaves_no_drift():
    random, rest = np.random.default_rng(0), [next(drifting(1))] * 30
    there = list(drifting(150))
    frames = (
        (rgb + random.normal(0, 3, (240, 320, 1))).clip(0, 255).astype(np.uint8)
        for rgb in rest + there + there[::-1] + rest
    )
    points = np.array([frame.faces["landmarks"][0] for frame in follow(frames)])
    assert np.linalg.norm(np.diff(points[:30], axis=0), axis=1).mean() < 0.35
    assert np.linalg.norm(points[-30:].mean(0) - points[:30].mean(0), axis=0).mean() < 0.6
