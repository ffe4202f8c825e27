"""For processes that run nothing but faceparse."""

import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def do_without_pandas() -> None:
    """Where it is installed, Arrow imports it on making any array, which takes 0.2 s."""
    if _NoPandas not in sys.meta_path:  # type: ignore[comparison-overlap]
        sys.meta_path.insert(0, _NoPandas)  # type: ignore[arg-type]
