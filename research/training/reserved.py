"""The benchmark's photos, which training must not see. Some public sets hold copies of them, resized or framed."""

from pathlib import Path

import cv2
import numpy as np

_SUFFIXES = ".jpg", ".jpeg", ".png"
_SIDE = 16
_SAME = 0.975  # correlation of two thumbnails


def _thumbnail(path: Path) -> np.ndarray:
    grey = cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_2)
    if grey is None:
        return np.zeros(_SIDE**2, np.float32)
    left, top, width, height = cv2.boundingRect(cv2.medianBlur(cv2.absdiff(grey, int(grey[0, 0])), 3) // 5)  # type: ignore[call-overload]
    if width * height > grey.size / 8:  # inside a plain frame
        grey = grey[top : top + height, left : left + width]
    cells = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    cells -= cells.mean()
    return cells / (np.linalg.norm(cells) + 1e-6)


class Reserved:
    def __init__(self, folder: Path | None) -> None:
        paths = [path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES] if folder else []
        if folder and not paths:
            raise SystemExit(f"{folder} holds no photo of the benchmark")
        # The faces that CEW cut from one photo share the start of their names.
        self._photos = {path.name.partition("_face_")[0] for path in paths}
        self._thumbnails = np.array([_thumbnail(path) for path in paths]).reshape(-1, _SIDE**2)

    def __contains__(self, path: Path) -> bool:
        named = path.name.partition("_face_")[0] in self._photos
        return named or bool((self._thumbnails @ _thumbnail(path)).max(initial=0) > _SAME)
