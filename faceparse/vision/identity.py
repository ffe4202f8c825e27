"""Whether a track still holds the same face, and which lost track a new face resumes.

Everything here lasts only as long as the track does, and none of it is stored.
"""

from dataclasses import dataclass, field

import numpy as np

from faceparse.picture import Bytes
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel

DRIFT = 0.2  # a signature this far from the one last embedded is worth embedding again
_ANOTHER, _THE_SAME = 0.16, 0.35  # cosines: below the first it is someone else, and from the second it adds to the look
_TELLING = 0.4  # the least product of two vectors' lengths at which their cosine means something
_FEATURELESS = 0.21  # and the product at which it means nothing
_RESUMING = 0.28
_IN_PLACE_S, _IN_PLACE_SIDES = 0.5, 1.0


@kernel(fastmath=True)
def distance(a: Bytes, b: Bytes) -> float:
    """Between signatures, which are a face's luma on a coarse grid: 0 for the same picture, 1 for unrelated ones."""
    sum_a = sum_b = both = of_a = of_b = 0.0
    for k in range(len(a)):
        x, y = float(a[k]), float(b[k])
        sum_a, sum_b, both, of_a, of_b = sum_a + x, sum_b + y, both + x * y, of_a + x * x, of_b + y * y
    spread = (of_a - sum_a**2 / len(a)) * (of_b - sum_b**2 / len(a))
    return 1 - (both - sum_a * sum_b / len(a)) / np.sqrt(spread + 1)


@dataclass(slots=True)
class Look:
    """What a track's face looks like."""

    signature: np.ndarray  # of the face last embedded
    total: Floats  # of its embeddings
    certainty: float = field(init=False)

    def __post_init__(self) -> None:
        self.certainty = float(np.linalg.norm(self.total))

    def cosine(self, other: "Look") -> float:
        return float(self.total @ other.total / (np.linalg.norm(self.total) * np.linalg.norm(other.total) + 1e-9))

    def is_another(self, other: "Look") -> bool:
        return self.certainty * other.certainty >= _TELLING and self.cosine(other) < _ANOTHER

    def add(self, other: "Look") -> None:
        self.signature = other.signature
        if self.cosine(other) >= _THE_SAME or self.certainty**2 < _TELLING:
            self.total, self.certainty = self.total + other.total, max(self.certainty, other.certainty)


def claim_to_resume(lost: Floats, new: Floats, gap_s: float, looks: tuple[Look, Look] | None) -> float:
    """Above 0 if the face in the box `new` may be the one last seen in the box `lost`; the higher the likelier."""
    side = (lost[3] + new[3]) / 2
    apart = float(np.hypot(*(lost[:2] + lost[2:] / 2 - new[:2] - new[2:] / 2)) / side)
    if not 0.5 < new[3] / lost[3] < 2 or apart > (min(1.5 + 4 * gap_s, 5) if looks else 1.2):
        return 0
    if looks is None:
        return 2 - apart
    if apart <= _IN_PLACE_SIDES and gap_s <= _IN_PLACE_S:
        return 0 if looks[0].is_another(looks[1]) else max(looks[0].cosine(looks[1]) - _ANOTHER, 0.01)
    # Blurred faces all look alike, so the poorer the two are, the nearer in place and time they must be.
    trust = (looks[0].certainty * looks[1].certainty - _FEATURELESS) / (_TELLING - _FEATURELESS)
    if trust < 1 and (apart > _IN_PLACE_SIDES + 2 * trust or gap_s > _IN_PLACE_S + 2 * trust):
        return 0
    return looks[0].cosine(looks[1]) - _RESUMING - 0.02 * apart
