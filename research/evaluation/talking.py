"""The mouth's motion against GRID's word timings."""

from pathlib import Path

import numpy as np

from faceparse.library import parse_video
from research.evaluation.scores import Rows

_TICKS_A_FRAME, _CLIPS = 1000, 100


def talking(raw: Path) -> Rows:
    """The travel of `mouth_open` in a second, as in `mouth_motion`, while words are spoken and after the last."""
    motions: dict[str, list[float]] = {"speaking": [], "silent": []}
    for path in sorted((raw / "grid/s1").glob("*.mpg"))[:_CLIPS]:
        words = [line.split() for line in (raw / f"grid/alignments/s1/{path.stem}.align").read_text().splitlines()]
        start, end = int(words[0][1]) // _TICKS_A_FRAME, int(words[-1][0]) // _TICKS_A_FRAME
        mouths = np.array([result.faces[0].mouth_open if result.faces else np.nan for result in parse_video(path)])
        for name, stretch in ("speaking", mouths[start:end:2]), ("silent", mouths[end + 4 :: 2]):
            if len(stretch) > 3 and not np.isnan(stretch).any():
                motions[name].append(12.5 * np.abs(np.diff(stretch)).mean())
    for name, values in motions.items():
        yield (
            name,
            {"stretches": len(values)}
            | {f"{share}th percentile": float(np.percentile(values, share)) for share in (5, 50, 95)},
        )
