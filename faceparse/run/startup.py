"""For processes that run nothing but faceparse."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class _Refusal:
    package: str

    def find_spec(self, name: str, *_: object) -> None:
        if name == self.package:
            raise ModuleNotFoundError(name=name)


def do_without(*packages: str) -> None:
    """Arrow imports pandas where it is installed, and Ray imports Arrow and pydantic. Each takes about 0.2 s."""
    sys.meta_path[:0] = [each for each in map(_Refusal, packages) if each not in sys.meta_path]  # type: ignore[misc]
