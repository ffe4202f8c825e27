"""Grouping, on made-up vectors."""

from itertools import combinations

import numpy as np
import pytest

from faceparse.vision import linkage
from faceparse.vision.embedder import unit
from faceparse.vision.grouping import Appearances, group, together


def crowd(seed, count=300, people=30, noise=1.0, **changes):
    random = np.random.default_rng(seed)
    who = random.integers(people, size=count)
    vectors = random.normal(size=(people, 128))[who] + noise * random.normal(size=(count, 128))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    spans, nobody = np.c_[np.arange(count), np.zeros((count, 2), int)], np.full(count, -1)
    given = (
        vectors.astype(np.float16),
        np.zeros((count, 16), np.float16),
        np.ones(count, np.float32),
        spans,
        nobody,
        nobody < 0,
        nobody + 1,
    )
    return who, Appearances(*given, np.zeros((0, 2), int))._replace(**changes)


def same(labels):
    return labels[:, None] == labels


def best_pair_first(vectors, threshold):
    labels = np.arange(len(vectors))
    while True:
        numbers = np.unique(labels)
        means = np.array([vectors[labels == number].mean(0) for number in numbers])
        lengths = np.linalg.norm(means, axis=1)
        similarity = np.triu(means @ means.T / np.sqrt(np.outer(lengths, lengths)), 1)
        if similarity.max() < threshold:
            return labels
        a, b = numbers[list(divmod(similarity.argmax(), len(numbers)))]
        labels[labels == b] = a


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_joining_the_best_pair_each_time(seed):
    _, given = crowd(seed, noise=1.3)
    plain, ours = same(best_pair_first(given.vectors.astype(float), 0.4)), same(group(given, 0.4))
    assert (plain & ours).sum() / (plain | ours).sum() > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_those_on_screen_together_are_never_one_person(seed):
    random = np.random.default_rng(seed)
    firsts = random.integers(300, size=300)
    spans = np.c_[random.integers(5, size=300), firsts, firsts + random.integers(20, size=300)]
    pairs = {
        (a, b)
        for a, b in combinations(range(300), 2)
        if spans[a, 0] == spans[b, 0] and spans[a, 1] <= spans[b, 2] and spans[b, 1] <= spans[a, 2]
    }
    assert {tuple(sorted(pair)) for pair in together(spans).tolist()} == pairs
    groups = group(crowd(seed + 5, people=3, spans=spans)[1], 0.35)
    assert all(groups[a] != groups[b] for a, b in pairs) and len(set(groups)) < 40


def test_a_face_too_poor_to_tell_stays_unassigned():
    _, given = crowd(0, certainty=np.where(np.arange(300) % 7, 1, 0.1).astype(np.float32))
    assert ((group(given, 0.35) < 0) == (np.arange(300) % 7 == 0)).all()


def test_new_appearances_join_the_people_who_are_there():
    who, given = crowd(0)
    fresh = np.arange(300) >= 250
    assert (same(group(given._replace(starts=np.where(fresh, -1, who), fresh=fresh), 0.35)) == same(who)).all()


def test_the_approximate_search_finds_the_same_people(monkeypatch):
    monkeypatch.setattr(linkage, "_MOST_EXACT_PAIRS", 0)
    who, given = crowd(0, 4000, 400, 0.8)
    assert (same(group(given, 0.35)) == same(who)).mean() > 0.99999


def troupe(seed, videos=1, shots=30):
    """In each video six people of its own look alike, three to a shot, and each shot is in one of three lights."""
    random = np.random.default_rng(seed)
    who = np.concatenate([random.permutation(6)[:3] + 6 * (shot // shots) for shot in range(videos * shots)])
    shot = np.arange(len(who)) // 3
    lights, faces = random.normal(size=(3, 128))[shot % 3], random.normal(size=(6 * videos, 128))[who]
    vectors = unit(1.3 * random.normal(size=128) + 1.1 * lights + faces + 0.8 * random.normal(size=faces.shape))
    outfits = unit(random.normal(size=(6 * videos, 16))[who] + random.normal(size=(len(who), 16)))
    spans = np.c_[shot // shots, shot, shot]
    return who, crowd(seed, len(who), vectors=vectors, outfits=outfits, spans=spans)[1]


@pytest.mark.parametrize("seed", range(5))
def test_people_who_look_alike_are_told_apart_by_what_they_do_not_share(seed):
    who, given = troupe(seed, videos=2)
    ours = same(group(given, 0.4))
    assert (ours & same(who)).sum() / (ours | same(who)).sum() > 0.9


def test_an_outfit_never_joins_faces_that_differ():
    who, given = crowd(0, outfits=np.full((300, 16), 0.25), spans=np.arange(300)[:, None] * (0, 1, 1))
    assert (same(group(given, 0.35)) == same(who)).all()


def test_one_person_in_two_outfits_is_one_person():
    outfits = np.full((300, 16), 0.25) * (-1) ** np.arange(300)[:, None]
    who, given = crowd(0, outfits=outfits, spans=np.arange(300)[:, None] * (0, 1, 1))
    assert (same(group(given, 0.35)) == same(who)).all()


def test_poor_faces_join_a_sure_one_but_not_each_other():
    vectors = unit(np.eye(3, 128) + np.ones(128) / 128**0.5 * 0.9)  # a cosine of about 0.5

    def groups(*certainty):
        return len(set(group(crowd(0, 3, vectors=vectors, certainty=np.float32(certainty))[1], 0.4)))

    assert (groups(0.5, 0.5, 0.5), groups(0.9, 0.9, 0.5)) == (3, 1)


def test_a_speaker_who_is_always_beside_their_image_on_a_screen_is_split_in_two_and_no_more():
    (shots, views), random = np.divmod(np.arange(60), 2), np.random.default_rng(1)
    outfits = unit(random.normal(size=(2, 144))[views] + random.normal(size=(60, 144)))
    _, given = crowd(0, 60, 1, 0.55, spans=np.c_[0 * shots, shots, shots], outfits=outfits)
    assert (same(group(given, 0.42)) == same(views)).all()
