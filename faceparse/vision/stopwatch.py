"""Time spent on one frame, by stage."""

from time import perf_counter

TIMED_STAGES = ("propose", "pyramid", "convolution", "inference", "suppress")
PROPOSE, PYRAMID, CONVOLUTION, INFERENCE, SUPPRESS = range(5)


class Stopwatch:
    """`lap` charges the time since the last `lap` or `restart` to a stage, so the stages add up to the time spent."""

    __slots__ = ("_last", "ms")

    def __init__(self) -> None:
        self.ms = [0.0] * len(TIMED_STAGES)
        self.restart()

    def restart(self) -> None:
        self._last = perf_counter()

    def lap(self, stage: int) -> None:
        now = perf_counter()
        self.ms[stage] += (now - self._last) * 1e3
        self._last = now
