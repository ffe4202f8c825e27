"""The time, inside a kernel."""

import time

import numpy as np
from numba import types

from faceparse.vision.kernels.cache import inner

_clock_gettime = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.voidptr))
_MONOTONIC = time.CLOCK_MONOTONIC


@inner(allocates=True)
def now_ms() -> float:
    reading = np.empty(2, np.int64)  # seconds and nanoseconds
    _clock_gettime(_MONOTONIC, reading.ctypes.data)
    return reading[0] * 1e3 + reading[1] * 1e-6
