"""Timestamps to times that run forward."""

from faceparse.media.video.container import Video

_BACK_S = 0.5  # a smaller step back is a misplaced timestamp, not a splice
_FORWARD_S = 10.0  # in a broadcast stream a longer pause is a splice, as FFmpeg also takes it


class Clock:
    """Follows the stream's timestamps, filling in missing ones and closing the jumps where recordings were spliced."""

    def __init__(self, video: Video) -> None:
        self._tick_s = video.tick_s
        rate = video.stream.guessed_rate
        self._usual_s = 1 / float(rate) if rate and 0.1 <= rate <= 300 else 1 / 25
        self._forward_s = _FORWARD_S if video.seeks_by_byte else float("inf")
        self._offset_s = 0.0
        self._time_s: float | None = None
        self.end_s = 0.0  # when the latest frame stops showing

    def time_s(self, timestamp: int | None, duration: int) -> float:
        """Call once for each frame, in order."""
        time_s = self.end_s if timestamp is None else timestamp * self._tick_s + self._offset_s
        if self._time_s is not None and timestamp is not None:
            step_s = time_s - self._time_s
            if not -_BACK_S <= step_s <= self._forward_s:
                self._offset_s += self.end_s - time_s
                time_s = self.end_s
        self._time_s = time_s
        self.end_s = time_s + (duration * self._tick_s if duration > 0 else self._usual_s)
        return time_s
