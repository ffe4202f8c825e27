"""Whether H.264's loop filter can be skipped in pictures that others refer to.

Each such picture hands a small error on to the next, until a keyframe ends the chain. The error doubles with every 6
steps of the quantiser. At _HARMLESS it is about 1 of 255 levels, less than the encoder itself has lost.
"""

from itertools import pairwise

import av
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import PictureType

from faceparse.media.video.container import Seam, Video

_HARMLESS, _MOST = 40, 70  # chains, in pictures at a quantiser of 22: the longest expected, and the longest allowed
_COARSEST = 30
_MEASURED_EVERY, _BLOCKS_MEASURED = 3, 48
_ENTRIES_READ = 2000


class DriftError(Exception):
    """The stream must be decoded again with the filter."""


class Drift:
    def __init__(self, longest_group: float) -> None:
        self._longest_group, self._frames, self._links, self._weight, self._chain = longest_group, 0, 0, 0.0, 0.0

    @classmethod
    def of(cls, video: Video, start: Seam | None) -> "Drift | None":
        """None unless the container's index tells how far apart the keyframes are."""
        if video.context.name != "h264" or video.format not in ("mov", "matroska"):
            return None
        index = video.stream.index_entries
        first = max(index.search_timestamp(start.seek_to), 0) if start else 0
        entries = index[first : first + _ENTRIES_READ]
        keys_s = [entry.timestamp * video.tick_s for entry in entries if entry.is_keyframe]
        end_s = video.duration_s if len(entries) < _ENTRIES_READ else entries[-1].timestamp * video.tick_s
        longest_s = max((b - a for a, b in pairwise([*keys_s, end_s])), default=0)
        return cls(longest_s * video.facts["frame_rate"]) if longest_s > 0 else None

    def see(self, frame: av.VideoFrame) -> None:
        self._frames += 1
        if frame.key_frame:
            self._chain = 0
        elif frame.pict_type != PictureType.B:
            if self._links % _MEASURED_EVERY == 0:
                self._weight = 2 ** ((_quantiser(frame) - 22) / 6)
            self._links, self._chain = self._links + 1, self._chain + self._weight
            expected = self._weight * self._longest_group * self._links / (self._frames - 1 or 1)
            too_coarse = self._weight > 2 ** ((_COARSEST - 22) / 6)
            if self._chain > _MOST or (self._links <= 2 and too_coarse) or (self._links == 2 and expected > _HARMLESS):
                raise DriftError


def _quantiser(frame: av.VideoFrame) -> float:
    """`frame.side_data` would tie the frame into a cycle of references, and so keep its pixels."""
    if (found := SideDataContainer(frame).get("VIDEO_ENC_PARAMS")) is None:  # type: ignore[call-arg]
        raise DriftError
    blocks = range(0, found.nb_blocks, found.nb_blocks // _BLOCKS_MEASURED | 1)
    return found.qp + sum(found.block_params(n).delta_qp for n in blocks) / max(len(blocks), 1)
