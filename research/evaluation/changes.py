"""Shots and tracks against labelled changes of shot."""

import csv
from pathlib import Path

from research.evaluation.scores import Figures, Row

_SLACK = 2  # frames


def shot_figures(folder: Path, shots: list[Row], tracks: list[Row]) -> Figures:
    """A change is found by a shot that starts within it."""
    with (folder / "changes.tsv").open() as file:
        changes = {(row["file"], int(row["first"]), int(row["last"])) for row in csv.DictReader(file, delimiter="\t")}
    missed, false = set(changes), 0
    for shot in (shot for shot in shots if shot["first_frame"]):
        near = [c for c in missed if c[0] == shot["file"] and c[1] - _SLACK <= shot["first_frame"] <= c[2] + _SLACK]
        missed -= set(sorted(near, key=lambda c: c[2] - c[1])[:1])
        false += not near
    gradual, found = {change for change in changes if change[1] < change[2]}, len(changes) - len(missed)
    through = sum(
        any(
            name == track["file"] and track["first_frame"] < a - _SLACK and b + _SLACK < track["last_frame"]
            for name, a, b in changes
        )
        for track in tracks
    )
    return {
        "f1": 200 * found / (found + false + len(changes)),
        "gradual": 100 * len(gradual - missed) / len(gradual),
        "false": false,
        "through": through,
    }
